"""The limits on `install`, with the real uv and an index on loopback."""

import contextlib
import sys
from pathlib import Path

import pytest
from harness import finish, need, wait_for
from indexes import Indexes
from limits import tries

pytestmark = pytest.mark.usefixtures("capped")


@pytest.fixture
def install(rocready):
    """Starts it. The PyTorch that it installs hangs in its import if there is a file `hang`."""

    def install(*words):
        place = ("--venv", ".venv", "--installer", "uv", "--index-url", indexes.url("amd"))
        return rocready.start("install", "--json", "--gfx", "gfx942", *place, *words)

    tools = Path(sys.executable).parent
    need((tools / "uv").exists(), "uv")
    source = f"import os\nos.system('cd {rocready.folder}; test -e hang && : >waiting && sleep 3600')\n"
    with contextlib.closing(Indexes()) as indexes:
        indexes.add_torch("10.2.0", ("2.15.0", "0.29.2", "2.11.1"), source)
        rocready.env |= {"PATH": f"{tools}:{rocready.env['PATH']}", "HOME": str(rocready.home)}
        rocready.env |= {"UV_DEFAULT_INDEX": indexes.url("pypi"), "UV_PYTHON_DOWNLOADS": "never"}
        yield install


@tries("install/lines.c:LARGEST_SETTINGS", "leftovers.c:LARGEST_FILE_LIST")
def test_the_files_of_an_environment(rocready, install, most):
    def mends_lost_file(size):
        [record] = rocready.folder.glob(".venv/lib/*/site-packages/rocm_sdk_device*/RECORD")
        record.write_text("lost,,".ljust(size))
        return "uninstall" in finish(install("--dry-run")).out

    assert finish(install()).status == 0
    assert (mends_lost_file(most[1]), mends_lost_file(most[1] + 1)) == (True, False)
    settings = rocready.write(".venv/pip.conf", "#" * (most[0] + 1))
    result = finish(install())
    assert (result.status > 0, "pip.conf: too large: the limit is 1 MiB" in result.out) == (True, True)
    assert settings.read_text() == "#" * (most[0] + 1)


@tries("install/child.c:PYTHON_MS")
def test_an_import_that_hangs(rocready, clock, install, most):
    rocready.write("hang", "")
    process = install()
    wait_for((rocready.folder / "waiting").exists, "the import")
    clock.outlast(most, lambda: process.poll() is not None)
    result = finish(process)
    assert (result.status, "did not finish in time" in result.out) == (1, True), result
