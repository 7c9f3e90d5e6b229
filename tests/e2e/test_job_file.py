"""The job file: what it accepts, what it refuses and how, and its schema."""

import json
import shutil
import subprocess

import jsonschema
import pytest
import yaml
from harness import PROJECT, QUICK

CLEAN = """\
name: demo
command: [printf, "%s|"]
args: ["1e-5", "010", "no", "é 😀"]
gpus: 2
env: {A: "1", B: "true"}
resources: {memory: 8Gi, cpu: 2}
application: {model: cnn, layers: 3}
"""

AS_JSON = json.dumps(yaml.safe_load(CLEAN))
SPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le without a mark": CLEAN.encode("utf-16-le"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "comments": ("# a job\n---\n" + CLEAN.replace("\n", "  # why\n\n") + "...\n").encode(),
    "closing dashes": (CLEAN + "---\n").encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "unquoted": CLEAN.replace('"1e-5", "010", "no"', "1e-5, 010, no")
    .replace('"1"', "1")
    .replace('"true"', "true")
    .encode(),
    "number with a point": CLEAN.replace("gpus: 2", "gpus: 2.0").encode(),
    "quoted number": CLEAN.replace("gpus: 2", "gpus: '2'").encode(),
    "other order": "".join(reversed(CLEAN.splitlines(keepends=True)))
    .replace('A: "1", B: "true"', "B: true, A: 1")
    .encode(),
    "anchors": (
        "x-base: &base {A: 1, B: false}\n" + CLEAN.replace('{A: "1", B: "true"}', "{<<: *base, B: true}")
    ).encode(),
    "empty keys": (CLEAN + "secrets:\nfiles: []\nimage: ~\nnodes: 1\n").encode(),
    "another name": CLEAN.replace("demo", "other").encode(),
    "json": AS_JSON.encode(),
    "json with tabs": json.dumps(yaml.safe_load(CLEAN), indent="\t").encode(),
    "compact json": AS_JSON.replace('": ', '":').encode(),
    **{size: CLEAN.replace("8Gi", size).encode() for size in ("8G", "8 GB", "8g", "8GiB", "8192Mi", "8589934592")},
    "millicores": CLEAN.replace("cpu: 2", "cpu: 2000m").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_means_the_same_as_the_clean_file(rocready, spelling):
    clean = rocready.job(CLEAN, "--dry-run", "--cpu").json
    other = rocready.job(SPELLINGS[spelling], "--dry-run", "--cpu").json
    assert clean["verdict"] == "pass"
    assert (other["submission"], other["job_fingerprint"]) == (clean["submission"], clean["job_fingerprint"])


def test_scalars_reach_the_workload_as_typed(rocready):
    result = rocready.job(
        """
        command: [sh, -c, 'printf "%s|" "$@" "$RATE" "$OCTAL" "$WORD" "$EMPTY" "$NULL"', sh]
        args: [1e-5, 010, no, 0x1F, 1_000, 1.10, ~, null, 12:30, 2026-01-01, ""]
        env: {RATE: 1e-5, OCTAL: 010, WORD: no, EMPTY: "", NULL: null}
        """,
        *QUICK,
    )
    assert "1e-5|010|no|0x1F|1_000|1.10|~|null|12:30|2026-01-01||1e-5|010|no||null|" in result.err


