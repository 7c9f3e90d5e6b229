"""Records of more hardware than a test can run on, grown from a real record."""

import copy
import math

from harness import PROJECT, read_table
from ledgers import variant

GIB = 1 << 30
SMALL = {"matmul": "64", "cnn": "2", "transformer": "1"}
FEATURES = {"fp32": 1e-5, "fp16": 1e-3, "bf16": 1e-2, "fp8": 0.1, "flash-attention": 1e-2, "compile": 1e-5}
COLLECTIVES = {"all-reduce": 320, "all-gather": 300, "reduce-scatter": 280, "all-to-all": 210}
BENCHMARKS = [
    ("matmul fp32", "TFLOPS", 110, 163.4),
    ("matmul bf16", "TFLOPS", 650, 1307.4),
    ("memory", "GB/s", 4100, 5300),
    ("cnn", "samples/s", 9000, None),
]


def telemetry(devices, partitions, rank):
    def series(level, swing, device):
        return [round(level * min(1, 0.4 + at / 12) + swing * math.sin(at / 5 + device + rank)) for at in range(90)]

    gpus = [
        {
            "index": device * partitions,
            "indexes": list(range(device * partitions, (device + 1) * partitions)),
            "mean_busy_percent": 88,
            "mean_power_w": 610,
            "peak_temperature_c": 74,
            "peak_memory_bytes": 141 * GIB,
            "busy_percent": series(92, 5, device),
            "temperature_c": series(70 + device % 4, 2, device),
            "power_w": series(640, 30, device),
            "memory_bytes": [size * GIB for size in series(140, 1, device)],
        }
        for device in range(devices)
    ]
    host = [size * GIB for size in series(60, 2, 0)]
    return {"seconds": list(range(0, 90 * 32, 32)), "host_memory_bytes": host, "gpus": gpus}


def fleet(record, day, nodes=1, devices=8, partitions=1, hive=8):
    """A run on so many nodes. The devices of a hive have xGMI between them."""
    grown = variant(record, day)
    count = devices * partitions
    node = grown["nodes"][0]
    node["gpus"] = [
        copy.deepcopy(node["gpus"][0])
        | {"index": index, "pci_address": f"0000:{index // partitions + 16:02x}:00.0"}
        | {"numa_node": 2 * index // max(count, 2)}
        for index in range(count)
    ]
    node["links"] = [
        {"from": a, "to": b, "type": "xgmi" if a // partitions // hive == b // partitions // hive else "pcie"}
        for a in range(count)
        for b in range(count)
        if a != b
    ]
    grown["nodes"] = [
        copy.deepcopy(node) | {"rank": rank, "host": f"gpu-{rank}", "telemetry": telemetry(devices, partitions, rank)}
        for rank in range(nodes)
    ]
    losses = [2.3 * math.exp(-step / 20) + 0.2 for step in range(100)]
    loss = {"last": losses[-1], "min": losses[-1], "max": losses[0], "count": 100, "values": losses}
    grown["workload"] |= {"milliseconds": 2880000, "peak_gpu_memory_bytes": 141 * GIB}
    grown["workload"]["metrics"] = {"loss": loss | {"seconds": [28.8 * step for step in range(100)]}}
    return grown


def each_gpu(record):
    return [(node["rank"], gpu) for node in record["nodes"] for gpu in node["gpus"]]


def verified(record):
    """With what `verify` adds."""
    gpus = each_gpu(record)
    for _, gpu in gpus:
        gpu["features"] = [
            {"name": name, "outcome": "ok", "detail": None, "tolerance": limit, "error": limit / 8, "milliseconds": 12}
            for name, limit in FEATURES.items()
        ]
    record["collectives"] = [
        {"name": name, "bytes": 1 << power, "ranks": len(gpus), "microseconds": 30 + (1 << power) / best / 1000}
        | {"bus_gbps": (speed := best / (1 + 2 ** (24 - power))), "algorithm_gbps": speed / 1.75, "outcome": "ok"}
        for name, best in COLLECTIVES.items()
        for power in range(10, 32, 2)
    ]
    record["peer_copies"] = [
        {"node": node["rank"], "from": link["from"], "to": link["to"], "outcome": "ok"}
        | {"gbps": (48 if link["type"] == "xgmi" else 24) + link["to"] % 3 / 2}
        for node in record["nodes"]
        for link in node["links"]
    ]
    return record | {"kind": "verify", "level": "node", "transport": None, "pairs": []}


def benchmarked(record):
    """With what `bench` adds."""
    record["benchmarks"] = [
        {"name": name, "node": rank, "gpu": gpu["index"], "device": "gpu", "unit": unit, "samples": 9, "peak": peak}
        | {"median": (median := usual * (1 - gpu["index"] / 200)), "low": median * 0.98, "high": median * 1.01}
        | {"siblings": usual, "earlier": None, "outcome": "ok", "detail": None}
        for name, unit, usual, peak in BENCHMARKS
        for rank, gpu in each_gpu(record)
    ]
    return record | {"kind": "bench"}


def shrink(rocready, only=None, **changes):
    """Small sizes and short times, and no comparisons, which the test machine's other work would upset."""
    rows = read_table(PROJECT / "data/benchmarks.tsv")
    for row in rows:
        row["size"] = SMALL.get(row["test"], "1M") if not only or row["name"] in only else "-"
        row.update({"time": "0.05s", "of_peak": "-", "of_siblings": "-", "of_earlier": "-", **changes})
    text = "".join("\t".join(row) + "\n" for row in [rows[0], *(row.values() for row in rows)])
    rocready.env["ROCREADY_DATA"] = str(rocready.write("data/benchmarks.tsv", text).parent)
