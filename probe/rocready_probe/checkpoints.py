"""ms-swift's checkpoints in an output folder: which there are, and what each holds. It never loads one."""

from __future__ import annotations

import glob
import os
import re
from typing import Any, BinaryIO, NamedTuple

from . import parse_json

NAME = r"(?:v(\d+)-[^/]*/)?checkpoint-(\d{1,15})"
TRACKER = "latest_checkpointed_iteration.txt"
LARGEST_JSON = 1 << 28


class Checkpoint(NamedTuple):
    path: str
    step: int
    form: str  # "trainer" (transformers'), "mcore", or of Megatron's safetensors "model" and "adapter"
    optimizer: bool
    rng: bool = True


def _age(name: str) -> tuple[int, int]:
    match = re.fullmatch(NAME, name)
    assert match
    return int(match[1] or -1), int(match[2])


def _matches(folder: str, pattern: str) -> list[str]:
    return glob.glob(os.path.join(glob.escape(folder), pattern))


def names_in(folder: str) -> list[str]:
    """Whole or not, and the newest first. Each start of ms-swift makes a subfolder, unless add_version is false."""
    paths = _matches(folder, "checkpoint-*") + _matches(folder, "v*/checkpoint-*")
    names = (os.path.relpath(path, folder) for path in paths)
    return sorted((name for name in names if re.fullmatch(NAME, name)), key=_age, reverse=True)


def _load(file: BinaryIO, size: int) -> Any:
    if size > LARGEST_JSON:
        raise ValueError("too large")
    return parse_json(file.read(size))


def _read_json(path: str) -> Any:
    """None if it is absent, or was cut short."""
    try:
        with open(path, "rb") as file:
            return _load(file, os.path.getsize(path))
    except (OSError, ValueError):
        return None


def _is_whole(path: str) -> bool:
    """A safetensors file is the length of its header, the header, and the data that this lists."""
    try:
        with open(path, "rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = _load(file, length)
        ends = [tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__"]
        return bool(os.path.getsize(path) >= 8 + length + max(ends, default=0))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False


def _has_model(path: str) -> bool:
    index = _read_json(os.path.join(path, "model.safetensors.index.json"))
    shards = index.get("weight_map") if isinstance(index, dict) else None
    files = set(map(str, shards.values())) if shards and isinstance(shards, dict) else {"model.safetensors"}
    return bool(_matches(path, "config.json")) and all(_is_whole(os.path.join(path, file)) for file in files)


def _of_trainer(path: str, step: int) -> Checkpoint | None:
    if _read_json(os.path.join(path, "trainer_state.json")) is None:  # it is written last
        return None
    # DeepSpeed keeps its state under global_step<N>, and FSDP under optimizer_<N>.
    return Checkpoint(path, step, "trainer", bool(_matches(path, "optimizer*") or _matches(path, "global_step*")))


def _of_megatron(path: str, step: int, no_optimizer: bool) -> Checkpoint | None:
    """Megatron marks a checkpoint before it writes the safetensors, and under async_save before any weights."""
    state = os.path.join(path, f"iter_{step:07d}")
    if _read_json(os.path.join(path, TRACKER)) != step:
        return None
    if _matches(state, ".metadata"):
        options = _read_json(os.path.join(path, "args.json"))
        options = options if isinstance(options, dict) else {}
        optimizer = not options.get("no_save_optim", no_optimizer)
        return Checkpoint(path, step, "mcore", optimizer, rng=not options.get("no_save_rng"))
    if _matches(state, "*.distcp"):
        return None
    if _matches(path, "adapter_config.json") and _is_whole(os.path.join(path, "adapter_model.safetensors")):
        return Checkpoint(path, step, "adapter", optimizer=False)
    if _has_model(path):
        return Checkpoint(path, step, "model", optimizer=False)
    # Of some adapters, only the merged model is saved.
    if not _matches(path, "adapter_*") and _has_model(path + "-merged"):
        return Checkpoint(path + "-merged", step, "model", optimizer=False)
    return None


def examine(folder: str, name: str, *, megatron: bool, no_optimizer: bool) -> Checkpoint | None:
    """None if it was not written to its end. `no_optimizer` is the recipe's word, for where it has none of its own."""
    path, step = os.path.join(folder, name), _age(name)[1]
    return _of_megatron(path, step, no_optimizer) if megatron else _of_trainer(path, step)
