"""What stands between nodes, each in a network namespace: other jobs, wrong addresses and closed ports."""

import contextlib
import subprocess
import sys

import pytest
import yaml
from harness import QUICK, finish, wait_for
from machines import Cluster, Network

JOB = "command: [touch, started]\nnodes: 2\n"
# A script runs under torchrun, so its nodes must reach each other. None of these gets as far as starting it.
SCRIPT = "script: a.py\nnodes: 2\n"
FIRST, SECOND = Network.ADDRESSES[:2]


@pytest.fixture
def pair(tmp_path):
    with Cluster(tmp_path, hosts=[0, 1]) as pair:
        for node in pair.nodes:
            node.write("a.py", "open('started', 'w')")
        yield pair


def started(pair):
    return [(node.folder / "started").exists() for node in pair.nodes]


def await_node_0(pair):
    listening = [*pair.network.prefix(0), "cat", "/proc/net/tcp", "/proc/net/tcp6"]
    wait_for(lambda: f":{29500:X} ".encode() in subprocess.run(listening, capture_output=True).stdout, "node 0")


def only_error(result):
    [error] = result.errors
    return error["cause"], error["summary"], error["evidence"]


def test_different_jobs_are_refused_on_both_nodes_with_what_differs(pair):
    pair.nodes[1].write("a.py", "stale")
    pair.nodes[0].write("model.py", "")
    jobs = [JOB + f"args: [--lr, {lr}, --epochs, 3]\nenv: {{SEED: {lr}}}\n" for lr in ("0.1", "0.2")]
    for process in [pair.start(rank, job, *QUICK) for rank, job in enumerate(jobs)]:
        result = finish(process)
        assert result.outcome == (1, "fail", ["nodes-differ"])
        assert result.errors[0]["evidence"][-4:] == [
            "args: `--lr 0.1` on node 0, but `--lr 0.2` on node 1",
            "the variable SEED differs between node 0 and node 1",
            "the file a.py differs between node 0 and node 1",
            "only node 0 has the file model.py",
        ]
    assert started(pair) == [False, False]


def test_force_on_one_node_starts_different_jobs_with_a_warning(pair):
    for process in [pair.start(0, JOB, *QUICK), pair.start(1, JOB + "args: [more]\n", *QUICK, "--force")]:
        result = finish(process)
        [warning] = [finding for finding in result.json["findings"] if finding["cause"] == "nodes-differ"]
        assert (warning["severity"], warning["evidence"].count("only node 1 has args")) == ("warning", 1)
        assert "(only node 1 has args) [nodes-differ]" in result.err
    assert started(pair) == [True, True]


def test_a_node_s_own_rank_and_interface_are_no_difference(pair):
    job = "command: [true, --node-rank, {0}, --machine_rank={0}]\nnodes: 2\nenv: {{GLOO_SOCKET_IFNAME: cable{0}}}\n"
    for process in [pair.start(0, job.format(0), *QUICK, "--gpus", "1"), pair.start(1, job.format(1), *QUICK)]:
        assert finish(process).outcome == (2, "unknown", [])


def test_a_wrong_address_ends_the_wait_but_a_late_node_0_does_not(tmp_path):
    """All at once, since each takes seconds."""
    cases = {
        "no-such-node.invalid": "the master's name does not resolve",
        "10.231.8.1": "this machine has no route to the master's address",
        Network.ADDRESSES[5]: "nothing answers at the master's address",
        f"{FIRST}:8000": "another program has the master's port",
    }
    with Cluster(tmp_path, hosts=[0, 1, 1]) as cluster:
        late, patient, wrong = cluster.nodes
        server = [sys.executable, "-m", "http.server", "--bind", FIRST, "8000"]
        with subprocess.Popen([*cluster.network.prefix(0), *server], cwd=late.folder) as stranger:
            try:
                waiting = cluster.start(1, JOB, *QUICK)
                wait_for(lambda: "is closed" in patient("logs", patient.newest()).err, "word of the wait")
                words = ["run", "--json", *QUICK, "--node-rank", "1", wrong.write("job.yaml", JOB), "--master"]
                results = [finish(process) for process in [wrong.start(*words, master) for master in cases]]
            finally:
                stranger.terminate()
        for (master, summary), result in zip(cases.items(), results):
            assert (result.status, *only_error(result)[:2]) == (1, "rendezvous", summary)
            assert result.errors[0]["evidence"][0].startswith(master.partition(":")[0] + ", port ")
            assert "--master" in result.errors[0]["fix"]

        assert finish(cluster.start(0, JOB, *QUICK)).outcome == (2, "unknown", [])
        result = finish(waiting)
        assert result.outcome == (2, "unknown", [])
        assert f"the master's port is closed ({FIRST}, port 29500: Connection refused) [rendezvous]" in result.err
        assert "fix: Start node 0" in result.err


