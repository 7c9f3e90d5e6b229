"""`install` and a job's requirements, with real pip and real uv, against indexes on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE, alive, descendants, finish, need, proc_file, wait_for
from indexes import Indexes, torch_files
from machines import MI300X, STANDIN, Machine, enter

NEW = "2.15.0+rocm10.2.0"
OLD = "2.14.0+rocm10.1.0"
NEWEST = ("10.2.0", ("2.15.0", "0.29.2", "2.11.1"))
both_installers = pytest.mark.parametrize("installer", ["pip", "uv"], indirect=True)


@pytest.fixture
def indexes(rocready, tmp_path):
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    need(uv, "uv")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/uv").symlink_to(uv)
    indexes = Indexes()
    indexes.add_torch(*NEWEST)
    indexes.add_torch("10.1.0", ("2.14.0", "0.29.0a0", "2.11.0.3"))
    indexes.add("pypi", "torch", "2.16.0", files=torch_files("2.16.0"))
    indexes.add("pypi", "greedy", "1.0", ["torch>=2.16"])
    indexes.add("pypi", "modest", "1.0", ["torch"])
    pypi = indexes.url("pypi")
    rocready.env.update(HOME=str(tmp_path), PIP_INDEX_URL=pypi, UV_DEFAULT_INDEX=pypi, UV_PYTHON_DOWNLOADS="never")
    rocready.env.update(PATH=f"{tmp_path}/bin:{rocready.env['PATH']}", PIP_DISABLE_PIP_VERSION_CHECK="1")
    yield indexes
    indexes.close()


@pytest.fixture(scope="module")
def give_pip(tmp_path_factory, torch_python):
    """Makes a folder's .venv, with links to a pip that was installed once, since that takes seconds."""
    model = tmp_path_factory.mktemp("pip") / ".venv"
    subprocess.run([torch_python, "-m", "venv", model], check=True)

    def give(folder):
        subprocess.run([torch_python, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
        shutil.copytree(model / "lib", folder / ".venv/lib", copy_function=os.link, dirs_exist_ok=True)
        (folder / ".venv/bin/pip").write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
        (folder / ".venv/bin/pip").chmod(0o755)

    return give


@pytest.fixture
def installer(request, rocready, give_pip):
    """For pip the environment is there already. For uv, rocready makes it."""
    if request.param == "pip":
        give_pip(rocready.folder)
    return request.param


def words(indexes, *more, installer="uv", user=""):
    place = ("--venv", ".venv", "--installer", installer, "--index-url", indexes.url("amd", user))
    return "install", "--json", "--gfx", "gfx942", *place, *more


def shell(rocready, script):
    options = {"cwd": rocready.folder, "env": rocready.env, "timeout": PATIENCE}
    return subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False, **options)


def installed(rocready):
    folders = rocready.folder.glob(".venv/lib/*/site-packages/*.dist-info")
    return dict(folder.stem.split("-") for folder in folders)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def real_torch(torch_python):
    """A file that puts the real PyTorch on an environment's path."""
    code = "import importlib.util; print(importlib.util.find_spec('torch').origin)"
    origin = subprocess.check_output([torch_python, "-c", code], text=True)
    return {"real.pth": f"{Path(origin).parents[1]}\n"}


def use_rows(rocready, *rows):
    header = "framework channel rocm version python gfx rocm_libs flag url requirement rocm_url from_pypi".split()
    rocready.write("data/wheels.tsv", "".join("\t".join(row) + "\n" for row in (header, *rows)))
    rocready.env["ROCREADY_DATA"] = str(rocready.folder / "data")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_it_installs_and_a_later_package_cannot_replace_torch(rocready, indexes, installer):
    """Here rocready makes the environment for pip too."""
    result = rocready(*words(indexes, installer=installer))
    assert (result.outcome, result.json["installed"]) == ((0, "unknown", []), True), result
    assert [finding["cause"] for finding in result.json["findings"]] == ["not-verified"]
    assert installed(rocready)["amd_torch_device_gfx942"] == NEW
    assert "amd_torch_device_gfx1100" not in installed(rocready)
    assert not [path for path in indexes.requests if path.startswith("/pypi")]

    later = ["uv pip install", "mv uv.toml away; . .venv/bin/activate; uv pip install"]
    for command in later + [".venv/bin/pip install"] * (installer == "pip"):
        assert NEW in "".join((refusal := shell(rocready, f"{command} greedy")).stderr + refusal.stdout)
        assert refusal.returncode != 0
        assert shell(rocready, f"{command} modest").returncode == 0
        assert installed(rocready)["torch"] == NEW

    # Without the pin, the same package does take torch's place.
    assert shell(rocready, "uv pip install greedy").returncode == 0
    assert installed(rocready)["torch"] == "2.16.0"


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_pin_moves_with_a_new_install_and_the_users_settings_stay(rocready, indexes, give_pip, installer):
    rocready.folder = rocready.folder / "my project"
    if installer == "pip":
        give_pip(rocready.folder)
    rocready.write("pyproject.toml", "[tool.uv]\n")
    assert rocready(*words(indexes, "--rocm", "10.1", installer=installer)).status == 0
    assert installed(rocready)["torch"] == OLD
    settings = rocready.write(".venv/pip.conf", "[install]\nno-compile = true\n")
    settings.chmod(0o600)

    result = rocready(*words(indexes, installer=installer))
    assert (result.status, installed(rocready)["torch"]) == (0, NEW), result
    assert "no-compile = true" in settings.read_text()
    assert settings.stat().st_mode & 0o777 == 0o600
    assert not (rocready.folder / "uv.toml").exists()
    command = "pip" if installer == "pip" else "uv pip"
    refusal = shell(rocready, f". .venv/bin/activate; {command} install greedy")
    assert NEW in refusal.stdout + refusal.stderr
    assert (
        shell(rocready, "UV_CONSTRAINT=mine; . .venv/bin/activate; deactivate; echo $UV_CONSTRAINT").stdout == "mine\n"
    )


@both_installers
def test_a_stalled_download_is_tried_again(rocready, indexes, installer):
    indexes.stalls = 2
    patience = {"PIP_DEFAULT_TIMEOUT": "1", "UV_HTTP_TIMEOUT": "1", "UV_HTTP_RETRIES": "0", "PIP_RESUME_RETRIES": "0"}
    result = rocready(*words(indexes, installer=installer), env=patience)
    assert result.status == 0, result
    assert installed(rocready)["torch"] == NEW
    assert "trying again without the cache" in result.err


def test_a_damaged_cache_is_bypassed(rocready, indexes, tmp_path):
    assert rocready(*words(indexes)).status == 0
    shutil.rmtree(rocready.folder / ".venv")
    damaged = list(tmp_path.glob(".cache/uv/archive*/*/torch-*.dist-info/WHEEL"))
    assert damaged
    for path in damaged:
        path.unlink()
    result = rocready(*words(indexes))
    assert (result.status, installed(rocready)["torch"]) == (0, NEW), result


SPOILERS = {
    "missing": ("install-failed", lambda at: at.wheels.pop(("amd", "rocm-10.2.0-py3-none-linux_x86_64.whl"))),
    "import": ("install-failed", lambda at: at.add_torch(*NEWEST, "raise OSError('no libamdhip64')")),
    "kernels": ("wrong-packages", lambda at: at.add("amd", "amd-torch-device-gfx942", NEW, ["rocm-sdk-device-gfx942"])),
    "cpu": ("wrong-packages", lambda at: at.add_torch(*NEWEST, more_files=torch_files(NEW))),
    "placeholder": ("wrong-packages", lambda at: at.add("amd", "rocm-sdk-core", "10.2.0", ["rocm-sdk-devel"])),
}


@pytest.mark.parametrize(
    ("installer", "spoiler"), [("pip", "import"), *(("uv", name) for name in SPOILERS)], indirect=["installer"]
)
def test_a_failed_install_changes_nothing(rocready, indexes, installer, spoiler):
    cause, spoil = SPOILERS[spoiler]
    indexes.add("amd", "rocm-sdk-devel", "0.1.0")
    spoil(indexes)
    assert rocready(*words(indexes, "--rocm", "10.1", installer=installer)).status == 0
    before = contents(rocready.folder)
    result = rocready(*words(indexes, installer=installer))
    assert result.outcome == (1, "fail", [cause]), result
    assert contents(rocready.folder) == before


def test_a_failed_first_install_leaves_no_environment(rocready, indexes):
    indexes.wheels.clear()
    assert rocready(*words(indexes)).outcome == (1, "fail", ["install-failed"])
    assert not contents(rocready.folder)


@both_installers
def test_ctrl_c_undoes_it_and_credentials_are_never_shown(rocready, indexes, installer):
    assert rocready(*words(indexes, "--rocm", "10.1", installer=installer)).status == 0
    before = contents(rocready.folder)
    indexes.stalls = 1
    indexes.login = b"me:hunter2@"
    process = rocready.start(*words(indexes, installer=installer, user="me:hunter2%40@"))
    wait_for(lambda: indexes.stalled.is_set() or process.poll() is not None, "the download")
    assert process.poll() is None, finish(process)
    assert not [pid for pid in [process.pid, *descendants(process.pid)] if b"hunter2" in proc_file(pid, "cmdline")]
    assert "another install" in rocready(*words(indexes)).json["error"]

    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.status, result.json["installed"]) == (130, False)
    assert "hunter2" not in result.out + result.err
    assert contents(rocready.folder) == before


