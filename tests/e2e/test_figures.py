"""What a workload used and printed, in its record. The GPUs are trees of files, which the workload itself changes."""

import importlib
import json
import os
import signal
import sys
import types

import pytest
from harness import PROJECT, QUICK, finish, keeper_of, wait_for
from machines import MI300X, NODES, Machine, enter, misbehaving_reads, use_standin

GIB = 1 << 30
# Ends once the supervisor has made its first report, which the test sees in the record.
UNTIL_RELEASED = "until [ -e released ]; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def _rocm_pytorch(rocready):
    use_standin(rocready, 0)


def reported(rocready, run):
    return wait_for(lambda: (record := rocready.record(run))["workload"] and record, "the first figures")


def test_metrics_in_all_the_ways_that_they_are_printed(rocready):
    rocready.write(
        "train.py",
        r"""
        import os
        for step in range(1000):
            print(f"INFO step {step}: rocready-metric loss={1000 - step} val/top-1=.5,")
        os.write(1, b"rocready-met")
        os.write(1, b"ric a=1e-3rocready-metric a=-2\n\n\x1b[32mrocready-metric b=3\x1b[0m\r")
        print("loss=7, and rocready-metrics c=1")
        print("rocready-metric d=tensor(4.) e=nan")
        print("rocready-metric f=0.123456789012", end="")
        """,
    )
    result = rocready.run(*QUICK, "--", "python", "train.py")
    metrics = result.json["workload"]["metrics"]
    assert {name: (metric["last"], metric["count"]) for name, metric in metrics.items()} == {
        "loss": (1, 1000),
        "val/top-1": (0.5, 1000),
        "a": (-2, 2),
        "b": (3, 1),
        "e": (None, 1),
        "f": (0.123456789012, 1),
    }
    loss = metrics["loss"]
    assert (loss["values"], loss["min"], loss["max"]) == ([*range(1000, 0, -8), 1], 1, 1000)
    assert sorted(loss["seconds"]) == loss["seconds"]
    assert len(loss["seconds"]) == len(loss["values"])
    assert [finding["summary"] for finding in result.json["findings"][:2]] == [
        "the metric e was NaN or infinite in 1 of 1 values",
        "a metric was not recorded: 'd=tensor(4.)' is not NAME=NUMBER",
    ]
    assert "1 (the last of 1000, between 1 and 1000)" in rocready("records", result.json["id"]).out


def test_too_many_names_are_said_to_be_dropped(rocready):
    result = rocready("run", *QUICK, "--", "sh", "-c", "for i in $(seq 40); do echo rocready-metric m$i=$i; done")
    assert "metrics: m1=1, m2=2, m3=3, m4=4, m5=5, m6=6, and 26 more\n" in result.out
    assert "'m33' came after 32 other names" in result.out


def test_what_was_not_measured_is_null(rocready):
    silent = rocready.run(*QUICK, "--", "true").json
    assert (silent["workload"]["first_output_ms"], silent["workload"]["peak_gpu_memory_bytes"]) == (None, None)
    assert (silent["service"], silent["nodes"][0]["links"], silent["nodes"][0]["telemetry"]["gpus"]) == (None, None, [])
    assert rocready.run(*QUICK, "--", "no-such-program").json["workload"] is None


def test_a_peak_between_samples_and_the_first_output(rocready):
    script = "import time; time.sleep(0.3); print(len(b'x' * (200 << 20)))"
    workload = rocready.run(*QUICK, "--", "python", "-c", script).json["workload"]
    assert 200 << 20 < workload["peak_host_memory_bytes"] < 300 << 20
    assert 300 <= workload["first_output_ms"] <= workload["milliseconds"]


def test_a_lost_run_keeps_its_figures_and_shared_memory_counts_once(rocready):
    script = """
import os, time
held = b"x" * (200 << 20)
if os.fork() and os.fork():
    print("rocready-metric loss=0.5")
time.sleep(600)
"""
    run = rocready.run(*QUICK, "--detach", "--", "python", "-c", script).json["id"]
    reported(rocready, run)
    os.kill(keeper_of(run), signal.SIGKILL)
    record = wait_for(lambda: (record := rocready.record(run))["state"] == "lost" and record, "the loss")
    assert (record["workload"]["complete"], record["workload"]["metrics"]["loss"]["last"]) == (False, 0.5)
    assert 200 << 20 < record["workload"]["peak_host_memory_bytes"] < 300 << 20
    assert "when last reported" in rocready("records", run).out
    assert "workload" not in rocready.records()[0]


