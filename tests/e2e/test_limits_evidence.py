"""The limits on a node's evidence: as the probe gathers it, and as the keeper reads a replay of it."""

import base64
import errno
import json
import zlib

import pytest
from crowds import Trainer
from limits import CAPS, in_probe, limit, tries
from machines import MI300X, STANDIN, Machine, enter


def frames(number, message, parts=1, size=0):
    """The message in so many frames. With a size, each of them has that many bytes."""
    text = json.dumps(message)
    step = -(-len(text) // parts)
    for index in range(parts):
        header = f"0 1 {number} {index + 1}/{parts}"
        # The nonce is 16 digits long.
        part = text[index * step :][:step].ljust(size - len(f"@rocready {0:16} {header} {0:8} ;\n"))
        yield f"@rocready NONCE {header} {zlib.crc32(f'{header} {part};'.encode()):08x} {part};\n"


@pytest.fixture
def replay(rocready, machine):
    """The record of a run whose node sent these frames first, and then what they leave out."""
    rocready.prefix += CAPS
    rocready.env["PYTHONPATH"] = f"{STANDIN}/replay:{STANDIN}"

    def replay(first, without, gpus=2, root=machine.root):
        messages = [message for message in Trainer(0, root, gpus).messages() if message["type"] != without]
        rest = (frame for at, one in enumerate(messages, 1000) for frame in frames(at, one, len(str(one)) // 3000 + 1))
        log = rocready.write("log", "".join([*first, *rest]).encode())
        return rocready.run("--gpus", str(gpus), "--", "true", env={"REPLAY": str(log)}).json

    return replay


END = {"type": "end", "reason": "exit", "status": 0}


def behind_others(count):
    """With this message, so many are unfinished at once."""
    return [*(next(frames(number, END, 2)) for number in range(1, count)), *frames(0, END, 2)]


ENDS = {
    "frames.h:FRAME_MAX_SIZE": lambda size: frames(0, END, size=size),
    "evidence.c:MOST_PARTS": lambda count: frames(0, END, count),
    "evidence.c:MOST_UNFINISHED": behind_others,
}


@pytest.mark.parametrize("name", ENDS)
def test_a_message_past_a_limit_is_missed(replay, name):
    assert [replay(ENDS[name](limit(name) + more), "end")["verdict"] for more in (0, 1)] == ["pass", "unknown"]


@tries("evidence.c:GATHERED_MAX_SIZE")
def test_a_nodes_files(replay, machine, most):
    def judged(size):
        about = Trainer(0, machine.root, 1).about
        files = zlib.decompress(base64.b64decode(about["files"]))
        rest = size - len(files) - len(b"f 1 %d\na" % size)
        packed = base64.b64encode(zlib.compress(files + b"f 1 %d\na" % rest + bytes(rest))).decode()
        record = replay(frames(0, about | {"type": "node", "files": packed}, 9), "node")
        return record["verdict"], record["nodes"][0]["kernel"] == "6.12.0"

    assert [judged(most), judged(most + 1)] == [("pass", True), ("pass", False)]


@tries("run/figures.c:MOST_DEVICES")
def test_sampled_devices(rocready, replay, tmp_path, most):
    root = Machine(tmp_path / "large", *[MI300X] * (most + 1)).root
    enter(rocready, root)
    rocready.prefix += CAPS
    devices = [*(Machine.address(number) for number in range(most + 1)), None]
    series = [{"type": "series", "at": 1, "step": 1, "columns": {"busy": [40], "memory": [1]}}] * len(devices)
    sent = [next(frames(at, one | {"device": devices[at]})) for at, one in enumerate(series)]
    telemetry = replay(sent, "series", most + 1, root)["nodes"][0]["telemetry"]
    assert [gpu["mean_busy_percent"] for gpu in telemetry["gpus"]] == [40] * most + [None]
    assert telemetry["peak_host_memory_bytes"] == 1 << 20


GATHER = """
    def gathered(*entry):
        packed = zlib.decompress(base64.b64decode(pack_files([["f", os.getcwd()[1:] + "/file", *entry]])))
        return packed[:1].decode(), packed.partition(b"/file")[2].decode()
"""


@tries("gather.py:LARGEST_FILE", "gather.py:MOST_EXCERPTED")
def test_a_file_that_the_probe_gathers(rocready, most):
    def gathered(content, *excerpt):
        rocready.write("file", content)
        return in_probe(rocready, "gather", f"{GATHER}\n    answer = gathered(*{excerpt})")

    assert gathered(b"4" * most[0]) == ["f", "4" * most[0]]
    assert gathered(b"4" * (most[0] + 1)) == ["e", str(errno.EFBIG)]
    log = b"\namdgpu: within\n".rjust(most[1]) + b"amdgpu: beyond\n"
    assert gathered(log, "\n", "amdgpu|kfd") == ["f", "amdgpu: within\n"]


RCCL = """
    from types import SimpleNamespace as Fake
    logs, shown, answer = RcclLogs({"transport": r"via \\S+"}), [], {}
    os.rename("log", logs.environment()["NCCL_DEBUG_FILE"])
    logs.finish(Fake(report=answer.update), Fake(withhold=shown.append))
    answer["shown"] = b"".join(shown).decode()
"""


@tries("transport.py:LARGEST_LOG", "transport.py:MOST_PHRASES")
def test_rccls_log(rocready, most):
    def read(*lines):
        rocready.write("log", "".join(f"{line}\n" for line in lines))
        return in_probe(rocready, "transport", RCCL)

    quiet = ["NCCL INFO a".ljust(63)] * (most[0] // 128 + 1)
    found = read("via P2P/IPC", *quiet, "via SHM", *quiet, "NCCL WARN the last words")
    assert (found["phrases"], found["shown"]) == (["via P2P/IPC"], "NCCL WARN the last words\n")
    assert len(read(*(f"via NET/net{number}" for number in range(most[1] + 1)))["phrases"]) == most[1]
    # Each pair of an adapter and a rank has a phrase of its own.
    paths = (f"via NET/IB/{number // 8}({number % 8})/GDRDMA" for number in range(most[1]))
    assert read(*paths, "via NET/Socket/0")["phrases"] == ["via NET/IB/GDRDMA", "via NET/Socket"]


LINK = """
    import threading
    loop, answer = Loop(), []
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as far:
        link = Link(loop, server.accept()[0], lambda _link, message: answer.append(message))
        data = b'{"a": 1}'.ljust(LONGEST_LINE) + b"\\n" + b'{"a": 2}'.ljust(LONGEST_LINE + 1)
        threading.Thread(target=far.sendall, args=[data], daemon=True).start()
        loop.run_until(lambda: not link.is_open)
"""


@tries("network.py:LONGEST_LINE")
def test_a_message_from_another_node(rocready, most):
    assert in_probe(rocready, "network", LINK.replace("LONGEST_LINE", str(most))) == [{"a": 1}, None]
