"""The contract as lines of text, one fact to a line, taken from the program's own answers."""

import hashlib
import json
import re
from collections import defaultdict

from harness import PROJECT

PINS = PROJECT / "tests/fixtures/pins"
TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "list", dict: "object"}
FIXED = {"python": "3.14", "glibc": "2.36"}
RECORDS = ("gate.passed", "gate.nearest", "gate.failed")
# The keys of these objects are the user's or the machine's.
OPEN_ENDED = re.compile(r"\.(variables|chosen|packages|parts|metrics|env|application)$")


def pinned(name):
    path = PINS / f"{name}.txt"
    return set(path.read_text().splitlines()) if path.exists() else set()


def add(name, facts):
    (PINS / f"{name}.txt").write_text("".join(f"{fact}\n" for fact in sorted(pinned(name) | facts)))


def commands(rocready):
    for command in re.findall(r"^  ([a-z]+)  ", rocready("--help").out, re.MULTILINE):
        options = rocready(command, "--help").out.partition("\nOptions:\n")[2]
        for letter, flag, value in re.findall(r"^  (?:(-\w), )?(--[\w-]+)( [A-Z\[])?", options, re.MULTILINE):
            yield from (f"{command} {name}{' VALUE' * bool(value)}" for name in (letter, flag) if name)


def causes(rocready):
    return (cause["cause"] for cause in rocready("explain", "--causes", "--json").json["causes"])


def job_keys(rocready):
    """All that the schema allows each key."""

    def allowed(path, schema):
        kinds = schema.get("type", [])
        yield from (f"{path} {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
        yield from (f"{path} = {json.dumps(choice)}" for choice in schema.get("enum", []))
        for choice in schema.get("anyOf", []) + schema.get("oneOf", []):
            yield from allowed(path, choice)
        inner = {f"{path}.{key}": value for key, value in schema.get("properties", {}).items()}
        inner |= {f"{path}[]": schema.get("items"), f"{path}.*": schema.get("additionalProperties")}
        for name, value in inner.items():
            yield from allowed(name, value) if isinstance(value, dict) else ()

    return allowed("job", json.loads(rocready("init", "--schema").out))


def job_fingerprints(rocready):
    """jobs.json gives each job's files, and the words that follow `run`."""
    for name, job in json.loads((PINS / "jobs.json").read_text()).items():
        for path, content in job["files"].items():
            rocready.write(f"{name}/{path}", content.encode())
        folder = rocready.folder / name
        folder.mkdir(exist_ok=True)
        dry = rocready(job.get("command", "run"), "--json", "--dry-run", "--cpu", *job.get("words", []), cwd=folder)
        yield f"{name} {dry.json.get('job_fingerprint') or dry.json}"


def with_fixed_versions(record):
    """The fingerprint that the record would have on the machine that the pins describe."""

    def digest(value):
        return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()

    assert record["fingerprint"] == digest(record["compatibility"])
    # Only this machine's node has a glibc.
    nodes = [node | FIXED if node["glibc"] else node for node in record["compatibility"]["nodes"]]
    return digest(record["compatibility"] | {"nodes": nodes})


def fingerprints(tour):
    """Of the runs whose evidence is replayed, and so owes the machine only its Python and its glibc."""
    replayed = (stop for stop in tour.stops if stop.shape == "record" and stop.what.startswith("verify"))
    return (f"{stop.what}: {with_fixed_versions(stop.result.json)}" for stop in replayed)


def json_keys(tour):
    """Each key with its type. Any key may be null, so for one that was, the pinned type stands."""
    seen, promised = defaultdict(set), defaultdict(set)

    def visit(path, value):
        seen[path] |= set() if value is None else {TYPES[type(value)]}
        path = "record" if path in RECORDS else path
        for item in value if isinstance(value, list) else ():
            visit(f"{path}[]", item)
        for key, item in value.items() if isinstance(value, dict) else ():
            visit(f"{path}.{'*' if OPEN_ENDED.search(path) else key}", item)

    for stop in tour.stops:
        visit(stop.shape, stop.result.json)
    for path, _, kinds in (fact.partition(" ") for fact in pinned("json-keys")):
        promised[path].add(kinds)
    for path, kinds in seen.items():
        facts = {" or ".join(sorted(kinds))} if kinds else promised[path] or {"null"}
        yield from (f"{path} {fact}" for fact in facts | promised[path] & {"null"})


def exit_codes(tour):
    for _, what, result in tour.stops:
        verdict = result.json.get("verdict")
        yield f"{what}: exit {result.status}{f', {verdict}' if verdict else ''}"


def metrics(tour):
    page = tour.rocready("exporter", "--textfile", "-", "--root", tour.machine.root).out
    yield from (f"{name} {kind}" for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", page, re.MULTILINE))
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", page, re.MULTILINE):
        yield from (f"{name}{{{label}}}" for label in re.findall(r'(\w+)="', labels))
