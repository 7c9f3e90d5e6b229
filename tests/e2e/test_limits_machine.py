"""The limits on a machine, its snapshot and its exporter."""

import io
import tarfile
import urllib.error
import urllib.request

import pytest
from limits import complaint, tries
from machines import MI300X, NODES, Machine

pytestmark = pytest.mark.usefixtures("capped")


def snapshot(rocready, members):
    """Each is a name, with its bytes or a link's target."""
    with tarfile.open(rocready.folder / "s.tar.gz", "w:gz", compresslevel=1) as out:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            out.addfile(member, io.BytesIO(content))
    return rocready("gpus", "--json", "--root", "s.tar.gz")


@tries("tar.h:TAR_MAX_MIB", "machine/snapshot.c:ABOUT_MAX_MIB", "gathered.c:MOST_LINKS")
def test_a_snapshot(rocready, most):
    def kernel_behind(links):
        chain = {f"{number}": f"/{number + 1}" for number in range(1, links)}
        members = {"proc/sys/kernel/osrelease": "/1", **chain, f"{links}": b"6.12.0\n"}
        return snapshot(rocready, members).json["machine"]["kernel"]

    assert "unpacks to over 64 MiB" in complaint(snapshot(rocready, {"big": bytes(most[0] + 1)}))
    costliest = b'{"format": 1, "a": [' + b"{}," * (most[1] // 3 - 9) + b"{}]}"
    assert snapshot(rocready, {"rocready-snapshot.json": costliest.ljust(most[1])}).json["gpus"] == []
    assert "is over 4 MiB" in complaint(snapshot(rocready, {"rocready-snapshot.json": costliest.ljust(most[1] + 1)}))
    assert (kernel_behind(most[2]), kernel_behind(most[2] + 1)) == ("6.12.0", None)


@tries("root.h:ROOT_MAX_FILE_SIZE", "journal.h:JOURNAL_MAX_SIZE")
def test_a_machines_files(rocready, tmp_path, most):
    def use_in_a_file_of(size):
        machine.put(f"{machine.pci(0)}/gpu_busy_percent", b"40".ljust(size, b"\n"))
        return rocready("gpus", "--json", "--root", machine.root).json["gpus"][0]["use_percent"]

    machine = Machine(tmp_path / "machine", MI300X)
    assert (use_in_a_file_of(most[0]), use_in_a_file_of(most[0] + 1)) == (40, None)
    machine.put("node/properties", b"simd_count 0".ljust(most[0], b"\n"))
    for number in range(2, 3 + most[1] // most[0]):
        machine.link(f"{NODES}/{number}", "/node")
    assert "come to over 32 MiB" in complaint(rocready("gpus", "--json", "--root", machine.root))


@tries("server.c:LARGEST_REQUEST")
def test_a_request_to_the_exporter(rocready, tmp_path, most):
    def status(size):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return opener.open(urllib.request.Request(url, headers={"Padding": "a" * size})).status
        except urllib.error.HTTPError as error:
            return error.code

    exporter = rocready.start("exporter", "--listen", "0", "--root", Machine(tmp_path / "machine", MI300X).root)
    url = exporter.stdout.readline().decode().split()[1]
    assert (status(most + 1) // 100, status(most - 200)) == (4, 200)
