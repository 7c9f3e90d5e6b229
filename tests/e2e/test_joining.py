"""What stands between nodes, each in a network namespace: other jobs, wrong addresses and closed ports."""

import contextlib
import subprocess
import sys
import time

import pytest
import yaml
from harness import PATIENCE, QUICK, finish, wait_for
from machines import MI300X, Cluster, Machine, Network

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
    jobs = [JOB + f"args: [--lr, {lr}, --api-key, hush-hush-{lr}]\nenv: {{SEED: {lr}}}\n" for lr in ("0.1", "0.2")]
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
    assert not any("hush-hush" in node("logs", "--raw").out for node in pair.nodes)


def test_force_on_one_node_starts_different_jobs_with_a_warning(pair):
    for process in [pair.start(0, JOB, *QUICK), pair.start(1, JOB + "args: [more]\n", *QUICK, "--force")]:
        result = finish(process)
        [warning] = [finding for finding in result.json["findings"] if finding["cause"] == "nodes-differ"]
        assert (warning["severity"], warning["evidence"].count("only node 1 has args")) == ("warning", 1)
        assert "(only node 1 has args) [nodes-differ]" in result.err
    assert started(pair) == [True, True]


def start_own_jobs(pair, job, *words):
    """Each node has both nodes' job files, and runs its own."""
    for node in pair.nodes:
        node.env["TOKEN"] = f"the secret of {node.folder.name}"
        for rank, each in enumerate(pair.nodes):
            node.write(f"job{rank}.yaml", job.format(rank=rank, folder=each.folder) + "nodes: 2\n")
    place = ["--json", *QUICK, *words, "--master", FIRST, "--node-rank"]
    return [node.start("run", f"job{rank}.yaml", *place, str(rank)) for rank, node in enumerate(pair.nodes)]


def test_what_is_one_node_s_own_is_no_difference(pair):
    job = """
command: [sh, -c, "true --node_rank={rank} --lora_rank 0 --lora_rank 1\\ntrue NODE_ID={rank}"]
args: [--node-rank, {rank}, --master_addr, host{rank}, --data, {folder}/data, /{folder}]
env: {{GLOO_SOCKET_IFNAME: cable{rank}, GROUP_RANK: {rank}, LORA_RANK: 1, PYTHONPATH: {folder}/lib}}
secrets: [TOKEN]
files: [.]
"""
    for process in start_own_jobs(pair, job):
        assert finish(process).outcome == (2, "unknown", [])


def test_a_real_difference_is_told_from_those_beside_it(pair):
    for node, ending in zip(pair.nodes, ["\n", "\r\n"]):
        (node.folder / "a.py").write_bytes(f"pass{ending}".encode())
    job = "command: [sh, -c, 'true --node-rank {rank} --epochs {rank}']\nenv: {{FP8: {rank}}}\n"
    for process in start_own_jobs(pair, job):
        assert only_error(finish(process))[2][-3:] == [
            "command: `--epochs 0` on node 0, but `--epochs 1` on node 1",
            "the variable FP8 differs between node 0 and node 1",
            "the file a.py differs between node 0 and node 1",
        ]


def test_a_wrong_address_is_named_and_ends_the_wait_unless_a_late_node_0_explains_it(tmp_path):
    """All at once, since each takes seconds."""
    unborn, job = Network.ADDRESSES[5], JOB.replace("2", "3")
    hopeless = {
        ("1", "10.231.8.1"): "this machine has no route to the master's address",
        ("1", f"{FIRST}:8000"): "another program has the master's port",
        ("0", f"{FIRST}:8001"): "the master's address does not lead to node 0",
    }
    with Cluster(tmp_path, hosts=[0, 1, 1, 1]) as cluster:
        wrong = cluster.nodes[3]
        wrong.write("a.py", "")
        words = ["run", "--json", *QUICK, wrong.write("job.yaml", SCRIPT), "--node-rank"]
        server = [sys.executable, "-m", "http.server", "--bind", FIRST, "8000"]
        with subprocess.Popen([*cluster.network.prefix(0), *server], cwd=wrong.folder) as stranger:
            try:
                waiting = [cluster.start(1, job, *QUICK), cluster.start(2, job, *QUICK, master=unborn)]
                nameless = [wrong.start(*words, rank, "--master", "no-such-node.invalid:8002") for rank in "01"]
                doomed = [wrong.start(*words, rank, "--master", master) for rank, master in hopeless]
                results = [finish(process) for process in doomed]
            finally:
                stranger.terminate()
        for ((_, master), summary), result in zip(hopeless.items(), results):
            assert (result.status, *only_error(result)[:2]) == (1, "rendezvous", summary)
            assert result.errors[0]["evidence"][0].startswith(master.partition(":")[0] + ", port ")
            assert "--master" in result.errors[0]["fix"]
        assert results[2].errors[0]["evidence"][1] == f"this machine has {SECOND}"

        cluster.network.ip(0, f"address add {unborn}/29 dev cable0")
        assert finish(cluster.start(0, job, *QUICK)).outcome == (2, "unknown", [])
        closed, silent = map(finish, waiting)
        assert [closed.outcome, silent.outcome] == [(2, "unknown", [])] * 2
        assert f"the master's port is closed ({FIRST}, port 29500: Connection refused) [rendezvous]" in closed.err
        assert "fix: Start node 0" in closed.err
        assert f"nothing answers at the master's address ({unborn}, port 29500" in silent.err
        for process in nameless:
            assert process.poll() is None
            process.terminate()
            assert "the master's name does not resolve (no-such-node.invalid, port 8002" in finish(process).err


