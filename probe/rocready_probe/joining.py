"""How nodes find each other, and make sure that they have one job."""

from __future__ import annotations

import contextlib
import socket
import time
from typing import Any, Callable

from . import Ending, Json, network
from .log import Log
from .loop import Loop
from .network import Link
from .peers import Peers

CONNECT_SECONDS = 2
RETRY_SECONDS = 0.25


class Hub(Peers):
    def __init__(self, plan: Json, loop: Loop, log: Log) -> None:
        super().__init__(plan, loop, log)
        self._offers: dict[str, dict[int, Any]] = {}
        loop.ticks.append(self._notice_stall)

    def _notice_stall(self) -> None:
        """Often only rank 0 prints, so one node's silence means nothing. Only the hub hears them all."""
        limit = self._plan["timeouts"]["stall"]
        if limit and min([self.idle()] + [link.idle for link in self._members()]) > limit:
            self._loop.end(Ending("stall"))

    def _absent(self) -> list[int]:
        return sorted(set(range(1, self._plan["nodes"])) - {link.node for link in self._members()})

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            self._links.append(Link(self._loop, listener.accept()[0], self._receive))

    def connect(self) -> None:
        if not self._absent():
            return
        try:
            listener = network.bind(self._plan["port"])
            listener.listen(self._plan["nodes"] + 16)
        except OSError as error:
            raise Ending("refused", detail=f"cannot listen on port {self._plan['port']}: {error.strerror}") from None
        listener.setblocking(False)
        self._loop.watch(listener.fileno(), lambda: self._accept(listener))
        limits = self._plan["timeouts"]
        try:
            if not self._loop.run_until(lambda: not self._absent(), limits["stagger"] + limits["join"]):
                raise Ending("missing", nodes=self._absent(), detail="no connection came to node 0")
        finally:
            # Before anyone is released, or their torchrun would reach this listener instead of the store.
            self._loop.unwatch(listener.fileno())
            listener.close()

    def confer(self, name: str, offer: Any, decide: Callable[[dict[int, Any]], Json]) -> Json:
        offers = self._offers.setdefault(name, {})
        offers[0] = offer
        self._loop.run_until(lambda: self._given_up() or all(link.node in offers for link in self._members()))
        news = decide(offers)
        self._send({"meet": name, "news": news})
        return news

    def _objection(self, hello: Json) -> str | None:
        for key, ours in self._shape.items():
            if hello.get(key) != ours:
                return f"node {hello['hello']} was started with {key} = {hello.get(key)}, but node 0 with {ours}"
        return None if hello["hello"] in self._absent() else f"two machines were started as node {hello['hello']}"

    def _handle(self, link: Link, message: Json) -> None:
        if link.node is not None:
            self._offers.setdefault(message["meet"], {})[link.node] = message.get("offer")
        elif not isinstance(message.get("hello"), int):
            link.close()
        elif objection := self._objection(message):
            link.send({"refused": objection})
            self._loop.end(Ending("refused", detail=objection))
        else:
            link.node = message["hello"]
            link.send({"welcome": True})


class Spoke(Peers):
    def __init__(self, plan: Json, loop: Loop, log: Log) -> None:
        super().__init__(plan, loop, log)
        self._news: dict[str, Json] = {}
        self._hub_missed = 0.0  # when it last seemed not to have started

    def _try_hub(self) -> str | None:
        """Returns what went wrong. The hub's name may not resolve yet, so nothing is final."""
        try:
            connection = socket.create_connection((self._plan["master"], self._plan["port"]), CONNECT_SECONDS)
        except (OSError, UnicodeError) as error:
            if isinstance(error, (socket.gaierror, ConnectionRefusedError)):
                self._hub_missed = time.monotonic()
            return getattr(error, "strerror", None) or str(error)
        link = Link(self._loop, connection, self._receive)
        self._links.append(link)
        link.send({"hello": self._node, **self._shape})
        self._loop.run_until(lambda: link.node is not None or not link.is_open, 5 * CONNECT_SECONDS)
        if link.node is not None:
            return None
        link.close()
        return "another program is listening there"

    def connect(self) -> None:
        """A hub that has yet to start gets longer than one behind a firewall, which waiting does not mend."""
        limits = self._plan["timeouts"]
        self._hub_missed = time.monotonic()
        latest_start = self._hub_missed + limits["stagger"]
        while problem := self._try_hub():
            if time.monotonic() > min(self._hub_missed, latest_start) + limits["join"]:
                raise Ending(
                    "missing", nodes=[0], detail=f"{self._plan['master']}, port {self._plan['port']}: {problem}"
                )
            self._loop.sleep(RETRY_SECONDS)

    def confer(self, name: str, offer: Any, _decide: Callable[[dict[int, Any]], Json]) -> Json:
        self._send({"meet": name, "offer": offer})
        self._loop.run_until(lambda: name in self._news or not self._links or self._given_up())
        return self._news.get(name, {})

    def _handle(self, link: Link, message: Json) -> None:
        if link.node is not None:
            self._news[message["meet"]] = message["news"]
        elif "welcome" in message:
            link.node = 0
        elif "refused" in message:
            self._loop.end(Ending("refused", detail=message["refused"]))
