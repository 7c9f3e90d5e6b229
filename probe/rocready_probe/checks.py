"""The checking process. It imports torch once and touches no GPU, so it can fork a fresh rank at any time.

Each rank has a socket of its own, on which it is given steps and reports, in datagrams. ranks.py is the other end.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import mmap
import os
import socket
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

from . import Json

if TYPE_CHECKING:
    from .steps import Rank

LARGEST_MESSAGE = 1 << 16
LONGEST_ERROR = 8000
WATCH_SECONDS = 0.05
DRIVERS = ("/dev/kfd", "/dev/dxg")


def send(channel: socket.socket, message: Json) -> None:
    channel.send(json.dumps(message).encode())


def receive(channel: socket.socket) -> Json:
    """Empty once the other end has gone."""
    return dict(json.loads(channel.recv(LARGEST_MESSAGE) or "{}"))


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:LONGEST_ERROR]


@contextlib.contextmanager
def _then_exit() -> Iterator[None]:
    """Through _exit: torch's own shutdown is slow, and can hang."""
    try:
        yield
    finally:
        os._exit(0)


def _take_step(rank: Rank, step: Json) -> Json:
    from . import steps

    try:
        if step["name"] != "device":
            rank.select()
        module = importlib.import_module("." + step["module"], __package__)
        return {"outcome": "ok", **module.STEPS[step.get("function", step["name"])](rank, step)}
    except steps.WrongError as error:
        return {"outcome": "wrong", "detail": str(error)}
    except steps.MissingError as error:
        return {"outcome": "missing", "detail": str(error)[:LONGEST_ERROR]}
    except Exception as error:
        return {"outcome": "error", "detail": _describe(error)}


def _work(channel: socket.socket, plan: Json, gpu: int, progress: memoryview) -> None:
    """It stays until it is dismissed: rank 0 holds the store, and all hold connections, that others may need."""
    import torch

    from .steps import Rank

    if plan["binding"]:
        from .binding import bind  # it would slow every other run

        bind(gpu, plan["gpus"])
    torch.set_num_threads(1)
    rank = Rank(plan, gpu, torch.device("cuda", gpu) if plan["device"] == "cuda" else torch.device("cpu"), progress)
    while step := receive(channel):
        started = time.monotonic()
        result = _take_step(rank, step)
        send(channel, {"milliseconds": int((time.monotonic() - started) * 1000), **result})


def _mind(channel: socket.socket, plan: Json, gpu: int) -> None:
    """A rank's parent says what a rank that is stuck or dead cannot: how far it got, and how it ended."""
    os.setpgid(0, 0)
    send(channel, {"group": os.getpid()})
    progress = memoryview(mmap.mmap(-1, 8)).cast("q")
    if (pid := os.fork()) == 0:
        with _then_exit():
            _work(channel, plan, gpu, progress)
    reported = 0
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if progress[0] != reported:
            reported = progress[0]
            send(channel, {"progress": reported})
        time.sleep(WATCH_SECONDS)
    send(channel, {"status": os.waitstatus_to_exitcode(ended[1])})


def _import_torch() -> Json:
    # All that the import makes is kept, so looking through it for garbage, here or in a fork, only costs time.
    gc.disable()
    try:
        import torch

        from . import steps  # noqa: F401 - once here, not once in each child

        versions = {name: getattr(torch.version, name, None) for name in ("hip", "rocm", "cuda")}
        return {"version": str(torch.__version__), "folder": os.path.dirname(torch.__file__), **versions}
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        return {"outcome": "absent" if absent else "error", "detail": _describe(error)}
    finally:
        gc.freeze()
        gc.enable()


def _holds_driver() -> bool:
    return any(os.path.realpath(f"/proc/self/fd/{fd}") in DRIVERS for fd in os.listdir("/proc/self/fd"))


def _prepare(orders: socket.socket) -> Json:
    """Returns the plan. A library that starts HIP as it loads leaves it useless in a fork, so then this process
    starts again without torch, and each rank imports its own."""
    plan = receive(orders)
    send(orders, _import_torch())
    if _holds_driver():
        os.execv(sys.executable, [sys.executable, "-B", *sys.argv, json.dumps(plan)])
    return plan


def serve(fd: str, known_plan: str | None = None) -> NoReturn:
    """It never reaps its children, so the number of a rank's process group is never given to another."""
    orders = socket.socket(fileno=int(fd))
    plan = json.loads(known_plan) if known_plan else _prepare(orders)
    while (order := socket.recv_fds(orders, LARGEST_MESSAGE, 1))[1]:
        with socket.socket(fileno=order[1][0]) as channel:
            channel.set_inheritable(False)
            if os.fork() == 0:
                with _then_exit():
                    orders.close()
                    _mind(channel, plan, int(order[0]))
    os._exit(0)
