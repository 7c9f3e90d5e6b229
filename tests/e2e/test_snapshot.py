"""`snapshot`, and archives as roots."""

import errno
import gzip
import io
import json
import socket
import tarfile

import pytest
from harness import PROJECT
from machines import CAPTURES, MI300X, RX7900XTX, STANDIN, Machine, enter, misbehaving_reads, use_standin

VIEWS = (["gpus"], ["gpus", "--json"], ["gpus", "--csv"], ["topo"], ["topo", "--json"])


def contents(path):
    with tarfile.open(path) as archive:
        assert all(member.isfile() and not member.uname for member in archive)
        return {member.name: archive.extractfile(member).read() for member in archive}


@pytest.mark.parametrize("name", CAPTURES)
def test_a_snapshot_answers_as_its_machine_did(rocready, capture, name):
    root, there = capture(name), {"HIP_VISIBLE_DEVICES": "1,0"}
    assert rocready("snapshot", "s.tar.gz", "--identify", "--root", root, env=there).status == 0
    assert rocready("snapshot", "again.tar.gz", "--identify", "--root", "s.tar.gz").status == 0
    for words in (*VIEWS, ["exporter", "--textfile", "-"]):
        original = rocready(*words, "--root", root, env=there).out
        assert rocready(*words, "--root", "s.tar.gz", env={"HIP_VISIBLE_DEVICES": "0"}).out == original
        assert rocready(*words, "--root", "again.tar.gz").out == original


