"""What each fuzzer starts from, beside inputs/: the project's own files, and those that its tests make.

Each function has a fuzzer's name, and is given a scratch folder.
"""

import gzip
import json
import re
import struct
from pathlib import Path

import patients
import specimens
from harness import PROJECT
from machines import RADEON_610M, RX7900XTX
from replays import Evidence


def parts(named):
    return b"\n".join(
        f"=== {name}\n".encode() + (v if isinstance(v, bytes) else v.encode()) for name, v in named.items()
    )


def tree(root):
    found = {}
    for path in sorted(root.rglob("*")):
        if path.is_symlink():
            found[f"{path.relative_to(root)} -> {path.readlink()}"] = b""
        elif path.is_file():
            found[path.relative_to(root)] = path.read_bytes()
    return found


def documented(language):
    for page in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]:
        yield from re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def gpu_metrics():
    """Only the header, for each size that a revision may have."""
    for revision in ((1, 3), (1, 5), (1, 6), (1, 9), (2, 1), (3, 0)):
        yield struct.pack("<HBB", 1024, *revision) + bytes(range(255)) * 4


def code(_scratch):
    yield from (seed.replace(b"\xb5\x2f\xfd\x00\x88", b"\xb5\x2f\xfd\x00\x38") for seed in specimens.seeds())  # 128 KiB
    library = specimens.library(specimens.bundle("gfx942"))
    yield specimens.wheel({"torch/lib/libtorch_hip.so": library, "torch/version.py": "hip = '7.2.1'"})
    split = specimens.split_library("a", "../.kpack/torch_@GFXARCH@.kpack")
    yield parts({"torch/lib/a.so": split, "torch/.kpack/torch_gfx942.kpack": specimens.kpack("gfx942", ["a#0"])})
    kernels = ["library/TensileLibrary_lazy_gfx942.dat", "library/gfx90a/Kernels.so-000-gfx90a-xnack-.hsaco"]
    yield parts({f"torch/lib/{name}": "" for name in [*kernels, "aotriton.images/amd-gfx11xx/a.aks2"]})
    yield Path("/bin/true").read_bytes()
    for archive in PROJECT.glob("tests/fixtures/**/*.tar.gz"):
        yield archive.read_bytes()
        yield gzip.decompress(archive.read_bytes())[:4096]


def log(_scratch):
    logs = [path.read_bytes() for path in sorted(PROJECT.glob("tests/logs/*.log"))]
    return [*logs, gzip.compress(logs[0]), logs[1].decode().encode("utf-16")]


def text(_scratch):
    yield from gpu_metrics()
    yield from (block.encode() for block in documented("yaml"))
    for block in documented("sh"):
        yield from (words.encode() for words in re.findall(r"^rocready ([^#\n]*)", block, re.MULTILINE))
    yield from (word.encode() for word in ("1h30m", "12:00:00", "1.5 GiB", "500m", "$2.50", "0-55,112", "11.0.0"))
    yield from (b"[::1]:80", b"https://me:pw@host:1/simple", b"pvc:a/b", b"host:5/a/b:1@sha256:" + b"0" * 64)
    yield from (b"c\ta\n# note\n~x\t1\n", b"l 1 1\nacf 3 2\nc/bhi", b"2026-01-01T00:00:00.123456789Z a line\n")


def files(_scratch):
    yield from (parts(tree(example)) for example in sorted(PROJECT.glob("examples/*/")))
    for block in documented("yaml"):
        has_workload = re.search(r"^(script|command|swift):", block, re.MULTILINE)
        yield parts({"job.yaml": block if has_workload else f"script: train.py\n{block}", "train.py": ""})
    for table in sorted(PROJECT.glob("data/*.tsv")):
        rows = [row for row in table.read_text().splitlines() if not row.startswith("#")]
        yield parts({f"data/{table.name}": "\n".join(rows[:3] + rows[3:][-2:])})


def machine(scratch):
    makers = [patients.server, patients.driverless, patients.without_kfd, patients.wsl]
    makers.append(patients.on(RX7900XTX, RADEON_610M))
    about = {
        "format": 1,
        "variables": {"ROCR_VISIBLE_DEVICES": "1,0", "NCCL_IB_GID_INDEX": "3", "HSA_OVERRIDE_GFX_VERSION": "11.0.0"}
        | {"NCCL_SOCKET_IFNAME": "^=lo,eth", "GLOO_SOCKET_IFNAME": "eth0", "NCCL_IB_HCA": "=mlx5_0:1,bnxt"},
        "devices": {"dev/kfd": "0 44 all"},
        "errors": {f"{patients.GPU}/gpu_busy_percent": "1"},
        "stack": {"python": "/usr/bin/python3", "python_version": "3.12", "torch": "2.9.1+rocm7.2", "hip": "7.2.1"},
    }
    for number, (make, metrics) in enumerate(zip(makers, gpu_metrics())):
        made = make(scratch / str(number))
        made.add_process(100, "python3", {0: 1 << 30})
        made.put("proc/100/fdinfo/3", "drm-driver:\tamdgpu\ndrm-pdev:\t0000:10:00.0\ndrm-memory-vram:\t8 KiB")
        yield parts(tree(made.root))
        if (made.root / patients.GPU).exists():
            made.put(f"{patients.GPU}/gpu_metrics", metrics)
        yield parts({**tree(made.root), "rocready-snapshot.json": json.dumps(about)})


def evidence(scratch):
    for nodes in (1, 3):
        sent = Evidence([patients.server(scratch / str(nodes)).root] * nodes, 2)
        lines = [f"0 {json.dumps({'type': 'pairs', 'tests': list(sent.pairs.values())})}"]
        lines += [f"{n} {json.dumps(message)}" for n, node in enumerate(sent.nodes) for message in node.messages()]
        yield parts({"verify": f"nodes: {nodes}\ngpus: 2", "log": "\n".join(lines)})


def platforms(_scratch):
    return []


def records(_scratch):
    return []


def probe(_scratch):
    logs = [path for path in sorted(PROJECT.glob("tests/logs/*.log")) if b"NCCL" in path.read_bytes()]
    return [parts({"rccl": path.read_bytes()[-1000:]}) for path in logs[:2]]
