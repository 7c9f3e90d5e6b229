"""The supervisor's descendants: starting them, relaying their output, and ending every one."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Container, Sequence
from typing import Any, Callable, NamedTuple, Protocol

from . import Json
from .log import Log
from .loop import STOP_SIGNALS, Loop

PR_SET_CHILD_SUBREAPER = 36
# A process inside a hung driver call outlives SIGKILL. The node must still report.
KILL_WAIT_SECONDS = 10
SCAN_SECONDS = 0.1
LONGEST_WITHHELD = 1 << 18


class Process(NamedTuple):
    pid: int
    parent: int
    state: str

    def variable(self, name: str) -> str | None:
        """As it was when the process started."""
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/environ", "rb") as file:
            for entry in file.read().split(b"\0"):
                if entry.startswith(name.encode() + b"="):
                    return entry[len(name) + 1 :].decode(errors="replace")
        return None

    def signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.kill(self.pid, number)


def descendants(ancestor: int | None = None, strangers: Container[str] = ()) -> list[Process]:
    """Parents before their children. torchrun gives each rank its own session, so groups will not do."""
    children: dict[int, list[Process]] = {}
    for name in (name for name in os.listdir("/proc") if name.isdigit() and name not in strangers):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            state, parent = file.read().rpartition(b")")[2].split()[:2]
            children.setdefault(int(parent), []).append(Process(int(name), int(parent), state.decode()))
    found = children.pop(ancestor or os.getpid(), [])
    for process in found:
        found.extend(children.pop(process.pid, []))  # the list is its own queue
    return found


class Child(Protocol):
    """The loop sets `returncode` when it exits."""

    pid: int
    returncode: int | None


class Helper:
    """A copy of this process, for work that may block. Of the descriptors it keeps only `pipe`."""

    def __init__(self, work: Callable[..., int], pipe: int, *arguments: Any) -> None:
        self.returncode: int | None = None
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # or the copy could swallow one
        try:
            self.pid = os.fork()
            if self.pid == 0:
                self._become(lambda: work(pipe, *arguments), pipe)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    @staticmethod
    def _become(work: Callable[[], int], pipe: int) -> None:
        status = 1
        try:
            signal.set_wakeup_fd(-1)
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            for fd in {int(name) for name in os.listdir("/proc/self/fd")} - {pipe}:
                with contextlib.suppress(OSError):
                    os.close(fd)
            status = work()
        finally:
            os._exit(status)


def _open_terminal(size: Json) -> tuple[int, int]:
    reader, writer = os.openpty()
    settings = termios.tcgetattr(writer)
    settings[1] &= ~termios.OPOST  # the log gets the bytes as they were written
    termios.tcsetattr(writer, termios.TCSANOW, settings)
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", size["rows"], size["columns"], 0, 0))
    return reader, writer


def _open_output(terminal: Json | None) -> tuple[int, int]:
    if terminal:
        with contextlib.suppress(OSError):
            return _open_terminal(terminal)
    return os.pipe()


class Tree:
    def __init__(self, plan: Json, loop: Loop, log: Log) -> None:
        self.last_output = time.monotonic()
        self.first_output: float | None = None
        self.peak_kib: dict[int, int] = {}  # for a child named here, once it exits: its largest process's peak
        self.withheld: bytes | None = None  # while set, it keeps the end of the output, and the log gets none
        self._loop = loop
        self._log = log
        self._children: dict[int, Child] = {}
        self._childless = True
        self._reader, self._writer = _open_output(plan["terminal"])
        os.set_blocking(self._reader, False)
        loop.watch(self._reader, self._relay)
        loop.ticks.append(self._reap)
        # Whatever a daemonising grandchild does, it stays a descendant.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def _relay(self) -> bool:
        try:
            data = os.read(self._reader, 1 << 16)
        except BlockingIOError:
            return False
        self.last_output = time.monotonic()
        self.first_output = self.first_output or self.last_output
        if self.withheld is None:
            self._log.output(data)
        else:
            self.withhold(data)
        return True

    def withhold(self, data: bytes) -> None:
        self.withheld = ((self.withheld or b"") + data)[-LONGEST_WITHHELD:]

    def _reap(self) -> None:
        try:
            while (reaped := os.wait4(-1, os.WNOHANG))[0]:
                if child := self._children.pop(reaped[0], None):
                    child.returncode = os.waitstatus_to_exitcode(reaped[1])
                    if child.pid in self.peak_kib:
                        self.peak_kib[child.pid] = reaped[2].ru_maxrss
        except ChildProcessError:
            self._childless = True

    def start(
        self,
        command: list[str],
        env: dict[str, str],
        keep: Sequence[int] = (),
        output: int | None = None,
        folder: str | None = None,
    ) -> subprocess.Popen[bytes]:
        """The loop sets the child's `returncode` when it exits. It prints to the log, unless given an `output`."""
        child = subprocess.Popen(
            command,
            cwd=folder,
            env=env | {"PWD": folder} if folder else env,
            stdin=subprocess.DEVNULL,
            stdout=output or self._writer,
            stderr=output or self._writer,
            pass_fds=keep,
            start_new_session=True,
        )
        self._children[child.pid] = child
        self._childless = False
        if not output:
            self.first_output, self.last_output = None, time.monotonic()
        return child

    def fork(self, work: Callable[..., int], pipe: int, *arguments: Any) -> Child:
        child = Helper(work, pipe, *arguments)
        self._children[child.pid] = child
        self._childless = False
        return child

    def end(self, grace_seconds: float, *, show_withheld: bool = True) -> None:
        """SIGTERM, once for each process; SIGKILL for those left after the grace period."""
        kill_at = time.monotonic() + grace_seconds
        asked: set[int] = set()
        while not self._childless and time.monotonic() < kill_at + KILL_WAIT_SECONDS:
            if self._loop.impatient:
                kill_at = min(kill_at, time.monotonic())
            for process in descendants():
                if time.monotonic() >= kill_at:
                    process.signal(signal.SIGKILL)
                elif process.pid not in asked:
                    process.signal(signal.SIGCONT)
                    # torchrun passes SIGTERM on, and a second one could interrupt a rank's last checkpoint.
                    if process.parent == os.getpid() or not process.variable("TORCHELASTIC_RUN_ID"):
                        process.signal(signal.SIGTERM)
                        asked.add(process.pid)
            self._loop.run_until(lambda: self._childless, SCAN_SECONDS)
        drain_until = time.monotonic() + 1
        while self._relay() and time.monotonic() < drain_until:
            pass
        if show_withheld and self.withheld:
            self._log.output(self.withheld)
        self._log.output(b"")
        self.withheld = None
