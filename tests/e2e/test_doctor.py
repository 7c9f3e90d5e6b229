"""`doctor`, and the same rules in a run."""

import subprocess

import pytest
from harness import need_namespaces
from machines import (
    CAPTURES,
    MI300X,
    NODES,
    RADEON_610M,
    RX7900XTX,
    Machine,
    enter,
    misbehaving_reads,
    use_standin,
)
from patients import (
    DKMS,
    DOCKER,
    GPU,
    LIMITS,
    MI300A,
    POD,
    PODMAN,
    PORT,
    RADEON_780M,
    RX6700XT,
    SALAD,
    SECURE_BOOT,
    SLURM,
    SMALL_SHM,
    change,
    driverless,
    on,
    problems,
    server,
    without_fabric,
    without_kfd,
    words_of,
    wsl,
)

NO_FIRMWARE = "3,9,1,-;amdgpu 0000:10:00.0: Direct firmware load for amdgpu/psp_13_0_6_sos.bin failed with error -2"
LOADED = {"sys/module/amdgpu/initstate": "live"}
BUILT = {f"{DKMS}/6.16.13/source": "", f"{DKMS}/kernel-6.12.0-x86_64": ""}

# A case is a line, however long.
# ruff: noqa: E501
# fmt: off
BROKEN = [
    (Machine, {}, "error no-amd-gpu", "--cpu"),
    (Machine, SLURM, "error no-amd-gpu", "--gpus-per-node"),
    (driverless, {}, "error driver-not-loaded", "/ubuntu noble main"),
    (driverless, {"proc/cmdline": "ro nomodeset"}, "error driver-not-loaded", "Take `nomodeset` off"),
    (driverless, {"proc/cmdline": "modprobe.blacklist=ast,amdgpu"}, "error driver-not-loaded", "after each boot"),
    (driverless, {"etc/modprobe.d/a.conf": "blacklist amdgpu"}, "error driver-not-loaded", "/etc/modprobe.d/a.conf"),
    (driverless, {"etc/modprobe.d/a.conf": "# blacklist amdgpu"}, "error driver-not-loaded", "amdgpu-dkms"),
    (driverless, {**BUILT, SECURE_BOOT: b"\6\0\0\0\1"}, "error driver-not-loaded", "mokutil"),
    (driverless, {**BUILT, SECURE_BOOT: b"\6\0\0\0\0"}, "error driver-not-loaded", "modprobe amdgpu` first"),
    (driverless, {f"{GPU}/uevent": "DRIVER=vfio-pci\nPCI_CLASS=38000\nPCI_ID=1002:74A1"}, "error driver-not-loaded", "set aside"),
    (driverless, DOCKER, "error driver-not-loaded", "Install no driver in the container"),
    (driverless, POD, "error driver-not-loaded", "administrator"),
    (driverless, {f"{DKMS}/6.16.13/source": ""}, "error dkms-build-failed", "no module for 6.12.0"),
    (driverless, {**LOADED, "lib/firmware/intel/a": ""}, "error gpu-firmware", "no /lib/firmware/amdgpu"),
    (driverless, {**LOADED, "dev/kmsg": NO_FIRMWARE}, "error gpu-firmware", "psp_13_0_6_sos.bin"),
    (driverless, {"dev/kmsg": "6,9,1,-;kfd kfd: amdgpu: skipped device 1002:74a1, PCI rejects atomics"}, "error pcie-atomics", "slot"),
    (driverless, {f"{GPU}/resource": " ".join(["0x0000000000000000"] * 3)}, "error pci-bar-space", "Above 4G"),
    (server, {"dev/kfd": None, **DOCKER}, "error device-not-passed", "--device /dev/kfd --device /dev/dri`"),
    (server, {"dev/dri": None, **PODMAN}, "error device-not-passed", "keep-groups"),
    (server, {"dev/kfd": None, **DOCKER, **POD}, "error device-not-passed", "amd.com/gpu"),
    (server, {"dev/kfd": None, **SLURM}, "error device-not-passed", "--gres"),
    (server, {"dev/kfd": None, "sys/class/kfd": None, **DOCKER}, "error device-not-passed", "/dev/kfd does not exist"),
    (server, {"dev/kfd": None}, "error device-not-passed", "On a host"),
    (server, {"dev": None, **DOCKER}, "error device-not-passed", "--device /dev/kfd"),
    (without_kfd, {"dev/kfd": None}, "error device-not-passed", "/dev/kfd does not exist"),
    (without_kfd, {"dev": None, "sys/module/amdgpu": None, **DOCKER}, "error driver-not-loaded", "module is not loaded"),
    (driverless, {SECURE_BOOT: b"\6\0\0\0\1"}, "error driver-not-loaded", "Secure Boot is on"),
    (server, {f"{NODES}/1": None, f"{GPU}/resource": " ".join(["0x0000000000000000"] * 3)}, "warning pci-bar-space", "Above 4G"),
    (without_kfd, {"$HIP_VISIBLE_DEVICES": "1"}, "error visible-devices-conflict", "hides them all"),
    (without_kfd, {"$HSA_OVERRIDE_GFX_VERSION": "10.3.0"}, "error gfx-override-misuse", "a gfx1100 off as a gfx1030"),
    (without_kfd, {f"{GPU}/current_link_width": 4}, "warning pcie-link-degraded", "x4 of x16"),
    (without_kfd, SMALL_SHM, "warning shm-too-small", "only 64 MiB"),
    (server, {"$ROCR_VISIBLE_DEVICES": "0,,1"}, "error visible-devices-conflict", "empty entry"),
    (server, {"$ROCR_VISIBLE_DEVICES": "", **SLURM}, "error visible-devices-conflict", "hides 3 of the 3"),
    (server, {"sys/module/amdgpu/version": "6.3.6", "opt/rocm/.info/version": "7.2.4-1"}, "warning driver-runtime-mismatch", "6.3.6 is older"),
    (server, {f"{GPU}/ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : F"}, "warning hardware-ras", "could not be retired"),
    (server, {f"{GPU}/ras/umc_err_count": "ue: 0\nce: 0\nde: 1"}, "warning hardware-ras", "deferred"),
    (wsl, {"$HSA_ENABLE_DXG_DETECTION": "0"}, "error wsl-runtime", "DETECTION=1"),
    (server, {"$HIP_VISIBLE_DEVICES": ""}, "error visible-devices-conflict", "leave no GPU"),
    (server, {"$ROCR_VISIBLE_DEVICES": "2", "$CUDA_VISIBLE_DEVICES": "2", **SLURM}, "error visible-devices-conflict", "as Slurm set it"),
    (server, {"$ROCR_VISIBLE_DEVICES": "2", "$HIP_VISIBLE_DEVICES": "0,1"}, "error visible-devices-conflict", "longer"),
    (server, {"$HIP_VISIBLE_DEVICES": "0, 1"}, "warning visible-devices-conflict", "gives 1 GPU"),
    (server, {"$HIP_VISIBLE_DEVICES": "0", "$CUDA_VISIBLE_DEVICES": "1"}, "warning visible-devices-conflict", "differ"),
    (server, {"$HSA_OVERRIDE_GFX_VERSION": "gfx942"}, "error gfx-override-misuse", "not three numbers"),
    (server, {"$HSA_OVERRIDE_GFX_VERSION": ""}, "error gfx-override-misuse", "Unset"),
    (server, {"$HSA_OVERRIDE_GFX_VERSION_2": "9.0.10"}, "error gfx-override-misuse", "a gfx942 off as a gfx90a"),
    (on(RX7900XTX), {"$HSA_OVERRIDE_GFX_VERSION": "10.3.0"}, "error gfx-override-misuse", "generations"),
    (on(RADEON_780M), {"$HSA_OVERRIDE_GFX_VERSION": "11.0.0"}, "error gfx-override-misuse", "registers"),
    (on(RX7900XTX), {"$HSA_OVERRIDE_GFX_VERSION": "11.0.2"}, "warning gfx-override-misuse", "nothing shows"),
    (on(RADEON_610M, RX7900XTX), {}, "warning igpu-selected", "HIP_VISIBLE_DEVICES=1."),
    (server, {"sys/module/amdgpu/version": "6.8.5", "opt/rocm/.info/version": "7.2.4-1"}, "warning driver-runtime-mismatch", "older"),
    (wsl, {"dev/dxg": None}, "error wsl-runtime", "wsl --update"),
    (wsl, {"dev/dxg": None, **DOCKER}, "error wsl-runtime", "--device /dev/dxg"),
    (wsl, {"dev/dxg": None, **SALAD}, "error wsl-runtime", "reallocate"),
    (wsl, {"usr/lib/wsl": None, **DOCKER}, "error wsl-runtime", "mount /usr/lib/wsl/lib/libdxcore.so"),
    (wsl, {"opt/rocm/lib/librocdxg.so": "", "$HSA_ENABLE_DXG_DETECTION": "0"}, "error wsl-runtime", "DETECTION=1"),
    (wsl, {"$HIP_VISIBLE_DEVICES": "-1"}, "error visible-devices-conflict", "hides them all"),
    (wsl, {**SMALL_SHM, **SALAD}, "warning shm-too-small", "container group"),
    (server, {"dev/kfd": None, **SLURM, "$APPTAINER_CONTAINER": "a.sif"}, "error device-not-passed", "--gpus-per-node=1`, and give the container"),
    (server, {"proc/cmdline": None, f"{GPU}/iommu_group/type": "DMA-FQ"}, "warning iommu-numa-config", "type DMA"),
    (server, {"sys/fs/cgroup/memory/memory.limit_in_bytes": 4 << 30}, "warning host-out-of-memory", "4 GiB here"),
    (without_fabric, {}, "warning xgmi-link-missing", "neither is on a fabric"),
    (server, SMALL_SHM, "warning shm-too-small", "only 64 MiB"),
    (server, {**SMALL_SHM, **DOCKER}, "warning shm-too-small", "with `--shm-size"),
    (server, {**SMALL_SHM, **POD}, "warning shm-too-small", "medium: Memory"),
    (server, {"sys/fs/cgroup/memory.max": 4 << 30}, "warning host-out-of-memory", "4 GiB here, for 3 GPUs"),
    (server, {"proc/self/limits": LIMITS.format(8 << 20)}, "warning memlock-limit", "limits.conf"),
    (server, {"proc/self/limits": LIMITS.format(65536), **SLURM}, "warning memlock-limit", "--propagate"),
    (server, {"proc/cmdline": "ro amd_iommu=on"}, "warning iommu-numa-config", "Add `iommu=pt`"),
    (server, {"proc/cmdline": "ro", **DOCKER}, "warning iommu-numa-config", "On the host"),
    (on(MI300A, MI300A), {}, "warning iommu-numa-config", "amd_iommu=off"),
    (server, {"proc/sys/kernel/numa_balancing": 1, **POD}, "warning iommu-numa-config", "administrator"),
    (server, {f"{GPU}/current_link_width": 4}, "warning pcie-link-degraded", "0000:10:00.0: x4 of x16"),
    (server, {f"{GPU}/current_link_speed": "2.5 GT/s PCIe"}, "warning pcie-link-degraded", "2.5 of 16 GT/s"),
    (server, {f"{NODES}/1/io_links/0/properties": "type 2\nnode_to 0\nflags 13"}, "warning pcie-atomics", "slot"),
    (server, {f"{NODES}/3/io_links/1": None}, "warning xgmi-link-missing", "0000:10:00.0 and 0000:12:00.0"),
    (server, {f"{NODES}/1/io_links/2/properties": "type 11\nnode_to 2\nweight 30"}, "warning xgmi-link-missing", "through"),
    (server, {f"{GPU}/power_dpm_force_performance_level": "low"}, "warning clocks-capped", "level is low"),
    (server, {f"{GPU}/hwmon/hwmon3/power1_cap": 400 * 10**6, f"{GPU}/hwmon/hwmon3/power1_cap_default": 750 * 10**6}, "warning clocks-capped", "400 W, of the usual 750 W"),
    (server, {f"{GPU}/ras/umc_err_count": "ue: 2\nce: 0"}, "error hardware-ras", "0000:10:00.0: 2 since"),
    (server, {f"{GPU}/ras/umc_err_count": "ue: 0\nce: 5000"}, "warning hardware-ras", "5000 corrected"),
    (server, {"sys/class/kfd/kfd/proc/42/vram_5001": 48 << 30, "proc/42/comm": "vllm"}, "warning out-of-memory", "48 GiB of 192 GiB, most of it by process 42 (vllm)"),
    (server, {f"{GPU}/mem_info_vram_used": 190 << 30}, "warning out-of-memory", "190 GiB of 192 GiB"),
    (server, {"dev/kmsg": "3,9,1,-;amdgpu 0000:10:00.0: amdgpu: ring sdma0 timeout, signaled seq=5, emitted seq=7\x1b[2J"}, "warning gpu-hang", "ring sdma0 timeout"),
    (server, {"$NCCL_SOCKET_IFNAME": "ens50f1np1"}, "error rccl-socket-interface", "it has eth0"),
    (server, {"$NCCL_SOCKET_IFNAME": "=eth"}, "error rccl-socket-interface", "NCCL_SOCKET_IFNAME==eth"),
    (server, {"$GLOO_SOCKET_IFNAME": "eth"}, "error rccl-socket-interface", "GLOO_SOCKET_IFNAME=eth"),
    (server, {"$NCCL_IB_HCA": "mlx5_0,mlx5_2"}, "warning rccl-rdma-config", "no mlx5_2; it has mlx5_0, mlx5_1"),
    (server, {"$NCCL_IB_HCA": "mlx5_0:1,mlx5_1:1"}, "warning rccl-rdma-config", "mlx5_1, port 1, is DOWN"),
    (server, {f"{PORT}/state": "2: INIT"}, "warning rccl-rdma-config", "no RDMA port is up"),
    (server, {"$NCCL_IB_GID_INDEX": "5"}, "warning rccl-rdma-config", "empty entry\nentry 5 of mlx5_0, port 1; RoCE v2 is at 3"),
    (server, {"$NCCL_IB_GID_INDEX": "0"}, "warning rccl-rdma-config", "RoCE v1"),
    (server, {"$HSA_ENABLE_IPC_MODE_LEGACY": "1", "sys/module/amdgpu/version": None}, "warning rccl-ipc", "LEGACY=0"),
    (server, {"$NCCL_P2P_DISABLE": "1"}, "warning harmful-setting", "NCCL_P2P_DISABLE=1"),
    (server, {"$NCCL_IB_DISABLE": "1"}, "warning harmful-setting", "over TCP"),
    (server, {"proc/cmdline": "iommu=pt amdgpu.gpu_recovery=0"}, "warning harmful-setting", "gpu_recovery=0"),
]
HEALTHY = [
    (server, {}),
    (server, {"$NCCL_SOCKET_IFNAME": "^lo,docker", "$GLOO_SOCKET_IFNAME": "eth0", "$NCCL_IB_HCA": "=mlx5_0:1", "$NCCL_IB_GID_INDEX": "3"}),
    (server, {"$NCCL_SOCKET_IFNAME": "ib,eth", "$ROCR_VISIBLE_DEVICES": "2,1", "$HIP_VISIBLE_DEVICES": "1,", "$HSA_OVERRIDE_GFX_VERSION": "9.4.2"}),
    (server, {"proc/cmdline": "ro", f"{GPU}/iommu_group/type": "identity"}),
    (server, {"sys/class/infiniband": None, "proc/self/limits": LIMITS.format(65536), "$NCCL_IB_DISABLE": "1"}),
    (server, {"proc/self/limits": LIMITS.format(65536), "proc/self/status": "CapEff:\t0000000000004000"}),
    (server, {f"{GPU}/ras/umc_err_count": "ue: 9\nce: 0", "dev/dri/renderD128": None, **DOCKER}),
    (on(RX7900XTX, RADEON_610M), {"proc/cmdline": "ro", "proc/sys/kernel/numa_balancing": 1, f"{GPU}/current_link_speed": "2.5 GT/s PCIe"}),
    (on(RADEON_610M, RX7900XTX), {"$HIP_VISIBLE_DEVICES": "1"}),
    (on(RX6700XT), {"$HSA_OVERRIDE_GFX_VERSION": "10.3.0"}),
    (without_kfd, {"$HIP_VISIBLE_DEVICES": "0"}),
    (server, {"sys/module/amdgpu/version": "9.1.0.32100000", "opt/rocm/.info/version": "7.2.4-1"}),
    (server, {"dev/kmsg": NO_FIRMWARE, "sys/fs/cgroup/memory/memory.limit_in_bytes": 9223372036854771712}),
    (server, {"proc/cmdline": "ro", "proc/sys/kernel/osrelease": "5.14.21-150500.55.49_13.0.57-cray_shasta_c"}),
    (wsl, {}),
    (wsl, SALAD),
]
# fmt: on


