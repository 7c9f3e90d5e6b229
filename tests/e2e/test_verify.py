"""`verify` on one machine, and a job's `features`: with real PyTorch on CPUs, and with the stand-in for GPUs."""

import subprocess

import pytest
from harness import PROJECT, alive, descendants, finish, keeper_of, proc_file, wait_for
from machines import with_fault
from replays import COLLECTIVES, FEATURES


def table(record, gpu=0):
    return {feature["name"]: feature for feature in record["nodes"][0]["gpus"][gpu]["features"]}


def failures(record, gpu=0):
    return {name: feature["outcome"] for name, feature in table(record, gpu).items() if feature["outcome"] != "ok"}


def test_a_device_with_a_job_s_placement_but_not_its_workload(rocready):
    job = rocready.write("job.yaml", "command: [touch, started]\nnodes: 4\nsecrets: [UNSET]\n")
    result = rocready("verify", "--json", "--cpu", "--level", "device", job, env={"TORCHDYNAMO_DISABLE": "1"})
    record = result.json
    assert result.outcome == (0, "rehearsed", [])
    assert (record["kind"], record["level"], record["exit_code"], len(record["nodes"])) == ("verify", "device", None, 1)
    assert not (rocready.folder / "started").exists()

    assert list(table(record)) == FEATURES
    assert failures(record) == {"efficient-attention": "missing", "compile": "missing"}
    assert 0 < table(record)["bf16"]["error"] < table(record)["bf16"]["tolerance"]
    assert table(record)["compile"]["error"] is None
    manual = (PROJECT / "docs/verify.md").read_text()
    for name, feature in table(record).items():
        [row] = [line for line in manual.splitlines() if line.startswith(f"| `{name}` |")]
        assert float(row.split("|")[-2]) == feature["tolerance"]

    others = [rocready(command, "--json", "--cpu", "--dry-run", job).json for command in ("run", "verify")]
    assert len({each["job_fingerprint"] for each in (record, *others)}) == 3


def test_the_python_that_a_job_s_command_names_is_the_one_verified(rocready, torch_python, tmp_path):
    subprocess.run([torch_python, "-m", "venv", "--without-pip", tmp_path / "own"], check=True)
    job = rocready.write("job.yaml", f"command: [{tmp_path}/own/bin/python, train.py]")
    assert rocready("verify", "--json", "--cpu", "--dry-run", job).json["python"] == f"{tmp_path}/own/bin/python"


@pytest.mark.platforms
def test_torch_compile_for_real(rocready):
    result = rocready.job("command: [true]\nfeatures: [compile]\n", "--cpu")
    assert (result.outcome, table(result.json)["compile"]["outcome"]) == ((0, "rehearsed", []), "ok")


def test_a_node_of_three_ranks(rocready):
    result = rocready("verify", "--cpu", "--gpus", "3", env=with_fault("pauses:1:all_gather_into_tensor"))
    record = rocready.record(rocready.newest())
    assert (result.status, record["verdict"], record["level"]) == (0, "rehearsed", "node")
    assert [row["name"] for row in record["collectives"] if row["bytes"] == 4092] == COLLECTIVES
    assert record["collectives"][1]["name"] == "all-gather"  # one pause does not end a sweep
    assert all(row["outcome"] == "ok" and row["bus_gbps"] > 0 for row in record["collectives"])
    assert (len(record["peer_copies"]), len(record["gpu_pairs"]), record["pairs"]) == (6, 3, [])
    assert all(heading in result.out for heading in ("FEATURE", "Peer copies", "3 ranks over gloo", "in pairs"))
    assert max(map(len, result.out.partition("in pairs")[0].splitlines())) <= 80


@pytest.mark.platforms
@pytest.mark.parametrize("fault", ["sends:2:all_reduce", "garbles:2:reduce_scatter_tensor"])
def test_pairs_of_ranks_find_the_one_that_sends_wrong_values(rocready, fault):
    result = rocready("verify", "--json", "--cpu", "--gpus", "4", env=with_fault(fault))
    assert [error["summary"] for error in result.errors] == ["collectives fail with CPU process 2, and work without"]


def test_stopping_it_while_a_rank_is_suspended(rocready):
    process = rocready.start("verify", "--json", "--cpu", "--gpus", "2", env=with_fault("stops:1:all_reduce"))
    run = rocready.newest()
    keeper = wait_for(lambda: keeper_of(run), "the keeper")
    wait_for(lambda: any(b") T " in proc_file(pid, "stat") for pid in descendants(keeper)), "a suspended rank")
    family = descendants(keeper)
    rocready("stop", run)
    record = finish(process).json
    assert (record["state"], record["verdict"], record["transport"]) == ("stopped", "unknown", "gloo")
    assert [finding["fix"] for finding in record["findings"]] == ["Start it again for a verdict."]
    assert not alive(family)
    assert "is a verify, which has nothing to resume" in rocready("run", "--resume", run).err


