"""Runs the built program as a user would, in a folder and a home of the test's own."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import textwrap
import time
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("ROCREADY_BINARY", PROJECT / "build/rocready")).resolve()
SHARED = PROJECT.parent / "shared"
PEERS = PROJECT / "build/peers"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
PATIENCE = 420  # seconds; only a hang should reach it, even where several tests share two cores

# A run that starts at once: no GPU is wanted, and torch is not imported.
QUICK = ("--cpu", "--no-verify")


def need(present, what):
    """Skips the test, except in CI, where nothing may be missing."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def need_namespaces():
    works = shutil.which("unshare") and subprocess.run(["unshare", "-Urmn", "true"], check=False).returncode == 0
    need(works, "user, mount and network namespaces")


def need_fashion_mnist():
    """Without it the example would download its data."""
    need(FASHION_MNIST.exists(), "Debian's dataset-fashion-mnist")


def wait_for(condition, what, seconds=PATIENCE):
    """It asks less often as time passes: asking often starts a program, which slows what is awaited."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"gave up waiting for {what}"
        time.sleep(min(0.02 + waited / 10, 0.4))
    return value


def read_table(path):
    """The rows of a TSV file, by the names in its first line that is no comment."""
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def process_table():
    """The parent of each process that has not exited."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = path.read_bytes().rpartition(b")")[2].split()[:2]
        except (OSError, ValueError):
            continue
        if state != b"Z":
            parents[int(path.parent.name)] = int(parent)
    return parents


def descendants(pid):
    table = process_table()
    found = [pid]
    for parent in found:
        found.extend(child for child, its_parent in table.items() if its_parent == parent)
    return found[1:]


def alive(pids):
    return set(pids) & set(process_table())


def proc_file(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def peak_mib(pid):
    return int(re.search(rb"VmHWM:\s+(\d+)", proc_file(pid, "status"))[1]) / 1024


def keeper_of(run):
    title = f"keeper {run}".encode()
    return next((pid for pid in process_table() if proc_file(pid, "cmdline").startswith(title)), None)


def kill_keeper(run):
    keeper = keeper_of(run)
    os.kill(keeper, signal.SIGKILL)
    wait_for(lambda: not alive([keeper]), "the keeper's end")


class Result:
    def __init__(self, status, out, err):
        self.status = status
        self.raw = out
        self.out = out.decode(errors="replace")
        self.err = err.decode(errors="replace")

    def __repr__(self):
        return f"exit {self.status}\n{self.out[-3000:]}\n{self.err[-6000:]}"

    @property
    def json(self):
        answer = json.loads(self.raw)
        assert answer["schema"] == 1
        return answer

    @property
    def errors(self):
        return [finding for finding in self.json["findings"] if finding["severity"] == "error"]

    @property
    def causes(self):
        return [finding["cause"] for finding in self.errors]

    @property
    def outcome(self):
        return self.status, self.json["verdict"], self.causes


def finish(process):
    out, err = process.communicate(timeout=PATIENCE)
    return Result(process.returncode, out or b"", err or b"")


class Rocready:
    def __init__(self, folder):
        self.folder = folder / "work"
        self.home = folder / "home"
        self.folder.mkdir(parents=True)
        self.prefix = []  # a command that runs the program somewhere else, such as in a namespace
        self.started = []
        kept = ("PATH", "HOME", "LANG", "ROCREADY_PYTHON", "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS")
        self.env = {name: os.environ[name] for name in kept if name in os.environ}
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        self.env["ROCREADY_DOCKER_HUB_URL"] = self.env["SALAD_API_URL"] = "http://127.0.0.1:1"
        self.env.update(ROCREADY_HOME=str(self.home), PYTHONDONTWRITEBYTECODE="1", TMPDIR=str(folder))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return path

    def start(self, *words, env=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.folder, "start_new_session": True, **streams, **options}
        process = subprocess.Popen([*self.prefix, BINARY, *words], env={**self.env, **(env or {})}, **options)
        self.started.append(process)
        return process

    def __call__(self, *words, **options):
        return finish(self.start(*words, **options))

    def run(self, *words, **options):
        return self("run", "--json", *words, **options)

    def job(self, text, *words, **options):
        return self.run(self.write("job.yaml", text), *words, **options)

    def record(self, run):
        return self("records", "--json", run).json

    def records(self):
        return self("records", "--json", "--all").json.get("records", [])

    def newest(self):
        return wait_for(self.records, "a record")[0]["id"]

    def wait_for_output(self, run, text):
        wait_for(lambda: text in self("logs", run).out, f"{text!r} in the log")

    def wait_for_end(self, run):
        self("logs", "-f", run)
        return self.record(run)

    def close(self):
        for process in list(self.started):
            process.kill()
            process.wait()
        for record in self.records():
            if record["state"] in ("pending", "running"):
                self("stop", "--now", record["id"])
