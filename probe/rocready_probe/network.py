"""Ports, interfaces, and connections that carry lines of JSON."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import select
import socket
import time
from collections.abc import Sequence
from typing import Callable

from . import Json, parse_json
from .loop import Loop

# Where the address is in a struct sockaddr, and its size.
ADDRESS_PLACES: dict[int, tuple[int, int]] = {socket.AF_INET: (4, 4), socket.AF_INET6: (8, 16)}
IFF_RUNNING = 0x40
LONGEST_LINE = 4 << 20
DEEPEST_MESSAGE = 32


def bind(port: int) -> socket.socket:
    """On every address. While it is bound but not listening, the kernel hands its port to nobody who asks
    for a free one, yet torch's store can still take it by number."""
    dual = socket.has_dualstack_ipv6()
    bound = socket.socket(socket.AF_INET6 if dual else socket.AF_INET)
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if dual:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        bound.bind(("", port))
    except OSError:
        bound.close()
        raise
    return bound


class _Entry(ctypes.Structure):
    """The start of a struct ifaddrs."""

    _fields_ = (
        ("next", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("flags", ctypes.c_uint),
        ("address", ctypes.c_void_p),
    )


def addresses(*, running: bool = False) -> list[tuple[str, str]]:
    """Each of this node's addresses after its interface, in the order in which gloo and RCCL search them."""
    libc, first, found = ctypes.CDLL(None), ctypes.c_void_p(), []
    if libc.getifaddrs(ctypes.byref(first)) != 0:
        return []
    at = first.value
    while at:
        entry = _Entry.from_address(at)
        family = ctypes.c_ushort.from_address(entry.address).value if entry.address else 0
        if family in ADDRESS_PLACES and (entry.flags & IFF_RUNNING or not running):
            offset, size = ADDRESS_PLACES[family]
            address = socket.inet_ntop(family, ctypes.string_at(entry.address + offset, size))
            found.append((os.fsdecode(entry.name), address))
        at = entry.next
    libc.freeifaddrs(first)
    return found


def plain(address: str) -> str:
    return address.removeprefix("::ffff:").partition("%")[0]


def is_loopback(address: str) -> bool:
    return address.startswith("127.") or address == "::1"


def interface_of(address: str) -> str | None:
    """The interface that has this address of ours."""
    return "lo" if is_loopback(address) else next((name for name, own in addresses() if own == address), None)


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def is_own(address: str) -> bool:
    """To connect to the wildcard is to connect to oneself."""
    return address in ("0.0.0.0", "::") or interface_of(plain(address)) is not None


def knock(loop: Loop, doors: Sequence[tuple[str, int]], seconds: float) -> list[str | None]:
    """Connects to all of these at once, and returns what went wrong with each."""
    results: list[str | None] = [f"no answer in {seconds:g} seconds"] * len(doors)
    waiting: dict[int, tuple[int, socket.socket]] = {}
    poll = select.poll()

    def all_answered() -> bool:
        for fd, _ in poll.poll(0):
            index, visitor = waiting.pop(fd)
            error = visitor.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            results[index] = os.strerror(error) if error else None
            poll.unregister(fd)
            loop.unwatch(fd)
        return not waiting

    with contextlib.ExitStack() as stack:
        for index, door in enumerate(doors):
            try:
                visitor = stack.enter_context(socket.socket(socket.AF_INET6 if ":" in door[0] else socket.AF_INET))
                visitor.setblocking(False)
                with contextlib.suppress(BlockingIOError):
                    visitor.connect(door)
            except OSError as error:
                results[index] = error.strerror
                continue
            waiting[visitor.fileno()] = index, visitor
            poll.register(visitor, select.POLLOUT)
            loop.watch(visitor.fileno(), lambda: None, select.POLLOUT)
            stack.callback(loop.unwatch, visitor.fileno())
        loop.run_until(all_answered, seconds)
    return results


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, (dict, list)):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in items)


def _parse_message(line: bytes) -> Json:
    message = parse_json(line)
    if not isinstance(message, dict) or _is_deeper(message, DEEPEST_MESSAGE):
        raise ValueError("it is not a message")
    return message


class Link:
    """Never blocks. `receive` is called with each message, and last with None."""

    def __init__(self, loop: Loop, connection: socket.socket, receive: Callable[[Link, Json | None], None]) -> None:
        self.node: int | None = None  # until it has said who it is
        self.address = plain(connection.getsockname()[0])
        self.far_address = plain(connection.getpeername()[0])
        self.heard = time.monotonic()
        self.idle = 0.0  # how long its workload had been silent, when last it said
        self.has_spoken = False
        self.unsent = b""
        self._loop = loop
        self._socket = connection
        self._receive = receive
        self._unread = b""
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        loop.watch(connection.fileno(), self.read)

    @property
    def is_open(self) -> bool:
        return self._socket.fileno() >= 0

    def send(self, message: Json) -> None:
        self.unsent += json.dumps(message).encode() + b"\n"
        self.flush()

    def flush(self) -> None:
        # A broken connection shows when it is read, after all that came before the break.
        with contextlib.suppress(OSError):
            self.unsent = self.unsent[self._socket.send(self.unsent) :] if self.unsent else b""

    def read(self) -> None:
        try:
            data = self._socket.recv(1 << 16)
            self.has_spoken |= bool(data)
            *lines, self._unread = (self._unread + data).split(b"\n")
            messages = [_parse_message(line) for line in lines]
        except BlockingIOError:
            return
        except (OSError, ValueError):
            data, messages = b"", []
        if not data or len(self._unread) > LONGEST_LINE:
            self.close()
        for message in messages:
            self.heard = time.monotonic()
            if self.is_open:
                self._receive(self, message)

    def close(self) -> None:
        if self.is_open:
            self._loop.unwatch(self._socket.fileno())
            self._socket.close()
            self._receive(self, None)
