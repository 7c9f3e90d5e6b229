"""Continuing a recipe from its newest checkpoint, which only the nodes can see. src/run/training.c has the plan."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
from typing import Any

from . import Json, checkpoints, from_plan, parse_json
from .checkpoints import Checkpoint

# A line for each run that started in a folder with checkpoints, naming them. Copying a folder loses its times.
LEDGER = ".rocready-runs"
# Every node reads these, and the others wait for it.
MOST_OFFERED = 3


def _read_ledger(folder: str) -> list[Json]:
    entries = []
    with contextlib.suppress(OSError), open(os.path.join(folder, LEDGER), "rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                entry = parse_json(line)
                entries.append({"run": str(entry["run"]), "resumes": entry["resumes"], "found": set(entry["found"])})
    return entries


def _written_by(run: str, names: list[str], ledger: list[Json]) -> list[str]:
    """Those of this run, and of the runs that it continues. None stands for whoever came before the ledger."""
    line: list[str | None] = [run]
    for entry in reversed(ledger):
        if entry["run"] == line[-1]:
            line.append(entry["resumes"] or "")
    if line[-1]:
        line.append(None)

    def writer(name: str) -> str | None:
        return next((entry["run"] for entry in reversed(ledger) if name not in entry["found"]), None)

    return [name for name in names if writer(name) in line]


def _without(command: list[str], option: str) -> list[str]:
    kept, dropping = [], False
    for word in command:
        if word.startswith("--"):
            dropping = word[2:].partition("=")[0].replace("-", "_") == option
        if not dropping:
            kept.append(word)
    return kept


class Resumption:
    """Each node makes an offer, node 0 decides, and each then changes its command."""

    def __init__(self, plan: Json) -> None:
        self._plan: Json = plan["resume"]
        self._wanted = bool(self._plan["resumes"] or plan["attempt"] > 1)
        self._offered: dict[str, Checkpoint] = {}
        self._outcome: Json = {}
        folder = from_plan(self._plan["folder"]) or os.environ.get("ROCREADY_OUTPUT", ".")
        self._folder = os.path.abspath(os.path.expanduser(folder))
        self._names = checkpoints.names_in(self._folder)
        if self._names and plan["node"] == 0 and plan["attempt"] == 1:
            self._sign_ledger()

    def _sign_ledger(self) -> None:
        entry = {"run": self._plan["run"], "resumes": self._plan["resumes"], "found": self._names}
        with contextlib.suppress(OSError), open(os.path.join(self._folder, LEDGER), "a", encoding="ascii") as file:
            file.write(json.dumps(entry) + "\n")

    def _resumes_itself(self) -> bool:
        """Megatron has no option for it: it continues from whichever checkpoint it loads, unless it is fine-tuning."""
        model = os.path.expanduser(from_plan(self._plan["continues"] or ""))
        return bool(self._plan["own"] or (model and os.path.exists(os.path.join(model, checkpoints.TRACKER))))

    def _examine(self, names: list[str]) -> dict[str, Checkpoint]:
        kind = {"megatron": self._plan["megatron"], "no_optimizer": self._plan["no_optimizer"]}
        examined = ((name, checkpoints.examine(self._folder, name, **kind)) for name in names)
        return dict(itertools.islice(((name, whole) for name, whole in examined if whole), MOST_OFFERED))

    def offer(self) -> list[str]:
        """The names of this node's complete checkpoints, the newest first."""
        if not self._wanted or self._plan["unseen"] or self._resumes_itself():
            return []
        own = _written_by(self._plan["run"], self._names, _read_ledger(self._folder))
        self._offered = self._examine(own)
        # --resume asks for these outputs, whoever wrote them. A retry must not take up another experiment.
        if not self._offered and self._plan["resumes"]:
            own = self._names
            self._offered = self._examine(own)
            self._outcome["foreign"] = bool(self._offered)
        newer = list(itertools.takewhile(lambda name: name not in self._offered, own))
        self._outcome["incomplete"] = newer[0] if newer else None
        return list(self._offered)

    @staticmethod
    def decide(offers: dict[int, Any]) -> Json:
        """The newest that every node has, and the first node that lacks the newest of all."""
        offered = {node: offers[node] or [] for node in sorted(offers)}
        common = (name for name in offered[0] if all(name in names for names in offered.values()))
        lacking = (node for node, names in offered.items() if offered[0] and offered[0][0] not in names)
        return {"checkpoint": next(common, None), "lacking": next(lacking, None)}

    def _options(self, checkpoint: Checkpoint) -> dict[str, str]:
        lora = self._plan["lora"]
        loader = {
            "trainer": "resume_from_checkpoint",
            "mcore": "mcore_adapter" if lora else "mcore_model",
            "model": "model",
            "adapter": "adapters",
        }[checkpoint.form]
        further = {}
        if checkpoint.form == "trainer" and not checkpoint.optimizer:
            further["resume_only_model"] = "true"
        if checkpoint.form == "mcore" and not checkpoint.optimizer:
            further["no_load_optim"] = "true"
        if not checkpoint.rng or (checkpoint.form == "mcore" and self._plan["no_rng"]):
            further["no_load_rng"] = "true"
        # ms-swift would otherwise take the checkpoint for the reference model too.
        if self._plan["reference"] and (loader == "model" or "resume_only_model" in further):
            further["ref_model"] = from_plan(self._plan["reference"])
        if self._plan["by_model"]:  # ms-swift names its folder after the model, which may now be the checkpoint
            further["output_dir"] = self._folder
        options = {loader: checkpoint.path} | ({} if checkpoint.form == "trainer" else {"finetune": "false"})
        return options | {name: value for name, value in further.items() if name not in self._plan["given"]}

    def apply(self, decision: Json, command: list[str]) -> tuple[list[str], Json | None]:
        """The command to run, and the evidence of what was done, if anything was to be."""
        if not self._wanted:
            return command, None
        report = {"type": "resume", "folder": self._folder, "lacking": decision.get("lacking"), **self._outcome}
        checkpoint = self._offered.get(decision.get("checkpoint") or "")
        if not checkpoint:
            return command, report | {"own": self._resumes_itself()}

        # Megatron would load these first weights over the checkpoint's safetensors, and no value unsets an option.
        overlays = {"model": ("mcore_model", "mcore_adapter", "adapters"), "adapter": ("mcore_adapter",)}
        changed = command
        for option in overlays.get(checkpoint.form, ()):
            if option in self._plan["in_config"]:
                return command, report | {"obstacle": option}
            changed = _without(changed, option)
        words = [word for name, value in self._options(checkpoint).items() for word in (f"--{name}", value)]
        found = {"path": checkpoint.path, "step": checkpoint.step, "optimizer": checkpoint.optimizer}
        return changed + words, report | found | {"options": words}
