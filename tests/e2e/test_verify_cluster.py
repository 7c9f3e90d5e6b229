"""`verify --level cluster` with real PyTorch over gloo, each node in a network namespace, and faults put in its way."""

import re

import pytest
from harness import finish
from machines import MI300X, Machine, Network, Nodes, with_fault

NODES = 3
slow = pytest.mark.platforms


class Cluster(Nodes):
    def verify(self, fault=None, gpus=1, deadline="90s", present=range(NODES), join="3m", cpu=True):
        """Returns node 0's result, having seen that every node came to the same."""
        started = []
        for rank in present:
            job = f"nodes: {NODES}\ngpus: {gpus}\ncheck_timeout: {deadline}\njoin_timeout: {join}\n"
            words = [*["--cpu"] * cpu, "--json", "--node-rank", str(rank), "--master", Network.ADDRESSES[0]]
            node = self.nodes[rank]
            started.append(node.start("verify", node.write("job.yaml", job), *words, env=fault and {"FAULT": fault}))
        results = [finish(process) for process in started]
        assert all(summaries(result) == summaries(results[0]) for result in results)
        return results[0]


def summaries(result, severity="error"):
    found = [finding for finding in result.json["findings"] if finding["severity"] == severity]
    return [re.sub(r" \(.*?\)", "", finding["summary"]) for finding in found]


@pytest.fixture
def trio(tmp_path):
    with Cluster(tmp_path, hosts=range(NODES)) as trio:
        for node in trio.nodes:
            node.env.update(with_fault())
        yield trio


def test_three_nodes_of_two_ranks(trio):
    result = trio.verify(gpus=2)
    record = result.json
    assert (result.outcome, record["level"], record["transport"]) == ((0, "rehearsed", []), "cluster", "gloo")
    assert {(row["name"], row["ranks"], row["outcome"]) for row in record["collectives"]} == {
        (name, 6, "ok") for name in ("all-reduce", "all-gather", "reduce-scatter", "all-to-all")
    }
    assert [(pair["a"], pair["b"]) for pair in record["pairs"]] == [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (2, 0)]
    assert all(row["bus_gbps"] > 0 for row in record["pairs"] + record["collectives"])
    assert [copy["node"] for copy in record["peer_copies"]] == [0, 0, 1, 1, 2, 2]
    assert all(node["packages"]["torch"] for node in record["nodes"])


@slow
def test_three_nodes_prove_a_jobs_features_and_then_train_under_torchrun(trio):
    started = []
    for rank, node in enumerate(trio.nodes):
        node("init")
        job = node.write("job.yaml", f"script: train.py\nnodes: {NODES}\nfeatures: [bf16]\n")
        words = ["--cpu", "--json", "--node-rank", str(rank), "--master", Network.ADDRESSES[0]]
        started.append(node.start("run", job, *words))
    results = [finish(process) for process in started]
    assert [result.outcome for result in results] == [(0, "rehearsed", [])] * NODES
    assert "step 100" in results[0].err
    features = [feature for node in results[0].json["nodes"] for feature in node["gpus"][0]["features"]]
    assert [(feature["name"], feature["outcome"]) for feature in features] == [("bf16", "ok")] * NODES


def test_a_rank_that_spoils_everyone_s_sum_is_found_in_pairs(trio):
    result = trio.verify("sends:1:all_reduce")
    assert result.outcome == (1, "fail", ["faulty-member"])
    assert summaries(result) == ["collectives fail with node 1, and work without"]
    assert [pair["outcome"] for pair in result.json["pairs"]] == ["wrong", "wrong", "ok"]


@slow
def test_a_rank_that_alone_gets_a_wrong_answer(trio):
    result = trio.verify("gets:3:reduce_scatter_tensor", gpus=2)
    assert result.outcome == (1, "fail", ["gpu-wrong-result", "faulty-member"])
    assert summaries(result)[0] == "CPU process 1 of node 1 gave a wrong answer in the reduce-scatter step"


