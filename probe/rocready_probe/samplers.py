"""Reading the GPUs' sensors and the workload's memory, again and again.

A read of a hung GPU's file, or of the memory map of a process that is stuck on one, may never return. So each
device, and the host, is read by a process of its own, which writes lines of JSON to a pipe.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import time
from typing import Callable, NoReturn

from . import Json
from .tree import Helper, Process, descendants

KFD_NODES = "/sys/class/kfd/kfd/topology/nodes"
PCI_DEVICES = "/sys/bus/pci/devices"
# Set for a service's checks, whose memory is not the workload's.
CHECK_VARIABLE = "ROCREADY_CHECK"
# A sampler slows down rather than take more of a core than this, over that long.
LARGEST_SHARE = 0.01
BURST_SECONDS = 30
STEADY_SHARE = 0.01
STALE_SECONDS = 30


def read_text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(1 << 13).decode(errors="replace")
    except OSError:
        return ""


def _is_number(text: str) -> bool:
    """Of the kernel's, which have 64 bits at most."""
    return text.isdecimal() and len(text) <= 20


def _numbers(path: str) -> dict[str, int]:
    """Of lines like "simd_count 4" and "Pss: 268 kB"."""
    lines = (line.split() for line in read_text(path).splitlines())
    return {words[0]: int(words[1]) for words in lines if len(words) > 1 and _is_number(words[1])}


def _repeat(pipe: int, device: str | None, sample: Callable[[], Json]) -> NoReturn:
    """Once a second, until nobody reads the pipe."""
    first = time.monotonic()
    paid_until = first - BURST_SECONDS
    while True:
        before, at = time.process_time(), time.monotonic()
        os.write(pipe, json.dumps([device, at, sample()]).encode() + b"\n")
        paid_until = max(paid_until, at - BURST_SECONDS) + (time.process_time() - before) / LARGEST_SHARE
        time.sleep(max(0, paid_until - time.monotonic()))
        time.sleep(1 - (time.monotonic() - first) % 1)


def _address(domain: int, location: int) -> str:
    """A location's last three bits are a PCI function on a virtual GPU, but a partition's number on a divided one."""
    slot = f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 31:02x}"
    function = f"{slot}.{location & 7}"
    return function if "DRIVER=amdgpu" in read_text(f"{PCI_DEVICES}/{function}/uevent").split() else f"{slot}.0"


def open_devices() -> set[str]:
    """The PCI addresses of the GPUs that this node may use. A container's sysfs lists the host's others too."""
    found = set()
    for path in glob.glob(KFD_NODES + "/*/properties"):
        node = _numbers(path)
        if node.get("simd_count") and os.path.exists(f"/dev/dri/renderD{node.get('drm_render_minor')}"):
            found.add(_address(node.get("domain", 0), node.get("location_id", 0)))
    return found


def _sensor(folder: str, column: Json) -> int | None:
    if column["wakes"] and read_text(folder + "/power/runtime_status").strip() in ("suspended", "suspending"):
        return None
    for path in column["paths"]:
        text = read_text(path).strip()
        if _is_number(text) and int(text) <= column["most"]:
            return int(text)
    return None


def _watch_device(pipe: int, address: str, planned: list[Json]) -> NoReturn:
    folder = f"{PCI_DEVICES}/{address}"
    columns: list[Json] = [
        column | {"paths": [path for name in column["files"] for path in glob.glob(f"{folder}/{name}")]}
        for column in planned
    ]
    _repeat(pipe, address, lambda: {column["name"]: _sensor(folder, column) for column in columns})


def watch_gpus(pipe: int, plan: Json) -> int:
    for address in plan["devices"] or open_devices():
        Helper(_watch_device, pipe, address, plan["gpu_columns"])
    return 0


def _bytes(process: Process, file: str, key: str) -> int:
    return 1024 * _numbers(f"/proc/{process.pid}/{file}").get(key, 0)


def _is_workload(process: Process) -> bool:
    with contextlib.suppress(OSError):
        # The supervisor's own helpers stay in its session.
        return os.getsid(process.pid) != os.getsid(0) and not process.variable(CHECK_VARIABLE)
    return False


class HostMemory:
    """Each process's share of the pages that it maps, so that ranks and their loaders add up to what they use.

    The kernel walks every page to say that, so it is asked again only once the cheap figure has moved.
    """

    def __init__(self, supervisor: int) -> None:
        self._supervisor = supervisor
        # A large node has thousands of processes, and one that is not ours now never will be.
        self._strangers = set(os.listdir("/proc"))
        self._strangers -= {str(process.pid) for process in descendants(supervisor)}
        self._resident = self._shares = 0
        self._walked = 0.0

    def sample(self) -> Json:
        self._strangers &= set(os.listdir("/proc"))  # a number that is free may become ours
        processes = filter(_is_workload, descendants(self._supervisor, self._strangers))
        sizes = {process: _bytes(process, "status", "VmRSS:") for process in processes}
        resident = sum(sizes.values())
        if abs(resident - self._resident) > resident * STEADY_SHARE or time.monotonic() - self._walked > STALE_SECONDS:
            self._shares = sum(_bytes(process, "smaps_rollup", "Pss:") or size for process, size in sizes.items())
            self._resident, self._walked = resident, time.monotonic()
        return {"memory": self._shares or None}


def watch_host(pipe: int, supervisor: int) -> NoReturn:
    _repeat(pipe, None, HostMemory(supervisor).sample)
