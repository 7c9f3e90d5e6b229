"""What a container would be given, and what is refused, with no engine at all."""

import json
import re
import shlex

import pytest
from machines import MI300X, RADEON_610M, RX7900XTX, Machine

STOCK = "rocm/pytorch:rocm7.1.1_ubuntu24.04_py3.12_pytorch_release_2.10.0"


@pytest.fixture(autouse=True)
def _no_engine(rocready, tmp_path):
    rocready.env["PATH"] = str(tmp_path / "empty")


def dry_run(rocready, machine, *flags, env=None, **keys):
    rocready.write("job.yaml", json.dumps({"command": ["true"], **keys}))
    return rocready.run("--on", "docker", "--dry-run", "--root", machine.root, *flags, env=env)


def words(result):
    return shlex.split(result.json["submission"].replace("\\\n", ""))


def option(result, name):
    return [word.partition("=")[2] for word in words(result) if word.startswith(f"{name}=")]


def test_only_the_discrete_gpu_is_passed_and_the_image_suits_it(rocready, tmp_path):
    result = dry_run(rocready, Machine(tmp_path / "pc", RADEON_610M, RX7900XTX))
    assert result.outcome == (0, "pass", []), result
    assert option(result, "--device") == ["/dev/kfd", "/dev/dri/renderD129"]
    assert words(result)[-1].startswith("rocm/pytorch:rocm")
    assert not {"--privileged", "--network=host"} & set(words(result))


def test_a_privileged_container_is_held_to_its_gpus_by_a_variable(rocready, tmp_path):
    machine = Machine(tmp_path / "server", *[MI300X] * 4)
    result = dry_run(rocready, machine, env={"ROCR_VISIBLE_DEVICES": "2,3"}, gpus=1, docker={"privileged": True})
    assert "--privileged" in words(result)
    assert [entry for entry in option(result, "--env") if "VISIBLE" in entry] == ["HIP_VISIBLE_DEVICES=2"]
    assert dry_run(rocready, machine, gpus=5).causes == ["not-enough-gpus"]


def test_several_nodes_get_the_network_and_rdma(rocready, tmp_path):
    machine = Machine(tmp_path / "server", MI300X)
    machine.put("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE")
    machine.put("dev/infiniband/uverbs0", "")
    rdma = {"--device=/dev/infiniband", "--ulimit=memlock=-1"}
    joined = ("--nodes", "2", "--node-rank", "1", "--master", "first")
    assert rdma | {"--network=host", "--env=PET_MASTER_ADDR=first"} <= set(words(dry_run(rocready, machine, *joined)))
    assert not rdma & set(words(dry_run(rocready, machine, *joined, "-e", "NCCL_IB_DISABLE=1")))
    assert not rdma & set(words(dry_run(rocready, machine)))
    assert option(dry_run(rocready, machine, *joined, docker={"options": ["--network=host"]}), "--network") == ["host"]


def test_a_link_that_leads_out_of_the_folder_needs_a_mount(rocready, tmp_path):
    machine = Machine(tmp_path / "server", MI300X)
    (rocready.folder / "inner").symlink_to("job.yaml")
    (rocready.folder / "data").symlink_to(machine.root)
    assert f"`mounts` has {machine.root}: {machine.root}" in str(dry_run(rocready, machine).json["findings"])
    assert dry_run(rocready, machine, mounts={str(machine.root): str(machine.root)}).json["findings"] == []


def test_a_docker_that_is_podman_is_known_without_asking_it(rocready, tmp_path):
    machine = Machine(tmp_path / "server", MI300X)
    shim = rocready.write("bin/docker", '#!/bin/sh\necho "Emulate Docker CLI using podman." >&2\nexit 1\n')
    shim.chmod(0o755)
    assert "--pids-limit=-1" in words(dry_run(rocready, machine, env={"PATH": str(shim.parent)}))
    for address in ("localhost:2375", "tcp://0.0.0.0:2375", "unix:///run/docker.sock"):
        assert "--pids-limit=-1" not in words(dry_run(rocready, machine, env={"DOCKER_HOST": address}))


def test_wsl2_has_its_own_form(rocready, tmp_path):
    machine = Machine(tmp_path / "wsl")
    machine.put("proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2")
    for name in ("dev/dxg", "usr/lib/wsl/lib/libdxcore.so", "opt/rocm/lib/librocdxg.so"):
        machine.put(name, "")

    def libraries(result):
        return [mount.split(",")[2] for mount in option(result, "--mount") if mount.endswith("readonly")]

    result = dry_run(rocready, machine)
    assert (result.causes, option(result, "--device")) == ([], ["/dev/dxg"])
    assert "HSA_ENABLE_DXG_DETECTION=1" in option(result, "--env")
    assert libraries(result) == ["target=/usr/lib/libdxcore.so"]
    assert libraries(dry_run(rocready, machine, image=STOCK))[1:] == ["target=/usr/lib/librocdxg.so"]


