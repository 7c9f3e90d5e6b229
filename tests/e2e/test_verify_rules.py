"""What `verify` concludes from the evidence of made-up AMD machines, which is replayed in the probe's place."""

import json
from pathlib import Path

import pytest
from machines import MI300X, NODES, STANDIN, Machine, enter
from replays import SIZES, Evidence


@pytest.fixture
def mi300x(tmp_path):
    return lambda name="machine", gpus=8, **options: Machine(tmp_path / name, *[MI300X] * gpus, **options)


@pytest.fixture
def judge(rocready, mi300x, tmp_path):
    enter(rocready, mi300x("here").root)

    def judge(evidence, *words, **variables):
        env = {"PYTHONPATH": f"{STANDIN}/replay:{STANDIN}", "REPLAY": str(evidence.write(tmp_path / "frames"))}
        shape = ["--gpus", str(len(evidence.nodes[0].steps)), "--nodes", str(len(evidence.nodes))]
        joining = ["--node-rank", "0", "--master", "127.0.0.1"] if len(evidence.nodes) > 1 else []
        return rocready("verify", "--json", *shape, *joining, *words, env=env | variables)

    return judge


OURS = ("slow-", "faulty-", "feature-", "nodes-unlike", "rccl-over", "no-peer", "collective-", "gpu-", "evidence-")


def said(result):
    """Without the preflight's advice about the machine that the test runs on."""
    found = [finding for finding in result.json["findings"] if finding["cause"].startswith(OURS)]
    return [(finding["cause"], finding["summary"], *finding["evidence"]) for finding in found]


def test_a_healthy_node_and_its_record(judge, mi300x, rocready):
    result = judge(Evidence([mi300x().root], 8))
    record = result.json
    assert (result.outcome, said(result)) == ((0, "pass", []), [])
    largest = {row["name"]: row for row in record["collectives"] if row["bytes"] == 8 << 30}
    assert (largest["all-reduce"]["ranks"], largest["all-reduce"]["microseconds"]) == (8, 40903)
    assert [round(largest["all-reduce"][key], 2) for key in ("algorithm_gbps", "bus_gbps")] == [210.01, 367.51]
    assert round(largest["all-gather"]["bus_gbps"], 2) == 183.76
    assert (len(record["collectives"]), len(record["peer_copies"]), len(record["gpu_pairs"])) == (32, 56, 8)
    assert record["peer_copies"][0] == {"node": 0, "from": 0, "to": 1, "gbps": 47.934903, "outcome": "ok"}
    assert record["transport"] == "P2P/IPC"
    shown = rocready("records", record["id"]).out
    assert "Bus bandwidth of 8 ranks over P2P/IPC, in GB/s" in shown
    assert "8 GiB 184 368 184 184" in " ".join(shown.split())


def slow_down(evidence, bus_gbps):
    """One rank is enough: a collective takes as long as its slowest."""
    times = [size * 1.75 / bus_gbps / 1000 for size in SIZES]
    evidence.nodes[0].steps[1]["all-reduce"]["values"]["microseconds"] = times
    return evidence


def test_a_node_under_half_of_the_published_figure_is_warned_of(judge, mi300x, tmp_path):
    root = mi300x().root
    assert said(judge(slow_down(Evidence([root], 8), 153))) == []
    result = judge(slow_down(Evidence([root], 8), 151))
    assert result.outcome == (0, "pass", [])
    [(cause, summary, evidence, _transport)] = said(result)
    assert (cause, summary) == ("slow-collective", "the all-reduce is slow for 8 MI300X")
    assert "151 GB/s" in evidence
    assert "AMD accepts 304" in evidence

    assert said(judge(slow_down(Evidence([root], 4), 20))) == []
    assert said(judge(slow_down(Evidence([mi300x("divided", 1, partitions=8).root], 8), 20))) == []

    (tmp_path / "verify.tsv").write_text("name\tgpu\tcpu\npublished\t40\t0\n")
    assert said(judge(slow_down(Evidence([root], 8), 151), ROCREADY_DATA=str(tmp_path))) == []
    (tmp_path / "verify.tsv").write_text("name\tgpu\tcpu\npublished\thalf\t0\n")
    assert "verify.tsv:2" in judge(Evidence([root], 8), ROCREADY_DATA=str(tmp_path)).json["error"]


