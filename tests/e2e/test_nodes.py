"""Machines joined by hand, each in a network namespace of the test's own."""

import contextlib
import os
import signal
import subprocess

import pytest
from harness import PATIENCE, QUICK, alive, descendants, finish, keeper_of
from machines import MI300X, Cluster, Machine


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path, hosts=[0, 1, 1]) as cluster:
        yield cluster


def test_two_nodes_train_together(cluster):
    for node in cluster.nodes:
        node("init")
    results = cluster.run([1, 0], "script: train.py\nnodes: 2\n", "--cpu")
    for result in results:
        assert result.outcome == (0, "rehearsed", [])
        assert [node["gpus"][0]["checks"][-1]["name"] for node in result.json["nodes"]] == ["all-reduce"] * 2
    assert "step 100" in results[1].err
    assert results[0].json["fingerprint"] == results[1].json["fingerprint"]


def test_a_late_node_is_named(cluster):
    for result in cluster.run([1, 0], "command: [touch, started]\nnodes: 3\njoin_timeout: 5s\n", *QUICK):
        assert result.outcome == (1, "fail", ["rendezvous"])
        assert result.errors[0]["summary"] == "node 2 did not join in time"
    assert not any((node.folder / "started").exists() for node in cluster.nodes)


def test_a_missing_master_is_named(cluster):
    [result] = cluster.run([1], "command: [true]\nnodes: 2\ntimeout: 1s\n", *QUICK)
    assert result.errors[0]["summary"] == "node 0 did not join in time"
    assert result.errors[0]["evidence"] == ["10.231.7.1, port 29500: Connection refused"]


def test_nodes_that_disagree_are_both_told(cluster):
    job = "command: [true]\nnodes: 2\n"
    for process in [cluster.start(0, job, *QUICK), cluster.start(1, job, *QUICK, "--gpus", "2")]:
        assert finish(process).errors[0]["summary"] == "node 1 was started with gpus = 2, but node 0 with 1"


def test_a_stranger_on_the_port_is_ignored(cluster, torch_python):
    job = "command: [true]\nnodes: 2\n"
    first = cluster.start(0, job, *QUICK)
    knock = """
import socket, time
for words in (b"GET / HTTP/1.1\\r\\n\\r\\n", b"[1]\\n", b'{"abort": {"reason": "lost"}}\\n', b""):
    while socket.socket().connect_ex(("10.231.7.1", 29500)): time.sleep(0.05)
    socket.create_connection(("10.231.7.1", 29500)).sendall(words)
"""
    subprocess.run([*cluster.network.prefix(1), torch_python, "-c", knock], check=True, timeout=PATIENCE)
    for process in (cluster.start(1, job, *QUICK), first):
        assert finish(process).outcome == (2, "unknown", [])


@pytest.mark.parametrize("others", ["sleep 600", "true"])
def test_a_failed_node_is_named_on_the_others(cluster, others):
    job = f"command: [sh, -c, 'if [ $PET_NODE_RANK = 2 ]; then sleep 1; exit 5; fi; {others}']\nnodes: 3\n"
    for result in cluster.run([0, 1, 2], job, *QUICK):
        assert (result.outcome, result.json["exit_code"]) == ((1, "fail", ["workload-failed"]), 5)
        assert result.errors[0]["summary"].startswith("the workload exited with status 5 on node 2 (")


def test_a_node_that_fails_its_preflight_tells_those_who_wait(cluster):
    job = "command: [true]\nnodes: 2\nsecrets: [NEEDED]\n"
    cluster.nodes[0].env["NEEDED"] = "something"
    waiting = cluster.start(0, job, *QUICK)
    cluster.nodes[0].newest()
    assert finish(cluster.start(1, job, *QUICK)).causes == ["missing-secret"]
    error = finish(waiting).errors[0]
    assert (error["cause"], error["summary"], error["evidence"]) == (
        "node-failed",
        "node 1 failed its preflight",
        ["the secret NEEDED is not set, or is empty"],
    )


def test_a_bad_gpu_is_named_on_every_node(cluster, tmp_path):
    for rank in range(2):
        cluster.put_on(rank, Machine(tmp_path / f"machine{rank}", MI300X))
    cluster.nodes[1].env["STANDIN_FAULT"] = "wrong:0:conv2d"
    for result in cluster.run([0, 1], "command: [true]\nnodes: 2\n"):
        assert result.outcome == (1, "fail", ["gpu-wrong-result"])
        assert result.errors[0]["summary"].startswith("GPU 0 of node 1 (")


