"""How nodes find each other, and make sure that they have one job.

What stands in the way is reported as a `problem`, which src/diagnose/joining_rules.c puts into words.
"""

from __future__ import annotations

import contextlib
import errno
import socket
import time
from typing import Any, Callable

from . import Ending, Json, has_shape, network
from .log import Log
from .loop import Loop
from .network import Link
from .peers import Peers

PROTOCOL = 3  # changes with the meetings that nodes hold, since one that is not held is waited for in vain
CONNECT_SECONDS = 2
GREETING_SECONDS = 10
RETRY_SECONDS = 0.25
REMINDER_SECONDS = 60
# How long node 0 stays to give the reason to nodes that are started a moment later.
REFUSING_SECONDS = 5
MOST_NAMED = 8
MOST_DIFFERENCES = 16
# A node 0 that has yet to boot, or to be given its name, does not explain these.
HOPELESS = ("route", "stranger", "foreign")


class HindranceError(Exception):
    def __init__(self, problem: str, plan: Json, words: str) -> None:
        self.problem = problem
        self.detail = f"{plan['master']}, port {plan['port']}: {words}"


def _shape(plan: Json) -> Json:
    """Nodes that disagree on these would hang in the first collective."""
    shape = {"protocol": PROTOCOL} | {key: plan[key] for key in ("nodes", "gpus", "device")}
    return shape | {"checks": ", ".join(step["name"] for step in plan["checks"]) or "none"}


def _hello(plan: Json) -> Json:
    about = {key: plan[key] for key in ("nonce", "attempt", "terms", "forced")}
    return {"hello": plan["node"], **_shape(plan), **about}


def _differences(ours: Json, theirs: Json) -> Json:
    """Of two nodes' terms, which src/job/terms.h describes."""
    found = {}
    for name in ours["literal"] | theirs["literal"]:
        first, other = ours["literal"].get(name), theirs["literal"].get(name)
        portable = ours["portable"].get(name), theirs["portable"].get(name)
        if all(isinstance(words, list) for words in (first, other, *portable)):
            agreed = {at for at, (one, another) in enumerate(zip(*portable)) if one == another}
            other = [first[at] if at in agreed else word for at, word in enumerate(other)]
        if first != other and portable[0] != portable[1] and True not in portable:
            found[name] = [first, other]
    return dict(list(found.items())[:MOST_DIFFERENCES])


def _dial(plan: Json) -> socket.socket:
    try:
        addresses = network.resolve(plan["master"])
    except (OSError, UnicodeError) as error:
        raise HindranceError("name", plan, getattr(error, "strerror", None) or str(error)) from None
    failures = {}
    for address in addresses:
        try:
            return socket.create_connection((address, plan["port"]), CONNECT_SECONDS)
        except ConnectionRefusedError as error:
            failures["itself" if network.is_own(address) else "closed"] = error.strerror
        except OSError as error:
            # A host that does not answer its neighbours gives EHOSTUNREACH. These others come from our own routes.
            no_route = error.errno in (errno.ENETUNREACH, errno.EINVAL, errno.EACCES, errno.EAFNOSUPPORT)
            failures["route" if no_route else "silent"] = error.strerror or f"no answer in {CONNECT_SECONDS} seconds"
    # Of a name with several addresses, the one that gives most hope counts.
    problem = next(problem for problem in ("closed", "itself", "silent", "route") if problem in failures)
    raise HindranceError(problem, plan, str(failures[problem]))


