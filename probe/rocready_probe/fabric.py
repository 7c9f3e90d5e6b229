"""Which interface, RDMA ports and GID this node's ranks should use. What the user or the site has set stands.

It imports nothing of the probe's, since a dry run executes it alone: `fabric.py ROOT NODE MASTER` prints the choice.
How RCCL reads each variable is from its src/transport/net_ib.cc, src/misc/socket.cc and src/misc/param.cc.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import sys
from collections.abc import Mapping
from typing import Callable, NamedTuple

DEVICES = "/sys/class/infiniband"
# With any of these, RCCL has been told how to find its GID.
GID_SETTINGS = ("NCCL_IB_GID_INDEX", "NCCL_IB_ADDR_RANGE", "NCCL_IB_ADDR_FAMILY", "NCCL_IB_ROCE_VERSION_NUM")
MAPPED = "0" * 20 + "ffff"  # how the GID of an IPv4 address starts
# The kinds of RoCE v2 entry, best first. A link-local address crosses no router.
IPV4, IPV6, LINK_LOCAL, NO_GID = range(4)


class Port(NamedTuple):
    device: str
    number: str
    name: str  # as NCCL_IB_HCA spells it
    roce: bool
    gigabits: float
    kind: int  # of its best GIDs
    gids: dict[int, str]  # their indexes, each with its interface
    switch: str


class Choice(NamedTuple):
    variables: dict[str, str]
    notes: list[str]


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
        return file.read(1 << 20).strip()
    return ""


def _list(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return sorted(os.listdir(folder), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))
    return []


def settings(root: str = "") -> dict[str, str]:
    """The variables that RCCL will see. Clouds keep theirs in its files, which a variable of ours would outrank."""
    found = dict(os.environ)
    for path in (found.get("NCCL_CONF_FILE", ""), os.path.expanduser("~/.rccl.conf"), "/etc/rccl.conf"):
        for name, _, value in (line.partition("=") for line in _read(root + path).splitlines()):
            if value and name.startswith("NCCL_"):
                found.setdefault(name, value)
    return found


def allows(names: str, name: str, port: str = "") -> bool:
    """RCCL's lists: NAME or NAME:PORT, taken as prefixes. A leading ^ excludes them, and = makes them exact."""
    exact = names.removeprefix("^").startswith("=")
    entries = [entry.partition(":") for entry in names.lstrip("^=").split(",") if entry]
    listed = any(
        (name == start if exact else name.startswith(start)) and (not port or number in ("", port))
        for start, _, number in entries
    )
    return not entries or listed != names.startswith("^")


def _route(root: str, address: str) -> tuple[str, bool]:
    """The interface by which the main table reaches an IPv4 address, and whether that is only the default route."""
    routes = []
    for fields in map(str.split, _read(root + "/proc/net/route").splitlines()):
        with contextlib.suppress(OSError, ValueError, IndexError):
            mask = int(fields[7], 16)
            if int.from_bytes(socket.inet_pton(socket.AF_INET, address), "little") & mask == int(fields[1], 16):
                routes.append((-mask, int(fields[6]), fields[0]))
    return (min(routes)[2].strip("*"), min(routes)[0] == 0) if routes else ("", False)


def _switch(device: str) -> str:
    """Devices whose paths start at one root port have a switch between them."""
    path = re.findall(r"/([0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.\d)", os.path.realpath(device))
    return path[0] if len(path) > 1 else ""


def _best_gids(folder: str) -> tuple[int, dict[int, str]]:
    kinds = {}
    for index in filter(str.isdecimal, _list(folder + "/gid_attrs/types")):
        is_v2 = _read(f"{folder}/gid_attrs/types/{index}") == "RoCE v2"
        gid = _read(f"{folder}/gids/{index}").replace(":", "") if is_v2 else ""
        if gid.startswith(MAPPED):
            kinds[int(index)] = LINK_LOCAL if gid.startswith(MAPPED + "a9fe") else IPV4
        elif gid.removeprefix("fe80").strip("0"):
            kinds[int(index)] = LINK_LOCAL if gid.startswith("fe80") else IPV6
    best = min(kinds.values(), default=NO_GID)
    return best, {index: _read(f"{folder}/gid_attrs/ndevs/{index}") for index in kinds if kinds[index] == best}


