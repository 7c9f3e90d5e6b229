"""Evidence that healthy AMD machines would send to `verify`, to be spoilt by a test and then replayed.

The figures are made up. `python replays.py ROOT NODES FILE` writes that of a cluster of eight-GPU machines.
"""

import base64
import functools
import json
import sys
import zlib
from pathlib import Path

ALONE = "device matmul linear convolution".split()
FEATURES = "fp32 fp16 bf16 fp8 math-attention efficient-attention flash-attention compile memory".split()
COLLECTIVES = "all-gather all-reduce reduce-scatter all-to-all".split()
SIZES = [4096 * 8**power for power in range(8)]
COPIED = 64 << 20
GATHERED = [
    "proc/sys/kernel/osrelease",
    "sys/module/amdgpu/version",
    "sys/class/kfd/kfd/topology/nodes/*/gpu_id",
    "sys/class/kfd/kfd/topology/nodes/**/properties",
    "sys/class/infiniband/*/ports/*/state",
    *(f"sys/bus/pci/devices/*/{name}" for name in ("uevent", "revision", "vbios_version", "mem_info_vram_total")),
]


@functools.cache
def gather(root):
    files = [(path.relative_to(root), path.read_bytes()) for pattern in GATHERED for path in root.glob(pattern)]
    packed = b"".join(b"f %d %d\n%s%s" % (len(bytes(name)), len(data), name, data) for name, data in files)
    return base64.b64encode(zlib.compress(packed)).decode()


def healthy_steps(gpu, gpus):
    copies = [{"to": to, "direct": True, "outcome": "ok", "microseconds": 1400} for to in range(gpus) if to != gpu]
    sweep = {"bytes": SIZES, "microseconds": [30 + (40903 - 30) * size / SIZES[-1] for size in SIZES]}
    steps = {name: {} for name in ALONE} | {name: {"error": 0} for name in FEATURES}
    steps["peer-copy"] = {"values": {"bytes": COPIED, "copies": copies}}
    steps |= {name: {"values": dict(sweep)} for name in COLLECTIVES}
    return {name: {"name": name, "outcome": "ok", "milliseconds": 5, **step} for name, step in steps.items()}


class Node:
    def __init__(self, number, root, gpus):
        self.about = {"host": f"gpu-{number}", "files": gather(root), "python_version": "3.12.3", "variables": {}}
        self.about["distributions"] = ["torch-2.10.0.dist-info", "triton_rocm-3.6.0.dist-info", "six-1.17.dist-info"]
        self.torch = {"version": "2.10.0+rocm7.2.1", "hip": "7.2.53211"}
        self.steps = [healthy_steps(gpu, gpus) for gpu in range(gpus)]
        self.phrases = ["Using network IB", "via P2P/IPC"]
        self.reports = []

    def messages(self):
        yield {"type": "node", **self.about}
        yield from self.reports
        yield {"type": "torch", **self.torch}
        for index, steps in enumerate(self.steps):
            yield {"type": "gpu", "index": index, "steps": list(steps.values())}
        yield {"type": "transport", "phrases": self.phrases}
        yield {"type": "end", "reason": "done"}


class Evidence:
    def __init__(self, roots, gpus):
        self.nodes = [Node(number, root, gpus) for number, root in enumerate(roots)]
        members = len(roots) if len(roots) > 1 else gpus
        self.pairs = {}
        for a in range(members):
            if len(roots) > 1:
                self.set_pair(a, a)
            if a + 1 < members or members > 2:
                self.set_pair(a, (a + 1) % members)

    def set_pair(self, a, b, outcome="ok", microseconds=500):
        result = {"bytes": COPIED, "microseconds": microseconds} if outcome == "ok" else {"detail": "it went badly"}
        self.pairs[a, b] = {"a": a, "b": b, "rank": 0, "outcome": outcome, **result}

    def frames(self):
        for node, sender in enumerate(self.nodes):
            pairs = [{"type": "pairs", "tests": list(self.pairs.values())}] if node == 0 and self.pairs else []
            for number, message in enumerate([*pairs, *sender.messages()]):
                text = json.dumps(message, separators=(",", ":"))
                parts = [text[at : at + 3800] for at in range(0, len(text), 3800)]
                for index, part in enumerate(parts, 1):
                    header = f"{node} 1 {number} {index}/{len(parts)}"
                    yield f"@rocready NONCE {header} {zlib.crc32(f'{header} {part};'.encode()):08x} {part};\n"

    def write(self, path):
        """Twice, as the probe repeats its essentials at the end."""
        path.write_text("".join(self.frames()) * 2)
        return path


if __name__ == "__main__":
    Evidence([Path(sys.argv[1])] * int(sys.argv[2]), 8).write(Path(sys.argv[3]))