def test_a_node_0_whose_address_comes_late_waits_for_it(pair):
    """The refusal at the end shows that it was still there to be reached."""
    late = Network.ADDRESSES[5]
    pair.network.ip(0, f"route add prohibit {late}")
    first = pair.start(0, SCRIPT + "join_timeout: 1m\n", *QUICK, master=late)
    await_node_0(pair)
    pair.network.ip(0, f"address add {late}/29 dev cable0")
    other = pair.start(1, SCRIPT.replace("2", "3"), *QUICK, master=late)
    for process in (first, other):
        assert only_error(finish(process))[1] == "node 1 was started with nodes = 3, but node 0 with 2"


@pytest.mark.parametrize("rank", [0, 1])
def test_two_machines_with_one_rank_are_both_told(tmp_path, rank):
    with Cluster(tmp_path, hosts=[0, 1, 1]) as cluster:
        job, twin = JOB.replace("2", "3"), cluster.nodes[2]
        processes = [cluster.start(each, job, *QUICK) for each in range(rank + 1)]
        await_node_0(cluster)
        place = ["--node-rank", str(rank), "--master", FIRST]
        processes.append(twin.start("run", "--json", *QUICK, twin.write("job.yaml", job), *place))
        if rank == 0:  # node 0 stays until as many as it expects have heard the reason
            assert only_error(finish(processes.pop()))[1] == "two machines were started as node 0"
            processes.append(cluster.start(1, job, *QUICK))
        for process in processes:
            assert only_error(finish(process))[1] == f"two machines were started as node {rank}"


def test_a_taken_port_is_named(pair):
    first = pair.start(0, JOB, *QUICK)
    await_node_0(pair)
    assert only_error(finish(pair.start(0, JOB, *QUICK)))[1] == "the master's port is taken on node 0"
    first.terminate()


def test_a_firewall_that_opens_the_master_s_port_alone(pair):
    pair.network.ip(1, "rule add priority 2 ipproto 6 prohibit")
    pair.network.ip(1, "rule add priority 1 ipproto 6 dport 29500 lookup main")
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


def test_an_interface_with_no_carrier_is_not_taken_for_rccl_s(pair, tmp_path):
    for rank in range(2):
        pair.network.ip(rank, "link add name cable_out up type veth peer name far")
        pair.network.ip(rank, f"address add 10.231.9.{rank + 1}/32 dev cable_out")
        # The kernel lists interfaces as they were made, so the address moves to a newer one.
        pair.network.ip(rank, f"address flush dev cable{rank}")
        pair.network.ip(rank, "link add name wire index 200 up type bridge")
        pair.network.ip(rank, f"link set cable{rank} master wire")
        pair.network.ip(rank, f"address add {Network.ADDRESSES[rank]}/29 dev wire")
        pair.put_on(rank, Machine(tmp_path / f"machine{rank}", MI300X))
    for result in pair.run([0, 1], JOB + "env: {NCCL_SOCKET_IFNAME: 'cable,wire'}\n", "--no-verify"):
        assert "rendezvous" not in [finding["cause"] for finding in result.json["findings"]]
    assert started(pair) == [True, True]


def test_a_node_that_speaks_an_older_protocol_is_told_so(pair):
    first = pair.start(0, JOB, *QUICK)
    greet = f"""
import json, socket, time
while (link := socket.socket()).connect_ex(("{FIRST}", 29500)): time.sleep(0.05)
link.sendall(b'{{"hello": 1, "nodes": 2, "gpus": 1, "device": "cpu", "checks": "none"}}\\n')
print(json.loads(link.makefile().readline())["refused"])
"""
    told = subprocess.check_output([*pair.network.prefix(1), sys.executable, "-c", greet], text=True, timeout=PATIENCE)
    assert only_error(finish(first))[1] == told.strip() == "the nodes have different versions of rocready"


def test_a_platform_s_node_0_outlasts_a_node_of_another_run_and_a_late_network_policy(pair):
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
        pair.network.ip(0, "rule add priority 2 ipproto 6 prohibit")
        pair.network.ip(0, "rule add priority 1 ipproto 6 sport 29500 lookup main")
        second = start_pod(1)
        assert any(b'"GLOO_SOCKET_IFNAME":"cable0"' in line for line in first.stdout)
        time.sleep(0.5)  # for the first try to fail
        pair.network.ip(0, "rule del priority 2")
        for result in map(finish, [first, second]):
            assert (result.status, "hindrance" in result.out) == (0, False)
