"""Each way to install, from a copy of the source, into a place outside it. ccache spares all but one compile."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, PROJECT, need, need_namespaces

slow = [pytest.mark.platforms, pytest.mark.xdist_group("packages")]
TOOLS = Path(sys.executable).parent
SHARED_FILES = [
    "bash-completion/completions/rocready",
    "fish/vendor_completions.d/rocready.fish",
    "doc/rocready/NOTICES",
    "doc/rocready/docs/running.md",
]


def call(*command, check=True, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=3 * PATIENCE, **options)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


class Source:
    """A git repository of the project's files as they are now, built and packaged."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.folder = scratch / "source"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
        self.env.update(CMAKE_C_COMPILER_LAUNCHER="ccache", CCACHE_BASEDIR=str(scratch), CCACHE_NOHASHDIR="1")
        self.env.update(CMAKE_FLAGS="-DROCREADY_WERROR=ON", CMAKE_ARGS="-DROCREADY_WERROR=ON", NO_INSTALL="1")
        # ccache knows a file by its path from the build folder, which for pip would be a random one.
        self.env.update(SKBUILD_BUILD_DIR="build", TMPDIR=str(scratch))
        self.env.setdefault("CCACHE_DIR", str(PROJECT / "build/ccache"))

        ignored = shutil.ignore_patterns(".git", ".venv", "build", "tests", "__pycache__")
        shutil.copytree(PROJECT, self.folder, ignore=ignored)
        self("git", "init", "--quiet")
        self("git", "add", "--all")
        self("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--quiet", "-m", "Copy")
        self("make", "package")
        self("strip", "-o", scratch / "stripped", "build/rocready")
        self.code = code_of(scratch / "stripped")

    def __call__(self, *command, cwd=None, **variables):
        return call(*command, cwd=cwd or self.folder, env={**self.env, **variables})

    def package(self, ending):
        (found,) = (self.folder / "build/packages").glob(f"rocready*{ending}")
        return found

    def clone(self, name):
        self("git", "clone", "--quiet", ".", self.scratch / name)
        return self.scratch / name


def code_of(program):
    """The build id, which the linker makes from all that it links, and which strip leaves alone."""
    return re.search(r"Build ID: (\w+)", call("readelf", "--notes", program).stdout)[1]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    for tool in ("ccache", "dpkg-shlibdeps", "lintian", "git"):
        need(shutil.which(tool), tool)
    need(Path("/usr/share/datasets/fashion-mnist").exists(), "Debian's dataset-fashion-mnist")
    return Source(tmp_path_factory.mktemp("packages"))


def broken_links(folder):
    return [
        (page.name, link)
        for page in folder.rglob("*.md")
        for link in re.findall(r"\]\((?!https?:)([^)#\s]+)[^)\s]*\)", page.read_text())
        if not (page.parent / link).exists()
    ]


def check_install(rocready, source, prefix):
    """It is the one program, with its pages and notices, and it runs the main job."""
    program = prefix / "bin/rocready"
    assert code_of(program) == source.code
    assert program.stat().st_size < 5_000_000
    for name in SHARED_FILES:
        assert (prefix / "share" / name).is_file()
    assert broken_links(prefix / "share/doc/rocready") == []
    assert list((prefix / "share/man/man1").glob("rocready-run.1*"))
    assert list((prefix / "share/zsh").glob("*/_rocready"))

    options = {"cwd": rocready.folder, "env": {**rocready.env, "PATH": f"{program.parent}:/usr/bin:/bin"}}
    call("rocready", "init", "mnist", **options)
    result = call("rocready", "run", "--cpu", "--", "--max-steps", "1", **options)
    assert "test accuracy" in result.stdout
    assert "verdict: rehearsed" in result.stdout + result.stderr


