"""Once the nodes have met: the network that their ranks will use, and proof that it is open both ways.

gloo, RCCL and the checks' store listen on ports that the kernel picks. If those are closed they wait for half an hour.
"""

from __future__ import annotations

import contextlib
import socket
import time

from . import Ending, Json, fabric, network
from .loop import Loop
from .peers import Peers

# Time for a connection's first packet to be sent three times.
KNOCK_SECONDS = 5
KNOCKS_AT_ONCE = 128
RETRY_SECONDS = 0.5
MOST_NAMED = 4


def _choose(peers: Peers) -> dict[str, str]:
    """Returns all that the ranks will see."""
    address = peers.nearest_link().address
    interface = network.interface_of(address)
    if interface == "lo" and not network.is_loopback(address):  # a routed address there, which no name selects
        interface = None
    hubs = peers.meet("interface", interface=interface)["interface"]
    if network.is_loopback(address):  # this is node 0's machine, and other nodes may be elsewhere
        interface = hubs
    given = fabric.settings()
    choice = fabric.choose(given, interface)
    families = {":" in own for name, own in network.addresses() if name == interface}
    # RCCL takes an interface's IPv4 address first, but only the other is known to lead anywhere.
    if ":" in address and interface != "lo" and False in families and "NCCL_SOCKET_IFNAME" not in given:
        choice.variables["NCCL_SOCKET_FAMILY"] = given.get("NCCL_SOCKET_FAMILY", "AF_INET6")
    peers.variables = choice.variables
    peers.report({"type": "network", **choice._asdict()})
    return given | choice.variables


def _offered_address(variable: str, settings: dict[str, str]) -> str | None:
    """The one that the library will tell the other ranks."""
    names, family = settings[variable], settings.get("NCCL_SOCKET_FAMILY")
    # Newer versions of NCCL pass over an interface with no carrier, so those come last.
    for name, address in network.addresses(running=variable == "NCCL_SOCKET_IFNAME") + network.addresses():
        if variable == "GLOO_SOCKET_IFNAME":
            if name == names.partition(",")[0]:
                return address
        elif fabric.allows(names, name) and family != ("AF_INET" if ":" in address else "AF_INET6"):
            return address
    return None


def _doors(plan: Json, peers: Peers, settings: dict[str, str], port: int) -> list[Json]:
    """Where the others must be able to reach this node."""
    variables = ["GLOO_SOCKET_IFNAME"] if plan["device"] == "cpu" or plan.get("swift") else []
    variables += ["NCCL_SOCKET_IFNAME"] if plan["device"] == "cuda" else []
    doors = {}
    for variable in (name for name in variables if len(settings.get(name, "")) > 1):
        address = _offered_address(variable, settings)
        setting = None if address == peers.nearest_link().address else f"{variable}={settings[variable]}"
        if not (address or "").startswith("fe80:"):  # it means nothing to a node that does not know the link
            doors[address] = {"node": plan["node"], "address": address, "port": port, "setting": setting}
    return list(doors.values())


def _try(node: int, loop: Loop, doors: list[Json]) -> list[Json]:
    """Returns the first few that are closed, each with an account of it."""
    closed = [
        door | {"detail": f"on node {door['node']}, {door['setting']} names no interface that has an address"}
        for door in doors
        if not door["address"]
    ]
    doors = [door for door in doors if door["address"]]
    while doors and not closed:
        some, doors = doors[:KNOCKS_AT_ONCE], doors[KNOCKS_AT_ONCE:]
        errors = network.knock(loop, [(door["address"], door["port"]) for door in some], KNOCK_SECONDS)
        for door, error in zip(some, errors):
            why = f" (from its {door['setting']})" if door["setting"] else ""
            place = f"node {door['node']} at {door['address']}{why}, port {door['port']}"
            closed += [door | {"detail": f"node {node} cannot reach {place}: {error}"}] if error else []
    return closed[:MOST_NAMED]


def _turn_away(listener: socket.socket) -> None:
    with contextlib.suppress(OSError):
        listener.accept()[0].close()


def _find_closed(plan: Json, loop: Loop, peers: Peers, settings: dict[str, str], port: int) -> Json:
    """Node 0 tries every other node, and each of them tries node 0."""
    doors: list[Json] = []

    def exchange(offers: dict[int, list[Json]]) -> Json:
        doors.extend(door for node in sorted(offers) if node for door in offers[node])
        return {"doors": offers[0], "port": port}

    def collect(offers: dict[int, Json]) -> Json:
        closed = [door for node in sorted(offers) for door in offers[node]["closed"]]
        return {"closed": closed[:MOST_NAMED], "forced": any(offer["forced"] for offer in offers.values())}

    hub = peers.confer("doors", _doors(plan, peers, settings, port), exchange)
    if plan["node"]:
        store = {"node": 0, "address": peers.nearest_link().far_address, "port": hub["port"], "setting": None}
        doors = hub["doors"]
        if plan["checks"] and store not in doors and not store["address"].startswith("fe80:"):
            doors.append(store)
    deadline = time.monotonic() + plan["timeouts"]["policy"]
    while (closed := _try(plan["node"], loop, doors)) and time.monotonic() < deadline:
        loop.sleep(RETRY_SECONDS)
    return peers.confer("knocked", {"closed": closed, "forced": plan["forced"]}, collect)


def settle_paths(plan: Json, loop: Loop, peers: Peers) -> None:
    settings = _choose(peers)
    with network.bind(0) as listener:
        listener.listen(2 * plan["nodes"] + 16)
        listener.setblocking(False)
        loop.watch(listener.fileno(), lambda: _turn_away(listener))
        try:
            found = _find_closed(plan, loop, peers, settings, listener.getsockname()[1])
        finally:
            loop.unwatch(listener.fileno())
    if not (closed := found["closed"]):
        return
    problem = "interface" if any(door["setting"] for door in closed) else "ports"
    account = {"problem": problem, "detail": "\n".join(door["detail"] for door in closed)}
    if plan["needs_ports"] and not found["forced"]:
        raise Ending("refused", **account)
    if plan["node"] == 0:
        peers.report({"type": "hindrance", **account})
