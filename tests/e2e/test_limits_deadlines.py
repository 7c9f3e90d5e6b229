"""A run's deadlines. Its clock is put forward only once it waits, so that a busy machine misses no other."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess

import pytest
from harness import QUICK, Result, alive, finish, keeper_of, wait_for
from limits import CAPS, HOLLOW, complaint, limit, tries
from machines import STANDIN, Cluster, misbehaving_reads
from salad_cloud import IMAGE

WAIT = ": >waiting; exec sleep 3600"
DEAF = f"trap '' TERM INT QUIT; echo $$ >pid; {WAIT}"


def outlast(rocready, clock, milliseconds, process):
    """The command's result. The wait has begun once the file `waiting` appears."""

    def has_ended():
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=0.01)

    wait_for((rocready.folder / "waiting").exists, "the wait to begin")
    clock.outlast(milliseconds, has_ended)
    return Result(process.returncode, *process.communicate())


def start(rocready, *words, **job):
    return rocready.start("run", "--json", rocready.write("job.yaml", json.dumps(job)), *QUICK, *words)


STEPS = {
    "run/plan.c:DEFAULT_CHECK_MS": ("matmul", "run --json --cpu -- true"),
    "run/verify.c:COMPILE_SECONDS": ("compile", "verify --json --cpu"),
    "run/bench.c:PATIENCE_MS": ("CPU matmul fp32 speed", "bench --json --cpu"),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_that_hangs(rocready, clock, name):
    step, words = STEPS[name]
    env = HOLLOW | {"HOLLOW_STEP": step, "HOLLOW_DOES": WAIT}
    result = outlast(rocready, clock, limit(name), rocready.start(*words.split(), env=env))
    assert (result.status, f"no answer in {limit(name) // 1000} seconds" in json.dumps(result.errors)) == (1, True)


@tries("run/plan.c:INSTALL_MS")
def test_an_installer_that_hangs(rocready, clock, most):
    rocready.write("slow/pip.py", f"import os\nos.system('{WAIT}')\n")
    rocready.write("needs.txt", "")
    rocready.env["PYTHONPATH"] = str(rocready.folder / "slow")
    result = outlast(rocready, clock, most, start(rocready, command=["true"], requirements="needs.txt"))
    assert result.outcome == (1, "fail", ["requirements-failed"])
    assert result.errors[0]["evidence"] == [f"the installer did not finish in {most // 1000} seconds"]


def start_with_deaf_child(rocready):
    """A workload that succeeds, and whose child does not heed SIGTERM."""
    rocready.write("deaf.sh", DEAF)
    return start(rocready, command=["sh", "-c", "sh deaf.sh & until test -e waiting; do sleep 0.05; done"])


def left_behind(rocready):
    return alive([int((rocready.folder / "pid").read_text())])


@tries("run/plan.c:DEFAULT_STOP_MS")
def test_a_process_that_ignores_sigterm(rocready, clock, most):
    assert outlast(rocready, clock, most, start_with_deaf_child(rocready)).json["exit_code"] == 0
    assert not left_behind(rocready)


@pytest.fixture
def unkillable(rocready, clock, tmp_path):
    """At the end, it kills the process that the file `pid` names."""
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "kill.so", STANDIN / "unkillable.c"], check=True)
    clock.preload(tmp_path / "kill.so")
    yield
    for pid in left_behind(rocready):
        os.kill(pid, signal.SIGKILL)


@tries("tree.py:KILL_WAIT_SECONDS", "stopping.h:KILL_WAIT_MS")
def test_a_process_that_outlives_sigkill(rocready, clock, unkillable, most):
    record = outlast(rocready, clock, sum(most), start_with_deaf_child(rocready)).json
    assert (record["state"], record["exit_code"]) == ("finished", 0)
    assert left_behind(rocready)


def deaf_program(rocready, name):
    """It hangs the first time that it is run, and fails after that."""
    program = rocready.write(f"bin/{name}", f"#!/bin/sh\ncd {rocready.folder}; test -e waiting && exit 1\n{DEAF}\n")
    program.chmod(0o755)
    rocready.env["PATH"] = f"{program.parent}:{rocready.env['PATH']}"
    return str(program)


@tries("call.c:QUICK_MS", "call.c:KILL_WAIT_MS")
def test_an_engine_that_outlives_sigkill(rocready, clock, unkillable, most):
    rocready.env["ROCREADY_ENGINE"] = deaf_program(rocready, "docker")
    result = outlast(rocready, clock, sum(most), start(rocready, "--on", "docker", image=IMAGE, command=["true"]))
    assert (result.status, len(left_behind(rocready))) == (1, 1)


