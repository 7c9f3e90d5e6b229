"""The limits on a machine, its snapshot and its exporter."""

import contextlib
import http.client
import io
import resource
import select
import socket
import sqlite3
import tarfile
import urllib.error
import urllib.request

import pytest
from harness import PATIENCE, QUICK, need, wait_for
from limits import complaint, tries
from machines import MI300X, NODES, Machine, misbehaving_reads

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


def scrape(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


@pytest.fixture
def exporter(rocready, tmp_path):
    """Its port."""
    process = rocready.start("exporter", "--listen", "0", "--root", Machine(tmp_path / "machine", MI300X).root)
    return int(process.stdout.readline().rpartition(b":")[2].partition(b"/")[0])


@tries("server.c:MOST_CLIENTS")
def test_the_exporters_clients(exporter, most):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    need(hard > most + 200, "more open files")
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        clients = select.poll()
        order = []

        def dropped_at(count):
            while len(order) < count:
                order.append(stack.enter_context(socket.create_connection(("127.0.0.1", exporter))).fileno())
                clients.register(order[-1], select.POLLIN)
                if len(order) % 500 == 0 or len(order) == count:  # by its answer, all before have been accepted
                    assert "rocready_gpu" in scrape(exporter)
            return {order.index(fd) for fd, _ in clients.poll(0)}

        assert dropped_at(most - 20) == set()
        assert {0, most} & dropped_at(most + 1) == {0}


@tries("store.c:HURRIED_TIMEOUT_MS")
def test_the_exporter_does_not_wait_for_a_locked_store(rocready, exporter, most):
    assert most < 2000, "too long to wait out"
    rocready.run(*QUICK, "--", "true")
    with contextlib.closing(sqlite3.connect(rocready.home / "records.db")) as store:
        store.execute("BEGIN EXCLUSIVE")
        page = scrape(exporter)
    assert ("\nrocready_records_readable 0\n" in page, "\nrocready_gpu" in page) == (True, True)
    wait_for(lambda: "\nrocready_records_readable 1\n" in scrape(exporter), "the records")


@tries("root.c:MOST_EXCERPTED")
def test_the_kernels_log(rocready, tmp_path, most):
    def warned(size):
        message = b"3,9,1,-;amdgpu 0000:10:00.0: amdgpu: ring sdma0 timeout, signaled seq=5, emitted seq=7\n"
        quiet = b"6,1,1,-;quiet".ljust(1023) + b"\n"
        machine.put("dev/kmsg", quiet * (size // 1024 - 1) + message.rjust(1024, b"\n"))
        return "gpu-hang" in rocready("doctor", "--json", "--root", machine.root).out

    machine = Machine(tmp_path / "machine", MI300X)
    assert (warned(most), warned(most + 1024)) == (True, False)


@tries("journal.c:MOST_STUCK")
def test_too_many_files_hang(rocready, clock, tmp_path, most):
    machine = Machine(tmp_path / "machine", MI300X)
    for number in range(2, most + 2):
        machine.link(f"{NODES}/{number}", "1")
    env = misbehaving_reads(tmp_path, "/properties", "hang")
    clock.preload(env.pop("LD_PRELOAD"))
    rocready.prefix = clock.fast(100)
    said = complaint(rocready("gpus", "--json", "--root", machine.root, env=env))
    assert f"{most} of the machine's files never answer" in said
