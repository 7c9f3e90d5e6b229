"""What the probe reads. The first part of an input names a reader, and the others are files in its scratch folder.

No reader may raise, and what it reports must be JSON that rocready accepts.
"""

import contextlib
import functools
import importlib.metadata
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

PROJECT = Path(__file__).resolve().parents[2]
sys.path.append(str(PROJECT / "probe"))
from rocready_probe import (  # noqa: E402
    Ending,
    binding,
    diary,
    fabric,
    joining,
    log,
    metrics,
    network,
    requirements,
    resuming,
    samplers,
    transport,
)

SECRET = b"not-a-real-token"
TERMS = {"the command": ["train", "0"], "the file train.py": "ab"}
PLAN = {
    "nonce": "n",
    "attempt": 1,
    "node": 0,
    "nodes": 3,
    "gpus": 1,
    "device": "cuda",
    "checks": [],
    "forced": False,
    "master": "127.0.0.1",
    "port": 1,
    "terms": {"literal": TERMS, "portable": TERMS},
    "share_evidence": True,
    "memory": None,
    "linger": False,
    "timeouts": {"peer": 3600, "stall": 3600},
    "secrets": {"names": [], "endings": {}, "values": []},
}


class Loop:
    """It never waits: all that will come has come."""

    def __init__(self):
        self.ticks = []
        self.ending = None

    def watch(self, *_what, **_how):
        pass

    unwatch = watch

    def end(self, ending):
        self.ending = self.ending or ending

    def run_until(self, _done, _seconds=None):
        for tick in self.ticks:
            tick()


class Log(log.Log):
    def __init__(self, plan=PLAN):
        super().__init__(plan, Loop(), diary.Diary(plan))
        self.written = b""
        self.messages = []

    def _write(self, data):
        self.written += data

    def evidence(self, node, message):
        super().evidence(node, message)
        self.messages.append(message)

    def report(self, message):
        """As a node reports its own. jansson has no NaN, no number beyond 64 bits, no NUL and no half of a pair."""
        self.evidence(0, self.clean(message))
        text = json.dumps(self.messages[-1], allow_nan=False, ensure_ascii=False)
        json.loads(text.encode(), parse_int=lambda digits: int(digits).to_bytes(8, "big", signed=True))
        assert "\\u0000" not in text.replace("\\\\", "")


class Connection:
    """In place of a socket, from which these bytes come."""

    def __init__(self, data):
        self.pieces = pieces_of(data)
        self.number = 99

    def recv(self, _most):
        return self.pieces.pop(0) if self.pieces else b""

    def fileno(self):
        return self.number

    def close(self):
        self.number = -1

    def getsockname(self):
        return "127.0.0.1", 1

    getpeername = getsockname
    send = len
    setblocking = setsockopt = Loop.watch


def pieces_of(data):
    size = 1 + len(data) % 251
    return [data[at : at + size] for at in range(0, len(data), size)]


def output(data, _folder):
    """A workload's: its secrets, its metric lines and ms-swift's rows."""
    book, read = Log(), metrics.Metrics(16, 128)
    book.listener, book._secrets = read.feed, [SECRET]
    for piece in [*pieces_of(data + b"\n"), b""]:
        book.output(piece)
    assert book.written == (data + b"\n").replace(SECRET, log.MASK)
    for name, metric in read.by_name.items():
        book.report({"type": "metric", "name": name, **metric.describe()})
    book.report({"type": "progress", **read.training.progress})
    book.report({"type": "figures", "detail": read.ignored, "world_size": read.training.world_size})
    return read.by_name


def checkpoints(data, folder):
    """With the ledger of the runs that wrote them."""
    plan = dict.fromkeys(("own", "continues", "unseen", "no_optimizer", "lora", "no_rng", "reference", "by_model"))
    plan |= {
        "run": "b",
        "resumes": "a",
        "folder": folder,
        "megatron": b"megatron" in data,
        "given": [],
        "in_config": [],
    }
    resumption = resuming.Resumption({"resume": plan, "attempt": 2, "node": 0})
    _, report = resumption.apply(resumption.decide({0: resumption.offer()}), ["swift", "sft"])
    Log().report(report)
    return report.get("path")


