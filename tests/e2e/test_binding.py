"""Ranks and their GPUs' NUMA nodes, on a made-up machine whose two nodes each have one of this machine's real CPUs."""

import os
import re
import subprocess
import sys

import pytest
from harness import PATIENCE, PROJECT, need
from machines import MI300X, Machine, enter, use_standin

CPUS = sorted(os.sched_getaffinity(0))[:2]
FIRST, SECOND = CPUS[:1], CPUS[1:]
REPORT = (
    "import os; os.write(1, f'rank {os.environ[\"LOCAL_RANK\"]} has {sorted(os.sched_getaffinity(0))}\\n'.encode())"
)
# What torchrun gives its ranks, without the seconds that it takes.
LAUNCH = """
for rank in $(seq 0 $(($1 - 1))); do
    TORCHELASTIC_RUN_ID=none LOCAL_RANK=$rank LOCAL_WORLD_SIZE=$1 $WRAPPER python3 report.py
done
"""


@pytest.fixture
def machine(rocready, tmp_path):
    """GPU 0 is on NUMA node 1, and GPU 1 on node 0."""
    need(len(CPUS) == 2, "two CPUs")
    machine = Machine(tmp_path / "machine", MI300X, MI300X)
    for number, cpu in enumerate(CPUS):
        machine.put(f"sys/devices/system/node/node{number}/cpulist", cpu)
        machine.put(f"{machine.pci(number)}/numa_node", 1 - number)
    enter(rocready, machine.root)
    rocready.prefix = ["taskset", "-c", ",".join(map(str, CPUS)), *rocready.prefix]
    rocready.write("report.py", REPORT)
    rocready.write("launch.sh", LAUNCH)
    use_standin(rocready, 2)
    return machine


def cpus_of(result):
    assert result.json["exit_code"] == 0, result
    return [[*map(int, cpus.split(","))] for _, cpus in sorted(re.findall(r"rank (\d) has \[(.*)\]", result.err))]


def launch(rocready, *words, ranks=2, **env):
    return rocready.run("--no-verify", *words, "--", "sh", "launch.sh", str(ranks), env=env)


def test_torchrun_s_ranks_are_bound_and_that_is_shown_and_recorded(rocready, machine):
    result = rocready.run("--no-verify", "report.py")
    accounts = [f"NUMA node 1, CPUs {CPUS[1]}", f"NUMA node 0, CPUs {CPUS[0]}"]
    assert (cpus_of(result), result.json["nodes"][0]["binding"]) == ([SECOND, FIRST], accounts)
    assert f"rocready: local rank 0: {accounts[0]}; local rank 1: {accounts[1]}\n" in result.err
    for form in ([], ["--format", "markdown"]):
        assert accounts[1] in rocready("records", result.json["id"], *form).out


@pytest.mark.platforms
def test_the_ranks_of_ms_swift_s_own_torchrun_are_bound(rocready, machine, swift_environment):
    """Each rank reports as it starts, and leaves before the minute that ms-swift takes to load."""
    rocready.write("hook/sitecustomize.py", f"import os\nif 'LOCAL_RANK' in os.environ:\n    {REPORT}; os._exit(0)")
    words = ["--no-verify", "--force", "--gpus=2", "--python", swift_environment, "--", "swift", "sft", "--dataset=x"]
    result = rocready.run(*words, "--model", swift_environment / "model", env={"PYTHONPATH": "hook"})
    assert cpus_of(result) == [SECOND, FIRST]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"HIP_VISIBLE_DEVICES": "1,0"}, [FIRST, SECOND]),
        ({"CUDA_VISIBLE_DEVICES": "1"}, [FIRST]),
        ({"ROCR_VISIBLE_DEVICES": "1,0", "HIP_VISIBLE_DEVICES": "1"}, [SECOND]),
        ({"ROCR_VISIBLE_DEVICES": "GPU-a000000000000001"}, [FIRST]),
    ],
)
def test_the_visibility_variables_are_followed(rocready, machine, env, expected):
    assert cpus_of(launch(rocready, ranks=len(expected), **env)) == expected


def test_a_gpu_that_a_container_was_not_given_is_not_counted(rocready, machine):
    (machine.root / "dev/dri/renderD128").unlink()
    assert cpus_of(launch(rocready, "--force", ranks=1)) == [FIRST]


