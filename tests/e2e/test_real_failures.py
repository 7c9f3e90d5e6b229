"""Real programs are made to fail, and `run` or `explain` must name the cause."""

import os
import socket
import subprocess
import sys

import pytest
from harness import PATIENCE, PEERS, QUICK, need, need_namespaces
from indexes import Indexes
from machines import MI300X, Machine, enter, use_standin

JOIN = """
    import os, signal, torch, torch.distributed as dist
    dist.init_process_group("gloo")
"""


def output_of(*command, **env):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, env={**os.environ, **env}, timeout=PATIENCE, check=False, **streams).stdout


def explained(rocready, output):
    return rocready("explain", "--json", rocready.write("output.log", output))


def test_a_pytorch_that_is_not_for_rocm(rocready, torch_python):
    output = output_of(torch_python, "-c", "import torch; print(torch.version.hip); torch.ones(1).cuda()")
    if not output.startswith(b"None") and b"Error" not in output:
        pytest.skip("this PyTorch has a GPU")
    assert explained(rocready, output).causes == ["wrong-torch-build"]


def test_a_tiny_dev_shm(rocready):
    need_namespaces()
    rocready.prefix = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=256k none /dev/shm && exec "$@"', "sh"]
    load = "import torch; next(iter(torch.utils.data.DataLoader([torch.ones(1 << 20)], num_workers=1, timeout=60)))"
    result = rocready.run(*QUICK, "--gpus", "1", "--", "python", "-c", load)
    assert result.outcome == (1, "fail", ["shm-too-small"])
    assert "the workload exited with status 1" in result.errors[0]["evidence"]


def test_a_wrong_interface_for_gloo(rocready):
    script = rocready.write("join.py", JOIN)
    result = rocready.run(*QUICK, "--force", "--gpus", "2", "-e", "GLOO_SOCKET_IFNAME=nosuch0", script)
    assert result.causes[0] == "rccl-socket-interface"
    log = rocready("logs").raw
    (finding,) = explained(rocready, log).errors
    assert finding["cause"] == "rccl-socket-interface"
    assert "nosuch0" in finding["evidence"][0]


def test_a_killed_rank(rocready):
    kill = "    if dist.get_rank() == 1: os.kill(os.getpid(), signal.SIGKILL)\n    dist.barrier()\n"
    script = rocready.write("join.py", JOIN + "    dist.barrier()\n" + kill)
    assert rocready.run(*QUICK, "--gpus", "2", script).causes == ["workload-killed"]

    # The log alone cannot tell who killed it, and the survivor's broken connection is not the cause.
    (finding,) = explained(rocready, rocready("logs").raw).errors
    assert finding["cause"] == "host-out-of-memory"
    assert "dmesg" in finding["check"]


def test_a_kill_that_the_control_group_counted(rocready, tmp_path):
    machine = Machine(tmp_path / "machine")
    for name in ("memory.events", "memory/memory.oom_control"):
        machine.put(f"sys/fs/cgroup/{name}", "oom_kill 2")
    enter(rocready, machine.root)
    die = "cd /sys/fs/cgroup; echo oom_kill 3 | tee memory.events memory/memory.oom_control; kill -9 $$"
    (finding,) = rocready.run(*QUICK, "--", "sh", "-c", die).errors
    assert (finding["cause"], "check" in finding) == ("host-out-of-memory", False)
    assert finding["evidence"][0] == "the kernel killed 1 process here for lack of memory"


def test_a_taken_port(rocready, torch_python):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        torchrun = [torch_python, "-m", "torch.distributed.run", "--master_addr=127.0.0.1"]
        output = output_of(*torchrun, f"--master_port={holder.getsockname()[1]}", rocready.write("join.py", JOIN))
    (finding,) = explained(rocready, output).errors
    assert (finding["cause"], finding["summary"]) == ("rendezvous", "the port at which the ranks meet is taken")


def test_a_rank_that_aborts_is_named(rocready):
    abort = "    if dist.get_rank() == 1: os.abort()\n    dist.barrier()\n"
    rocready.run(*QUICK, "--gpus", "2", rocready.write("join.py", JOIN + "    dist.barrier()\n" + abort))
    (finding,) = explained(rocready, rocready("logs").raw).json["findings"]
    assert "(exitcode: -6) local_rank: 1" in finding["evidence"][-1]