@both_installers
@pytest.mark.parametrize("host", ["[::1]", "LocalHost"])
def test_a_login_reaches_the_index_however_its_host_is_spelt(rocready, indexes, installer, host):
    need(host != "[::1]" or b" lo\n" in proc_file("self", "net/if_inet6"), "IPv6 on loopback")
    if (installer, host) == ("pip", "[::1]"):
        [lookup] = rocready.folder.glob(".venv/lib/*/site-packages/pip/_vendor/requests/utils.py")
        need("ri.hostname" in lookup.read_text(), "a pip that can find an IPv6 address in a netrc file")
    with contextlib.closing(Indexes(host)) as private:
        private.wheels, private.login = indexes.wheels, b"me:hunter2"
        assert rocready(*words(private, installer=installer, user="me:hunter2@")).status == 0


def crash(rocready, indexes, *command):
    indexes.stalls = 1
    process = rocready.start(*command)
    assert indexes.stalled.wait(PATIENCE)
    installer = descendants(process.pid)
    process.kill()
    wait_for(lambda: not alive(installer), "the installer to die with rocready", 10)
    finish(process)


def test_an_install_that_was_killed_is_undone_by_the_next(rocready, indexes):
    assert rocready(*words(indexes, "--rocm", "10.1")).status == 0
    before = contents(rocready.folder / ".venv/lib")
    crash(rocready, indexes, *words(indexes))
    assert "torch" not in installed(rocready)
    for pin in ("uv.toml", ".venv/rocready-constraints.txt"):
        assert f"torch=={OLD}" in (rocready.folder / pin).read_text()

    indexes.add("pypi", "mine", "1.0")
    assert shell(rocready, "uv pip install mine").returncode == 0
    notes = rocready.write(".venv/notes.txt", "mine")
    result = rocready(*words(indexes, "--torch", "1.0"))
    assert result.causes == ["no-matching-build"]
    assert result.json["findings"][1]["evidence"] == ["set aside: mine 1.0"]
    assert contents(rocready.folder / ".venv/lib") == before
    [aside] = rocready.folder.glob(".venv/rocready-set-aside-*")
    assert (str(aside) in result.err, notes.read_text()) == (True, "mine")
    assert list(aside.glob("lib/*/site-packages/mine/__init__.py"))


