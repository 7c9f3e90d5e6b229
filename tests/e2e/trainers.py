"""Recipes for the stand-in of ms-swift's commands, and checkpoints as the real ones lay them out."""

import json
import struct
import sys

from harness import PROJECT, QUICK, finish
from machines import Network

TRAINERS = PROJECT / "tests/standin/trainer"
ECHO = f"""#!{sys.executable}
import json, os, sys, time
print("given", json.dumps({{"words": sys.argv[1:], "env": dict(os.environ), "files": os.listdir()}}), flush=True)
time.sleep(int(os.environ.get("LINGER", 0)))
"""


def install_standin(rocready):
    """`swift` and `megatron` only print what they were given, which `given` reads."""
    folder = rocready.folder.parent / "bin"
    for name in ("swift", "megatron"):
        rocready.write(folder / name, ECHO).chmod(0o755)
    rocready.env["PATH"] = f"{folder}:{rocready.env['PATH']}"
    rocready.write("data.jsonl", "{}\n")


def given(text):
    return next(json.loads(line[6:]) for line in text.splitlines() if line.startswith("given "))


def use_trainer(rocready):
    rocready.env["PATH"] = f"{TRAINERS}:{rocready.env['PATH']}"


def recipe(command="megatron sft", options=None, **keys):
    options = {"model": "acme/base", "dataset": "acme/data", **(options or {})}
    return json.dumps({"swift": {"command": command, "args": options}, **keys})


def start_nodes(cluster, job, *words, each=None):
    """Joins them by hand. `each` gives a node's further words."""
    started = []
    for rank, node in enumerate(cluster.nodes):
        place = ("--nodes", str(len(cluster.nodes)), "--node-rank", str(rank), "--master", Network.ADDRESSES[0])
        started.append(
            node.start("run", "--json", node.write("job.yaml", job), *place, *words, *(each or {}).get(rank, ()))
        )
    return started


def run_nodes(cluster, job, *words, each=None):
    return [finish(process) for process in start_nodes(cluster, job, *words, each=each)]


def summaries(result, cause):
    return [finding["summary"] for finding in result.json["findings"] if finding["cause"] == cause]


def said(record, cause):
    return [(found["severity"], found["summary"]) for found in record["findings"] if found["cause"] == cause]


def _tensors():
    header = json.dumps({"__metadata__": {}, "w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(8)


TENSORS = _tensors()
TRACKED = {"latest_checkpointed_iteration.txt": "STEP", "iter_PADDED/common.pt": "x"}
SHARDED = {
    "config.json": "{}",
    "model.safetensors.index.json": '{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}',
    "1.safetensors": TENSORS,
    "2.safetensors": TENSORS,
}
WEIGHTS_ONLY = {"trainer_state.json": "{}", "model.safetensors": TENSORS}
TRAINER = WEIGHTS_ONLY | {"optimizer.pt": "x"}
MCORE = TRACKED | {"iter_PADDED/__0_0.distcp": "x", "iter_PADDED/.metadata": "x"}
MODEL = TRACKED | SHARDED
ADAPTER = TRACKED | {"adapter_config.json": "{}", "adapter_model.safetensors": TENSORS}
MERGED = TRACKED | {f"../checkpoint-STEP-merged/{name}": content for name, content in MODEL.items()}


def save(folder, files):
    """Writes a checkpoint-<step>. A file whose content is None is left out."""
    step = folder.name.rpartition("-")[2]
    for name, content in files.items():
        path = folder / name.replace("PADDED", step.zfill(7)).replace("STEP", step)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.replace("STEP", step).encode())
    return str(folder)


def travelling(rocready, then="true"):
    """The keys of a recipe that takes the stand-in with it, for another platform."""
    rocready.write("swift", (TRAINERS / "swift").read_bytes()).chmod(0o755)
    command = ["./swift", "sft", "--model", "acme/base", "--dataset", "acme/data"]
    return {"command": command, "files": ["swift"], "env": {"TRAINER_LOSSES": "2.5 1.25", "TRAINER_THEN": then}}


def assert_a_retry_continues(rocready, **platform):
    saves = 'to="$ROCREADY_OUTPUT/v0-x/checkpoint-2"; mkdir -p "$to"; echo {} >"$to/trainer_state.json"'
    keys = travelling(rocready, f"{saves}; [ $ROCREADY_ATTEMPT = 2 ]")
    result = rocready.job(json.dumps({**keys, "retries": 1, **platform}), *QUICK)
    assert result.json["exit_code"] == 0, result
    assert (result.json["checkpoint"]["step"], result.json["progress"]["loss"]) == (2, 1.25)
