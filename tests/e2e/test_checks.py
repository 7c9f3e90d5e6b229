"""The GPU path and the pass verdict, with the stand-in for ROCm's PyTorch on a made-up machine."""

import shutil

import pytest
from harness import FASHION_MNIST, PROJECT, need_fashion_mnist
from machines import STANDIN, Machine, enter, use_standin


def test_a_pass_and_its_record(rocready, machine):
    result = rocready.job("command: [echo, trained]\ngpu_model: MI300X\napplication: {model: cnn}\n")
    assert result.outcome == (0, "pass", [])
    assert (
        "checks passed on 2 GPUs (AMD Instinct MI300X) with PyTorch 2.10.0+rocm7.2.1.standin for ROCm 7.2.1"
        in result.err
    )
    assert rocready("logs").out == "trained\n"

    record = rocready.record(result.json["id"])
    node = record["nodes"][0]
    assert record["job"]["settings"]["application"] == {"model": "cnn"}
    assert (node["driver"], node["hip"], node["rocm"], node["dxg"]) == ("6.16.13", "7.2.53211-standin", "7.2.1", False)
    assert all(node[key] for key in ("host", "os", "kernel", "glibc", "python"))
    assert [gpu["pci_address"] for gpu in node["gpus"]] == ["0000:10:00.0", "0000:11:00.0"]
    for gpu in node["gpus"]:
        assert (gpu["name"], gpu["gfx"], gpu["memory_bytes"]) == ("AMD Instinct MI300X", "gfx942", 192 << 30)
        assert (gpu["vbios"], gpu["compute_firmware"]) == ("113-TEST-001", 177)
        assert [(step["name"], step["outcome"]) for step in gpu["checks"]] == [
            (name, "ok") for name in ("device", "matmul", "linear", "convolution", "all-reduce")
        ]
    assert (
        "AMD Instinct MI300X, gfx942, 192 GiB, 0000:11:00.0, 5 checks passed" in rocready("records", record["id"]).out
    )


def test_the_fingerprint_follows_the_hardware_but_not_the_name_or_the_time(rocready, machine):
    def fingerprints(*words):
        record = rocready.run("--no-verify", *words, "--", "true").json
        return record["job_fingerprint"], record["fingerprint"]

    seen = [fingerprints()]
    assert fingerprints("--name", "another") == seen[0]
    machine.put("sys/module/amdgpu/version", "6.19.14")
    seen.append(fingerprints())
    machine.put(f"{machine.pci(1)}/vbios_version", "113-TEST-002")
    seen.append(fingerprints())
    seen.append(fingerprints("--cpu"))
    assert len({job for job, _ in seen}) == 1
    assert len({whole for _, whole in seen}) == 4


def test_the_example_takes_the_gpu_path(rocready, machine):
    need_fashion_mnist()
    result = rocready.run(PROJECT / "examples/mnist/job.yaml", "--", "--max-steps", "10", "--data", FASHION_MNIST)
    assert result.outcome == (0, "pass", [])
    assert "training on 2 x cuda" in result.err


def test_the_composed_machine_passes_on_all_eight(rocready, capture):
    enter(rocready, capture("composed-mi308x-8"))
    use_standin(rocready, 8)
    result = rocready.run("--", "true")
    assert result.outcome == (0, "pass", [])
    assert [gpu["name"] for gpu in result.json["nodes"][0]["gpus"]] == ["AMD Instinct MI308X"] * 8


@pytest.mark.parametrize(
    ("fault", "cause", "summary", "evidence"),
    [
        (
            "wrong:1:matmul",
            "gpu-wrong-result",
            "GPU 1 gave a wrong answer in the matmul step",
            "1025 where 1024 is right",
        ),
        (
            "cpu:0:matmul",
            "gpu-wrong-result",
            "GPU 0 gave a wrong answer in the matmul step",
            "is on cpu, not on cuda:0",
        ),
        ("nan:0:linear", "gpu-wrong-result", "GPU 0 gave a wrong answer in the linear step", "the output has nan"),
        ("wrong:1:grad", "gpu-wrong-result", "GPU 1 gave a wrong answer in the linear step", "the input's gradient"),
        (
            "wrong:1:conv2d",
            "gpu-wrong-result",
            "GPU 1 gave a wrong answer in the convolution step",
            "1 of 57600 values",
        ),
        ("wrong:1:all_reduce", "gpu-wrong-result", "GPU 1 gave a wrong answer in the all-reduce step", "the sum has"),
        ("crash:1:conv2d", "gpu-check-crashed", "GPU 1 crashed in the convolution step", "killed by SIGSEGV"),
        ("crash:0:all_reduce", "gpu-check-crashed", "GPU 0 crashed in the all-reduce step", "killed by SIGSEGV"),
        ("raise:1:matmul", "gpu-check-failed", "GPU 1 failed in the matmul step", "a failure that no table knows"),
        ("hang:1:linear", "gpu-hang", "GPU 1 hung in the linear step", "no answer in 8 seconds"),
        ("hang:1:all_reduce", "collective-timeout", "GPU 1 hung in the all-reduce step", "no answer in 8 seconds"),
    ],
)
def test_a_fault_names_its_gpu_and_step(rocready, machine, fault, cause, summary, evidence):
    deadline = "check_timeout: 8s\n" if fault.startswith("hang") else ""
    result = rocready.job(f"command: [touch, started]\nretries: 1\n{deadline}", env={"STANDIN_FAULT": fault})
    assert result.outcome == (1, "fail", [cause])
    assert result.errors[0]["summary"] == summary
    assert f"AMD Instinct MI300X at 0000:1{fault.split(':')[1]}:00.0" in result.errors[0]["evidence"][0]
    assert evidence in result.errors[0]["evidence"][0]
    assert ("rocBLAS says why" in result.err) == fault.startswith("raise")
    assert not (rocready.folder / "started").exists()
    assert (result.json["exit_code"], len(result.json["attempts"])) == (None, 1)


