"""The waits in docs/limits.md come to an end. libfaketime runs the program's clocks fast."""

import contextlib
import json
import socket
import sqlite3

import pytest
from harness import QUICK
from limits import complaint, limit, nodes_of
from machines import MI300X, Machine, misbehaving_reads
from salad_cloud import IMAGE, section


@pytest.fixture
def hurry(rocready, clock):
    """From now on, that limit passes in half a second."""

    def hurry(name):
        rocready.prefix = clock.fast(limit(name) // 500)

    yield hurry
    rocready.prefix = []


@pytest.fixture
def silent():
    """The address of a server that takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def stuck(rocready, name):
    """A program on the PATH that never ends."""
    program = rocready.write(f"bin/{name}", "#!/bin/sh\nexec tail -f /dev/null\n")
    program.chmod(0o755)
    rocready.env["PATH"] = f"{program.parent}:{rocready.env['PATH']}"
    return program


def said(result):
    return json.dumps(result.json["findings"])


def test_git(rocready, hurry):
    def fingerprint():
        return rocready.run("--dry-run", "--cpu", "--", "true").json["job_fingerprint"]

    rocready.write("a.py", "")
    without_git = fingerprint()
    rocready.write(".git/HEAD", "")
    stuck(rocready, "git")
    hurry("contents.c:GIT_TIMEOUT_MS")
    assert fingerprint() == without_git


def test_an_interpreter(rocready, hurry):
    hurry("python.c:ANSWER_TIMEOUT_MS")
    assert "timed out" in said(rocready.run("--dry-run", "--cpu", "--python", stuck(rocready, "python3"), "--", "true"))


def test_a_container_engine(rocready, hurry):
    rocready.env["ROCREADY_ENGINE"] = str(stuck(rocready, "docker"))
    hurry("call.c:QUICK_MS")
    assert "did not finish" in said(rocready.run("--on", "docker", "--image", IMAGE, *QUICK, "--", "true"))


def test_a_locked_store(rocready, hurry):
    rocready.run(*QUICK, "--", "true")
    with contextlib.closing(sqlite3.connect(rocready.home / "records.db")) as store:
        store.execute("BEGIN EXCLUSIVE")
        hurry("store.c:BUSY_TIMEOUT_MS")
        assert "database is locked" in complaint(rocready("records", "--json"))


def test_a_silent_server(rocready, hurry, silent):
    hurry("http.h:HTTP_DEFAULT_TIMEOUT_MS")
    assert "timed out" in nodes_of(rocready, f"http://{silent}", {})
    hurry("http_exchange.c:CONNECT_MS")
    assert "timeout" in nodes_of(rocready, f"https://{silent}", {}).lower().replace("timed out", "timeout")


def test_a_credential_plugin(rocready, hurry, silent):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": str(stuck(rocready, "plugin"))}
    hurry("credentials.c:PLUGIN_MS")
    assert "no answer in time" in nodes_of(
        rocready, f"https://{silent}", {"exec": plugin | {"interactiveMode": "Never"}}
    )


def test_a_silent_saladcloud(rocready, hurry, silent):
    rocready.env |= {"SALAD_API_URL": f"http://{silent}", "SALAD_API_KEY": "a-key-of-some-length"}
    job = f"image: {IMAGE}\ncommand: ['true']\n{section(organization='acme', project='ml')}"
    hurry("salad/api.c:TIMEOUT_MS")
    assert "timed out" in rocready.job(job, *QUICK).out


def test_an_idle_client_of_the_exporter(rocready, hurry, tmp_path):
    hurry("server.c:IDLE_SECONDS")
    exporter = rocready.start("exporter", "--listen", "0", "--root", Machine(tmp_path / "machine").root)
    port = int(exporter.stdout.readline().rpartition(b":")[2].partition(b"/")[0])
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        assert client.recv(1) == b""


def test_reads_that_hang(rocready, tmp_path):
    assert limit("journal.c:FIRST_PATIENCE_MS") + limit("journal.c:LATER_PATIENCE_MS") < 2000, "too long to wait out"
    root = Machine(tmp_path / "machine", MI300X, MI300X).root
    gpus = rocready("gpus", "--json", "--root", root, env=misbehaving_reads(tmp_path, "gpu_busy_percent", "hang"))
    assert [(gpu["use_percent"], gpu["power_w"]) for gpu in gpus.json["gpus"]] == [(None, 300)] * 2


def test_an_import_that_hangs(rocready, hurry):
    rocready.write("slow/torch/version.py", "__version__ = '2.9.0+cpu'\nhip = None\ncuda = None\n")
    rocready.write("slow/torch/__init__.py", "import signal\nsignal.pause()\n")
    hurry("run/plan.c:IMPORT_MS")
    result = rocready.run("--cpu", "--", "true", env={"PYTHONPATH": str(rocready.folder / "slow")})
    assert (result.status, "import" in complaint(result)) == (1, True), result


def test_a_node_that_never_joins(rocready, hurry):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        joining = ("--nodes", "2", "--node-rank", "1", "--master", f"127.0.0.1:{unused.getsockname()[1]}")
        hurry("run/plan.c:DEFAULT_JOIN_MS")
        assert complaint(rocready.run(*QUICK, *joining, "--", "true")) == "node 0 did not join in time"


def test_a_service_that_is_never_ready(rocready, hurry):
    job = {"command": [str(stuck(rocready, "serve"))], "service": {"check": ["false"]}}
    hurry("job/service.c:DEFAULT_READY_MS")
    assert "10m" in complaint(rocready.job(json.dumps(job), *QUICK))


def test_a_check_that_never_ends(rocready, hurry):
    rocready.write("ask.sh", "test -e up || exit; test -e asked && exec tail -f /dev/null; : >asked")
    service = {"check": ["sh", "ask.sh"], "ready_timeout": "2h"}
    job = {"command": ["sh", "-c", ": >up; exec tail -f /dev/null"], "service": service}
    hurry("job/service.c:DEFAULT_REQUEST_MS")
    assert "2m" in said(rocready.job(json.dumps(job), *QUICK))


def test_slurms_commands(rocready, hurry):
    for name in ("sbatch", "scontrol", "sinfo", "squeue", "srun", "scancel", "sacct"):
        stuck(rocready, name)
    hurry("slurm/client.c:PATIENCE_MS")
    assert "it timed out" in rocready.run("--on", "slurm", *QUICK, "--", "true").out