def test_pip_with_an_index_that_stalls_or_is_not_there(rocready):
    def fetch(url):
        pip = [sys.executable, "-m", "pip", "download", "--isolated", "--no-cache-dir", "--no-deps", "--timeout=1"]
        output = output_of(
            *pip, "--retries=1", "-d", rocready.folder, "-i", url, "torch", no_proxy="*", PIP_CONFIG_FILE=os.devnull
        )
        (finding,) = explained(rocready, output).errors
        return finding["cause"], finding["summary"]

    indexes = Indexes()
    indexes.wheels["rocm", "torch-2.9.0-py3-none-any.whl"] = bytes(1000)
    indexes.stalls = 100
    url = indexes.url("rocm")
    try:
        assert fetch(url) == ("install-failed", "the download of a package broke off")
    finally:
        indexes.close()
    assert fetch(url) == ("install-failed", "the package index could not be reached")


def test_a_run_is_explained_again_later(rocready):
    say = "echo attempt $ROCREADY_ATTEMPT; echo 'RuntimeError: HIP error: out of memory'; exit 1"
    result = rocready.job(f'command: [sh, -c, "{say}"]\nretries: 1\n', *QUICK)
    assert result.outcome == (1, "fail", ["out-of-memory"])
    assert result.errors[0]["evidence"][0] == "line 4: RuntimeError: HIP error: out of memory"
    assert rocready("logs").out.splitlines()[3] == "RuntimeError: HIP error: out of memory"
    assert rocready("explain", "--json", result.json["id"]).errors == result.errors

    assert rocready.run(*QUICK, "--", "python", "-c", "{}['label']").causes == ["workload-failed"]
    (finding,) = rocready("explain", "--json").json["findings"]
    assert (finding["severity"], finding["evidence"][0].split(": ", 1)[1]) == ("note", "KeyError: 'label'")

    rocready.run(*QUICK, "--", "sh", "-c", "echo bad config; exit 3")
    (finding,) = rocready("explain", "--json").json["findings"]
    assert (finding["summary"], finding["evidence"]) == ("the workload exited with status 3", ["bad config"])


def test_a_run_knows_that_its_gpus_worked(rocready, tmp_path):
    enter(rocready, Machine(tmp_path / "machine", MI300X).root)
    use_standin(rocready, 1)
    (finding,) = rocready.run("--", "sh", "-c", "echo RuntimeError: No HIP GPUs are available; exit 1").errors
    assert finding["summary"] == "the workload found no GPU, though the checks had just used them"


def rocminfo():
    need((PEERS / "rocminfo").exists(), "Debian's rocminfo; run `make test-platforms`")
    libraries = ":".join(str(path) for path in (PEERS / "rocminfo").glob("**/*-linux-gnu"))
    return ["env", f"LD_LIBRARY_PATH={libraries}", PEERS / "rocminfo/usr/bin/rocminfo"]


def output_on(rocready, machine, *command):
    enter(rocready, machine.root)
    prefix, rocready.prefix = rocready.prefix, []
    return output_of(*prefix, *command)


@pytest.mark.platforms
def test_amds_tools_with_no_driver(rocready, tmp_path):
    need((PEERS / "rocm-smi").exists(), "rocm-smi from conda-forge; run `make test-platforms`")
    machine = Machine(tmp_path / "machine")
    lsmod = rocready.write("bin/lsmod", "#!/bin/sh\n")  # older versions of rocminfo ask that
    lsmod.chmod(0o755)
    with_lsmod = ["env", f"PATH={lsmod.parent}:/usr/bin:/bin"]
    for command in ([*with_lsmod, *rocminfo()], [PEERS / "rocm-smi/bin/python", PEERS / "rocm-smi/bin/rocm-smi"]):
        output = output_on(rocready, machine, *command)
        assert explained(rocready, output).causes == ["driver-not-loaded"], output
        assert explained(rocready, b"6.6.87-microsoft-standard-WSL2\n" + output).causes[0].startswith("wsl-")


@pytest.mark.platforms
def test_a_user_who_cannot_open_the_device_node(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", MI300X)
    machine.put("sys/module/amdgpu/initstate", "live")
    lsmod = rocready.write("bin/lsmod", "#!/bin/sh\necho amdgpu 1 0\n")  # older versions ask that instead
    lsmod.chmod(0o755)
    (machine.root / "dev/kfd").chmod(0)
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "env", f"PATH={lsmod.parent}:/usr/bin:/bin"]
    output = output_on(rocready, machine, *unprivileged, *rocminfo())
    assert explained(rocready, output).causes == ["device-permission"], output
