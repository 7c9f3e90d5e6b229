"""Failed allocations, and short or failed writes, injected by tests/standin/scarcity.c.

Whatever fails, a command gives the answer that it gives otherwise, or says that it could not. A sample of its
chances to fail is tried; with ROCREADY_ROUNDS=100, all of them.
"""

import contextlib
import enum
import gzip
import io
import json
import random
import re
import resource
import shutil
import signal
import sqlite3
import struct
import subprocess
import tarfile

import pytest
import specimens
from chance import EFFORT, FIRST_SEED
from harness import PROJECT, QUICK, Rocready, proc_file, process_table, wait_for
from machines import STANDIN
from patients import server
from replays import ALONE
from salad_cloud import section
from test_property_framing import frames_of


class Fault(enum.IntEnum):
    NONE, ONE_ALLOCATION, NO_MEMORY, ONE_WRITE, FULL_DISK, SHORT_WRITES = range(6)


# The two of a pair have the same chances to happen.
PAIRS = ((Fault.ONE_ALLOCATION, Fault.NO_MEMORY), (Fault.ONE_WRITE, Fault.FULL_DISK))
SAMPLES = {Fault.ONE_ALLOCATION: 12, Fault.NO_MEMORY: 1, Fault.ONE_WRITE: 5, Fault.FULL_DISK: 5}
JOB = """
name: job
command: ["true", "a b"]
files: ["*.py"]
image: rocm/pytorch:7.2
env: {A: b}
salad: {organization: acme, gpu_class: RX 7900 XTX}
"""
COMMANDS = [
    "gpus --json --root machine",
    "doctor --json --root machine.tar.gz",
    "explain --json log.gz",
    "inspect --json lib.whl --for gfx1100",
    "install --dry-run --gfx gfx942 --venv new --json",
    "run --dry-run --on kubeflow",
    "run --dry-run --on salad",
    "run --dry-run --on slurm",
    "snapshot machine.tar.gz --root machine",
    "init mnist",
    "logs good",
    "fetch good fetched",
    "records --json",
    "records good --format html",
    "records --export records.json",
    "records --import other.json",
    "diff good bad",
    "gate --json",
    "rm bad",
]


def write_evidence(path, outcome):
    steps = [{"name": name, "outcome": outcome if name == "matmul" else "ok"} for name in ALONE]
    messages = [{"type": "torch", "version": "2.10.0"}, {"type": "gpu", "index": 0, "steps": steps}]
    messages += [{"type": "started"}, {"type": "end", "reason": "exit", "status": 0}]
    path.write_bytes(b"a line of output\n" * 600 + b"".join(line for lines in frames_of(messages) for line in lines))


def content_of(name, data):
    """An archive's time differs."""
    if not name.endswith(".tar.gz"):
        return data
    with tarfile.open(fileobj=io.BytesIO(data)) as members:
        return {m.name: re.sub(rb'"\d{4}-[^"]*Z"', b"", members.extractfile(m).read()) for m in members}


def answer_of(result):
    """And so may its size."""
    return result.status, re.sub(rb"\([\d.]+ KiB,", b"", result.raw)


def sample(fault, first, last, count):
    chances = range(first, last + 1)
    return [(fault, n) for n in random.Random(FIRST_SEED).sample(chances, min(len(chances), count * EFFORT))]


class Shortage:
    """Gives the stand-in its orders."""

    def __init__(self, top, rocready):
        self.orders, self.rocready = top / "orders", rocready
        build = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", top / "scarcity.so", STANDIN / "scarcity.c"]
        subprocess.run(build, check=True)
        self.injected = {"LD_PRELOAD": str(top / "scarcity.so"), "STANDIN_SCARCITY": str(self.orders)}

    def chances(self):
        return struct.unpack_from("iii", self.orders.read_bytes())[2]

    def attempt(self, words, fault, chosen, env=None):
        """Returns the result, and how many chances to fail it came to. The shortage is over by then."""
        self.orders.write_bytes(struct.pack("ii", fault, chosen).ljust(1 << 17, b"\0"))
        result = self.rocready(*words, env=self.injected | (env or {}))
        with self.orders.open("r+b") as orders:
            orders.write(struct.pack("i", Fault.NONE))
        return result, self.chances()

    def await_keepers(self):
        """Found by their variables: a command can die before its keeper has a name or a folder."""
        mark = bytes(self.orders) + b"\0"
        wait_for(lambda: not any(mark in proc_file(pid, "environ") for pid in process_table()), "the keeper to end")