def test_node_0_sees_that_the_master_is_another_machine(pair):
    [result] = pair.run([0], SCRIPT, *QUICK, master=SECOND)
    assert only_error(result) == (
        "rendezvous",
        "the master's address does not lead to node 0",
        [f"{SECOND}, port 29500: Connection refused", f"this machine has {FIRST}"],
    )


def test_a_taken_port_is_named(pair):
    first = pair.start(0, JOB, *QUICK)
    await_node_0(pair)
    assert only_error(finish(pair.start(0, JOB, *QUICK)))[1] == "the master's port is taken on node 0"
    first.terminate()


def test_a_firewall_that_opens_the_master_s_port_alone(pair):
    pair.network.ip(1, "rule add priority 2 ipproto tcp prohibit")
    pair.network.ip(1, "rule add priority 1 ipproto tcp dport 29500 lookup main")
    for result in pair.run([0, 1], SCRIPT, *QUICK):
        _, summary, evidence = only_error(result)
        assert summary == "the nodes have met, but cannot reach each other's other ports"
        assert [line.partition(", port")[0] for line in evidence] == [
            f"node 0 cannot reach node 1 at {SECOND}",
            f"node 1 cannot reach node 0 at {FIRST}",
        ]
    assert started(pair) == [False, False]


def test_an_interface_that_leads_nowhere_stops_ranks_but_only_warns_a_plain_command(pair):
    pair.network.ip(1, "link add name storage up type veth peer name far")
    pair.network.ip(1, "address add 10.231.9.1/24 dev storage")
    pair.nodes[1].env["GLOO_SOCKET_IFNAME"] = "storage"
    for result in pair.run([0, 1], SCRIPT, *QUICK):
        assert "node 1 at 10.231.9.1 (from its GLOO_SOCKET_IFNAME=storage)" in only_error(result)[2][0]
    assert started(pair) == [False, False]
    for result in pair.run([0, 1], JOB, *QUICK):
        assert (result.causes, result.json["findings"][0]["cause"]) == ([], "rendezvous")
    assert started(pair) == [True, True]


def test_a_node_that_speaks_an_older_protocol_is_told_so(pair):
    first = pair.start(0, JOB, *QUICK)
    greet = f"""
import json, socket, time
while (link := socket.socket()).connect_ex(("{FIRST}", 29500)): time.sleep(0.05)
link.sendall(b'{{"hello": 1, "nodes": 2, "gpus": 1, "device": "cpu", "checks": "none"}}\\n')
print(json.loads(link.makefile().readline())["refused"])
"""
    told = subprocess.check_output([*pair.network.prefix(1), sys.executable, "-c", greet], text=True, timeout=60)
    assert only_error(finish(first))[1] == told.strip() == "the nodes have different versions of rocready"


def test_a_platform_s_node_0_turns_away_a_node_of_another_run(pair):
    """The pods are Polyaxon's, whose dry run has all that they need."""
    here = pair.nodes[0]
    here.env["POLYAXON_HOST"] = "http://127.0.0.1:1"
    submission = here.job(JOB, "--dry-run", "--on", "polyaxon", *QUICK).json["submission"]
    container = yaml.safe_load(submission)["component"]["run"]["master"]["container"]
    env = {variable["name"]: variable["value"].strip("'") for variable in container["env"]} | here.env
    env |= {"PET_MASTER_ADDR": FIRST, "PET_MASTER_PORT": "29500", "ROCREADY_OUTPUT": str(here.folder)}

    with contextlib.ExitStack() as stack:

        def start_pod(rank):
            command = [*pair.network.prefix(rank), sys.executable, *container["command"][1:]]
            pod = subprocess.Popen(command, env=env | {"PET_NODE_RANK": str(rank)}, stdout=subprocess.PIPE)
            stack.callback(pod.kill)
            return pod

        first = start_pod(0)
        await_node_0(pair)
        [stray] = pair.run([1], JOB + "join_timeout: 1s\n", *QUICK)
        assert only_error(stray)[2] == [f"{FIRST}, port 29500: something answers there, but not as this job's node 0"]
        for rank, result in enumerate(map(finish, [first, start_pod(1)])):
            assert (result.status, f'"GLOO_SOCKET_IFNAME":"cable{rank}"' in result.out) == (0, True)
