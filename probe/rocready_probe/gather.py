"""What this node looks like: the files that the plan names, packed for src/machine/gathered.c to read."""

from __future__ import annotations

import base64
import ctypes
import errno
import fnmatch
import glob
import os
import select
import signal
import sys
import time
import zlib
from collections.abc import Iterable, Sequence

from . import Json
from .tree import Helper

LARGEST_FILE = 64 * 1024
MOST_EXCERPTED = 16 << 20
ENTRY_END = b"\0end of entry\0"


def _device_answer(path: str) -> bytes:
    # os.access() hides the errno, which tells a missing group from a container's device list.
    refused = ctypes.CDLL(None, use_errno=True).access(os.fsencode(path), os.R_OK | os.W_OK) != 0
    refusal = ctypes.get_errno() if refused and ctypes.get_errno() in (errno.EACCES, errno.EPERM) else 0
    return b"%d %d" % (refusal, os.stat(path).st_gid)


def _excerpt(path: str, separator: bytes, marks: list[bytes]) -> bytes:
    with open(path, "rb") as file:
        pieces = file.read(MOST_EXCERPTED).split(separator)
    return b"".join(piece + separator for piece in pieces if any(mark in piece for mark in marks))[-LARGEST_FILE:]


def _read(kind: str, path: str, separator: str = "", marks: str | None = None) -> tuple[str, bytes]:
    try:
        if marks:
            return kind, _excerpt(path, separator.encode(), marks.encode().split(b"|"))
        if kind == "f":
            with open(path, "rb", buffering=0) as file:
                data = file.read(LARGEST_FILE + 1)
            return (kind, data) if len(data) <= LARGEST_FILE else ("e", b"%d" % errno.EFBIG)
        if kind == "n":
            return kind, os.readlink(os.fsencode(path))
        return kind, _device_answer(path) if kind == "d" else b""
    except OSError as error:
        return "e", b"%d" % (error.errno or errno.EIO)


def _gather(manifest: Iterable[Sequence[str]]) -> bytes:
    pieces = []
    for wanted, pattern, *excerpt in manifest:
        for path in glob.glob("/" + pattern):
            kind, data = _read(wanted, path, *excerpt)
            name = os.fsencode(path[1:])
            pieces.append(b"%s %d %d\n%s%s" % (kind.encode(), len(name), len(data), name, data))
    return b"".join(pieces)


def pack_files(manifest: Iterable[Sequence[str]], gathered: bytes = b"") -> str:
    return base64.b64encode(zlib.compress(_gather(manifest) + gathered)).decode()


def _send(pipe: int, manifest: list[list[str]]) -> int:
    with open(pipe, "wb") as stream:
        for entry in manifest:
            stream.write(_gather([entry]) + ENTRY_END)
            stream.flush()
    return 0


def _gather_warily(manifest: list[list[str]], seconds: float) -> bytes:
    """In a copy of this process, which is left behind if a read hangs. What it had sent by then is kept."""
    if not manifest:
        return b""
    ours, theirs = os.pipe()
    helper = Helper(_send, theirs, manifest)
    os.close(theirs)
    deadline, sent = time.monotonic() + seconds, b""
    while select.select([ours], [], [], max(deadline - time.monotonic(), 0))[0] and (more := os.read(ours, 1 << 20)):
        sent += more
    os.close(ours)
    os.kill(helper.pid, signal.SIGKILL)
    return b"".join(sent.split(ENTRY_END)[:-1])


def _variables(plan: Json) -> dict[str, str]:
    # Each pattern costs a regular expression, so plain names are only looked up.
    names = [
        name
        for wanted in plan["variables"]
        for name in (fnmatch.filter(os.environ, wanted) if "*" in wanted else [wanted])
    ]
    kept = {name: os.environ[name] for name in names if name in os.environ}
    return kept | {name: "set" for name in plan["markers"] if name in os.environ}


def _glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (OSError, ValueError):
        return None


def _distributions() -> list[str]:
    return [os.path.basename(path) for folder in sys.path for path in glob.glob(glob.escape(folder) + "/*.dist-info")]


def describe_node(plan: Json) -> Json:
    return {
        "type": "node",
        "job": plan["job"],
        "host": os.uname().nodename,
        "python": sys.executable,
        "python_version": ".".join(map(str, sys.version_info[:3])),
        "glibc": _glibc(),
        "distributions": _distributions() if plan["distributions"] else [],
        "variables": _variables(plan),
        "files": pack_files(plan["gather"], _gather_warily(plan["gather_warily"], plan["timeouts"]["gather"])),
    }