class TestInstalls:
    pytestmark = slow

    def test_the_deb(self, rocready, source, tmp_path):
        deb = source.package(".deb")
        assert call("dpkg-deb", "--field", deb, "Depends").stdout == "libc6 (>= 2.34)\n"
        assert "libcurl4" in call("dpkg-deb", "--field", deb, "Recommends").stdout
        call("lintian", "--fail-on", "error,warning", deb)

        dpkg = ["dpkg", f"--root={tmp_path}/root", f"--log={tmp_path}/log", "--force-depends", "--force-not-root"]
        (tmp_path / "root/var/lib/dpkg").mkdir(parents=True)
        call(*dpkg, "--install", deb)
        check_install(rocready, source, tmp_path / "root/usr")
        call(*dpkg, "--purge", "rocready")
        assert not (tmp_path / "root/usr").exists()

    def test_the_tarball(self, rocready, source, tmp_path):
        call("tar", "-xzf", source.package(".tar.gz"), "--strip-components=1", "-C", tmp_path)
        check_install(rocready, source, tmp_path)
        with tarfile.open(source.package(".tar.gz")) as archive:
            assert {member.mode & 0o7777 for member in archive} == {0o644, 0o755}

        notices = (tmp_path / "share/doc/rocready/NOTICES").read_text()
        named = set(re.findall(r"^=+\n(\S+)", notices, re.MULTILINE))
        assert named >= {
            "jansson",
            "libyaml",
            "sqlite3",
            "pcre2",
            "libarchive",
            "nettle",
            "libevent",
            "LGPL-3",
            "GPL-3",
        }
        assert "was not on the machine" not in notices

    def test_make_install(self, rocready, source, tmp_path):
        built = (source.folder / "build/rocready").stat().st_mtime_ns
        source("make", "install", "PREFIX=/opt/rr", f"DESTDIR={tmp_path}/staged here")
        assert (source.folder / "build/rocready").stat().st_mtime_ns == built
        check_install(rocready, source, tmp_path / "staged here/opt/rr")

    def test_pip_from_a_folder(self, rocready, source, tmp_path):
        source(sys.executable, "-m", "venv", tmp_path / "venv")
        source(tmp_path / "venv/bin/pip", "install", ".", cwd=source.clone("clone"))
        check_install(rocready, source, tmp_path / "venv")
        source(tmp_path / "venv/bin/pip", "uninstall", "--yes", "rocready")
        assert not [path for path in (tmp_path / "venv").rglob("*rocready*") if path.is_file()]

    def test_pipx_from_git(self, rocready, source, tmp_path):
        """pipx has pip install the address, so this is pip's way from git too."""
        homes = {"PIPX_HOME": tmp_path / "pipx", "PIPX_BIN_DIR": tmp_path / "bin", "PIPX_MAN_DIR": tmp_path / "man"}
        homes.update(HOME=tmp_path, PIPX_DEFAULT_BACKEND="pip")
        address = f"git+file://{source.folder}"
        source(TOOLS / "pipx", "install", address, **{name: str(value) for name, value in homes.items()})
        assert (tmp_path / "bin/rocready").resolve() == tmp_path / "pipx/venvs/rocready/bin/rocready"
        assert (tmp_path / "man/man1/rocready.1").exists()
        check_install(rocready, source, tmp_path / "pipx/venvs/rocready")


def test_missing_libraries_are_named_all_at_once(tmp_path):
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}"]
    nowhere += [f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("LIBRARY", "INCLUDE")]
    result = call("cmake", "-S", PROJECT, "-B", tmp_path, *nowhere, check=False)
    assert result.returncode == 1
    named = re.search("sudo apt-get install (.*)", result.stderr)[1].split()
    installed_by_make = re.search(r"build\) echo (.*?);;", (PROJECT / "scripts/packages.sh").read_text(), re.DOTALL)[1]
    assert set(named) == set(installed_by_make.split()) - {"gcc", "libc6-dev", "make", "cmake", "\\"}


def test_the_check_of_the_binary_finds_what_is_lacking(tmp_path):
    (tmp_path / "weak.c").write_text("char large[5000000] = {1}; int main(void) { return large[1]; }\n")
    flags = "-no-pie -fno-stack-protector -Wl,-z,norelro,-z,lazy,-z,execstack,--no-as-needed -lz".split()
    call("gcc", "-o", tmp_path / "weak", tmp_path / "weak.c", *flags)
    result = call(PROJECT / "scripts/check-binary.sh", tmp_path / "weak", check=False)
    assert result.returncode == 1
    for lack in ("not under", "beyond glibc", "position", "read-only", "binding", "executed", "protector", "fortified"):
        assert lack in result.stderr


def test_only_a_command_that_needs_libcurl_misses_it(rocready):
    need_namespaces()
    libraries = re.findall(r"libcurl\S*\.so\.4 .*=> (\S+)", call("/sbin/ldconfig", "--print-cache").stdout)
    hide = "".join(f"mount --bind /dev/null {os.path.realpath(library)}; " for library in libraries)
    rocready.prefix = ["unshare", "-Urm", "sh", "-ec", hide + 'exec "$@"', "sh"]
    assert "libcurl" not in call("ldd", BINARY).stdout

    assert rocready("init").status == 0
    assert rocready.run("--cpu", "--", "true").outcome == (0, "rehearsed", [])
    for command in ("records", "gpus", "explain"):
        assert rocready(command).status == 0

    rocready.write("job.yaml", "script: train.py\nsalad: {organization: acme, project: ml}\n")
    result = rocready("gpus", "--on", "salad", "job.yaml", env={"SALAD_API_KEY": "key"})
    assert result.status != 0
    assert "this needs libcurl, which is not installed" in result.out + result.err