def restart(data, folder):
    """The diary of the probe that came before."""
    Path(folder, "rocready-n-1-0").write_bytes(data)
    book = Log(PLAN | {"memory": folder})
    book.repeat_essentials()
    book.list_essentials()
    assert isinstance(book._diary.status, (int, type(None)))
    return book._essentials


def rccl(data, _folder):
    """Its debug log."""
    literals = re.search(r"transport_phrases\[\] =(.*?);", (PROJECT / "src/run/verify.c").read_text(), re.DOTALL)[1]
    logs = transport.RcclLogs({"transport": "".join(map(json.loads, literals.splitlines()))})
    Path(logs.environment()["NCCL_DEBUG_FILE"]).write_bytes(data)
    book = Log()
    logs.finish(book, SimpleNamespace(withhold=len))
    return book.messages[0]["phrases"]


def packages(_data, folder):
    """The metadata from which the pins on a job's requirements are made."""
    installed = functools.partial(importlib.metadata.distributions, path=[folder])
    with mock.patch.object(importlib.metadata, "distributions", installed):
        pins = requirements._pins(["torch", "*triton*"])
    assert all(re.fullmatch(r"\w+(==[\w.+!-]+|<0)", pin, re.ASCII) for pin in pins)
    return pins


def sysfs(data, folder):
    """The network adapters, and the GPUs' NUMA nodes. The first part is a list of adapters, and one of GPUs."""
    names = data.decode(errors="replace")
    choice = fabric.choose(fabric.settings(folder) | ({"NCCL_IB_HCA": names} if names else {}), "eth0", folder)
    Log().report({"type": "network", **choice._asdict()})
    samplers._numbers(f"{folder}{binding.TOPOLOGY}/1/properties")
    system = SimpleNamespace(
        environ={"ROCR_VISIBLE_DEVICES": names or "0", "OMP_NUM_THREADS": names},
        listdir=lambda path: os.listdir(folder + path),
        path=SimpleNamespace(exists=bool),
        sched_getaffinity=lambda _pid: set(range(8)),
    )
    with mock.patch.multiple(binding, os=system, _read=lambda path, read=binding._read: read(folder + path)):
        assert binding.place(0, 1)[0] <= set(range(8))
    return choice.variables.get("NCCL_IB_HCA", names)


def hear(link, loop):
    while link.is_open:
        link.read()
        loop.run_until(None)


def hub(data, _folder):
    """What comes to node 0's port, from anyone. An empty line starts another connection."""
    loop, book = Loop(), Log()
    peers = joining.Hub(PLAN, loop, book)
    for sent in data.split(b"\n\n"):
        peers._accept(SimpleNamespace(accept=lambda sent=sent: [Connection(sent + b"\n")]))
        hear(peers._links[-1], loop)
    if loop.ending:
        book.clean({"type": "end", "reason": loop.ending.reason, **loop.ending.details})
    return peers._greeted


def spoke(data, _folder):
    """What answers at the master's address."""
    loop = Loop()
    peers = joining.Spoke(PLAN | {"node": 1}, loop, Log())
    links = []

    def connect(*how):
        links.append(network.Link(*how))
        return links[0]

    def wait(done, _seconds=None):
        while done and not done() and links[0].is_open:
            links[0].read()
        Loop.run_until(loop, done)

    loop.run_until = wait
    dialling = mock.patch.multiple(joining, _dial=lambda _plan: Connection(data), Link=connect)
    with dialling, contextlib.suppress(Ending, joining.HindranceError):
        peers._greet(peers._links, peers._receive)
        hear(links[0], loop)
    return peers._news


READERS = {read.__name__.encode(): read for read in (output, checkpoints, restart, rccl, packages, sysfs, hub, spoke)}


def fuzz(data):
    """Returns what the reader made of it, which is false if that was nothing."""
    (name, _, first), *files = (part.partition(b"\n") for part in data.removeprefix(b"=== ").split(b"\n=== "))
    if name not in READERS:
        return None
    with tempfile.TemporaryDirectory() as folder:
        for path, _, content in files:
            with contextlib.suppress(OSError, ValueError):
                if b".." not in path:
                    file = Path(f"{folder}/{os.fsdecode(path)}")
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content)
        return READERS[name](first, folder)
