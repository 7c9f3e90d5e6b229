"""`bench`, for real on CPUs, and on the GPU path with the stand-in. tests/unit/test_bench.c has its rules."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from fleets import benchmarked, fleet, shrink
from harness import PROJECT, finish
from ledgers import imported
from machines import Network

ON_BOTH = ["matmul fp32", "matmul fp16", "matmul bf16", "memory copy", "CNN training", "transformer training"]


def has_cpu_quota():
    files = map(Path("/sys/fs/cgroup").joinpath, ("cpu.max", "cpu/cpu.cfs_quota_us"))
    return any(file.exists() and file.read_text()[0].isdigit() for file in files)


def figures(result):
    return {(one["name"], one["device"], one["node"], one["gpu"]): one for one in result.json["benchmarks"]}


def test_a_rehearsal_is_measured_recorded_and_held_against_the_last(rocready):
    shrink(rocready)
    first = rocready("bench", "--json", "--cpu", "--gpus", "2")
    assert first.outcome == (0, "rehearsed", [])
    assert first.json["kind"] == "bench"
    assert list(figures(first)) == [(name, "cpu", 0, None) for name in [*ON_BOTH, "all-reduce"]]
    for one in figures(first).values():
        assert 0 < one["low"] <= one["median"] <= one["high"]
        assert 3 <= one["samples"] <= 9
        assert (one["outcome"], one["peak"], one["siblings"], one["earlier"]) == ("ok", None, None, None)

    cores = {path.read_text() for path in Path("/sys/devices/system/cpu").glob("cpu*/topology/thread_siblings_list")}
    threads = int(first.json["benchmarks"][0]["cpu"].rpartition(" x ")[2])
    limited = len(os.sched_getaffinity(0)) < os.cpu_count() or has_cpu_quota()
    assert threads == len(cores) or (limited and threads < len(cores))

    shrink(rocready, only=["matmul fp32", "all-reduce"])
    second = rocready("bench", "--cpu", "--name", "again")
    assert second.out.startswith("rocready: timing the CPU\n")
    assert re.search(
        r"\nBENCHMARK +UNIT +CPU +RANGE +EARLIER\nmatmul fp32 +TFLOPS +[\d.e-]+ +\S+ +\d+%\n\n", second.out
    )
    [again] = rocready.record("again")["benchmarks"]
    assert again["earlier"] == figures(first)["matmul fp32", "cpu", 0, None]["median"]
    assert second.out.splitlines()[2] in rocready("records", "again").out
    changes = rocready("diff", "--json", first.json["id"], "again").json["changes"]
    assert [change["b"] for change in changes if change["name"] == "memory copy (cpu)"] == [None]


def test_each_gpu_is_measured_beside_the_cpu(rocready, machine):
    shrink(rocready)
    result = rocready("bench", "--json")
    assert result.outcome == (0, "pass", [])
    found = figures(result)
    assert set(found) == {
        *((name, "gpu", 0, gpu) for name in [*ON_BOTH, "matmul fp8", "host to GPU", "GPU to host"] for gpu in (0, 1)),
        *((name, "cpu", 0, None) for name in ON_BOTH),
        ("all-reduce", "gpu", 0, None),
    }
    assert all(one["median"] > 0 for (name, *_), one in found.items() if name != "matmul fp8")
    assert found["matmul bf16", "gpu", 0, 0]["siblings"] == found["matmul bf16", "gpu", 0, 1]["median"]
    peaks = [found[name, "gpu", 0, 1]["peak"] for name in ON_BOTH]
    assert peaks == [163.4, 1307.4, 1307.4, 5300, None, None]
    shown = rocready("records", result.json["id"]).out
    assert re.search(r"^BENCHMARK +UNIT +GPU +RANGE +EARLIER +PEAK +CPU +GAIN$", shown, re.MULTILINE)
    assert re.search(r"^memory copy +GB/s +[\d.e-]+ +\S+ +- +\d+% +[\d.e-]+ +[\d.e-]+x$", shown, re.MULTILINE)


def test_a_low_figure_is_a_warning_with_its_reason_from_the_sensors(rocready, machine):
    shrink(rocready, only=["matmul fp32"], of_peak="25", memory="300G", reasons="clocks transfers")
    machine.put(f"{machine.hwmon(1)}/freq1_input", 500_000_000)
    machine.add_pci("0000:0e:00.0", 0x060400, "1002:1500")
    for name, lanes in {"current_link_width": 4, "max_link_width": 16}.items():
        machine.put(f"sys/bus/pci/devices/0000:0e:00.0/{name}", lanes)
    machine.move_behind(machine.address(0), "pci0000:00/0000:00:01.1/0000:0e:00.0")
    result = rocready("bench", "--json")
    assert result.outcome == (0, "pass", [])
    assert {one["cause"]: one["evidence"][0] for one in result.json["findings"] if "slow" in one["cause"]} == {
        "slow-clocks": "GPU 1: under load its shader clock is 500 MHz, and GPU 0's is 2100 MHz",
        "slow-transfers": "GPU 0: its PCIe link has 4 of 16 lanes",
    }
    assert [one["size"] for one in result.json["benchmarks"]] == [16, 16, 64]  # halved to fit in 96 GiB


def test_a_missing_precision_is_noted_but_a_wrong_result_fails(rocready, machine):
    shrink(rocready, only=["matmul fp8", "memory copy"])
    result = rocready("bench", "--json", "--gpus", "1", env={"STANDIN_FAULT": "raise:0:scaled_mm"})
    assert result.outcome == (0, "pass", [])
    assert [(one["outcome"], one["median"] is None) for one in result.json["benchmarks"][:2]] == [
        ("unsupported", True),
        ("ok", False),
    ]
    assert "matmul fp8 (gpu) is not available: a failure that" in rocready("records", result.json["id"]).out

    shrink(rocready, only=["matmul bf16"])
    result = rocready("bench", "--json", env={"STANDIN_FAULT": "nan:1:mm"})
    assert result.outcome == (1, "fail", ["gpu-wrong-result"])
    assert result.errors[0]["summary"] == "GPU 1 gave a wrong answer in the matmul bf16 speed step"
    assert list(figures(result)) == [("matmul bf16", "gpu", 0, 0)]


def test_a_pause_does_not_end_the_warm_up(torch_python):
    code = """if True:
        from rocready_probe import benchmarks
        times = iter([0.5, *[0.001] * 100])
        benchmarks._time = lambda *_: next(times)
        print(benchmarks._warm_up(None, benchmarks.Operation(lambda: None, 1), 0.1))"""
    assert subprocess.check_output([torch_python, "-B", "-c", code], cwd=PROJECT / "probe") == b"100\n"


def test_diff_shows_one_gpu_of_eight_slowing(rocready, recorded):
    before, after = (benchmarked(fleet(recorded.passed, day)) for day in (1, 2))
    next(one for one in after["benchmarks"] if one["name"] == "matmul bf16")["median"] = 500
    imported(rocready, before, after)
    changes = rocready("diff", "--json", before["id"], after["id"]).json["changes"]
    assert [(one["name"], one["b"], one["percent"]) for one in changes] == [
        ("slowest matmul bf16 (gpu)", "500 TFLOPS", -20.3)
    ]


def test_two_nodes_are_each_others_siblings(rocready, request):
    network = Network()
    request.addfinalizer(network.close)
    shrink(rocready, only=["matmul fp32", "all-reduce"])
    words = ("bench", "--json", "--cpu", "--nodes", "2", "--master", Network.ADDRESSES[0], "--node-rank")
    nodes = []
    for node in range(2):
        rocready.prefix = network.prefix(node)
        nodes.append(rocready.start(*words, str(node)))
    rocready.prefix = []
    for result in map(finish, nodes):
        assert result.outcome == (0, "rehearsed", [])
        first, second, together = result.json["benchmarks"]
        assert (first["node"], second["node"], first["siblings"]) == (0, 1, second["median"])
        assert (together["name"], together["outcome"]) == ("all-reduce", "ok")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": "big"}, "'big' is not a possible `size`"),
        ({"of_peak": "250"}, "'250' is not a possible `of_peak`"),
        ({"test": "fft"}, "there is no test 'fft'"),
        ({"precision": "int4"}, "the precision of matmul is one of"),
        ({"reasons": "gremlins"}, "there is no reason 'gremlins'"),
        ({"time": "1h"}, "`time` must be a duration of at most 10s"),
    ],
)
def test_a_bad_row_is_named(rocready, change, message):
    shrink(rocready, **change)
    result = rocready("bench", "--cpu")
    assert result.status == 2
    assert f"benchmarks.tsv:2: {message}" in result.err
    assert rocready.records() == []