def test_a_copy_through_the_host_is_noted_and_not_called_slow(judge, mi300x):
    evidence = Evidence([mi300x(gpus=3).root], 3)
    copy = evidence.nodes[0].steps[0]["peer-copy"]["values"]["copies"][0]
    copy.update(direct=False, microseconds=copy["microseconds"] * 10)
    result = judge(evidence)
    assert said(result) == [("no-peer-access", "some GPUs reach each other only through the host", "GPU 0 to GPU 1")]
    assert [found["severity"] for found in result.json["findings"] if found["cause"] == "no-peer-access"] == ["note"]
    assert result.outcome == (0, "pass", [])


def test_a_copy_is_held_only_against_links_of_its_kind(judge, mi300x):
    machine = mi300x(gpus=4)
    evidence_of = {}
    for source in range(4):
        for number, target in enumerate(sorted({0, 1, 2, 3} - {source})):
            bridged = source // 2 == target // 2
            link = f"type {11 if bridged else 2}\nnode_from {source + 1}\nnode_to {target + 1}\nweight 15"
            machine.put(f"{NODES}/{source + 1}/io_links/{number}/properties", link)
            evidence_of[source, target] = 1000 if bridged else 4000
    evidence_of[3, 2] = 4000
    evidence = Evidence([machine.root], 4)
    for source, steps in enumerate(evidence.nodes[0].steps):
        for copy in steps["peer-copy"]["values"]["copies"]:
            copy["microseconds"] = evidence_of[source, copy["to"]]
    assert said(judge(evidence)) == [
        (
            "slow-link",
            "copies between some GPUs are slow",
            "GPU 3 to GPU 2: 16.8 GB/s, where links of its kind give 67.1",
        )
    ]


@pytest.mark.parametrize(
    ("spoilt", "named"),
    [({(0, 2), (1, 2), (3, 2)}, "GPU 2"), ({(1, 0), (1, 2), (1, 3)}, "GPU 1"), ({(3, 0)}, "GPU 0, GPU 3")],
)
def test_wrong_copies_name_the_end_that_they_share(judge, mi300x, spoilt, named):
    evidence = Evidence([mi300x(gpus=4).root], 4)
    for source, target in spoilt:
        step = evidence.nodes[0].steps[source]["peer-copy"]
        [copy] = [copy for copy in step["values"]["copies"] if copy["to"] == target]
        step["outcome"] = copy["outcome"] = "wrong"
    assert [error["summary"] for error in judge(evidence).errors] == [f"copies to or from {named} arrive wrong"]


def test_what_the_probe_is_told_to_allow(judge, mi300x):
    log = judge(Evidence([mi300x().root], 16), "--cpu").json["log"]
    steps = {step["name"]: step for step in json.loads(Path(log).with_name("plan-1.json").read_text())["checks"]}
    assert (steps["peer-copy"]["deadline"], steps["all-reduce"]["deadline"]) == (160, 90)
    assert (steps["all-to-all"]["tolerated"], steps["all-reduce"]["tolerated"]) == (["ok", "missing"], ["ok"])


def test_sockets_are_a_finding_only_where_rdma_is_active(judge, mi300x):
    machines = [mi300x(name, 2) for name in ("active", "down", "none")]
    machines[0].put("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE")
    machines[1].put("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN")
    evidence = Evidence([machine.root for machine in machines], 2)
    for node in evidence.nodes:
        node.phrases.append("via NET/IB/0/GDRDMA")
    result = judge(evidence)
    assert (result.json["transport"], said(result)) == ("IB (GPU-direct)", [])

    for node in evidence.nodes:
        node.phrases = ["NET/IB : No device found", "Using network Socket", "via NET/Socket/0", "via P2P/IPC"]
    result = judge(evidence)
    assert (result.outcome, result.json["transport"]) == ((0, "pass", []), "Socket")
    assert [finding[::2] for finding in said(result)] == [
        ("rccl-over-sockets", "node 0 (gpu-0) has mlx5_0 active; RCCL could open no adapter")
    ]
    assert len(said(result)[0]) == 3

    for node in evidence.nodes:
        node.phrases = []
    result = judge(evidence)
    assert (result.json["transport"], said(result)) == (None, [])


