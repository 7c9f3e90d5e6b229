"""Prints data/swift-options.tsv for the installed ms-swift. Run it with that environment's Python."""

import dataclasses
import importlib
import importlib.metadata
import sys
import textwrap
import types
from collections import defaultdict
from pathlib import Path
from unittest import mock

CLASSES = {"sft": "SftArguments", "pt": "PretrainArguments", "rlhf": "RLHFArguments"}
HEAD = """\
# The options of ms-swift {version}: the fields of its argument classes, as scripts/swift_options.py prints them.
# commands: a trainer, for all three of its tasks, or TRAINER-TASK.
commands\toptions"""


def argument_classes() -> dict[str, type]:
    """By command, as in swift-sft."""
    swift = importlib.import_module("swift.arguments")
    # Megatron's classes are plain data, but their package and their helpers import Transformer Engine.
    package = types.ModuleType("swift.megatron")
    package.__path__ = [str(Path(swift.__path__[0]).with_name("megatron"))]
    sys.modules["swift.megatron"] = package
    for name in ("swift.megatron.model", "swift.megatron.utils", "mcore_bridge", "mcore_bridge.model"):
        sys.modules[name] = mock.MagicMock()
    megatron = importlib.import_module("swift.megatron.arguments")

    classes = {f"swift-{task}": getattr(swift, name) for task, name in CLASSES.items()}
    return classes | {f"megatron-{task}": getattr(megatron, f"Megatron{name}") for task, name in CLASSES.items()}


def table(classes: dict[str, type]) -> str:
    known = {command: {field.name for field in dataclasses.fields(it) if field.init} for command, it in classes.items()}
    groups = defaultdict(list)
    for name in sorted(set().union(*known.values())):
        commands = " ".join(command for command in known if name in known[command])
        for trainer in ("swift", "megatron"):
            commands = commands.replace(" ".join(f"{trainer}-{task}" for task in CLASSES), trainer)
        groups[commands].append(name)
    lines = [HEAD.format(version=importlib.metadata.version("ms-swift"))]
    for commands, names in sorted(groups.items()):
        lines += [f"{commands}\t{line}" for line in textwrap.wrap(" ".join(names), 200)]
    return "\n".join(lines)


if __name__ == "__main__":
    print(table(argument_classes()))