@slow
def test_all_gather_names_the_sender(trio):
    result = trio.verify("sends:5:all_gather_into_tensor", gpus=2)
    assert summaries(result) == ["collectives fail with node 2, and work without"]
    assert all("the part from rank 5 has" in line for line in result.errors[0]["evidence"])


@slow
@pytest.mark.parametrize("rank", [0, 2])
def test_a_rank_that_dies(trio, rank):
    result = trio.verify(f"dies:{rank}:all_to_all_single")
    assert summaries(result) == [
        f"CPU process 0 of node {rank} crashed in the all-to-all step",
        f"collectives fail with node {rank}, and work without",
    ]
    assert "killed by SIGKILL" in result.errors[0]["evidence"][0]


@slow
@pytest.mark.parametrize("kind", ["stops", "sleeps"])
def test_a_rank_that_does_not_arrive(trio, kind):
    result = trio.verify(f"{kind}:1:all_reduce", deadline="15s")
    assert result.outcome == (1, "fail", ["collective-timeout", "faulty-member"])
    assert summaries(result)[0] == "CPU process 0 of node 1 did not arrive in the all-reduce step"
    [evidence] = result.errors[0]["evidence"]
    assert (evidence[:7], "suspended" in evidence) == ("rank 1,", kind == "stops")
    assert all("rank 1 hung" in line for line in result.errors[1]["evidence"])


@slow
@pytest.mark.parametrize("how", ["rank", "cable"])
def test_a_slow_node(trio, how):
    if how == "cable":
        trio.network.administer(2, "tc qdisc add dev cable2 root tbf rate 30mbit burst 64k latency 2s")
    result = trio.verify("dawdles:2:all_reduce" if how == "rank" else None)
    assert result.outcome == (0, "rehearsed", [])
    assert summaries(result, "warning") == ["collectives are slow with node 2, and quick without"]


@slow
def test_a_node_whose_ports_are_blocked_but_for_the_master_s(trio):
    trio.network.ip(1, "rule add priority 2 ipproto 6 blackhole")
    trio.network.ip(1, "rule add priority 1 ipproto 6 dport 29500 lookup main")
    result = trio.verify(deadline="15s")
    assert result.status == 1
    assert "collectives fail with node 1, and work without" in summaries(result)
    assert all("node 0" not in summary and "node 2" not in summary for summary in summaries(result))


@slow
def test_two_nodes_that_cannot_reach_each_other(trio):
    trio.network.ip(1, f"route add blackhole {Network.ADDRESSES[2]}")
    result = trio.verify(deadline="15s")
    assert result.causes[0] == "faulty-link"
    assert [(pair["a"], pair["b"]) for pair in result.json["pairs"] if pair["outcome"] != "ok"] == [(1, 2)]


@slow
def test_what_stand_in_gpu_nodes_gather_shows_sockets_and_an_odd_driver(trio, tmp_path):
    for rank, node in enumerate(trio.nodes):
        machine = Machine(tmp_path / f"machine{rank}", MI300X)
        machine.put("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE")
        machine.put("sys/module/amdgpu/version", "6.14.14" if rank == 1 else "6.16.13")
        trio.put_on(rank, machine)
        node.env["STANDIN_RCCL"] = "a:1:2 [0] NCCL INFO Using network Socket\n"
    result = trio.verify(cpu=False)
    assert (result.outcome, result.json["transport"]) == ((0, "pass", []), "Socket")
    assert {"RCCL chose TCP sockets, though there is RDMA", "node 1 differs from the rest"} <= set(
        summaries(result, "warning")
    )
    [sockets] = [finding for finding in result.json["findings"] if finding["cause"] == "rccl-over-sockets"]
    assert len(sockets["evidence"]) == NODES


def test_a_node_that_never_comes(trio):
    assert summaries(trio.verify(present=[0, 1], join="3s")) == ["node 2 did not join in time"]