@pytest.mark.parametrize(("make", "changes", "expected", "words"), BROKEN, ids=[case[2] for case in BROKEN])
def test_a_broken_machine(doctor, make, changes, expected, words):
    result = doctor(make, changes)
    assert problems(result) == [expected]
    assert words in words_of(result.json["findings"][0])
    assert "\\u001b" not in result.out.lower()
    if make is wsl:
        assert not any(word in result.out for word in ("modprobe", "smi", "rocminfo", "amdgpu-dkms"))


@pytest.mark.parametrize(("make", "changes"), HEALTHY)
def test_a_healthy_machine(doctor, make, changes):
    assert problems(doctor(make, changes)) == []


@pytest.mark.parametrize("name", CAPTURES)
def test_captured_machines(rocready, capture, name):
    expected = {"hd7870": ["error driver-not-loaded"], "no-amd": ["error no-amd-gpu"]}.get(name, [])
    assert problems(rocready("doctor", "--json", "--root", capture(name))) == expected


def test_only_the_first_broken_link_is_the_error(doctor):
    faults = {"$HIP_VISIBLE_DEVICES": "", "$HSA_OVERRIDE_GFX_VERSION": "x", "$NCCL_SOCKET_IFNAME": "no", **SMALL_SHM}
    result = doctor(server, {"dev/kfd": None, **faults})
    assert problems(result) == ["error device-not-passed", "warning rccl-socket-interface", "warning shm-too-small"]


