"""What is found before anything is launched."""

import json
import shutil
import subprocess
import sys
import venv

import pytest
from harness import QUICK, need_namespaces
from machines import MI300X, RADEON_610M, RX7900XTX, STANDIN, Machine, enter, use_standin


@pytest.fixture
def check(rocready):
    """A dry run on a machine's tree, with a PyTorch that is a ROCm build."""
    use_standin(rocready, 0)
    return lambda root, *words, **options: rocready.run("--dry-run", "--root", root, *words, "--", "true", **options)


def test_without_an_amd_gpu_the_workload_never_starts(rocready, tmp_path):
    enter(rocready, Machine(tmp_path / "machine").root)
    result = rocready.run("--", "touch", "started")
    assert result.outcome == (1, "fail", ["no-amd-gpu", "wrong-torch-build"])
    assert "--cpu" in result.errors[0]["fix"]
    assert (result.json["state"], result.json["exit_code"]) == ("finished", None)
    assert not (rocready.folder / "started").exists()
    assert [record["id"] for record in rocready.records()] == [result.json["id"]]
    assert rocready.run("--detach", "--no-verify", "--", "true").status == 1


def test_force_launches_and_the_evidence_decides(rocready, tmp_path):
    enter(rocready, Machine(tmp_path / "machine").root)
    refused = rocready.run("--force", "--", "touch", "started")
    assert (refused.outcome, refused.json["forced"]) == ((1, "fail", ["wrong-torch-build"]), True)
    assert not (rocready.folder / "started").exists()

    use_standin(rocready, 1)
    passed = rocready.run("--force", "--", "touch", "started")
    assert (passed.outcome, passed.json["forced"]) == ((0, "pass", []), True)
    assert [(f["cause"], f["severity"]) for f in passed.json["findings"]] == [("no-amd-gpu", "warning")]
    assert rocready.run(*QUICK, "--force", "--", "true").json["forced"] is False
    assert rocready.job("image: a:1", "--cpu", "--force").causes == ["unsupported-setting"]


def test_all_discrete_gpus_are_used_by_default(rocready, check, tmp_path):
    rocready.write("a.py", "pass")
    root = Machine(tmp_path / "machine", RADEON_610M, RX7900XTX, RX7900XTX).root
    submission = rocready.run("--dry-run", "--root", root, "a.py").json["submission"]
    assert "--nproc_per_node=2" in submission
    assert "HIP_VISIBLE_DEVICES=1,2 " in submission
    too_many = check(root, "--gpus", "3")
    assert too_many.outcome == (1, "fail", ["not-enough-gpus"])
    assert "610M at 0000:10:00.0 is integrated" in too_many.errors[0]["evidence"][0]


def test_an_integrated_gpu_alone_is_used(check, tmp_path):
    result = check(Machine(tmp_path / "machine", RADEON_610M).root)
    assert result.outcome == (0, "pass", [])
    assert "VISIBLE" not in result.json["submission"]


@pytest.mark.parametrize(
    ("variables", "gpus", "expected"),
    [
        ({}, 2, "HIP_VISIBLE_DEVICES=0,1 "),
        ({"ROCR_VISIBLE_DEVICES": "3,2"}, 1, "HIP_VISIBLE_DEVICES=0 "),
        ({"CUDA_VISIBLE_DEVICES": "3,2"}, 1, "CUDA_VISIBLE_DEVICES=3 "),
        ({"HIP_VISIBLE_DEVICES": "1"}, 2, "visible-devices-conflict"),
        ({"HIP_VISIBLE_DEVICES": ""}, 1, "visible-devices-conflict"),
        ({"ROCR_VISIBLE_DEVICES": "2,3", "HIP_VISIBLE_DEVICES": "2,3"}, 1, "visible-devices-conflict"),
        ({"HIP_VISIBLE_DEVICES": "1"}, 5, "not-enough-gpus"),
    ],
)
def test_visibility_variables_decide_what_can_be_asked_for(check, tmp_path, variables, gpus, expected):
    root = Machine(tmp_path / "machine", *[MI300X] * 4).root
    for result in (
        check(root, "--gpus", str(gpus), env=variables),
        check(root, "--gpus", str(gpus), *[f"-e{name}={value}" for name, value in variables.items()]),
    ):
        assert expected in result.causes or (result.status == 0 and expected in result.json["submission"])


def test_a_gpu_without_a_driver(check, tmp_path):
    result = check(Machine(tmp_path / "machine", RX7900XTX, driver=False).root)
    assert result.causes == ["driver-not-loaded"]
    assert result.errors[0]["evidence"] == ["AMD Radeon RX 7900 XTX at 0000:10:00.0 has no driver"]


@pytest.mark.parametrize("missing", ["dev/kfd", "dev/dri/renderD128"])
def test_a_container_that_was_given_no_device(check, tmp_path, missing):
    root = Machine(tmp_path / "machine", MI300X).root
    (root / missing).unlink()
    assert check(root).causes == ["device-not-passed"]