def test_a_known_error_in_a_check_names_its_cause_and_its_gpu(rocready, machine):
    result = rocready.run("--", "true", env={"STANDIN_FAULT": "lack:1:matmul"})
    assert result.outcome == (1, "fail", ["gfx-not-compiled"])
    evidence = "\n".join(result.errors[0]["evidence"])
    for fact in ("HIP error: invalid device function", "MI300X at 0000:11:00.0", "GPU 1 failed in the matmul step"):
        assert fact in evidence


@pytest.mark.parametrize(("gpus", "evidence"), [(0, "is_available() is False"), (1, "device_count() is 1")])
def test_gpus_that_sysfs_shows_but_pytorch_does_not(rocready, machine, gpus, evidence):
    result = rocready.run("--", "true", env={"STANDIN_GPUS": str(gpus)})
    assert result.outcome == (1, "fail", ["gpu-unusable"])
    assert evidence in result.errors[0]["evidence"][-1]


def test_a_build_that_only_claims_to_be_rocm(rocready, machine, tmp_path):
    liar = shutil.copytree(STANDIN, tmp_path / "liar")
    with open(liar / "torch/__init__.py", "a") as file:
        file.write("torch.version.hip = None\n")
    result = rocready.run("--", "touch", "started", env={"PYTHONPATH": str(liar)})
    assert result.outcome == (1, "fail", ["wrong-torch-build"])
    assert not (rocready.folder / "started").exists()


@pytest.mark.parametrize(
    ("code", "evidence"),
    [("raise OSError('libamdhip64.so.7: not found')", "libamdhip64.so.7"), ("import os; os.abort()", "SIGABRT")],
)
def test_a_pytorch_that_cannot_be_imported(rocready, code, evidence):
    rocready.write("broken/torch/__init__.py", code)
    result = rocready.run("--cpu", "-e", "PYTHONPATH=broken", "--", "true")
    assert result.outcome == (1, "fail", ["broken-pytorch"])
    assert evidence in result.errors[0]["evidence"][0]


def test_nothing_but_a_checked_gpu_run_passes(rocready, machine):
    assert rocready.run("--no-verify", "--", "true").outcome == (2, "unknown", [])
    assert rocready.run("--no-verify", "--", "false").outcome == (1, "fail", ["workload-failed"])
    assert rocready.run("--gpus", "1", "--", "false").outcome == (1, "fail", ["workload-failed"])
    rehearsal = rocready.run("--cpu", "--", "sh", "-c", "echo sees $HIP_VISIBLE_DEVICES as $ROCREADY_DEVICE")
    assert rehearsal.outcome == (0, "rehearsed", [])
    assert "sees -1 as cpu" in rehearsal.err


def test_the_workload_sees_only_the_gpu_that_was_checked(rocready, machine):
    result = rocready.run(
        "--gpus", "1", "-e", "HIP_VISIBLE_DEVICES=1,0", "--", "sh", "-c", "echo sees $HIP_VISIBLE_DEVICES."
    )
    assert result.outcome == (0, "pass", [])
    assert "sees 1." in result.err
    assert [gpu["pci_address"] for gpu in result.json["nodes"][0]["gpus"]] == ["0000:11:00.0"]


def test_under_wsl2_only_pytorch_knows_the_gpu(rocready, tmp_path):
    machine = Machine(tmp_path / "machine")
    machine.put("dev/dxg", "")
    enter(rocready, machine.root)
    use_standin(rocready, 1)
    result = rocready.run("--", "true")
    node = result.json["nodes"][0]
    assert result.outcome == (0, "pass", [])
    assert (node["dxg"], node["gpus"][0]["name"], node["gpus"][0]["gfx"]) == (True, "AMD Radeon Graphics", "gfx942")