@pytest.mark.parametrize(
    ("release", "model", "commands"),
    [
        ('ID=ubuntu\nVERSION_ID="22.04"', MI300X, ["linux-headers-$(uname -r)", "ubuntu jammy main", "amdgpu-dkms"]),
        ('ID=ubuntu\nVERSION_ID="24.04"', RADEON_780M, ["linux-firmware"]),
        ('ID=debian\nVERSION_ID="13"', MI300X, ["ubuntu noble main", "apt-get install -y amdgpu-dkms"]),
        ('ID="rhel"\nVERSION_ID="10.0"', MI300X, ["/el/10/main"]),
        ('ID="rhel"\nVERSION_ID="9.6"', MI300X, ["kernel-devel", "/el/9.6/main", "dnf install -y amdgpu-dkms"]),
        ('ID="rhel"\nVERSION_ID="9.6;reboot"', MI300X, ["dnf install -y kernel kernel-modules"]),
        ('ID="sles"\nVERSION_ID="15.7"', MI300X, ["PackageHub/15.7/", "/sle/15.7/main", "install -y amdgpu-dkms"]),
        ("ID=fedora\nVERSION_ID=43", RX7900XTX, ["amd-gpu-firmware"]),
        ("ID=manjaro\nID_LIKE=arch", RX7900XTX, ["pacman"]),
        ("ID=nixos", RX7900XTX, []),
    ],
)
def test_the_commands_that_install_the_driver(doctor, release, model, commands):
    fix = doctor(lambda root: driverless(root, model), {"etc/os-release": release}).errors[0]["fix"]
    script = fix.partition("\n")[2]
    assert all(command in script for command in commands)
    assert script.endswith("  sudo usermod -aG render,video $USER\n  sudo reboot")
    assert subprocess.run(["sh", "-n"], input=script.encode(), check=False).returncode == 0