def test_a_user_who_may_not_open_the_device(rocready, check, tmp_path):
    need_namespaces()
    root = Machine(tmp_path / "machine", MI300X).root
    (root / "dev/kfd").chmod(0o060)
    rocready.prefix = ["unshare", "-U"]  # without the power to override a file's mode
    result = check(root)
    assert result.causes == ["device-permission"]
    assert result.errors[0]["evidence"][0].startswith("/dev/kfd belongs to group ")


def test_wsl2_has_only_dxg_and_leaves_the_rest_to_the_probe(check, tmp_path):
    machine = Machine(tmp_path / "machine")
    machine.put("dev/dxg", "")
    assert check(machine.root).outcome == (0, "pass", [])


def test_a_machine_that_cannot_be_read_is_unknown(check, tmp_path):
    (tmp_path / "empty").mkdir()
    assert check(tmp_path / "empty").outcome == (2, "unknown", [])


def test_links_do_not_lead_out_of_the_root(check, tmp_path):
    real = Machine(tmp_path / "real", MI300X).root
    (tmp_path / "root").mkdir()
    (tmp_path / "root/sys").symlink_to(real / "sys")
    (tmp_path / "root/dev").symlink_to("../real/dev")
    assert check(tmp_path / "root").json["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("model", "fits"), [("7900 XTX", True), ("rx-7900xtx", True), ("7900 XT", False), ("MI300X", False)]
)
def test_the_gpu_model_is_held_to(rocready, tmp_path, model, fits):
    use_standin(rocready, 0)
    root = Machine(tmp_path / "machine", RX7900XTX).root
    result = rocready.job(f"command: [true]\ngpu_model: {model}\n", "--dry-run", "--root", root)
    assert result.causes == ([] if fits else ["wrong-gpu-model"])


@pytest.mark.parametrize(
    ("name", "gpus", "causes"),
    [
        ("composed-mi308x-8", 8, []),
        ("composed-mi308x-8", 9, ["not-enough-gpus"]),
        ("mi210-8", 8, []),
        ("mi308x-8-cpx", 32, []),
        ("mi308x-8-cpx", 33, ["not-enough-gpus"]),
        ("phoenix", 1, []),
        ("w6600m", 1, []),
        ("vega10-2018", 1, []),
        ("rx7900xtx", 1, []),
        ("hd7870", 1, ["driver-not-loaded"]),
        ("no-amd", 1, ["no-amd-gpu"]),
    ],
)
def test_captured_machines(check, capture, name, gpus, causes):
    assert check(capture(name), "--gpus", str(gpus)).causes == causes


def test_missing_files_and_secrets(rocready):
    result = rocready.job("script: nosuch.py\nfiles: [conf]\nsecrets: [UNSET, EMPTY]\n", "--cpu", env={"EMPTY": ""})
    assert result.outcome == (1, "fail", ["missing-file"] * 2 + ["missing-secret"] * 2)
    assert f"{rocready.folder}/nosuch.py does not exist" in result.errors[1]["summary"]
    assert rocready.run(*QUICK, "--", "no-such-program").causes == ["missing-file"]


def test_a_job_that_cannot_be_run_as_written_is_not_run_otherwise(rocready):
    assert rocready.job("image: a:1", "--cpu").outcome == (1, "fail", ["unsupported-setting"])


class Environment:
    def __init__(self, folder, **options):
        venv.create(folder, symlinks=True, **options)
        self.folder = folder
        self.site = next(folder.glob("lib/python*/site-packages"))

    def install_torch(self, version_py, site=None):
        package = (site or self.site) / "torch"
        package.mkdir(parents=True)
        (package / "__init__.py").write_text("raise SystemExit('the preflight must not import this')")
        (package / "version.py").write_text(version_py)


@pytest.fixture
def environment(rocready, tmp_path):
    del rocready.env["ROCREADY_PYTHON"]
    return Environment(tmp_path / "env")


CUDA = "__version__ = '2.9.0+cu128'\ncuda: Optional[str] = '12.8'\nhip: Optional[str] = None\n"


def test_no_pytorch(rocready, environment):
    (environment.site / "torch").mkdir()  # as an uninstall can leave it
    result = rocready.run("--cpu", "--python", environment.folder, "--", "true")
    assert result.outcome == (1, "fail", ["no-pytorch"])
    assert rocready.run("--cpu", "--python", "/nosuch", "--", "true").causes == ["no-python"]
    assert rocready.run("--cpu", "--python", shutil.which("false"), "--", "true").causes == ["no-python"]


def test_a_cuda_build_is_not_a_rocm_build(rocready, environment, tmp_path):
    environment.install_torch(CUDA)
    words = ["--dry-run", "--root", Machine(tmp_path / "machine", MI300X).root, "--python", environment.folder]
    result = rocready.run(*words, "--", "true")
    assert result.causes == ["wrong-torch-build"]
    assert "2.9.0+cu128 is a CUDA build" in result.errors[0]["summary"]
    assert rocready.run(*words, "--cpu", "--", "true").status == 0