class Joiner(Peers):
    def __init__(self, plan: Json, loop: Loop, log: Log) -> None:
        super().__init__(plan, loop, log)
        self._began = time.monotonic()
        self._next_remark: dict[str, float] = {}

    def _remark(self, problem: str, detail: str) -> None:
        """Ever less often, since a pull can take hours."""
        waited = time.monotonic() - self._began
        if waited > self._next_remark.get(problem, self._plan["timeouts"]["quiet"]):
            self._next_remark[problem] = waited + max(waited, REMINDER_SECONDS)
            self._log.evidence(self._node, {"type": "hindrance", "problem": problem, "detail": detail, "interim": True})

    def _persist(self, attempt: Callable[[], None]) -> None:
        """Raises the last hindrance if the time to join runs out. Time for a platform to start node 0 is added to that
        only while it seems not to have started, and not for a firewall, which waiting does not mend."""
        limits = self._plan["timeouts"]
        start = unstarted = hoped = time.monotonic()
        while True:
            try:
                return attempt()
            except HindranceError as error:
                now = time.monotonic()
                unstarted = now if error.problem in ("closed", "itself", "name") else unstarted
                hoped = hoped if error.problem in HOPELESS else now
                if limits["hopeless"] and now - hoped > limits["hopeless"]:
                    raise Ending("refused", problem=error.problem, detail=error.detail) from None
                if now > min(unstarted, start + limits["stagger"]) + limits["join"]:
                    raise
                self._remark(error.problem, error.detail)
            self._loop.sleep(RETRY_SECONDS)

    def _greet(self, links: list[Link], receive: Callable[[Link, Json | None], None]) -> None:
        """Once node 0 has given its welcome, the link is in `links`, and `receive` is given what follows."""
        answers: list[Json] = []

        def listen(link: Link, message: Json | None) -> None:
            if link.node is not None:
                receive(link, message)
                return
            answers.append(message or {})
            if answers[-1].get("welcome") == PROTOCOL:
                link.node = 0
                links.append(link)

        try:
            link = Link(self._loop, _dial(self._plan), listen)
        except OSError as error:
            raise HindranceError("closed", self._plan, str(error.strerror)) from None
        link.send(_hello(self._plan))
        self._loop.ticks.append(link.flush)
        try:
            self._loop.run_until(lambda: answers, GREETING_SECONDS)
        finally:
            self._loop.ticks.remove(link.flush)
        if link.node is not None:
            return
        hung_up = not link.is_open and not link.has_spoken
        link.close()
        if has_shape(answers[0], {"account": dict}):
            raise Ending("refused", **{key: told for key, told in answers[0]["account"].items() if key != "reason"})
        if "welcome" in answers[0] or "refused" in answers[0]:
            raise Ending("refused", problem="version")
        if hung_up:  # as a port forwarder does, while nothing listens behind it
            raise HindranceError("closed", self._plan, "the connection was closed without an answer")
        raise HindranceError("stranger", self._plan, "something answers there, but not as this job's node 0")