def test_what_cannot_be_read_is_not_checked(rocready, tmp_path):
    (tmp_path / "empty").mkdir()
    assert rocready("doctor", "--json", "--root", tmp_path / "empty").outcome == (2, "unknown", [])
    assert rocready("doctor", "--python", "/nosuch").status == 2

    root = server(tmp_path / "machine").root
    result = rocready("doctor", "--json", "--root", root, env=misbehaving_reads(tmp_path, "dev/kmsg", 1))
    (note,) = result.json["findings"]
    assert [line.partition(":")[0] for line in note["evidence"]] == ["PyTorch", "the kernel log"]
    assert "sudo" in note["evidence"][1]
    hung = rocready("doctor", "--json", "--root", root, env=misbehaving_reads(tmp_path, "hwmon3/temp2_input", "hang"))
    assert problems(hung) == ["warning gpu-hang"]


def test_a_snapshot_keeps_only_what_bears_on_gpus(rocready, tmp_path):
    variables = {"NCCL_IB_GID_INDEX": "3", "SLURM_JOB_ID": "hunter2"}
    assert rocready("snapshot", "s.tar.gz", "--root", server(tmp_path / "machine").root, env=variables).status == 0
    held = subprocess.check_output(["gzip", "-dc", rocready.folder / "s.tar.gz"])
    assert (b"iommu=pt" in held, b"hunter2" in held, b"beef" in held) == (True, False, False)