@pytest.mark.parametrize(
    ("name", "devices", "causes"),
    [
        ("composed-mi308x-8", ["/dev/kfd", "/dev/dri/renderD128"], []),
        ("rx7900xtx", ["/dev/kfd", "/dev/dri"], []),  # captured without KFD's files
        ("vega10-2018", ["/dev/kfd", "/dev/dri/renderD128"], ["no-matching-build"]),
    ],
)
def test_a_captured_machine(rocready, capture, name, devices, causes):
    result = rocready("shell", "--dry-run", "--json", "--gpus", "1", "--root", capture(name))
    assert (option(result, "--device"), result.causes) == (devices, causes)


@pytest.mark.parametrize(
    ("words", "env", "complaint"),
    [
        (("run", "--on", "docker", "--cpu", "--", "true"), {"DOCKER_HOST": "ssh://me@far.invalid"}, "another machine"),
        (("run", "--on", "docker", "--image", "Not/An Image", "--", "true"), {}, "is not the name of an image"),
        (("run", "--on", "docker", "bad.yaml"), {}, "bad.yaml:2: "),
        (("shell", "--port", "1"), {}, "--port goes with --jupyter"),
        (("image", "good.yaml", "--push"), {}, "--push needs --tag"),
        (("image", "good.yaml", "--tag", "UPPER"), {}, "--tag: "),
        (("image", "good.yaml", "--for", "gfx942;id"), {}, "--for must be a target"),
    ],
)
def test_bad_input(rocready, words, env, complaint):
    rocready.write("good.yaml", "command: [true]\n")
    rocready.write("bad.yaml", "command: [true]\ndocker: {priviliged: true}\n")
    result = rocready(words[0], "--json", "--dry-run", *words[1:], env=env)
    assert (result.status, complaint in result.json["error"]) == (2, True), result


def test_a_folder_that_would_hide_the_images_own_is_refused(rocready):
    assert "would hide" in rocready("shell", "--dry-run", "--cpu", cwd="/usr").err


def test_with_no_engine_everything_says_so(rocready):
    rocready.write("job.yaml", "command: [true]\nmounts: {/data: absent}\n")
    assert rocready.run("--on", "docker", "--cpu").causes == ["missing-file", "no-container-engine"]
    assert rocready("rm", rocready.newest()).status == 0
    for words in (("image",), ("doctor", "--image", STOCK), ("inspect", "--image", STOCK)):
        assert rocready(*words, "--json").outcome == (1, "fail", ["no-container-engine"])


def test_the_containerfile_of_a_script(rocready):
    rocready.write("train.py", "")
    rocready.write("requirements.txt", "numpy\n")
    rocready.write("job.yaml", "script: train.py\nargs: [$x]\nrequirements: requirements.txt\ngpu_model: MI300X\n")
    lines = rocready("image", "--dry-run").out.splitlines()
    assert lines[0].startswith("FROM docker.io/rocm/pytorch:rocm")
    assert (
        lines.index("COPY requirements.txt ./")
        < lines.index('ARG PYTORCH_ROCM_ARCH="gfx942"')
        < lines.index("COPY . ./")
    )
    assert lines[-2:] == ['ENTRYPOINT ["python3", "-m", "torch.distributed.run", "--", "train.py"]', 'CMD ["$$x"]']


def test_a_containerfile_has_pips_settings_but_not_its_logins(rocready):
    rocready.write("requirements.txt", "own @ git+https://${GIT_TOKEN}@git.invalid/own\n")
    env = {"PIP_INDEX_URL": "https://open.invalid", "PIP_EXTRA_INDEX_URL": "https://me:hush@closed.invalid", "A": "1"}
    keys = {"requirements": "requirements.txt", "env": env, "secrets": ["GIT_TOKEN", "HF_TOKEN"]}
    rocready.write("job.yaml", json.dumps({"command": ["true"], **keys}))
    assert rocready("image", "--dry-run", "--json").causes == ["missing-secret"]
    result = rocready("image", "--dry-run", env={"GIT_TOKEN": "hush-hush"})
    assert (result.status, re.findall(r"secret,id=(\w+)", result.out)) == (0, ["GIT_TOKEN", "PIP_EXTRA_INDEX_URL"])
    assert '"env", "PIP_INDEX_URL=https://open.invalid", "python3"' in result.out
    assert "hush" not in result.out + result.err