MISTAKES = [
    ("script: a.py\ngpu: 2\n", 2, "unknown key 'gpu'; did you mean 'gpus'?"),
    ("scirpt: a.py\n", 1, "did you mean 'script'?"),
    ("script: a.py\nstall-timeout: 1m\n", 2, "did you mean 'stall_timeout'?"),
    ("script: a.py\nenvironment: {}\n", 2, "did you mean 'env'?"),
    ("script: a.py\nresources:\n  cpu: 1\n  memroy: 1G\n", 4, "'memroy' in resources; did you mean 'memory'?"),
    ("script: a.py\nmemory: 1G\n", 2, "it belongs under 'resources'"),
    ("script: a.py\nresources:\n  gpus: 1\n", 3, "it belongs at the top level"),
    ("script: a.py\nzzzzzz: 1\n", 2, "the keys are name, script"),
    ("script: a.py\ngpus: 1\n\ngpus: 2\n", 4, "duplicate key 'gpus' (first on line 2)"),
    ("script: a.py\nenv:\n  A: 1\n  A: 2\n", 4, "duplicate key 'A'"),
    ('{"script": "a.py",\n "script": "b.py"}', 2, "duplicate key 'script'"),
    ("script: a.py\ngpus: two\n", 2, "gpus must be a whole number from 1 to 256, not 'two'"),
    ("script: a.py\ngpus: 0\n", 2, "gpus must be a whole number"),
    ("script: a.py\ngpus: 1.5\n", 2, "gpus must be a whole number"),
    ("script: a.py\nnodes: [1]\n", 2, "not a list"),
    ("script: [a.py]\n", 1, "script must be text, not a list"),
    ("command: python a.py\n", 1, "command must be a list with an item for each word"),
    ("script: a.py\nargs:\n  - --x\n  - a: b\n", 4, "item 2 of args must be text (put it in quotes)"),
    ("script: a.py\nenv: [A=1]\n", 2, "env must be a mapping"),
    ("script: a.py\nenv: {DEVICES: 0,1}\n", 2, "a value with a comma needs quotes"),
    ("script: a.py\nenv: {A: [1]}\n", 2, "env.A must be text"),
    ("script: a.py\nresources: {memory: 128}\n", 2, "with its unit"),
    ("script: a.py\nresources: {shm: lots}\n", 2, "resources.shm must be a size"),
    ("script: a.py\ntimeout: soon\n", 2, "timeout must be a duration"),
    ("script: a.py\nplatform: k8s\n", 2, "platform must be one of local, docker"),
    ("script: a.py\nsecrets: [not a name]\n", 2, "the name of an environment variable"),
    ("script: a.py\nmounts: {data: /srv}\n", 2, "absolute path"),
    ("script: a.py\napplication: cnn\n", 2, "application must be a mapping"),
    ("script: a.py\ncommand: [x]\n", 2, "'script' and 'command' both say what to run"),
    ("name: x\n", 1, "nothing to run"),
    ("# nothing\n", 1, "the file is empty"),
    ("- script: a.py\n", 1, "a job file is a mapping"),
    ("script: a.py\nenv:\n\tA: 1\n", 3, "a tab indents this line"),
    ("script: a.py\nargs: [a, b\ngpus: 1\n", 3, "starts on line 2"),
    ("script: a.py\n---\nscript: b.py\n", 3, "a second document"),
    ("```yaml\nscript: a.py\n```\n", 1, "a Markdown fence"),
    ("name:\u00a0x\nscript: a.py\n", 1, "a no-break space"),
    ('{\n// why\n"script": "a.py"}', 2, "a comment starts with #"),
    ("script: a.py\nenv: *base\n", 2, "the alias *base"),
    ('script: a.py\nargs: ["a\\0b"]\n', 2, "NUL"),
    (b"script: a.py\n# caf\xe9\n", 2, "not UTF-8"),
]


@pytest.mark.parametrize(("text", "line", "message"), MISTAKES)
def test_a_mistake_is_given_its_file_line_and_cause(rocready, text, line, message):
    rocready.write("my job.yaml", text)
    result = rocready.run("my job.yaml", "--cpu")
    assert result.status == 2
    assert result.json["error"].startswith(f"my job.yaml:{line}: ")
    assert message in result.json["error"]
    assert not rocready.home.exists()