def test_a_first_install_that_was_killed_can_be_run_again(rocready, indexes):
    crash(rocready, indexes, *words(indexes))
    notes = rocready.write(".venv/notes.txt", "mine")
    result = rocready(*words(indexes))
    assert (result.status, installed(rocready)["torch"], notes.exists()) == (0, NEW, True), result


@pytest.mark.parametrize("place", ["home", "above home", "sticky", "above a project"])
def test_no_pin_is_written_where_it_would_govern_other_projects(rocready, indexes, place):
    assert "wrote the pin to" in rocready(*words(indexes)).err
    if place == "sticky":
        rocready.folder.chmod(0o1777)
    elif place == "above a project":
        rocready.write("code/other/pyproject.toml", "")
    else:
        rocready.env["HOME"] = str(rocready.folder if place == "home" else rocready.write("me/file", "").parent)
    result = rocready(*words(indexes))
    assert (result.status, "it would govern" in result.err) == (0, True), result
    assert not (rocready.folder / "uv.toml").exists()


def test_a_pin_above_governs_neither_the_install_nor_its_environment(rocready, indexes):
    assert rocready(*words(indexes)).status == 0
    rocready.folder = rocready.folder / "inner"
    rocready.write("pyproject.toml", "[project]\nname = 'inner'\nversion = '1'\n")
    indexes.add("pypi", "jupyterlab", "4.0", ["torch"])
    result = rocready(*words(indexes, "--rocm", "10.1", "torch", "jupyter"))
    assert (result.status, installed(rocready)["torch"]) == (0, OLD), result
    assert shell(rocready, "uv pip install modest").returncode == 0
    assert installed(rocready)["torch"] == OLD


