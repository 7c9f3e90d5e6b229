"""The table in docs/limits.md, and the constants in the code that it must agree with."""

import functools
import json
import re
import subprocess
import textwrap
from typing import NamedTuple

import pytest
from harness import BINARY, PATIENCE, PROJECT

# The sanitizers reserve terabytes, and are slow.
CAPS = [] if "sanitized" in BINARY.parts else ["prlimit", f"--data={512 << 20}", "--cpu=20"]
HOLLOW = {"PYTHONPATH": str(PROJECT / "tests/standin/hollow")}
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000}
# What a constant's name says that it counts.
ENDINGS = {"KIB": "KiB", "MIB": "MiB", "S": "s", "SECONDS": "s"}
DEFINITION = re.compile(
    r"(?:#define (\w+) |\b([A-Z][A-Z_]+) = )((?:[\d(]|[KMG]IB)[\w *<()+/.-]*?) *(?:[,}#]|/\*|$)", re.MULTILINE
)
KEY_MAXIMUM = re.compile(r'\{"(\w+)", KEY_COUNT,[^{}]*?\.maximum = (\w+)')


class Row(NamedTuple):
    what: str
    figures: list
    constants: list  # each as FILE:NAME


def sources():
    return [*PROJECT.glob("src/**/*.[ch]"), *PROJECT.glob("probe/**/*.py")]


@functools.cache
def constants():
    """By FILE:NAME, in bytes, milliseconds or ones. For a key of the job file, NAME is the key."""
    texts = {}
    for path in sources():
        text, file = path.read_text(), path.relative_to(PROJECT)
        texts |= {f"{file}:{macro or name}": value for macro, name, value in DEFINITION.findall(text)}
        texts |= {f"{file}:{key}": value for key, value in KEY_MAXIMUM.findall(text)}
    # Casts, floats, octal numbers and calls make no limit.
    texts = {
        place: re.sub(r"(?<=\d)U?LL\b", "", text)
        for place, text in texts.items()
        if not re.search(r"\b[a-z]|\b0\d|\w\(", text) and text.count("(") == text.count(")")
    }
    anywhere = {place.partition(":")[2]: place for place in texts}

    def value(place):
        def named(name):
            beside = f"{place.partition(':')[0]}:{name[0]}"
            return str(value(beside if beside in texts else anywhere[name[0]])) if name[0] in anywhere else "0"

        return eval(re.sub(r"\b[A-Z]\w+", named, texts[place]), {"__builtins__": {}})

    return {place: value(place) * UNITS.get(ENDINGS.get(place.rpartition("_")[2]), 1) for place in texts}


def find(short):
    """The one constant whose FILE:NAME ends so."""
    found = [place for place in constants() if place.endswith(f"/{short}")]
    assert len(found) == 1, f"{short} is {found or 'not in the code'}"
    return found[0]


def limit(short):
    return constants()[find(short)]


def tries(*names):
    """Gives the test the values of these limits."""
    return pytest.mark.parametrize("most", [limit(names[0]) if len(names) == 1 else [*map(limit, names)]], ids=[""])


def rows():
    for line in (PROJECT / "docs/limits.md").read_text().splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if len(cells) == 4 and "`" in cells[-1]:
            amounts = re.findall(rf"(\d+(?:,\d{{3}})*)(?: ({'|'.join(UNITS)})\b)?", cells[1])
            figures = [int(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit in amounts]
            named, file = [], None
            for word in re.findall(r"`(.+?)`", cells[-1]):
                file, _, name = word.rpartition(":") if ":" in word else (file, "", word)
                named.append(find(f"{file}:{name}"))
            yield Row(cells[0], figures, named)


def sparse(path, size):
    with open(path, "ab") as file:
        file.truncate(size)
    return path


def in_probe(rocready, module, code, **variables):
    """Runs the code under the caps, with the names of that module of the probe, and returns its `answer`."""
    script = f"from rocready_probe.{module} import *\n{textwrap.dedent(code)}\nimport json\nprint(json.dumps(answer))"
    command = [*CAPS, rocready.env["ROCREADY_PYTHON"], "-c", script]
    env = rocready.env | {"PYTHONPATH": str(PROJECT / "probe")} | variables
    return json.loads(subprocess.check_output(command, cwd=rocready.folder, env=env, timeout=PATIENCE))


def complaint(result):
    """The error, or the preflight's."""
    assert result.status in (0, 1, 2), result
    return result.json.get("error") or " ".join(error["summary"] for error in result.errors)


def by_cause(result):
    return {one["cause"]: " ".join([one["summary"], *one["evidence"]]) for one in result.json["findings"]}


def use_cluster(rocready, server, user, **cluster):
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "a", "user": user}],
    }
    rocready.env["KUBECONFIG"] = str(rocready.write("config", json.dumps(config)))


def nodes_of(rocready, server, user, **cluster):
    """What goes wrong when that Kubernetes is asked for its nodes."""
    use_cluster(rocready, server, user, **cluster)
    return complaint(rocready("gpus", "--json", "--on", "kubeflow"))