def test_a_live_snapshot_keeps_what_is_not_a_file(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", MI300X, MI300X)
    enter(rocready, machine.root)
    use_standin(rocready, 2)
    rocready.write("a.py", "pass")
    denied = misbehaving_reads(tmp_path, "nodes/2/properties", errno.EPERM)
    dry_run = ["run", "--dry-run", "--json", "--gpus", "2"]
    there = [rocready(*words, env=denied).out for words in (*VIEWS, [*dry_run, "a.py"])]
    assert "not-enough-gpus" in there[-1]
    assert rocready("snapshot", "s.tar.gz", "--identify", env=denied).status == 0

    rocready.prefix = []
    del rocready.env["PYTHONPATH"]
    assert [rocready(*words, "--root", "s.tar.gz").out for words in VIEWS] == there[:-1]
    assert rocready(*dry_run, "--root", "s.tar.gz", "a.py").out == there[-1]
    about = json.loads(contents(rocready.folder / "s.tar.gz")["rocready-snapshot.json"])
    assert (about["format"], about["stack"]["rocm"], about["stack"]["torch_path"]) == (
        1,
        "7.2.1",
        str(STANDIN / "torch"),
    )
    assert "torch" in about["stack"]["packages"]
    assert about["system"]["shm_bytes"] > 0
    assert {"groups", "memlock_limit_bytes"} <= set(about["system"])


def test_it_holds_no_secrets_and_no_names_unless_asked(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", RX7900XTX)
    machine.put("proc/sys/kernel/hostname", "private-host")
    machine.put(f"{machine.pci(0)}/serial_number", "private-serial")
    machine.add_process(100, "python3", {0: 4096})
    machine.add_process(200, "never-on-a-gpu", {}, device="/never/a-file")
    machine.link("proc/100/fd/1", "/never/my-notes")
    for name in ("proc/100/cmdline", "proc/100/environ", "etc/shadow", f"{machine.pci(0)}/config"):
        machine.put(name, "never-this")
    variables = {
        "HF_TOKEN": "never-1",
        "NCCL_TOKEN": "never-2",
        "USER": "private-me",
        "HSA_OVERRIDE_GFX_VERSION": "11.0.0",
    }
    variables["LD_LIBRARY_PATH"] = "/home/private-user/lib:/scratch/private-me_envs/lib:/opt/rocm/lib"

    def held(*words):
        rocready("snapshot", "s.tar.gz", "--root", machine.root, *words, env=variables)
        return gzip.decompress((rocready.folder / "s.tar.gz").read_bytes()).decode()

    default, identified = held(), held("--identify")
    assert "never" not in default + identified
    assert "private" not in default
    assert '"/home/USER/lib:/scratch/USER/lib:/opt/rocm/lib"' in default
    assert '"HSA_OVERRIDE_GFX_VERSION": "11.0.0"' in default
    assert all(f"private-{what}" in identified for what in ("host", "serial", "user", "me"))


def test_this_machines_own_name_is_left_out(rocready):
    files = rocready("snapshot", "--json", "s.tar.gz").json["contents"]
    assert set(files) == set(contents(rocready.folder / "s.tar.gz"))
    assert f"{socket.gethostname()}\n".encode() not in contents(rocready.folder / "s.tar.gz").values()


def test_it_replaces_only_an_earlier_snapshot(rocready):
    assert [rocready("snapshot", "s.tar.gz").status for _ in range(2)] == [0, 0]
    rocready.write("thesis.tar.gz", "precious")
    assert "is not a snapshot" in rocready("snapshot", "thesis.tar.gz").err
    assert (rocready.folder / "thesis.tar.gz").read_text() == "precious"
    assert "cannot write nosuch/s.tar.gz: No such file" in rocready("snapshot", "nosuch/s.tar.gz").err


def test_a_snapshot_in_format_1_still_reads(rocready):
    [gpu] = rocready("gpus", "--json", "--root", PROJECT / "tests/fixtures/snapshot-1.tar.gz").json["gpus"][1:]
    assert (gpu["name"], gpu["hip_index"], gpu["temperature_c"]) == ("AMD Instinct MI300X", 0, 51)
    assert gpu["processes"] == [{"pid": 100, "name": "python3", "vram_bytes": 4096, "kind": "compute"}]


def archive(*members):
    """Each is a name with bytes, or with a link's target."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as out:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            out.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def stating(size):
    member = tarfile.TarInfo("big")
    member.size = size
    return gzip.compress(member.tobuf(tarfile.GNU_FORMAT) + bytes(1 << 20))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"just some text" * 100, "is not a .tar.gz file"),
        (lambda: archive(("a", bytes(range(256)) * 4000))[:2000], "x.tar.gz"),
        (lambda: archive(("../escaped", b"x")), "'../escaped' leads out"),
        (lambda: archive(("/tmp/escaped", b"x")), "leads out"),
        (lambda: stating(1 << 40), "unpacks to over 64 MiB"),
        (lambda: archive(*[(f"f{n}", bytes(1 << 20)) for n in range(65)]), "unpacks to over 64 MiB"),
        (lambda: gzip.compress(tarfile.TarInfo("f").tobuf() * 140_000, 1), "unpacks to over 64 MiB"),
        (lambda: archive(("rocready-snapshot.json", b'{"format": 2}')), "format 2, from a newer rocready"),
        (lambda: archive(("rocready-snapshot.json", b"{\n]")), "rocready-snapshot.json:2"),
    ],
    ids=["text", "cut", "dots", "absolute", "stated", "sum", "members", "newer", "json"],
)
def test_a_bad_archive_is_refused(rocready, content, message):
    rocready.write("x.tar.gz", content())
    result = rocready("gpus", "--json", "--root", "x.tar.gz")
    assert result.status == 2
    assert message in result.json["error"]
    assert [path.name for path in rocready.folder.parent.rglob("*") if path.is_file()] == ["x.tar.gz"]


@pytest.mark.parametrize("target", ["{real}/sys", "../../../../../..{real}/sys", "sys", "/sys/sys/sys"])
def test_links_in_an_archive_do_not_lead_out_of_it(rocready, tmp_path, target):
    real = Machine(tmp_path / "real", MI300X).root
    rocready.write("x.tar.gz", archive(("sys", target.format(real=real))))
    assert rocready("gpus", "--json", "--root", "x.tar.gz").json["gpus"] == []