def test_the_gpu_path_passes_and_reads_rccl_s_log(rocready, machine, tmp_path):
    log = "a:1:2 [0] NCCL INFO Using network Socket\n"
    log += "a:1:2 [0] NCCL INFO Channel 00/0 : 0[5000] -> 1[6000] via P2P/IPC comm 0x1 nRanks 02\n"
    log += "a:1:2 [0] NCCL INFO Channel 01/0 : 0[0] -> 1[1] [send] via NET/AWS Libfabric/0(1)/GDRDMA comm 0x1\n"
    result = rocready("verify", "--json", env={"STANDIN_RCCL": log, "STANDIN_FAULT": "refuse:1:scaled_mm"})
    assert (result.outcome, result.json["transport"]) == ((0, "pass", []), "AWS Libfabric and P2P/IPC (GPU-direct)")
    assert table(result.json)["fp8"]["detail"] == "float8_e4m3fnuz"
    assert table(result.json, 1)["fp8"]["outcome"] == "missing"
    assert not list(tmp_path.glob("rocready-*"))
    assert rocready("gate", rocready.write("job.yaml", "command: [true]")).status == 1


@pytest.mark.parametrize(
    ("fault", "cause", "outcomes"),
    [
        ("wrong:1:scaled_mm", "gpu-wrong-result", {"fp8": "wrong"}),
        ("crash:1:scaled_mm", "gpu-check-crashed", {"fp8": "crash"}),
        ("wrong:1:copy", "gpu-wrong-result", {"memory": "wrong"}),
    ],
)
def test_the_table_goes_on_past_a_fault(rocready, machine, fault, cause, outcomes):
    result = rocready("verify", "--json", env={"STANDIN_FAULT": fault})
    assert result.outcome == (1, "fail", [cause])
    assert result.errors[0]["summary"].startswith("GPU 1 ")
    assert list(table(result.json, 1)) == FEATURES
    assert failures(result.json, 1) == failures(result.json, 0) | outcomes
    assert result.json["collectives"] == []


def test_a_torch_that_opens_the_driver_as_it_loads_is_not_forked(rocready, machine):
    assert rocready.job("command: [true]\nenv: {STANDIN_EAGER: 1}\n").outcome == (0, "pass", [])


def test_a_copy_that_does_not_match_is_named(rocready, machine):
    result = rocready("verify", "--json", env={"STANDIN_FAULT": "wrong:1:repeat"})
    assert result.outcome == (1, "fail", ["gpu-wrong-result"])
    assert "in its copy to GPU 1" in result.errors[0]["evidence"][0]
    assert result.json["peer_copies"][0] == {"node": 0, "from": 0, "to": 1, "gbps": None, "outcome": "wrong"}


def test_a_workload_starts_only_if_its_features_work(rocready, machine):
    job = "command: [touch, started]\nfeatures: [bf16, %s]\n"
    result = rocready.job(job % "efficient-attention")
    assert result.outcome == (1, "fail", ["feature-missing"])
    assert result.errors[0]["summary"] == "the job needs efficient-attention, which is missing on GPU 0, GPU 1"
    assert not (rocready.folder / "started").exists()

    result = rocready.job(job % "flash-attention")
    assert (result.outcome, list(table(result.json))) == ((0, "pass", []), ["bf16", "flash-attention"])
    assert (rocready.folder / "started").exists()


def test_a_rehearsal_only_warns_of_a_feature_that_cpus_lack(rocready):
    result = rocready.job("command: [true]\nfeatures: [efficient-attention]\n", "--cpu")
    assert result.outcome == (0, "rehearsed", [])
    assert [finding["cause"] for finding in result.json["findings"]] == ["feature-missing"]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("--level rack", "--level must be device, node or cluster, not 'rack'"),
        ("--level cluster", "needs at least two nodes"),
        ("--level node --nodes 2", "--level node is for one node"),
        ("train.py", "verify runs no script"),
        ("job.yaml", "job.yaml:3: there is no feature 'fp4'; there are fp32, fp16"),
    ],
)
def test_bad_input(rocready, words, error):
    rocready.write("job.yaml", "features:\n  - bf16\n  - fp4\n")
    result = rocready("verify", "--json", "--cpu", *words.split())
    assert result.status == 2
    assert error in result.json["error"]