class Scene(Shortage):
    """A folder and a home with two runs, which are put back as they were before each try."""

    def __init__(self, top):
        self.kept, self.top = top / "kept", top / "scene"
        super().__init__(top, rocready := Rocready(self.top))
        self.replays = {"ok": top / "ok", "wrong": top / "wrong"}
        for outcome, path in self.replays.items():
            write_evidence(path, outcome)
        rocready.env.update(PYTHONPATH=str(STANDIN / "replay"), REPLAY=str(top / "ok"))

        rocready.write("jobs/job.yaml", JOB)
        rocready.write("jobs/model.py", "")
        rocready.write("log.gz", gzip.compress((PROJECT / "tests/logs/101.log").read_bytes()))
        library = specimens.library(*(specimens.compressed(specimens.bundle("gfx942"), 3, m) for m in ("zstd", "zlib")))
        rocready.write("lib.whl", specimens.wheel({"lib/liba.so": library}))
        (rocready.folder / "machine").symlink_to(server(top / "machine").root)
        assert rocready("snapshot", "machine.tar.gz", "--root", "machine", "--identify").status == 0

        assert rocready.run("--cpu", "--", "true").status == 0
        assert rocready("records", "--export", "other.json").status == rocready("rm", "true").status == 0
        outputs = rocready.run("--cpu", "--name", "good", "jobs/job.yaml").json["outputs"]
        rocready.write(f"{outputs}/weights", bytes(100_000))
        assert rocready("records", "--export", "records.json").status == 0
        assert rocready.run("--cpu", "--name", "bad", "jobs/job.yaml", env={"REPLAY": str(top / "wrong")}).status == 1
        shutil.copytree(self.top, self.kept, symlinks=True)
        self.before = self.state()

    def state(self):
        """Each file of the user's, and the store, which must be sound."""
        paths = [path for path in self.rocready.folder.rglob("*") if path.is_file()]
        found = {str(path.relative_to(self.top)): content_of(path.name, path.read_bytes()) for path in paths}
        with contextlib.closing(sqlite3.connect(self.rocready.home / "records.db")) as store:
            assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            found["store"] = re.sub(r'"imported_at":"[^"]*"', "", "".join(store.iterdump()))
        return found

    def reset(self):
        shutil.rmtree(self.top)
        shutil.copytree(self.kept, self.top, symlinks=True)

    def faults(self, words, env=None):
        yield Fault.SHORT_WRITES, 0
        for pair in PAIRS:
            self.reset()
            chances = self.attempt(words, pair[0], 0, env)[1]
            assert chances or pair[0] == Fault.ONE_WRITE
            for fault in pair:
                yield from sample(fault, 1, chances, SAMPLES[fault])


@pytest.fixture(scope="module")
def scene(tmp_path_factory, torch_python):
    return Scene(tmp_path_factory.mktemp("scarcity"))


def words_of(command):
    return [*command.split(), *["jobs/job.yaml"] * command.startswith(("run", "gate"))]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_is_right_or_says_that_it_failed(scene, command):
    words = words_of(command)
    scene.reset()
    usual = scene.attempt(words, Fault.NONE, 0)[0]
    after = scene.state()
    assert usual.status in (0, 1), usual

    problems = []
    for fault, chosen in scene.faults(words):
        if after != scene.before:
            scene.reset()
        result = scene.attempt(words, fault, chosen)[0]
        state = scene.state()
        if (answer_of(result), state) == (answer_of(usual), after):
            continue
        whole = all(content in (scene.before.get(name), after.get(name)) for name, content in state.items())
        kept = state.keys() >= scene.before.keys()
        if fault == Fault.SHORT_WRITES or result.status != 2 or not (result.raw or result.err) or not (whole and kept):
            problems.append(f"{fault.name} {chosen}: exit {result.status}, {whole=}: {result.err[-200:]}")
    assert not problems, f"ROCREADY_SEED={FIRST_SEED}\n" + "\n".join(problems)


