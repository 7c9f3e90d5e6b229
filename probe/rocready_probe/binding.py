"""Binds a rank to the CPUs of its GPU's NUMA node. Its threads and children inherit that, and its memory follows.

The rank does it itself, since only its own variables say which GPU it has. So this is also copied beside
site_hook.py, and imports nothing of the probe's. It reads GPUs as src/machine/gpus.c and visibility.c do.
"""

from __future__ import annotations

import contextlib
import os

TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
ACCOUNT = "ROCREADY_BINDING"  # a rank's children find it set, and keep the CPUs that the rank gives them
LAST_CPU = 65535  # far beyond any that Linux can have
OWN_BINDING = ("OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        return file.read().strip()
    return ""


def _parse_cpus(text: str) -> set[int]:
    spans = [span.split("-") for span in text.split(",") if span]
    return {cpu for span in spans for cpu in range(int(span[0]), min(int(span[-1]), LAST_CPU) + 1)}


def _format_cpus(cpus: set[int]) -> str:
    spans = zip(sorted(cpu for cpu in cpus if cpu - 1 not in cpus), sorted(cpu for cpu in cpus if cpu + 1 not in cpus))
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)


def _reachable_gpus() -> list[tuple[str, str]]:
    """The UUID and the NUMA node of each. A GPU that a control group withholds has no readable properties."""
    gpus = []
    for node in sorted(os.listdir(TOPOLOGY), key=int):
        words = _read(f"{TOPOLOGY}/{node}/properties").split()
        about = dict(zip(words[::2], map(int, words[1::2])))
        if not about.get("simd_count") or not os.path.exists(f"/dev/dri/renderD{about.get('drm_render_minor')}"):
            continue
        at = about.get("location_id", 0)  # the function's bits may number a partition instead
        slot = f"/sys/bus/pci/devices/{about.get('domain', 0):04x}:{at >> 8:02x}:{at >> 3 & 31:02x}"
        numa_node = _read(f"{slot}.{at & 7}/numa_node") or _read(f"{slot}.0/numa_node")
        gpus.append((f"gpu-{about.get('unique_id', 0):016x}", numa_node))
    return gpus


def _select(gpus: list[tuple[str, str]], names: str | None) -> list[tuple[str, str]]:
    """The list ends at the first entry that names no GPU."""
    if names is None:
        return gpus
    kept = {}
    for name in (name.strip(' "').lower() for name in names.split(",")):
        found = [i for i, gpu in enumerate(gpus) if name == str(i) or (len(name) > 4 and gpu[0].startswith(name))]
        if not found:
            break
        kept[found[0]] = gpus[found[0]]
    return list(kept.values())


def _numa_nodes() -> list[str]:
    """That of each GPU, in HIP's order."""
    gpus = _select(_reachable_gpus(), os.environ.get("ROCR_VISIBLE_DEVICES"))
    hip = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES") or None
    return [numa_node for _, numa_node in _select(gpus, hip)]


def _place(rank: int, ranks: int) -> tuple[set[int], str]:
    nodes, allowed = _numa_nodes(), os.sched_getaffinity(0)
    if any(os.environ.get(name) for name in OWN_BINDING):
        return set(), "not bound: OpenMP's variables do that"
    if ranks < len(nodes) and len(set(nodes)) > 1:
        return set(), "not bound: a rank may use several GPUs"
    node = nodes[rank % len(nodes)] if nodes else ""
    if not node.isdigit():
        return set(), "not bound: the GPU's NUMA node is unknown"

    cpus = allowed & _parse_cpus(_read(f"/sys/devices/system/node/node{node}/cpulist"))
    threads = os.environ.get("OMP_NUM_THREADS", "")
    unbound_share = len(allowed) / ranks
    needed = max(1, int(threads) if threads.isdigit() else 1, unbound_share / 2)
    if len(cpus) / sum(nodes[other % len(nodes)] == node for other in range(ranks)) < min(needed, unbound_share):
        return set(), f"not bound: too few of the job's CPUs are on NUMA node {node}"
    return cpus, f"NUMA node {node}, CPUs {_format_cpus(cpus)}"


def place(rank: int, ranks: int) -> tuple[set[int], str]:
    """The CPUs for one of this node's ranks, or none; and an account of that."""
    try:
        return _place(rank, ranks)
    except (OSError, ValueError, ZeroDivisionError):
        return set(), "not bound: the GPU's NUMA node is unknown"


def bind(rank: int, ranks: int) -> str:
    cpus, account = place(rank, ranks)
    try:
        if cpus:
            os.sched_setaffinity(0, cpus)
    except OSError as error:
        return f"not bound: {error.strerror}"
    return account


def bind_rank(folder: str) -> None:
    """In a process that torchrun started, or one of its children. CPUs other than the job's were somebody's choice."""
    if ACCOUNT in os.environ:
        return
    rank, ranks = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    cpus = os.sched_getaffinity(0)
    untouched = cpus == _parse_cpus(_read(f"{folder}/allowed"))
    os.environ[ACCOUNT] = bind(rank, ranks) if untouched else f"CPUs {_format_cpus(cpus)}, by the job's own choice"
    os.symlink(os.environ[ACCOUNT], f"{folder}/{rank}-of-{ranks}")
