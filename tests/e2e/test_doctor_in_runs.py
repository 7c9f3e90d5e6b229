"""`doctor`'s rules in a run: before the launch, and on the evidence of other nodes."""

import os

import pytest
from harness import finish
from machines import (
    Network,
    enter,
    use_standin,
)
from patients import (
    GPU,
    LIMITS,
    RADEON_780M,
    change,
    problems,
    server,
)


def test_the_preflight_weighs_the_job(rocready, tmp_path):
    use_standin(rocready, 0)
    machine = server(tmp_path / "machine")
    change(machine, {"proc/cmdline": "ro", "proc/self/limits": LIMITS.format(65536)})
    machine.put(f"{machine.pci(2)}/ras/umc_err_count", "ue: 1\nce: 0")

    def found(*words, command=("true",)):
        return problems(rocready.run("--dry-run", "--root", machine.root, *words, "--", *command))

    assert found("--gpus", "1") == []
    assert found("--gpus", "2") == ["warning iommu-numa-config"]
    assert found("--gpus", "3") == ["error hardware-ras", "warning iommu-numa-config"]
    assert found("--gpus", "1", "--nodes", "2") == ["warning iommu-numa-config", "warning memlock-limit"]
    assert found("--gpus", "1", "-e", "HSA_OVERRIDE_GFX_VERSION=11.0.0") == ["error gfx-override-misuse"]
    assert found("--gpus", "1", "-e", "NCCL_SOCKET_IFNAME=no0") == ["warning rccl-socket-interface"]
    assert found("--gpus", "2", "-e", "NCCL_SOCKET_IFNAME=no0")[0] == "error rccl-socket-interface"
    assert found("--gpus", "2", "-e", "GLOO_SOCKET_IFNAME=no0")[0] == "warning rccl-socket-interface"
    assert found("--gpus", "2", "--cpu", "-e", "GLOO_SOCKET_IFNAME=no0") == ["error rccl-socket-interface"]
    assert found("--gpus", "1", command=["env", "torchrun", "--nproc_per_node", "8"]) == ["warning duplicate-gpu"]
    rocready.write("a.py", "")
    for workload, expected in [("command: [env, torchrun]", ["warning duplicate-gpu"]), ("script: a.py", [])]:
        rocready.write("job.yaml", f"{workload}\nargs: [--nproc-per-node=8]\ngpus: 1\n")
        assert problems(rocready.run("--dry-run", "--root", machine.root)) == expected


def test_a_plain_run_in_a_slurm_job_sees_the_gpus_that_it_was_given(rocready, tmp_path):
    use_standin(rocready, 0)
    words = ("--dry-run", "--root", server(tmp_path / "machine").root, "--", "true")
    lists = {"ROCR_VISIBLE_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "2"}
    assert problems(rocready.run(*words, env=lists)) == ["error visible-devices-conflict"]
    result = rocready.run(*words, env=lists | {"SLURM_JOB_ID": "7"})
    assert problems(result) == ["warning visible-devices-conflict"]
    assert "CUDA_VISIBLE_DEVICES=0 " in result.json["submission"]


def test_the_preflight_lets_a_risky_override_try(rocready, tmp_path):
    use_standin(rocready, 0)
    root = server(tmp_path / "machine", RADEON_780M).root
    result = rocready.run("--dry-run", "--root", root, "-e", "HSA_OVERRIDE_GFX_VERSION=11.0.0", "--", "true")
    assert problems(result) == ["warning gfx-override-misuse"]


@pytest.fixture
def network(rocready):
    network = Network()
    yield network
    rocready.prefix = []
    network.close()


def start_node(rocready, network, rank, machine, *words, **variables):
    use_standin(rocready, 1)
    enter(rocready, machine.root)
    rocready.prefix[:2] = [*network.prefix(rank), "unshare", "-m"]
    joined = ["--nodes", "2", "--node-rank", str(rank), "--master", Network.ADDRESSES[0], "--gpus", "1"]
    return rocready.start("run", "--json", "--no-verify", *joined, *words, "--", "echo", "hello", env=variables)


def test_another_node_is_judged_from_its_evidence(rocready, tmp_path, network):
    sick = server(tmp_path / "sick")
    change(sick, {f"{GPU}/current_link_width": 4, f"{GPU}/ras/umc_err_count": "ue: 1\nce: 0", "proc/cmdline": "ro"})
    other = start_node(rocready, network, 1, sick, "--force", NCCL_IB_GID_INDEX="5", SLURM_JOB_ID="7")
    result = finish(start_node(rocready, network, 0, server(tmp_path / "sound")))

    theirs = {f["cause"]: f for f in finish(other).json["findings"]}
    ours = {f["cause"]: f for f in result.json["findings"]}
    for cause in ("hardware-ras", "pcie-link-degraded", "iommu-numa-config", "rccl-rdma-config"):
        assert (ours[cause]["severity"], ours[cause]["fix"]) == ("warning", theirs[cause]["fix"])
        assert ours[cause]["evidence"][0] == theirs[cause]["evidence"][0]
        assert ours[cause]["evidence"][-1].startswith("on node 1")
        assert result.err.index(f"on node 1, {ours[cause]['summary']}") < result.err.index("hello")
    assert result.json["nodes"][1]["variables"]["SLURM_JOB_ID"] == "set"


def test_a_node_whose_gpu_never_answers_still_reports(rocready, tmp_path, network):
    """The reads stop at a named pipe that nobody writes to, as they would at a hung GPU."""
    sick = server(tmp_path / "sick")
    change(sick, {"proc/cmdline": "ro", f"{GPU}/ras/umc_err_count": None})
    os.mkfifo(sick.root / GPU / "ras/umc_err_count")
    other = start_node(rocready, network, 1, sick)
    result = finish(start_node(rocready, network, 0, server(tmp_path / "sound")))
    assert (finish(other).json["exit_code"], result.json["exit_code"]) == (0, 0)
    assert "warning iommu-numa-config" in problems(result)