BOMB = "script: a.py\nx-0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("script: a.py\n" + "#" * (1 << 20), "the limit is 1 MiB"),
        (BOMB, "with each alias written out"),
        ("script: a.py\nx-a: &a " + "y" * 900_000 + "\nargs: [*a, *a, *a]\n", "with each alias written out"),
        ("script: a.py\nx-a: " + "[" * 500_000, "nested more than 32 levels"),
        ("script: a.py\nx-a: &a [*a]\n", "no complete &a"),
    ],
    ids=["size", "bomb", "text bomb", "depth", "cycle"],
)
def test_a_file_that_would_exhaust_the_machine_is_refused(rocready, text, message):
    result = rocready.job(text, "--cpu")
    assert result.status == 2
    assert message in result.json["error"]


def test_an_endless_file_is_refused(rocready):
    assert "the limit is 1 MiB" in rocready.run("/dev/zero").json["error"]


def test_a_message_cannot_steer_the_terminal(rocready):
    rocready.write("job.yaml", 'script: a.py\n"\\e[2Jx": 1\n')
    result = rocready("run")
    assert "\\x1b[2Jx" in result.err
    assert "\x1b" not in result.err


EVERY_KEY = """
name: all
script: train.py
args: [--epochs, 5]
files: [train.py]
requirements: train.py
outputs: pvc:models/mnist
mounts: {/data: /srv/datasets}
image: rocm/pytorch:7
registry: {username: me, password_env: REGISTRY_TOKEN, pull_secret: login}
nodes: 2
gpus: 8
gpu_model: MI300X
gpu_memory: 192Gi
features: [bf16]
resources: {cpu: 16, memory: 128Gi, shm: 16Gi, storage: 100Gi}
env: {NCCL_DEBUG: WARN}
secrets: [PATH]
timeout: 1h30m
stall_timeout: 20 min
check_timeout: 90
join_timeout: 0:10:00
stop_timeout: 1.5s
retries: 0
binding: none
application: {model: cnn}
platform: local
docker: {engine: podman, options: [--init]}
kubeflow: {namespace: ml}
polyaxon: {project: vision}
salad: {max_cost: 2.50}
slurm: {partition: mi300}
service: {ready: "http://localhost:8000/health"}
swift:
command:
"""


@pytest.fixture
def schema():
    return json.loads((PROJECT / "docs/job.schema.json").read_text())


def test_the_published_schema_is_the_programs_own(rocready, schema):
    assert json.loads(rocready("init", "--schema").out) == schema
    jsonschema.Draft7Validator.check_schema(schema)


def test_every_key_is_in_the_schema_and_the_manual(rocready, schema):
    assert set(yaml.safe_load(EVERY_KEY)) == set(schema["properties"])
    jsonschema.validate(yaml.safe_load(EVERY_KEY), schema)
    assert "error" not in rocready.job(EVERY_KEY, "--dry-run").json
    manual = (PROJECT / "docs/job-file.md").read_text()
    assert [key for key in schema["properties"] if f"`{key}`" not in manual] == []


def test_the_schema_accepts_what_the_program_accepts(schema):
    examples = [path.read_bytes() for path in PROJECT.glob("examples/*/job.yaml")]
    for text in examples + [
        text for name, text in SPELLINGS.items() if not name.startswith(("utf-16-le", "json w", "clos"))
    ]:
        jsonschema.validate(yaml.safe_load(text), schema)


# An editor's own parser finds these, before any schema is asked.
SYNTAX = (
    "duplicate",
    "tab",
    "starts on line",
    "second document",
    "alias",
    "NUL",
    "UTF-8",
    "comma",
    "fence",
    "no-break",
    "comment",
)


@pytest.mark.parametrize("text", [text for text, _, message in MISTAKES if not any(word in message for word in SYNTAX)])
def test_the_schema_refuses_what_the_program_refuses(schema, text):
    assert not jsonschema.Draft7Validator(schema).is_valid(yaml.safe_load(text))