@pytest.mark.parametrize(("outcome", "verdict"), [("ok", "rehearsed"), ("wrong", "fail")])
def test_a_run_has_its_verdict_or_none(scene, outcome, verdict):
    words, env = words_of("run --json --cpu"), {"REPLAY": str(scene.replays[outcome])}
    statuses = {"rehearsed": 0, "fail": 1, "unknown": 2}
    problems = []
    for fault, chosen in scene.faults(words, env):
        scene.reset()
        result = scene.attempt(words, fault, chosen, env)[0]
        scene.await_keepers()
        scene.state()
        *new, bad, good = scene.rocready.records()
        assert (good["verdict"], bad["verdict"]) == ("rehearsed", "fail")

        # A run that could not be launched has failed.
        said = json.loads(result.raw or "{}")
        told = [record["verdict"] for record in [said, *new] if "verdict" in record]
        allowed = {verdict} if fault == Fault.SHORT_WRITES else {verdict, "unknown", "fail"}
        sound = result.status == statuses[said.get("verdict", "unknown")] and allowed.issuperset(told)
        ended = all(record["state"] in ("finished", "lost") for record in new)
        if not (sound and ended) or (result.status == 0 and told != [verdict] * 2):
            problems.append(f"{fault.name} {chosen}: exit {result.status}, {told}: {result.err[-200:]}")
    assert not problems, f"ROCREADY_SEED={FIRST_SEED}\n" + "\n".join(problems)


@pytest.mark.parametrize("pair", PAIRS, ids=["memory", "disk"])
def test_a_keeper_that_runs_short_leaves_no_group_unreported(rocready, cloud, tmp_path, pair):
    """Of the remote platforms, SaladCloud is the one that bills for what is forgotten. The workload fails."""
    shortage, counts, problems = Shortage(tmp_path, rocready), {}, []
    words = [
        "run",
        "--json",
        rocready.write("job.yaml", f"command: ['false']\n{section(poll_interval='100ms')}"),
        *QUICK,
    ]
    cloud.before = lambda step: counts.update({step: shortage.chances()})
    usual, chances = shortage.attempt(words, pair[0], 0)
    assert (usual.status, usual.json["exit_code"], cloud.groups) == (1, 1, {})

    # The survey's last question comes just before the keeper starts.
    for fault, chosen in [one for kind in pair for one in sample(kind, counts["quotas"] + 1, chances, 1)]:
        result = shortage.attempt(words, fault, chosen)[0]
        shortage.await_keepers()
        left = list(cloud.groups)
        removed = [one["group"] for one in rocready("rm", "--orphans", "--json").json["removed"]]
        ended = all(record["state"] in ("finished", "lost") for record in rocready.records())
        # glibc's loader has its own way to say that it is out of memory.
        failed = result.status in (1, 2) or (result.status == 127 and "cannot allocate memory" in result.err)
        if not failed or removed != left or cloud.groups or not ended:
            problems.append(f"{fault.name} {chosen}: exit {result.status}, {left=}, {removed=}: {result.err[-200:]}")
    assert not problems, f"ROCREADY_SEED={FIRST_SEED}\n" + "\n".join(problems)


@pytest.mark.parametrize("command", [*COMMANDS, "run --cpu", "--help"])
def test_output_that_is_cut_short_is_a_failure(scene, tmp_path, command):
    """glibc's own writes cannot be preloaded, so the kernel refuses these: the file is near its limit."""
    limit = 1 << 30

    def set_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    scene.reset()
    with (tmp_path / "output").open("wb") as output:
        output.seek(limit - 5)
        result = scene.rocready(*words_of(command), stdout=output, preexec_fn=set_limit)
    assert result.status != 0
    assert "cannot write to standard output: File too large" in result.err