def test_the_users_own_constraints_still_bind_pip(rocready, indexes, give_pip):
    give_pip(rocready.folder)
    assert rocready(*words(indexes, "--rocm", "10.1", installer="pip")).status == 0
    mine = rocready.write("mine.txt", "jupyterlab<4\n")
    settings = rocready.folder / ".venv/pip.conf"
    settings.write_text(f"{settings.read_text()}    {mine}\n")
    for version in ("3.0", "4.0"):
        indexes.add("pypi", "jupyterlab", version)
    result = rocready(*words(indexes, "torch", "jupyter", installer="pip"))
    assert (result.status, installed(rocready)["torch"], installed(rocready)["jupyterlab"]) == (0, NEW, "3.0"), result


@both_installers
def test_pypis_triton_is_refused_and_mended(rocready, indexes, installer):
    indexes.add("one", "torch", "2.9.1+rocm6.9", ["triton-rocm==3.8.0"], torch_files("2.9.1+rocm6.9", "6.9.1"))
    indexes.add("one", "triton-rocm", "3.8.0", files={"triton/__init__.py": "rocm"})
    indexes.add("pypi", "triton", "3.9.0", files={"triton/__init__.py": "cuda"})
    indexes.add("pypi", "liger", "1.0", ["triton>=2.3"])
    key = ("torch", "mine", "6.9", "2.9.1", "3.9-3.99", "gfx906", "bundled")
    use_rows(rocready, (*key, "--index-url", indexes.url("one"), "torch==2.9.1+rocm6.9"))
    command = ("install", "--venv", ".venv", "--gfx", "gfx906", "--rocm", "6.9", "--installer", installer)
    assert rocready(*command).status == 0
    [triton] = rocready.folder.glob(".venv/lib/*/site-packages/triton/__init__.py")
    later = ".venv/bin/pip install" if installer == "pip" else "uv pip install"
    refusal = shell(rocready, f"{later} liger")
    assert ("triton<0" in refusal.stdout + refusal.stderr, triton.read_text()) == (True, "rocm")

    (rocready.folder / "uv.toml").unlink()
    rocready.write("needs.txt", "liger\n")
    job = rocready.job("command: [echo]\nrequirements: needs.txt\n", "--cpu", "--no-verify", "--python", ".venv")
    assert (job.causes, triton.read_text()) == (["requirements-failed"], "rocm")

    assert shell(rocready, "uv pip install --no-config liger").returncode == 0
    assert triton.read_text() == "cuda"
    result = rocready(*command)
    assert (result.status, triton.read_text(), "triton" in installed(rocready)) == (0, "rocm", False), result


@both_installers
def test_lost_kernels_are_installed_again(rocready, indexes, installer):
    indexes.add("amd", "rocm-sdk-device-gfx942", "10.2.0", files={"_rocm_sdk_libraries/.kpack/blas_gfx942.kpack": ""})
    assert rocready(*words(indexes, installer=installer)).status == 0
    packs = list(rocready.folder.glob(".venv/lib/*/site-packages/*/.kpack/*"))
    assert len(packs) == 2
    for pack in packs:
        shutil.rmtree(pack.parent)
    result = rocready(*words(indexes, installer=installer))
    assert (result.status, all(pack.exists() for pack in packs)) == (0, True), result
    assert "uninstall" not in rocready(*words(indexes, "--dry-run", installer=installer)).out


def test_another_build_leaves_nothing_of_the_last(rocready, indexes, torch_python):
    assert rocready(*words(indexes, "--gfx", "gfx1100")).status == 0
    assert rocready(*words(indexes, "--rocm", "10.1")).status == 0
    assert all(version.endswith("10.1.0") for version in installed(rocready).values()), installed(rocready)

    indexes.add("pypi", "torch", "2.16.0", files=real_torch(torch_python))
    for name in ("torchvision", "numpy"):
        indexes.add("pypi", name, "1.0", files={})
    result = rocready("install", "--json", "--cpu", "--venv", ".venv")
    assert result.outcome == (0, "rehearsed", []), result
    assert f"--cpu replaces torch {OLD}" in result.json["findings"][0]["summary"]
    assert set(installed(rocready)) == {"torch", "torchvision", "numpy"}


