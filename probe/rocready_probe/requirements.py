"""Installs a job's requirements, without letting them replace the PyTorch that is there."""

from __future__ import annotations

import atexit
import contextlib
import fnmatch
import importlib.metadata
import importlib.util
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Iterator
from typing import NoReturn

from . import Ending, Json, from_plan
from .loop import Loop
from .tree import Tree

NAME_AND_VERSION = r"([\w.-]+)\s+([\w.+!-]+)\s*"


def _installed() -> Iterator[tuple[str, str]]:
    """Names and versions. One package's damaged metadata must not keep the job from its requirements."""
    for package in importlib.metadata.distributions():
        with contextlib.suppress(OSError, ValueError, KeyError):
            about = package.metadata
            if found := re.fullmatch(NAME_AND_VERSION, f"{about['Name'] or ''} {about['Version'] or ''}", re.ASCII):
                yield re.sub(r"[-.]", "_", found[1]).lower(), found[2]


def _pins(patterns: list[str]) -> list[str]:
    versions: dict[str, str] = {}
    for name, version in _installed():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
            versions.setdefault(name, version)  # the first on the path is the one that is imported
    pins = [f"{name}=={version}" for name, version in sorted(versions.items())]
    # PyPI's Triton has another name than ROCm's, and would overwrite its files. No version is below 0.
    has_only_rocm_triton = "triton" not in versions and any(name.endswith("triton_rocm") for name in versions)
    return [*pins, "triton<0"] if has_only_rocm_triton else pins


def _overlay() -> str:
    """An environment over this one, for a user who may not write to an image's own. Returns its interpreter."""
    folder = tempfile.mkdtemp(prefix="rocready-packages-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    venv.create(folder, symlinks=True)
    packages = f"{folder}/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    with open(f"{packages}/beneath.pth", "w", encoding="utf-8") as file:
        for beneath in site.getsitepackages():
            print(f"import site; site.addsitedir({beneath!a})", file=file)
    # torchrun and the checks start from the interpreter beneath, and must see the new packages too.
    for name, first in (("PATH", f"{folder}/bin"), ("PYTHONPATH", packages)):
        os.environ[name] = os.pathsep.join(filter(None, (first, os.environ.get(name))))
    return f"{folder}/bin/python"


def _installer() -> list[str]:
    packages = sysconfig.get_path("purelib")
    if importlib.util.find_spec("pip"):
        python = _overlay() if os.path.isdir(packages) and not os.access(packages, os.W_OK) else sys.executable
        return [python, "-m", "pip", "install", "--disable-pip-version-check"]
    # uv does not look beneath an overlay, and would put another PyTorch into it.
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    raise Ending("install", detail=f"{sys.executable} has no pip, and uv is not on PATH")


@contextlib.contextmanager
def _pinned_install(pins: list[str]) -> Iterator[list[str]]:
    with tempfile.NamedTemporaryFile("w", prefix="rocready-pins-", suffix=".txt") as constraints:
        print(*pins, sep="\n", file=constraints, flush=True)
        yield [*_installer(), "-c", constraints.name]


def install(plan: Json, loop: Loop, tree: Tree) -> None:
    pins = _pins(plan["requirements"]["pinned"])
    path = from_plan(plan["requirements"]["file"])
    limit = plan["timeouts"]["install"]
    with _pinned_install(pins) as command:
        installer = tree.start([*command, "-r", path], dict(os.environ))
        if not loop.run_until(lambda: installer.returncode is not None, limit):
            raise Ending("install", detail=f"the installer did not finish in {limit:g} seconds")
    if installer.returncode != 0:
        torch = next((f", with {pin} pinned" for pin in pins if pin.startswith("torch==")), "")
        raise Ending("install", detail=f"the installer exited with status {installer.returncode}{torch}")


def become_jupyter(pinned: str, *options: str) -> NoReturn:
    """For `shell --jupyter`, in an image that may lack it."""
    python = sys.executable
    if not importlib.util.find_spec("jupyterlab"):
        try:
            with _pinned_install(_pins(pinned.split())) as command:
                subprocess.run([*command, "jupyterlab"], check=True)
            if command[1] == "-m":
                python = command[0]  # Jupyter finds its pages under the prefix that it was installed to
        except (Ending, subprocess.CalledProcessError):
            sys.exit("rocready: the image has no JupyterLab, and it could not be installed")
    os.execv(python, [python, "-m", "jupyterlab", *options])