def test_explain_blames_an_override_only_if_it_is_unsafe(rocready, tmp_path):
    log = rocready.write(
        "log", "Memory access fault by GPU node-1 (Agent handle: 0x1) on address 0x7f00. Reason: Unknown."
    )
    words = ["explain", "--json", "--root", server(tmp_path / "machine", RX6700XT).root, log]
    assert rocready(*words, env={"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}).causes == ["gpu-memory-fault"]
    assert rocready(*words, env={"HSA_OVERRIDE_GFX_VERSION": "11.0.0"}).causes == ["gfx-override-misuse"]


def test_explain_cites_what_the_machine_warned_of(rocready, tmp_path):
    machine = server(tmp_path / "machine")
    change(machine, SMALL_SHM)
    log = rocready.write("log", "RuntimeError: DataLoader worker (pid 5) is killed by signal: Bus error.")
    (error,) = rocready("explain", "--json", "--root", machine.root, log).errors
    assert error["evidence"][-1].startswith("the machine: /dev/shm holds only 64 MiB")


def test_remedies_that_give_too_much(rocready, doctor, tmp_path):
    everything = {"proc/self/status": "CapEff:\t000001ffffffffff", **DOCKER}
    assert doctor(server, everything).json["findings"][0]["cause"] == "harmful-setting"
    assert "harmful-setting" not in doctor(server, {**everything, "proc/self/uid_map": "0 1000 1"}).out
    root = server(tmp_path / "open").root
    (root / "dev/kfd").chmod(0o666)
    assert problems(rocready("doctor", "--json", "--root", root)) == ["warning harmful-setting"]


# The real thing, where it can be had.


def test_the_real_pytorch_is_not_a_rocm_build(rocready, tmp_path):
    enter(rocready, server(tmp_path / "machine").root)
    assert rocready("doctor", "--json").causes == ["wrong-torch-build"]


def test_a_real_tiny_shm_and_memlock(rocready, tmp_path):
    enter(rocready, server(tmp_path / "machine").root)
    use_standin(rocready, 3)
    rocready.prefix += ["sh", "-c", 'mount -t tmpfs -o size=1m none /dev/shm && ulimit -l 64 && exec "$@"', "sh"]
    summaries = {f["cause"]: f["summary"] for f in rocready("doctor", "--json").json["findings"]}
    assert "only 1 MiB" in summaries["shm-too-small"]
    assert "only 64 KiB" in summaries["memlock-limit"]


@pytest.mark.parametrize(
    ("place", "words"), [({}, "usermod"), (DOCKER, "--group-add"), (PODMAN, "keep-groups"), (POD, "supplementalGroups")]
)
def test_a_user_who_cannot_open_the_node(rocready, tmp_path, place, words):
    need_namespaces()
    machine = server(tmp_path / "machine")
    (machine.root / "dev/dri/renderD129").chmod(0o060)
    rocready.prefix = ["unshare", "-U", "--map-group=110"]  # without the power to override a file's mode
    (error,) = rocready("doctor", "--json", "--root", machine.root, env=change(machine, place)).errors
    assert (error["cause"], error["evidence"]) == ("device-permission", ["/dev/dri/renderD129 belongs to group 110"])
    assert words in error["fix"]
    assert place != DOCKER or "--group-add 110`" in error["fix"]