@pytest.mark.parametrize("conda", [False, True])
def test_it_warns_if_other_commands_would_take_another_python(rocready, indexes, conda):
    del rocready.env["ROCREADY_PYTHON"]
    python = rocready.folder / "conda/bin/python3"
    python.parent.mkdir(parents=True)
    python.symlink_to(Path(sys.executable).resolve())
    variables = (
        {"CONDA_PREFIX": str(python.parents[1])} if conda else {"PATH": f"{python.parent}:{rocready.env['PATH']}"}
    )
    result = rocready("install", "--gfx", "gfx942", "--index-url", indexes.url("amd"), env=variables)
    assert (result.status, "--python .venv" in result.out) == (0, conda), result


@pytest.mark.parametrize(("fault", "outcome"), [("::", (0, "pass")), ("wrong:0:conv2d", (1, "fail"))])
def test_the_gpus_that_are_here_verify_it(rocready, indexes, tmp_path, torch_python, fault, outcome):
    standin = {f"torch/{path.name}": path.read_text() for path in STANDIN.glob("torch/*.py")}
    indexes.add_torch(*NEWEST, more_files=standin | real_torch(torch_python))
    enter(rocready, Machine(tmp_path / "machine", MI300X).root)
    command = ("install", "--json", "--venv", ".venv", "--index-url", indexes.url("amd"))
    result = rocready(*command, env={"STANDIN_GPUS": "1", "STANDIN_FAULT": fault})
    assert (result.outcome[:2], result.json["gfx"]) == (outcome, ["gfx942"]), result
    assert [(record["name"], record["verdict"]) for record in rocready.records()] == [("install", outcome[1])]


def test_cpu_builds_come_from_the_users_index(rocready, indexes, torch_python):
    indexes.add("pypi", "torch", "2.16.0", files=real_torch(torch_python))
    for name in ("torchvision", "numpy", "jupyterlab"):
        indexes.add("pypi", name, "1.0", files=None if name == "jupyterlab" else {})
    use_rows(rocready, ("torch", "cpu", *"-----", "--index-url", indexes.url("cpu"), "torch torchvision numpy"))
    result = rocready("install", "--json", "--cpu", "--venv", ".venv", "torch", "jupyter")
    assert result.outcome == (0, "rehearsed", []), result
    assert {"torch", "jupyterlab"} <= set(installed(rocready))
    assert all(path.startswith("/pypi") for path in indexes.requests)


def test_cpu_builds_fall_back_to_the_usual_index(rocready, indexes):
    """An index in uv's own file is one that rocready does not see, so here it plays PyPI."""
    del rocready.env["PIP_INDEX_URL"], rocready.env["UV_DEFAULT_INDEX"]
    settings = rocready.write("settings.toml", f'[[index]]\nurl = "{indexes.url("pypi")}"\ndefault = true\n')
    rocready.env.update(UV_CONFIG_FILE=str(settings), PIP_CONFIG_FILE="/dev/null")
    indexes.add("pypi", "jax", "0.11.2", files={"jax.py": JAX})
    use_rows(rocready, ("jax", "cpu", *"-----", "--index-url", indexes.url("cpu"), "jax"))
    result = rocready("install", "--json", "--cpu", "--venv", ".venv", "jax")
    assert result.outcome == (0, "rehearsed", []), result
    assert indexes.requests[0] == "/cpu/jax/"


# Just enough of each framework for its known-answer check.
PRODUCT = """
import contextlib, os
from types import SimpleNamespace as Names
def matmul(a, b):
    rows = [[sum(x * y for x, y in zip(row, column)) for column in zip(*b)] for row in a]
    rows[5][7] += int(os.environ.get("ERROR", 0))
    array = Names(tolist=lambda: rows)
    return Names(tolist=array.tolist, numpy=lambda: array)
"""
JAX = PRODUCT + "numpy = Names(array=list, matmul=matmul); devices = lambda _: ['rocm:0']; device_put = lambda a, _: a"
TENSORFLOW = f"""{PRODUCT}
assert "_rocm_sdk_core/lib" in os.environ["LD_LIBRARY_PATH"]
config = Names(set_soft_device_placement=bool, list_logical_devices=lambda _: [Names(name="GPU:0")])
constant, device = list, contextlib.nullcontext
"""


