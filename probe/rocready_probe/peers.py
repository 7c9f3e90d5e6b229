"""How the nodes' supervisors keep in step. Each of the others has one connection to node 0, the hub.

They meet over a plain socket, not torch's store, which hangs when a node is late or has failed. A job of one
node is a hub with nobody to wait for. joining.py has the two kinds.
"""

from __future__ import annotations

import abc
import os
import socket
import time
from typing import Any, Callable

from . import Ending, Json, has_shape, network
from .log import Log
from .loop import Loop
from .network import Link

PING_SECONDS = 1
FAREWELL_SECONDS = 2
# These end the job for all nodes alike. Of any other ending, the rest learn only whose it was.
SHARED_REASONS = ("missing", "lost", "refused", "stall")
KINDS = ("meet", "idle", "alarm", "evidence", "abort")


class Peers(abc.ABC):
    def __init__(self, plan: Json, loop: Loop, log: Log) -> None:
        self.idle: Callable[[], float] = lambda: 0.0  # how long this node's workload has been silent
        self.variables = {"GLOO_SOCKET_IFNAME": "lo"}  # for the ranks; paths.py chooses those of several nodes
        self._plan = plan
        self._loop = loop
        self._log = log
        self._node: int = plan["node"]
        self._links: list[Link] = []
        self._unshared: list[Json] = []
        self._alarms: dict[str, float] = {}
        self._joined = False
        self._pinged = time.monotonic()
        self._reserved: list[socket.socket] = []
        loop.ticks.append(self._tick)

    @abc.abstractmethod
    def confer(self, name: str, offer: Any, decide: Callable[[dict[int, Any]], Json]) -> Json:
        """Waits for all nodes to get this far, and returns what the hub decides from each node's offer."""

    @abc.abstractmethod
    def connect(self) -> None:
        """Makes this node's connections, within the plan's time to join."""

    @abc.abstractmethod
    def _handle(self, link: Link, message: Json) -> None:
        """Takes a greeting, or word of a meeting."""

    def meet(self, name: str, **news: Any) -> Json:
        """A meeting at which the hub passes on its `news`."""
        return self.confer(name, None, lambda _offers: news)

    def any(self, name: str, claim: bool) -> bool:
        """A meeting at which all learn whether any node makes the claim."""
        return bool(self.confer(name, claim, lambda claims: {"any": any(claims.values())})["any"])

    def join(self) -> None:
        self.connect()
        self.meet("join")
        self._joined = True
        self._share()

    def meet_for_port(self, name: str, port: int | None = None) -> int:
        """A meeting at which the hub names a port of its own: `port`, or a free one."""
        if not port and self._node == 0:
            port = self.reserve_port()
        return int(self.meet(name, port=port)["port"])

    def reserve_port(self) -> int:
        self._reserved.append(network.bind(0))
        return int(self._reserved[-1].getsockname()[1])

    def nearest_link(self) -> Link:
        """One to another machine, if there is any."""
        return min(self._members(), key=lambda link: network.is_loopback(link.address))

    def address(self) -> str | None:
        """Where the others can reach this node. None if that is where they reach node 0."""
        address = self._links[0].address if self._node and self._links else None
        return None if not address or network.is_loopback(address) else address

    def raise_alarm(self, name: str, but: Link | None = None) -> None:
        """Tells every node, without waiting, that a collective has failed."""
        if name not in self._alarms:
            self._alarms[name] = time.monotonic()
            self._send({"alarm": name}, but)

    def seconds_since_alarm(self, name: str) -> float:
        return time.monotonic() - self._alarms[name] if name in self._alarms else 0

    def free_ports(self) -> None:
        while self._reserved:
            self._reserved.pop().close()

    def environment(self) -> dict[str, str]:
        return self.variables | dict(os.environ)

    def report(self, message: Json) -> None:
        """Logs evidence. Where each node has a log of its own, the others log it too."""
        message = self._log.clean(message)
        self._log.evidence(self._node, message)
        if self._plan["share_evidence"]:
            self._unshared.append(message)
            self._share()

    def announce(self, ending: Ending) -> None:
        if ending.reason in SHARED_REASONS:
            self._send({"abort": {"reason": ending.reason, **ending.details}})
        elif ending.reason != "peer":
            cause = self._log.clean({"reason": ending.reason, **ending.details})
            self._send({"abort": {"reason": "peer", "nodes": [self._node], "cause": cause}})

    def leave(self) -> None:
        """Waits for the others' last evidence, so that each node knows how the whole job ended."""
        if self._joined:
            self.meet("end")
        self._loop.run_until(lambda: not any(link.unsent for link in self._links), FAREWELL_SECONDS)

    def _members(self) -> list[Link]:
        return [link for link in self._links if link.node is not None]

    def _send(self, message: Json, but: Link | None = None) -> None:
        for link in self._members():
            if link is not but:
                link.send(message)

    def _share(self) -> None:
        while self._joined and self._unshared:
            self._send({"evidence": self._unshared.pop(0), "node": self._node})

    def _given_up(self) -> bool:
        return self._loop.winding_down and self._loop.impatient

    def _tick(self) -> None:
        now = time.monotonic()
        for link in list(self._links):
            link.flush()
            if now - link.heard > self._plan["timeouts"]["peer"]:
                link.read()  # it may be this node that was held up
            if now - link.heard > self._plan["timeouts"]["peer"]:
                self._lose(link, f"nothing came from it for {now - link.heard:.0f} seconds")
                link.close()
        if now - self._pinged > PING_SECONDS:
            self._pinged = now
            self._send({"idle": self.idle()})

    def _lose(self, link: Link, detail: str) -> None:
        if link.node is not None:
            self._loop.end(Ending("lost", nodes=[link.node], detail=detail))

    def _receive(self, link: Link, message: Json | None) -> None:
        if message is None:
            self._links.remove(link)
            self._lose(link, "its connection closed")
        elif link.node is None or has_shape(message, {"meet": str} | ({"news": dict} if self._node else {})):
            self._handle(link, message)
        elif has_shape(message, {"idle": (int, float)}):
            link.idle = message["idle"]
        elif has_shape(message, {"alarm": str}):
            self.raise_alarm(message["alarm"], but=link)
        elif has_shape(message, {"evidence": {"type": str}, "node": int}):
            self._log.evidence(message["node"], message["evidence"])
            self._send(message, but=link)
        elif has_shape(message, {"abort": {"reason": str}}):
            details = dict(message["abort"])
            self._loop.end(Ending(details.pop("reason"), **details))
            self._send(message, but=link)
        elif message.keys() & KINDS:
            self._lose(link, "what it sent makes no sense")
            link.close()