def start_sleepers(cluster, count):
    job = f"command: [sh, -c, 'echo ready; sleep 600']\nnodes: {count}\n"
    processes = [cluster.start(rank, job, *QUICK) for rank in range(count)]
    for node in cluster.nodes[:count]:
        node.wait_for_output(node.newest(), "ready")
    return processes


@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_node_is_named_on_the_others(cluster, victim):
    processes = start_sleepers(cluster, 3)
    keepers = [keeper_of(node.newest()) for node in cluster.nodes]
    trees = [descendants(keeper) for keeper in keepers]
    for pid in [*trees[victim], keepers[victim]]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for rank in {0, 1, 2} - {victim}:
        result = finish(processes[rank])
        assert result.outcome == (1, "fail", ["node-lost"])
        assert result.errors[0]["summary"].startswith(f"node {victim} (")
        assert not alive(trees[rank])


def test_a_cut_cable_hangs_neither_side(cluster):
    processes = start_sleepers(cluster, 2)
    cluster.network.ip(0, "link set cable0 down")
    for rank, process in enumerate(processes):
        error = finish(process).errors[0]
        assert (error["cause"], error["summary"][:6]) == ("node-lost", f"node {1 - rank}")


def test_stopping_one_node_ends_the_job(cluster):
    processes = start_sleepers(cluster, 2)
    processes[1].terminate()
    assert finish(processes[1]).json["state"] == "stopped"
    error = finish(processes[0]).errors[0]
    assert (error["cause"], error["summary"].endswith(") was stopped")) == ("node-failed", True)


def test_only_the_silence_of_all_nodes_is_a_stall(cluster):
    code = "import os, time\\nfor _ in range(50 * int(os.environ['PET_NODE_RANK'])): "
    code += "print('.'); time.sleep(0.1)\\ntime.sleep(600)"
    results = cluster.run([0, 1], f'command: [python3, -c, "{code}"]\nnodes: 2\nstall_timeout: 3s\n', *QUICK)
    assert results[1].err.count(".\n") >= 50
    for result in results:
        assert result.outcome == (1, "fail", ["stalled"])
        assert 'File "<string>", line 3' in result.err


def test_all_nodes_retry_together(cluster):
    job = "command: [sh, -c, 'test $PET_NODE_RANK$ROCREADY_ATTEMPT != 11']\nnodes: 2\nretries: 1\n"
    for result in cluster.run([0, 1], job, *QUICK):
        assert [attempt["exit_code"] for attempt in result.json["attempts"]] == [1, 0]


def test_the_node_at_fault_is_named_even_if_it_is_the_last_to_exit(cluster):
    for node in cluster.nodes:
        node.write(
            "a.py",
            """
            import os, time, traceback, torch, torch.distributed as dist
            dist.init_process_group("gloo")
            dist.barrier()
            try:
                if dist.get_rank() == 1:
                    raise ValueError("bad batch")
                dist.all_reduce(torch.ones(1))
            except ValueError:
                traceback.print_exc()
                dist.destroy_process_group()
                time.sleep(2)
                os._exit(7)
            except RuntimeError:
                traceback.print_exc()
                os._exit(1)
            """,
        )
    for result in cluster.run([0, 1], "script: a.py\nnodes: 2\n", *QUICK):
        assert result.errors[0]["summary"].startswith("rank 1 exited with status 7 on node 1")
        assert (result.json["exit_code"], result.errors[0]["evidence"][0]) == (7, "ValueError: bad batch")


SERVICE = """
command: [sh, -c, 'echo rocready-metric node$PET_NODE_RANK=1; exec python -m http.server --bind 127.0.0.1 8000']
nodes: 2
service: {ready: "http://127.0.0.1:8000/", check: [%s], duration: %s}
"""


def test_the_first_node_tests_a_service_and_all_record_it(cluster):
    results = cluster.run([1, 0], SERVICE % ("true", "0.2s"), *QUICK)
    for result in results:
        assert [finding["cause"] for finding in result.json["findings"]] == ["not-verified"]
        assert [node["ended"] for node in result.json["nodes"]] == ["served"] * 2
        assert sorted(result.json["workload"]["metrics"]) == ["node0", "node1"]
    assert results[0].json["service"] == results[1].json["service"]


def test_a_service_fails_on_all_nodes_alike(cluster):
    for result in cluster.run([1, 0], SERVICE % ("false", "0.2s"), *QUICK):
        assert result.outcome == (1, "fail", ["service-check-failed"])
    leaves = SERVICE.replace("exec python", "[ $PET_NODE_RANK = 0 ] || exit 0; exec python")
    for result in cluster.run([1, 0], leaves % ("true", "10m"), *QUICK):
        assert result.outcome == (1, "fail", ["service-exited"])
        assert result.errors[0]["summary"].startswith("the server exited with status 0 on node 1")