@pytest.mark.parametrize("framework", ["jax", "tensorflow"])
def test_other_frameworks_have_their_own_check(rocready, indexes, tmp_path, framework):
    indexes.add("pypi", "jax", "0.11.2", files={"jax.py": JAX})
    indexes.add("pypi", "jaxlib", "0.11.2")
    indexes.add("pypi", "keras", "3.0")
    for part in ("plugin", "pjrt"):
        indexes.add("amd", f"jax-rocm10-{part}", "0.11.2+rocm10.2.0")
    indexes.add("tf", "tensorflow-rocm", "2.21.0+rocm10.2.0", ["keras"], {"tensorflow.py": TENSORFLOW})
    key = ("tensorflow", "amd-frameworks", "10.2.0", "2.21.0", "3.9-3.99", "gfx942", "pip", "--index-url")
    use_rows(rocready, (*key, indexes.url("tf"), "tensorflow-rocm==2.21.0+rocm10.2.0", indexes.url("amd")))
    key = ("jax", "amd-multi-arch", "10.2.0", "0.11.2", "3.9-3.99", "gfx942", "pip", "--index-url", indexes.url("amd"))
    if framework == "jax":
        plugin = "rocm[libraries,device-{gfx}]==10.2.0 jax_rocm10_plugin==0.11.2+rocm10.2.0"
        use_rows(rocready, (*key, plugin, "-", "jax==0.11.2 jaxlib==0.11.2"))
    enter(rocready, Machine(tmp_path / "machine", MI300X).root)

    result = rocready("install", "--json", "--venv", ".venv", framework)
    assert result.outcome == (0, "pass", []), result
    assert ("keras" if framework == "tensorflow" else "jaxlib") in installed(rocready)
    result = rocready("install", "--json", "--venv", ".venv", framework, env={"ERROR": "1"})
    assert result.outcome == (1, "fail", ["gpu-check-failed"]), result
    assert f"{framework} gave a wrong answer" in result.err


@both_installers
@pytest.mark.parametrize("flag", ["--index-url", "--find-links"])
def test_wheels_without_device_packages(rocready, indexes, installer, flag):
    """pytorch.org's index has their dependencies; repo.radeon.com's folder does not."""
    indexes.add("one", "torch", "2.9.1+rocm6.9", ["sympy"], torch_files("2.9.1+rocm6.9", "6.9.1"))
    indexes.add("one" if flag == "--index-url" else "pypi", "sympy", "1.0")
    key = ("torch", "mine", "6.9", "2.9.1", "3.9-3.99", "gfx906", "bundled")
    use_rows(rocready, (*key, flag, indexes.url("one"), "torch==2.9.1+rocm6.9"))
    result = rocready("install", "--venv", ".venv", "--gfx", "gfx906", "--rocm", "6.9", "--installer", installer)
    assert result.status == 0, result
    assert (installed(rocready)["torch"], installed(rocready)["sympy"]) == ("2.9.1+rocm6.9", "1.0")
    assert "no GPU was tested" in result.out


@both_installers
def test_a_jobs_requirements_are_installed_with_torch_pinned(rocready, indexes, installer):
    assert rocready(*words(indexes, installer=installer)).status == 0
    # The job brings its own pin, as it must in an image that rocready did not install into.
    (rocready.folder / ".venv/pip.conf").unlink()
    (rocready.folder / "uv.toml").unlink()
    job = "command: [python, -c, import modest]\nrequirements: needs.txt\n"
    flags = ("--cpu", "--no-verify", "--python", ".venv")

    rocready.write("needs.txt", "modest\n")
    result = rocready.job(job, *flags)
    assert (result.json["exit_code"], result.causes) == (0, []), result
    rocready.write("needs.txt", "greedy\n")
    result = rocready.job(job, *flags)
    assert result.outcome == (1, "fail", ["requirements-failed"]), result
    assert f"torch=={NEW} pinned" in result.errors[0]["evidence"][0]
    assert installed(rocready)["torch"] == NEW