def _can_open(root: str, device: str) -> bool:
    """A container sees all of the host's adapters in sysfs, whichever of them it was given."""
    verbs = root + "/sys/class/infiniband_verbs"
    nodes = [name for name in _list(verbs) if _read(f"{verbs}/{name}/ibdev") == device]
    nodes = nodes or _list(f"{root}{DEVICES}/{device}/device/infiniband_verbs")
    return all(os.access(f"{root}/dev/infiniband/{name}", os.R_OK | os.W_OK) for name in nodes or [""])


def _active_ports(root: str) -> list[Port]:
    ports = []
    for device in filter(re.compile(r"[\w.-]+").fullmatch, _list(root + DEVICES)):
        numbers = _list(f"{root}{DEVICES}/{device}/ports")
        for number in filter(str.isdecimal, numbers):
            folder = f"{root}{DEVICES}/{device}/ports/{number}"
            layer = _read(folder + "/link_layer")
            if not _read(folder + "/state").endswith(": ACTIVE") or layer not in ("Ethernet", "InfiniBand"):
                continue
            rate = re.match(r"\d+(\.\d+)?", _read(folder + "/rate"))
            kind, gids = _best_gids(folder) if layer == "Ethernet" else (IPV4, {})
            ports.append(
                Port(
                    device,
                    number,
                    name=f"{device}:{number}" if len(numbers) > 1 else device,
                    roce=layer == "Ethernet",
                    gigabits=float(rate[0]) if rate else 1,
                    kind=kind,
                    gids=gids,
                    switch=_switch(f"{root}{DEVICES}/{device}/device"),
                )
            )
    return ports


def _bandwidth(ports: list[Port], test: Callable[[Port], object]) -> float:
    return sum(port.gigabits for port in ports if test(port))


def _choose_ports(root: str, given: Mapping[str, str], notes: list[str]) -> list[Port]:
    """Those of the GPUs' own network. None, where it cannot be told from the machine's others."""
    ports = _active_ports(root)
    if "NCCL_IB_HCA" in given:
        named = [port for port in ports if allows(given["NCCL_IB_HCA"], port.device, port.number)]
        return [port for port in named if _can_open(root, port.device)]

    def keep(test: Callable[[Port], object], why_not: str) -> None:
        if left_out := [port.name for port in ports if not test(port)]:
            notes.append(f"left out {', '.join(left_out)}: {why_not}")
        ports[:] = filter(test, ports)

    def give_up(why: str) -> list[Port]:
        notes.append(f"RCCL chooses among {', '.join(port.name for port in ports)}: {why}")
        return []

    keep(lambda port: _can_open(root, port.device), "cannot be opened from here")
    pci = root + "/sys/bus/pci/devices/"
    gpus = [_switch(pci + name) for name in _list(pci) if "DRIVER=amdgpu" in _read(pci + name + "/uevent")]
    switches = set(gpus) - {""}
    # Adapters whose ports are down count here: they still show how the machine was built.
    served = {_switch(f"{root}{DEVICES}/{device}/device") for device in _list(root + DEVICES)}
    if switches <= served and 2 * _bandwidth(ports, lambda port: port.switch in switches) >= _bandwidth(ports, bool):
        keep(lambda port: port.switch in switches, "not on a GPU's PCIe switch")
    if not ports:
        return []

    rates = [port.gigabits for port in ports]
    usual = max(rates, key=lambda rate: (rate * rates.count(rate), rates.count(rate)))
    # Every port that is up has a link-local GID, even one that nobody has given an address.
    unaddressed = _bandwidth(ports, lambda port: port.kind >= LINK_LOCAL and port.gigabits >= usual)
    if unaddressed > _bandwidth(ports, lambda port: port.kind < LINK_LOCAL):
        return give_up("too few have an IP address for RoCE v2")
    keep(lambda port: port.kind < LINK_LOCAL, "no IP address for RoCE v2")
    if any(port.gigabits >= usual for port in ports):
        # A GPU's own port that has trained slow may be its only way to its rail.
        lacking = switches - {port.switch for port in ports if port.gigabits >= usual} if switches <= served else set()
        keep(lambda port: port.gigabits >= usual or port.switch in lacking, f"slower than {usual:g} Gb/s")

    outward = _route(root, "0.0.0.0")[0]
    if outward and sum(outward not in port.gids.values() for port in ports) >= max(len(gpus), 1):
        keep(lambda port: outward not in port.gids.values(), "has the default route, and the GPUs have enough others")

    roce, infiniband = _bandwidth(ports, lambda port: port.roce), _bandwidth(ports, lambda port: not port.roce)
    if max(roce, infiniband) < 2 * min(roce, infiniband):
        return give_up("some are InfiniBand and some RoCE, so name one kind in NCCL_IB_HCA")
    keep(lambda port: port.roce == (roce > infiniband), f"the rest are {'RoCE' if roce > infiniband else 'InfiniBand'}")
    return ports


