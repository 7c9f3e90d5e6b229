"""The part of rocready that travels with a job. It follows a plan and reports; the C program judges.

Standard library and torch only, Python 3.9 and later. Only checks.py and the modules of steps import torch,
and they run in a child that can be killed.
"""

import json
import os
from typing import Any

# The plan, a piece of evidence or a message between nodes. docs/architecture.md lists the kinds of evidence.
Json = dict[str, Any]


def parse_json(text: bytes) -> Any:
    """Whatever is wrong with it is a ValueError."""
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def has_shape(value: Any, shape: Any) -> bool:
    """A shape is a type, several, or a dict of the keys that there must be, each with its own shape."""
    if not isinstance(shape, dict):
        return isinstance(value, shape)
    return isinstance(value, dict) and all(key in value and has_shape(value[key], shape[key]) for key in shape)


def from_plan(text: str) -> str:
    """A path or an argument need not be UTF-8, so the plan has each of its bytes as one character."""
    return os.fsdecode(text.encode("latin-1"))


class Ending(Exception):  # noqa: N818 - success is an ending too
    """Why this node's attempt is over. It becomes the node's last piece of evidence."""

    def __init__(self, reason: str, /, **details: Any) -> None:
        super().__init__(reason)
        self.reason = reason
        self.details = details