def test_a_rank_stays_within_the_cpus_that_the_job_was_given(rocready, machine):
    rocready.prefix[2] = str(CPUS[0])
    result = launch(rocready)
    assert cpus_of(result) == [FIRST, FIRST]
    assert result.json["nodes"][0]["binding"][0] == "not bound: too few of the job's CPUs are on NUMA node 1"


def test_binding_can_be_turned_off_without_changing_the_job(rocready, machine):
    bound, free = launch(rocready), launch(rocready, "--binding", "none")
    assert (cpus_of(free), free.json["nodes"][0]["binding"]) == ([CPUS, CPUS], None)
    assert bound.json["job_fingerprint"] == free.json["job_fingerprint"]


def test_the_job_s_own_binding_stands(rocready, machine):
    assert cpus_of(launch(rocready, WRAPPER=f"taskset -c {CPUS[0]}")) == [FIRST, FIRST]
    assert cpus_of(launch(rocready, OMP_PLACES="cores")) == [CPUS, CPUS]
    child = f"import os, sys; os.sched_setaffinity(0, {CPUS}); os.execv(sys.executable, sys.argv[1:])"
    assert cpus_of(launch(rocready, WRAPPER=f"python3 {rocready.write('free.py', child).name}")) == [CPUS, CPUS]


def test_a_rank_that_may_use_both_gpus_is_not_bound(rocready, machine):
    assert cpus_of(launch(rocready, ranks=1)) == [CPUS]


def test_ranks_are_not_crowded_onto_one_cpu(rocready, machine):
    machine.put(f"{machine.pci(0)}/numa_node", 0)
    assert cpus_of(launch(rocready)) == [CPUS, CPUS]


@pytest.mark.parametrize(
    ("numa_nodes", "homes", "partitions", "ranks", "expected"),
    [
        (2, [0, 0, 0, 0, 1, 1, 1, 1], 1, 8, ["0-95"] * 4 + ["96-191"] * 4),
        (2, [0, 1], 1, 1, ["0-95"]),
        (8, [0, 0, 3, 3, 4, 4, 7, 7], 1, 8, [cpus for cpus in ("0-23", "72-95", "96-119", "168-191") for _ in "12"]),
        (8, [0, 7], 1, 1, [None]),  # it would lose seven eighths of the machine
        (2, [0, 1], 8, 16, ["0-95"] * 8 + ["96-191"] * 8),
    ],
    ids=["two sockets", "one GPU", "NPS4", "one GPU on NPS4", "CPX"],
)
def test_ranks_on_192_cpus(rocready, tmp_path, numa_nodes, homes, partitions, ranks, expected):
    """This machine has too few CPUs to bind to, so the choice alone is asked for."""
    machine, width = Machine(tmp_path / "machine", *[MI300X] * len(homes), partitions=partitions), 192 // numa_nodes
    for node in range(numa_nodes):
        machine.put(f"sys/devices/system/node/node{node}/cpulist", f"{node * width}-{(node + 1) * width - 1}")
    for gpu, home in enumerate(homes):
        machine.put(f"{machine.pci(gpu)}/numa_node", home)
    enter(rocready, machine.root)
    ask = f"""
import os, runpy
os.sched_getaffinity = lambda _: set(range(192))
place = runpy.run_path("{PROJECT}/probe/rocready_probe/binding.py")["place"]
for rank in range({ranks}): print(place(rank, {ranks})[1])
"""
    env = {"PATH": os.environ["PATH"], "ROCR_VISIBLE_DEVICES": ",".join(map(str, range(ranks)))}
    accounts = subprocess.check_output(
        [*rocready.prefix, sys.executable, "-c", ask], env=env, text=True, timeout=PATIENCE
    )
    assert [line.partition(", CPUs ")[2] or None for line in accounts.splitlines()] == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [("bus/pci/devices/0000:10:00.0/numa_node", "-1"), ("devices/system/node/node1/cpulist", "nonsense")],
)
def test_a_rank_whose_place_cannot_be_read_runs_unbound(rocready, machine, name, text):
    machine.put(f"sys/{name}", text)
    assert cpus_of(launch(rocready)) == [CPUS, FIRST]


@pytest.mark.platforms
def test_verify_says_where_its_own_ranks_are(rocready, machine):
    result = rocready("verify", "--json", "--level", "device")
    assert result.outcome == (0, "pass", [])
    assert [line[:11] for line in result.json["nodes"][0]["binding"]] == ["NUMA node 1", "NUMA node 0"]