def test_sensors_of_gpus_that_are_well_asleep_hung_and_not_the_jobs(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", *[MI300X] * 5)
    machine.put(f"{machine.pci(1)}/power/runtime_status", "suspended")
    machine.put(f"{machine.pci(3)}/gpu_busy_percent", 255)
    machine.put(f"{machine.pci(3)}/mem_info_vram_used", 100 * GIB)
    (machine.root / machine.hwmon(3) / "temp2_input").rename(machine.root / machine.hwmon(3) / "temp1_input")
    enter(rocready, machine.root)
    hang = misbehaving_reads(tmp_path, f"{machine.address(2)}/gpu_busy_percent", "hang")
    process = rocready.start("run", "--json", "--no-verify", "--gpus=4", "--", "sh", "-c", UNTIL_RELEASED, env=hang)
    reported(rocready, rocready.newest())
    rocready.write("released", "")
    record = finish(process).json

    telemetry = record["nodes"][0]["telemetry"]
    names = ("busy_percent", "temperature_c", "power_w", "memory_bytes")
    assert [[set(gpu[name]) - {None} for name in names] for gpu in telemetry["gpus"]] == [
        [{40}, {50}, {300}, {48 * GIB}],
        [set(), set(), set(), {48 * GIB}],
        [set(), set(), set(), set()],
        [set(), {53}, {300}, {100 * GIB}],
    ]
    assert {len(gpu[name]) for gpu in telemetry["gpus"] for name in names} == {len(telemetry["seconds"])}
    assert (record["exit_code"], record["workload"]["peak_gpu_memory_bytes"]) == (0, 100 * GIB)
    assert machine.address(4) not in rocready("logs", "--raw").out
    assert "40% busy, 300 W, at most 50 C, at most 48 GiB" in rocready("records", record["id"]).out


def test_without_sensors_the_workload_can_give_its_own_peak(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", MI300X)
    (machine.root / machine.pci(0) / "mem_info_vram_used").unlink()
    enter(rocready, machine.root)
    result = rocready.run("--no-verify", "--", "echo", f"rocready-metric peak_gpu_memory_bytes={5 * GIB + 1}")
    assert result.json["workload"]["peak_gpu_memory_bytes"] == 5 * GIB + 1


def test_links_and_sensors_follow_pytorchs_numbers(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", MI300X, MI300X, partitions=2)
    machine.put(f"{machine.pci(1)}/numa_node", 1)
    for node, others in {1: {2: 13, 4: 41}, 2: {1: 13}, 3: {4: 13}, 4: {3: 13, 1: 41}}.items():
        for number, (to, weight) in enumerate(others.items()):
            machine.put(f"{NODES}/{node}/io_links/{number}/properties", f"type 11\nnode_to {to}\nweight {weight}")
    enter(rocready, machine.root)
    [node] = rocready.run("--no-verify", "--", "true", env={"HIP_VISIBLE_DEVICES": "3,0,2"}).json["nodes"]
    assert sorted((link["from"], link["to"], link["type"], link["weight"]) for link in node["links"]) == [
        (0, 1, "xgmi", 41),
        (0, 2, "xgmi", 13),
        (1, 0, "xgmi", 41),
        (2, 0, "xgmi", 13),
    ]
    assert [gpu["numa_node"] for gpu in node["gpus"]] == [1, 0, 1]
    assert [gpu["indexes"] for gpu in node["telemetry"]["gpus"]] == [[0, 2], [1]]


@pytest.mark.parametrize("name", ["mi210-8", "mi308x-8-cpx"])
def test_a_real_machines_links_are_those_of_topo(rocready, capture, name):
    root = capture(name)
    (root / "dev/dri").mkdir(parents=True, exist_ok=True)
    for path in ["kfd", *(f"dri/renderD{minor}" for minor in range(128, 192))]:
        (root / "dev" / path).touch()
    enter(rocready, root)
    keys = ("from", "to", "type", "weight", "hops")
    expected = [{key: link[key] for key in keys} for link in rocready("topo", "--json").json["links"]]
    assert len(expected) >= 56
    assert rocready.run("--no-verify", "--", "true").json["nodes"][0]["links"] == expected


@pytest.fixture
def probe(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(PROJECT / "probe")
    return importlib.import_module("rocready_probe.figures")


def test_four_weeks_fit_one_frame_and_keep_their_peak(rocready, tmp_path, probe):
    enter(rocready, Machine(tmp_path / "machine", MI300X).root)
    run = rocready.run("--no-verify", "--", "true").json["id"]
    plan = json.loads((rocready.home / "runs" / run / "plan-1.json").read_text())["figures"]
    series = probe.Series(plan["gpu_columns"], plan["points"])
    usual = {"temperature": 100000, "power": 1400e6, "vram": 280 * GIB, "gtt": 1000 * GIB}
    for number, second in enumerate(range(0, 128 << 15, 256)):
        series.add(second, usual | {"busy": 100 * (number % 2), "vram": (288 if number == 999 else 280) * GIB})
    described = series.describe()
    assert described["step"] == 1 << 15
    assert described["columns"]["busy"] == [50] * 128
    assert described["columns"]["vram"] == [(288 if point == 999 // 128 else 280) * 1024 for point in range(128)]
    assert len(json.dumps(described, separators=(",", ":"))) < 3700


def test_a_container_samples_only_the_devices_that_it_was_given(tmp_path, probe, monkeypatch):
    machine = Machine(tmp_path, MI300X, MI300X, partitions=2)
    given = types.SimpleNamespace(exists=lambda path: path == "/dev/dri/renderD131")
    monkeypatch.setattr(probe.samplers, "KFD_NODES", str(tmp_path / NODES))
    monkeypatch.setattr(probe.samplers, "PCI_DEVICES", str(tmp_path / "sys/bus/pci/devices"))
    monkeypatch.setattr(probe.samplers, "os", types.SimpleNamespace(path=given))
    assert probe.samplers.open_devices() == {machine.address(1)}

    # Function 1 is its own GPU only if amdgpu drives it, as it does a virtual one.
    machine.add_pci("0000:11:00.1", 0x040300, "1002:AB30", "snd_hda_intel")
    assert probe.samplers.open_devices() == {"0000:11:00.0"}
    machine.add_pci("0000:11:00.1", 0x120000, "1002:74B5", "amdgpu")
    assert probe.samplers.open_devices() == {"0000:11:00.1"}