@tries("install/child.c:KILL_WAIT_MS")
def test_an_installer_that_outlives_sigkill(rocready, clock, unkillable, most):
    deaf_program(rocready, "uv")
    words = "install --gfx gfx942 --venv .venv --installer uv --index-url http://127.0.0.1:1/"
    process = rocready.start(*words.split())
    wait_for((rocready.folder / "waiting").exists, "the installer")
    process.send_signal(signal.SIGINT)
    assert outlast(rocready, clock, most, process).status == 128 + signal.SIGINT


STOPS = {"stopping.h:STOP_MARGIN_MS": signal.SIGTERM, "stopping.h:KILL_MARGIN_MS": signal.SIGQUIT}


@pytest.mark.parametrize("name", STOPS)
def test_a_probe_that_does_not_stop(rocready, clock, name):
    rocready.write("deaf/sitecustomize.py", f"import os\nos.execvp('sh', ['sh', '-c', {DEAF!r}])\n")
    rocready.env["PYTHONPATH"] = str(rocready.folder / "deaf")
    process = start(rocready, command=["true"], stop_timeout="1ms")
    wait_for((rocready.folder / "waiting").exists, "the probe")
    os.kill(keeper_of(rocready.newest()), STOPS[name])
    assert (outlast(rocready, clock, limit(name), process).json["state"], left_behind(rocready)) == ("stopped", set())


@tries("service.py:QUESTION_SECONDS")
def test_a_server_that_does_not_answer_its_first_question(rocready, clock, most):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        service = {"ready": f"http://127.0.0.1:{server.getsockname()[1]}/", "check": ["true"], "ready_timeout": "9h"}
        start(rocready, command=["sh", "-c", WAIT], service=service)
        wait_for((rocready.folder / "waiting").exists, "the workload")
        server.listen()
        with server.accept()[0]:
            clock.outlast(most, lambda: select.select([server], [], [], 0)[0])


@tries("stacks.py:ANSWER_SECONDS")
def test_a_rank_that_gives_no_stack(rocready, clock, most):
    deaf = "import signal; signal.signal(signal.SIGURG, lambda *_: open('waiting', 'w')); print(flush=True)"
    code = f"{deaf}; open('deaf', 'w')\nwhile True: signal.pause()"
    process = start(rocready, command=["python3", "-c", code], stall_timeout="1h")
    wait_for((rocready.folder / "deaf").exists, "the workload")
    wait_for(lambda: clock.skip(3_600_000) or (rocready.folder / "waiting").exists(), "the question")
    result = outlast(rocready, clock, most, process)
    assert (result.causes, "it gave no stack" in json.dumps(result.errors)) == (["stalled"], True)


@tries("run/plan.c:PEER_SILENCE_MS")
def test_a_node_that_falls_silent(clock, tmp_path, most):
    job = json.dumps({"command": ["sh", "go.sh"], "nodes": 2})
    freeze = "kill -STOP $PPID && echo $PPID >../../node0/work/waiting"
    with Cluster(tmp_path, [0, 1]) as cluster:
        cluster.nodes[0].prefix += clock.prefix
        for node in cluster.nodes:
            node.write("go.sh", f"[ $PET_NODE_RANK = 1 ] && {freeze}; exec sleep 3600")
        hub, silent = (cluster.start(rank, job, *QUICK) for rank in (0, 1))
        result = outlast(cluster.nodes[0], clock, most, hub)
        os.kill(int((cluster.nodes[0].folder / "waiting").read_text()), signal.SIGCONT)
        assert (result.status, finish(silent).status) == (1, 1)
        assert "node 1" in complaint(result)
        assert "nothing came from it for" in json.dumps(result.errors)


@tries("run/plan.c:GATHER_MS")
def test_a_nodes_file_that_never_answers(tmp_path, most):
    assert most < 5000, "too long to wait out"
    with Cluster(tmp_path, [0, 1]) as cluster:
        cluster.nodes[1].prefix += CAPS
        cluster.nodes[1].env |= misbehaving_reads(tmp_path, "/net/dev", "hang")
        record = cluster.run([0, 1], "command: ['true']\nnodes: 2\n", *QUICK)[0].json
    assert (record["exit_code"], [node["kernel"] for node in record["nodes"]]) == (0, [os.uname().release] * 2)


@tries("keeper.c:SAVE_PATIENCE_MS")
def test_an_end_that_cannot_be_saved(rocready, clock, most):
    run = finish(start(rocready, "--detach", command=["sh", "-c", ": >up; until test -e waiting; do sleep 0.05; done"]))
    wait_for((rocready.folder / "up").exists, "the workload")
    journal = rocready.home / "records.db-journal"
    wait_for(lambda: subprocess.call(["mkdir", journal]) == 0, "a moment between writes")
    rocready.write("waiting", "")
    clock.outlast(most, lambda: not keeper_of(run.json["id"]))
    journal.rmdir()
    assert rocready.record(run.json["id"])["state"] == "lost"