class Hub(Joiner):
    def __init__(self, plan: Json, loop: Loop, log: Log) -> None:
        super().__init__(plan, loop, log)
        self._offers: dict[str, dict[int, Any]] = {}
        self._greeted = 0
        self._refusal: Json | None = None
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

    def _reach_self(self) -> None:
        """An address that is not this machine's may yet be forwarded to it."""
        with contextlib.suppress(OSError, UnicodeError):
            if self._refusal or any(map(network.is_own, network.resolve(self._plan["master"]))):
                return
        try:
            self._greet([], lambda _link, _message: None)
        except HindranceError as error:
            own = [address for name, address in network.addresses() if name != "lo" and address[:5] != "fe80:"]
            error.detail += f"\nthis machine has {', '.join(own) or 'no address'}"
            error.problem = "name" if error.problem == "name" else "foreign"
            raise

    def _check_address(self) -> None:
        """Node 0's own ranks go to the master's address too."""
        needed = self._plan["needs_address"] and not self._plan["forced"]
        try:
            if needed:
                self._persist(self._reach_self)
            else:
                self._reach_self()
        except HindranceError as error:
            account = {"problem": error.problem, "detail": error.detail}
            if needed:
                raise Ending("refused", **account) from None
            self._log.evidence(0, {"type": "hindrance", **account, "interim": True})

    def _all_have_come(self) -> bool:
        absent = self._absent()
        if absent:
            named = ", ".join(f"node {node}" for node in absent[:MOST_NAMED]) + (
                " and more" * (len(absent) > MOST_NAMED)
            )
            self._remark("absent", f"nothing has come to port {self._plan['port']} from {named}")
        return bool(self._refusal) or not absent

    def _gather(self) -> None:
        limits = self._plan["timeouts"]
        if self._plan["terms"]:  # by hand. A platform knows its own addresses, though its DNS may not yet
            self._check_address()
        if not self._loop.run_until(self._all_have_come, limits["stagger"] + limits["join"]):
            raise Ending("missing", nodes=self._absent(), detail="no connection came to node 0")
        if self._refusal:
            self._loop.run_until(lambda: self._greeted >= self._plan["nodes"] - 1, REFUSING_SECONDS)
            raise Ending("refused", **self._refusal)

    def connect(self) -> None:
        if not self._absent():
            return
        try:
            listener = network.bind(self._plan["port"])
            listener.listen(self._plan["nodes"] + 16)
        except OSError as error:
            detail = f"cannot listen on port {self._plan['port']}: {error.strerror}"
            raise Ending("refused", problem="taken", detail=detail) from None
        listener.setblocking(False)
        self._loop.watch(listener.fileno(), lambda: self._accept(listener))
        try:
            self._gather()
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

    def _objection(self, hello: Json) -> Json | None:
        node, terms = hello["hello"], self._plan["terms"]
        if hello.get("protocol") != PROTOCOL:
            return {"problem": "version"}
        for key, value in _shape(self._plan).items():
            if hello.get(key) != value:
                return {"detail": f"node {node} was started with {key} = {hello.get(key)}, but node 0 with {value}"}
        if node not in self._absent():
            return {"detail": f"two machines were started as node {node}"}
        differences = _differences(terms, hello["terms"]) if terms else {}
        account = {"problem": "job", "nodes": [node], "differences": differences}
        if differences and (self._plan["forced"] or hello.get("forced")):
            self.report({"type": "hindrance", **account})
            return None
        return account if differences else None

    def _is_stray(self, hello: Json) -> bool:
        """A platform gives all nodes one plan, so a node with another is not this job's, and must not end it."""
        if self._plan["terms"]:
            terms = {"literal": dict, "portable": dict} if hello.get("protocol") == PROTOCOL else dict
            return "protocol" in hello and not has_shape(hello, {"terms": terms})
        return any(hello.get(key) != self._plan[key] for key in ("nonce", "attempt"))

    def _handle(self, link: Link, message: Json) -> None:
        if link.node is not None:
            self._offers.setdefault(message["meet"], {})[link.node] = message.get("offer")
        elif not isinstance(message.get("hello"), int) or self._is_stray(message):
            link.send({"stray": True})
            link.close()
        elif message["hello"] == 0 and message.get("nonce") == self._plan["nonce"]:  # from _check_address()
            link.send({"welcome": PROTOCOL})
            link.close()
        elif refusal := self._refusal or self._objection(message):
            self._greeted += 1
            self._refusal = refusal
            # An older node can read only `refused`.
            link.send({"refused": "the nodes have different versions of rocready", "account": refusal})
        else:
            self._greeted += 1
            link.node = message["hello"]
            link.send({"welcome": PROTOCOL})


class Spoke(Joiner):
    def __init__(self, plan: Json, loop: Loop, log: Log) -> None:
        super().__init__(plan, loop, log)
        self._news: dict[str, Json] = {}

    def connect(self) -> None:
        try:
            self._persist(lambda: self._greet(self._links, self._receive))
        except HindranceError as error:
            raise Ending("missing", nodes=[0], problem=error.problem, detail=error.detail) from None

    def confer(self, name: str, offer: Any, _decide: Callable[[dict[int, Any]], Json]) -> Json:
        self._send({"meet": name, "offer": offer})
        self._loop.run_until(lambda: name in self._news or not self._links or self._given_up())
        return self._news.get(name, {})

    def _handle(self, _link: Link, message: Json) -> None:
        self._news[message["meet"]] = message["news"]