def _own_gids(port: Port, interface: str | None, root: str) -> set[int]:
    """A port has entries for each of its VLANs, and for other containers. Empty if it is not clear which is meant."""
    here = set(re.findall(r"(\S+):", _read(root + "/proc/net/dev")))
    names = set(port.gids.values())
    names = names & {interface} or names & here or names
    return {index for index, name in port.gids.items() if {name} == names}


def _choose_gid(ports: list[Port], interface: str | None, root: str, choice: Choice) -> None:
    """One index serves all ports. Where none suits them all, RCCL finds each port's own if it is given none."""
    if not ports or any(port.kind >= LINK_LOCAL for port in ports):
        return
    common = set.intersection(*(_own_gids(port, interface, root) for port in ports))
    if common and len({port.kind for port in ports}) == 1:
        choice.variables["NCCL_IB_GID_INDEX"] = str(min(common))
        return
    places = ", ".join(f"{port.name} has {' and '.join(map(str, port.gids))}" for port in ports)
    choice.notes.append(f"RCCL finds each port's GID, since no one index is clearly right: {places}")
    if all(port.kind == IPV6 for port in ports):
        choice.variables["NCCL_IB_ADDR_FAMILY"] = "AF_INET6"


def choose(given: Mapping[str, str], interface: str | None, root: str = "") -> Choice:
    """`interface` is the one by which this node reaches the others."""
    choice = Choice({}, [])
    if interface:  # without the =, RCCL takes eth1 for eth10 too
        choice.variables.update(NCCL_SOCKET_IFNAME="=" + interface, GLOO_SOCKET_IFNAME=interface)
    if given.get("NCCL_IB_DISABLE", "") in ("", "0") and (ports := _choose_ports(root, given, choice.notes)):
        choice.variables["NCCL_IB_HCA"] = "=" + ",".join(port.name for port in ports)
        if not any(name in given for name in GID_SETTINGS):
            _choose_gid([port for port in ports if port.roce], interface, root, choice)
    return Choice({name: value for name, value in choice.variables.items() if name not in given}, choice.notes)


def _foresee(root: str, node: str, master: str) -> Choice:
    """With no connection to learn from, the routes must do. Node 0's own address is on none but its own network's."""
    interface, by_default = _route(root, master)
    unknown = master.startswith("127.") or (by_default and node == "0")
    return choose(settings(root), None if unknown else interface, root)


if __name__ == "__main__":
    print(json.dumps(_foresee(*sys.argv[1:])._asdict()))