@pytest.mark.parametrize(
    ("version_py", "rocm"),
    [
        ("__version__ = '2.15.0+rocm10.1'\nhip = '7.16.26385'\nrocm: Optional[str] = \"10.1.0\"\n", "10.1.0"),
        ("__version__ = '2.9.1+rocm7.2.1.lw.gitff65f5bc'\nhip = '7.2.53211-e1a6bc5663'\n", "7.2.1"),
        ("__version__ = '2.14.0+rocm10.1.0a20260822'\nhip = '7.16.1'\nrocm = None\n", "10.1.0"),
        ("__version__ = '2.13.0a0+git123'\nhip: Optional[str] = '7.15.26333'\n", "10.0.0"),
        ("__version__ = '3.0.0'\nhip = '9.9.1'\n", None),
    ],
)
def test_the_rocm_version_is_not_the_hip_version(rocready, environment, version_py, rocm):
    environment.install_torch(version_py)
    node = rocready.run(*QUICK, "--python", environment.folder, "--", "true").json["nodes"][0]
    assert (node["torch_build"], node["rocm"]) == ("ROCm", rocm)


def test_the_order_in_which_environments_are_chosen(rocready, environment, tmp_path):
    def chosen(*words, **variables):
        return rocready.run("--dry-run", "--cpu", *words, "--", "true", env=variables).json["python"]

    active, named = Environment(tmp_path / "active").folder, Environment(tmp_path / "named").folder
    assert chosen() == shutil.which("python3")
    Environment(rocready.folder / ".venv")
    assert chosen() == f"{rocready.folder}/.venv/bin/python"
    assert chosen(VIRTUAL_ENV=str(active)) == f"{active}/bin/python"
    assert chosen(VIRTUAL_ENV=str(active), ROCREADY_PYTHON=str(named)) == f"{named}/bin/python"
    assert chosen("--python", sys.executable, ROCREADY_PYTHON=str(named)) == sys.executable


@pytest.mark.parametrize("place", ["site", "pth", "pythonpath", "user", "wrapper"])
def test_torch_is_found_where_python_finds_it(rocready, tmp_path, place):
    environment = Environment(tmp_path / "env", system_site_packages=True)
    python, elsewhere = (
        environment.folder / "bin/python",
        tmp_path / "user" / environment.site.relative_to(environment.folder),
    )
    environment.install_torch(CUDA, environment.site if place == "site" else elsewhere)
    if place == "pth":
        (environment.site / "a.pth").write_text(f"# a comment\n{elsewhere}\n")
    rocready.env.update(
        {"pythonpath": {"PYTHONPATH": str(elsewhere)}, "user": {"PYTHONUSERBASE": f"{tmp_path}/user"}}.get(place, {})
    )
    if place == "wrapper":
        python = rocready.write("shim", f'#!/bin/sh\nPYTHONPATH={elsewhere} exec {python} "$@"\n')
        python.chmod(0o755)

    question = "import importlib.util, json; print(json.dumps(importlib.util.find_spec('torch').origin))"
    truth = json.loads(subprocess.check_output([python, "-c", question], env=rocready.env))
    found = rocready.run(*QUICK, "--python", python, "--", "true").json["nodes"][0]["torch_path"]
    assert f"{found}/__init__.py" == truth


def test_rows_in_rocready_data_are_used(rocready, tmp_path):
    rocready.write("data/gpus.tsv", "pci_id\trevision\tproduct\r\n1002:74a1\t*\tInstinct MI999\r\n")
    variables = {"ROCREADY_DATA": "data", "PYTHONPATH": str(STANDIN)}
    words = ["--dry-run", "--root", Machine(tmp_path / "machine", MI300X).root]
    assert rocready.job("command: [true]\ngpu_model: MI999\n", *words, env=variables).status == 0
    rocready.write("data/gpus.tsv", "# mine\npci_id\tcolour\n")
    assert "data/gpus.tsv:2: unknown column 'colour'" in rocready.run(*words, env=variables).json["error"]


def test_the_interpreter_that_a_command_names_is_the_one_checked(rocready, tmp_path):
    own = Environment(rocready.folder / "venv")
    own.install_torch(CUDA)
    (own.folder / "bin/torchrun").symlink_to("python")
    words = ["--dry-run", "--root", Machine(tmp_path / "machine", MI300X).root]
    for program in ("venv/bin/python", "venv/bin/torchrun"):
        result = rocready.run(*words, "--", program, "train.py")
        assert result.json["python"].startswith(f"{own.folder}/bin/python")
        assert "is a CUDA build" in result.errors[0]["summary"]
    findings = rocready.run("--dry-run", "--cpu", "--", "uv", "run", "train.py").json["findings"]
    assert findings[-1]["cause"] == "unchecked-environment"


def test_a_python_that_is_too_old(rocready):
    rocready.write("old", """#!/bin/sh\nprintf '\\n{"version": "3.8", "path": []}'\n""").chmod(0o755)
    result = rocready.run(*QUICK, "--python", "./old", "--", "true")
    assert (result.causes, result.errors[0]["summary"][-31:]) == (["no-python"], "is Python 3.8, which is too old")
