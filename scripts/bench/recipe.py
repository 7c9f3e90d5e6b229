"""Refusing a bad recipe, beside the least time in which ms-swift says anything."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator

from measure import PROJECT, Bench, Figure, MissingError, faster

SWIFT = PROJECT / "build/peers/swift/bin/swift"
# On these GPUs the weights do not fit, so the search for other values covers the layout as well as the batch.
CASES = {"8 GPUs": ("1", "80Gi"), "1,024 GPUs": ("128", "32Gi")}


def refusal(bench: Bench) -> Iterator[Figure]:
    if not SWIFT.exists():
        raise MissingError(f"needs {SWIFT}")
    folder = bench.folder / "recipe"
    folder.mkdir()
    subprocess.run([bench.rocready, "init", "swift-sft"], cwd=folder, capture_output=True, check=True)
    peer = bench.median([str(SWIFT), "sft", "--help"], 5)

    for what, (nodes, memory) in CASES.items():
        job = folder / f"{nodes}.yaml"
        job.write_text(f"{(folder / 'job.yaml').read_text()}gpu_memory: {memory}\n")
        command = [bench.rocready, "run", str(job), "--dry-run", "--on=kubeflow", f"--nodes={nodes}"]
        answer = subprocess.run([*command, "--json"], env=bench.env, capture_output=True, check=False)
        first = json.loads(answer.stdout)["findings"][0]
        if first["cause"] != "invalid-recipe" or not first["fix"].startswith("Set "):
            sys.exit(f"the recipe for {what} was not refused with advice: {first}")
        yield faster(f"a bad recipe, {what}", bench.median(command, 50, statuses=(1,)), "swift sft --help", peer, 100)
