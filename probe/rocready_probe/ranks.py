"""The supervisor's hold on the checking process and its ranks: it gives them steps, each with a deadline."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import time

from . import Json, checks
from .loop import Loop
from .peers import Peers
from .tree import Tree, descendants

# In a collective one rank's crash makes the others fail, and its report may come just after theirs.
SETTLE_SECONDS = 1


def _describe_status(status: int) -> str:
    if status >= 0:
        return f"the process exited with status {status}"
    with contextlib.suppress(ValueError):
        return f"the process was killed by {signal.Signals(-status).name}"
    return f"the process was killed by signal {-status}"


class Channel:
    """One end of a pair of sockets, and the latest of each thing that came through it."""

    def __init__(self, loop: Loop) -> None:
        self.socket, self.theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.news: Json = {}
        self._loop = loop
        loop.watch(self.socket.fileno(), self._receive)

    @property
    def is_open(self) -> bool:
        return self.socket.fileno() >= 0

    def send(self, message: Json) -> None:
        with contextlib.suppress(OSError):  # it shows when the socket is read
            checks.send(self.socket, message)

    def _receive(self) -> None:
        try:
            message = checks.receive(self.socket)
        except ConnectionResetError:
            return  # it left something unread, which says nothing of what it sent
        except OSError:
            message = {}
        self.news.update({"result": message} if "outcome" in message or "version" in message else message)
        if not message:
            self.close()

    def close(self) -> None:
        if self.is_open:
            self._loop.unwatch(self.socket.fileno())
            self.socket.close()


class Source:
    """The checking process, from which ranks are forked."""

    def __init__(self, plan: Json, loop: Loop, tree: Tree, env: dict[str, str]) -> None:
        self._plan = plan
        self._loop = loop
        self._orders = Channel(loop)
        with self._orders.theirs as theirs:
            command = [sys.executable, "-B", sys.argv[0], "--checks", str(theirs.fileno())]
            self._process = tree.start(command, env, keep=[theirs.fileno()])

    def import_torch(self) -> Json:
        limit = self._plan["timeouts"]["import"]
        self._orders.send({key: self._plan[key] for key in ("device", "gpus", "node", "nodes", "binding")})
        self._loop.run_until(lambda: self._orders.news or self._process.returncode is not None, limit)
        if self._orders.news:
            return dict(self._orders.news["result"])
        if self._process.returncode is None:
            return {"outcome": "error", "detail": f"the import did not finish in {limit:g} seconds"}
        return {"outcome": "error", "detail": _describe_status(self._process.returncode)}

    def fork(self, gpu: int) -> Channel:
        channel = Channel(self._loop)
        with channel.theirs as theirs, contextlib.suppress(OSError):
            socket.send_fds(self._orders.socket, [b"%d" % gpu], [theirs.fileno()])
        return channel


class Gpu:
    """Takes the steps in its queue one by one, in a rank that is forked when it is needed."""

    def __init__(self, source: Source, index: int) -> None:
        self.index = index
        self.device: Json | None = None
        self.queue: list[Json] = []
        self.steps: list[Json] = []
        self.failed = False
        self._source = source
        self._rank: Channel | None = None
        self._step: Json | None = None
        self._since = 0.0

    def advance(self) -> bool:
        """Returns True if it has nothing more to do."""
        if self._rank and self._step and (result := self._result(self._rank, self._step["deadline"])):
            self._finish(self._step, result)
            self._step = None
        if self.queue and not self._step:
            self._rank = self._rank or self._source.fork(self.index)
            self._step, self._since = self.queue.pop(0), time.monotonic()
            self._rank.send(self._step)
        return not self._step

    def dismiss(self) -> None:
        if self._rank:
            if self._rank.is_open and "group" in self._rank.news:
                with contextlib.suppress(OSError):
                    os.killpg(self._rank.news["group"], signal.SIGKILL)
            self._rank.close()
        self._rank = None

    def _result(self, rank: Channel, deadline: float) -> Json | None:
        if "result" in rank.news:
            return dict(rank.news.pop("result"))
        if "status" in rank.news:
            return {"outcome": "crash", "detail": _describe_status(rank.news["status"])}
        if not rank.is_open:
            return {"outcome": "crash", "detail": "the process is gone, and so is its parent"}
        if time.monotonic() - self._since <= deadline:
            return None
        processes = descendants(rank.news["group"]) if "group" in rank.news else []
        suspended = any(process.state in "Tt" for process in processes[:1])
        detail = f"no answer in {deadline:g} seconds" + ("; the process is suspended" if suspended else "")
        return {"outcome": "hang", "detail": detail, "progress": rank.news.get("progress", 0), "suspended": suspended}

    def _finish(self, step: Json, result: Json) -> None:
        outcome = result["outcome"]
        self.device = result.pop("device", self.device)
        self.steps.append({"name": step["name"], **result})
        if outcome not in step["tolerated"]:
            self.failed = True
            # The rest of the table of features is still worth having, unless the GPU has stopped answering.
            self.queue = [later for later in self.queue if step["feature"] and later["feature"] and outcome != "hang"]
        # After an error HIP may refuse all further work; and a rank that has opened other GPUs holds their memory.
        if step["in_turn"] or (step["feature"] and outcome not in ("ok", "missing")):
            self.dismiss()


def advance_all(gpus: list[Gpu]) -> bool:
    return sum(not gpu.advance() for gpu in gpus) == 0


def settle(loop: Loop, peers: Peers, groups: dict[str, list[Gpu]]) -> None:
    """Waits for this node's part in each named collective, until it is done or a rank has failed it on any node."""

    def over(name: str, gpus: list[Gpu]) -> bool:
        done = advance_all(gpus)
        if any(gpu.failed for gpu in gpus):
            peers.raise_alarm(name)
        return done or peers.seconds_since_alarm(name) > SETTLE_SECONDS

    loop.run_until(lambda: sum(not over(name, gpus) for name, gpus in groups.items()) == 0)