def fingerprint(rocready, text, *words):
    return rocready.job(text, "--dry-run", "--cpu", *words).json["job_fingerprint"]


def test_the_job_fingerprint_follows_what_was_asked(rocready):
    rocready.write("train.py", "pass")
    base = "script: train.py\n"
    changes = ["args: [a]", "image: a:1", "application: {a: 1}", "resources: {shm: 1G}", "env: {A: 1}", "gpus: 2"]
    seen = [fingerprint(rocready, base + change) for change in ["", *changes]]
    seen.append(fingerprint(rocready, base, "-e", "A=2"))
    for name in ("train.py", "model.py", "package/__init__.py"):
        rocready.write(name, "# changed")
        seen.append(fingerprint(rocready, base))
    assert len(set(seen)) == len(seen)

    rocready.write("notes.txt", "not the job's")
    assert fingerprint(rocready, "script: ./train.py\nname: x\ntimeout: 1h\nretries: 2\n") == seen[-1]
    assert rocready.run("--dry-run", "--cpu", "train.py").json["job_fingerprint"] == seen[-1]


def test_in_git_the_tracked_files_belong_to_the_job(rocready):
    for name in ("train.py", "conf/a.yaml", "results/old.txt", "job.yaml"):
        rocready.write(name, "1")
    for words in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *words], cwd=rocready.folder, check=True)
    job = "script: train.py\noutputs: results\n"
    before = fingerprint(rocready, job)
    rocready.write("scratch.py", "untracked")
    rocready.write("results/old.txt", "2")
    assert fingerprint(rocready, job + "# a comment\n") == before
    rocready.write("conf/a.yaml", "2")
    assert fingerprint(rocready, job) != before


def test_a_repository_that_git_cannot_list_is_a_warning(rocready):
    def said(job, **variables):
        answer = rocready.job(job, "--dry-run", "--cpu", env=variables).json
        return [(f["severity"], f["evidence"]) for f in answer["findings"] if f["cause"] == "git-failed"]

    rocready.write("train.py", "1")
    job = "script: train.py\n"
    assert said(job) == said(job, PATH="/nowhere") == []
    (rocready.folder / ".git").mkdir()
    assert said(job) == [("warning", [f"{shutil.which('git')} exited with status 128"])]
    assert said(job, PATH="/nowhere") == [("warning", ["git is not on PATH"])]
    assert said(job + "files: [train.py]\n") == []
    subprocess.run(["git", "init", "-q"], cwd=rocready.folder, check=True)
    assert said(job) == []


def test_listed_files_replace_the_default(rocready):
    for name in ("train.py", "other.py", "conf/deep/a.yaml", "b.cfg"):
        rocready.write(name, "1")
    job = "script: train.py\nfiles: [conf/, '*.cfg']\n"
    seen = [fingerprint(rocready, job)]
    for name in ("other.py", "conf/deep/a.yaml", "b.cfg"):
        rocready.write(name, "2")
        seen.append(fingerprint(rocready, job))
    assert seen[0] == seen[1]
    assert len(set(seen)) == 3


@pytest.mark.parametrize("command", ["[./start]", "[sh, start.sh]", "[python3, deep/a.py, log.txt]"])
def test_the_scripts_that_a_command_names_belong_to_the_job(rocready, command):
    def after_writing(text, *names):
        for name in names:
            rocready.write(name, text).chmod(0o755)
        return fingerprint(rocready, f"command: {command}")

    before = after_writing("1", "start", "start.sh", "deep/a.py", "log.txt")
    assert after_writing("2", "log.txt") == before
    assert after_writing("2", "start", "start.sh", "deep/a.py") != before


def test_a_tilde_is_the_home_folder(rocready):
    result = rocready.job("command: [true]\noutputs: ~/out\n", "--dry-run", "--cpu", env={"HOME": "/somewhere"})
    assert "ROCREADY_OUTPUT=/somewhere/out " in result.json["submission"]