def test_the_odd_node_is_named_even_if_it_is_the_first(judge, mi300x):
    odd = mi300x("odd", 2)
    odd.put("sys/module/amdgpu/version", "6.14.14")
    odd.put(f"{odd.pci(1)}/vbios_version", "113-TEST-000")
    evidence = Evidence([odd.root, *[mi300x("usual", 2).root] * 3], 2)
    evidence.nodes[2].about["distributions"] = ["torch-2.10.0.dist-info", "six-1.0.dist-info"]
    evidence.nodes[3].about["distributions"] = []
    assert said(judge(evidence)) == [
        (
            "nodes-unlike",
            "node 0 (gpu-0), node 2 (gpu-2) differ from the rest",
            "amdgpu: 6.14.14 on node 0 (gpu-0), but 6.16.13 on 3 others",
            "VBIOS: 113-TEST-000 and 113-TEST-001 on node 0 (gpu-0), but 113-TEST-001 on 3 others",
            "triton-rocm: absent on node 2 (gpu-2), but 3.6.0 on 2 others",
        )
    ]


SLOW, FAULTY = "collectives are slow with %s, and quick without", "collectives fail with %s, and work without"


@pytest.mark.parametrize(
    ("pairs", "cause", "summary"),
    [
        ({(1, 2): 990, (2, 3): 990}, None, None),
        ({(1, 2): 1010, (2, 3): 1010}, "slow-member", SLOW % "node 2 (gpu-2)"),
        ({(4, 4): 1010}, "slow-member", SLOW % "node 4 (gpu-4)"),
        ({(1, 2): 1010}, "slow-link", "some pairs of nodes are slow"),
        ({(5, 0): "hang", (0, 1): "hang"}, "faulty-member", FAULTY % "node 0 (gpu-0)"),
        ({(1, 2): "error"}, "faulty-link", "some pairs fail together, though each of them works with others"),
        (
            {(0, 1): "wrong", (1, 2): "wrong", (2, 3): "hang", (3, 4): "hang", (2, 5): 500},
            "faulty-member",
            FAULTY % "node 1 (gpu-1), node 3 (gpu-3)",
        ),
        (
            {(a, (a + 1) % 6): "hang" for a in range(6)},
            "collective-failed",
            "the tests in pairs failed too widely to single anyone out",
        ),
    ],
)
def test_pairs_blame_a_node_a_link_or_nobody(judge, mi300x, pairs, cause, summary):
    evidence = Evidence([mi300x(gpus=2).root] * 6, 2)
    for (a, b), result in pairs.items():
        evidence.set_pair(a, b, *(("ok", result) if isinstance(result, int) else (result,)))
    result = judge(evidence)
    assert [finding[:2] for finding in said(result)] == ([(cause, summary)] if cause else [])
    assert result.json["verdict"] == ("pass" if all(isinstance(value, int) for value in pairs.values()) else "fail")


def test_without_the_pairs_or_one_step_there_is_no_pass(judge, mi300x):
    root = mi300x(gpus=2).root
    no_pairs, no_step = Evidence([root] * 3, 2), Evidence([root] * 3, 2)
    no_pairs.pairs.clear()
    del no_step.nodes[2].steps[1]["all-to-all"]
    for evidence in (no_pairs, no_step):
        assert judge(evidence).outcome == (2, "unknown", [])


@pytest.mark.parametrize(
    ("feature", "outcome", "named", "verdict", "cause"),
    [
        ("fp8", "missing", False, "pass", None),
        ("fp8", "missing", True, "fail", "feature-missing"),
        ("compile", "error", False, "pass", "feature-broken"),
        ("compile", "error", True, "fail", "feature-missing"),
        ("fp8", "wrong", False, "fail", "gpu-wrong-result"),
        ("flash-attention", "crash", False, "fail", "gpu-check-crashed"),
        ("memory", "error", False, "fail", "gpu-check-failed"),
    ],
)
def test_which_outcomes_of_a_feature_fail(judge, mi300x, rocready, feature, outcome, named, verdict, cause):
    evidence = Evidence([mi300x(gpus=2).root], 2)
    evidence.nodes[0].steps[1][feature]["outcome"] = outcome
    result = judge(evidence, rocready.write("job.yaml", f"features: [{feature if named else 'bf16'}]"))
    assert (result.json["verdict"], [finding[0] for finding in said(result)]) == (verdict, [cause] if cause else [])
    assert all("GPU 1" in finding[1] for finding in said(result))
