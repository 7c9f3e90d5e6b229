"""The numbers that a workload prints as `rocready-metric NAME=VALUE ...` or as ms-swift's rows, in constant memory."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterator

from . import Json
from .training import Training

TAG = b"rocready-metric "
LONGEST_LINE = 1 << 13
LONGEST_NAME = 64
# With a step beside each, no more fit one frame.
MOST_STEPPED_POINTS = 96
# Ranks share one output, so one's line can run into the next one's tag. A logger's colours end with an escape.
ENTRY = rb"(?s)rocready-metric (.*?)(?=[\r\n\x1b]|rocready-metric |\Z)"
PAIR = r"([A-Za-z_][\w./@-]*)=([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf|infinity)),?"


def pairs_in(lines: bytes) -> Iterator[tuple[str, float | None]]:
    """Each name with its value. What follows the tag and is no such pair comes whole, with None."""
    for entry in re.findall(ENTRY, lines) if TAG in lines else ():
        for word in entry.decode(errors="replace").split():
            pair = re.fullmatch(PAIR, word, re.ASCII | re.IGNORECASE)
            yield (pair[1], float(pair[2])) if pair and len(pair[1]) <= LONGEST_NAME else (word, None)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


class Metric:
    """Keeps every value until it has too many, then every second one, then every fourth."""

    def __init__(self, most_points: int, *, stepped: bool) -> None:
        self.stepped = stepped
        self.count = 0
        self.reported = 0
        self._not_finite = 0
        self._least = math.inf
        self._greatest = -math.inf
        self._last = (0.0, 0.0, 0)
        self._points: list[tuple[float, float, int]] = []
        self._stride = 1
        self._most_points = min(most_points, MOST_STEPPED_POINTS) if stepped else most_points

    def add(self, seconds: float, value: float, step: int) -> None:
        self._last = (seconds, value, step)
        if math.isfinite(value):
            self._least, self._greatest = min(self._least, value), max(self._greatest, value)
        else:
            self._not_finite += 1
        if self.count % self._stride == 0:
            self._points.append(self._last)
        if len(self._points) == self._most_points:
            self._points = self._points[::2]
            self._stride *= 2
        self.count += 1

    def describe(self) -> Json:
        points = self._points if self._points[-1] is self._last else [*self._points, self._last]
        return {
            "count": self.count,
            "not_finite": self._not_finite,
            "last": _finite(self._last[1]),
            "min": _finite(self._least),
            "max": _finite(self._greatest),
            "seconds": [round(seconds, 2) for seconds, _, _ in points],
            "steps": [step for _, _, step in points] if self.stepped else None,
            "values": [_finite(float(f"{value:.6g}")) for _, value, _ in points],  # short enough for one frame
        }


class Metrics:
    def __init__(self, most_names: int, most_points: int) -> None:
        self.by_name: dict[str, Metric] = {}
        self.ignored: str | None = None  # the first thing that was not taken, and why
        self.training = Training()
        self._most_names = most_names
        self._most_points = most_points
        self._started = time.monotonic()
        self._unfinished = b""

    def feed(self, data: bytes) -> None:
        """Takes output whose secrets are masked, cut anywhere."""
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if end:
            lines = self._unfinished + data[:end]
            for name, value in pairs_in(lines):
                self.add(name, value)
            for name, value, step in self.training.read(lines):
                self._add_of_row(name, value, step)
            self._unfinished = b""
        self._unfinished = (self._unfinished + data[end:])[-LONGEST_LINE:]

    def add(self, name: str, value: float | None) -> None:
        if value is None:
            self.ignored = self.ignored or f"'{name[:100]}' is not NAME=NUMBER"
        elif name not in self.by_name and len(self.by_name) == self._most_names:
            self.ignored = self.ignored or f"'{name}' came after {self._most_names} other names"
        else:
            if name not in self.by_name or self.by_name[name].stepped:
                self.by_name[name] = Metric(self._most_points, stepped=False)
            self.by_name[name].add(time.monotonic() - self._started, value, 0)

    def _add_of_row(self, name: str, value: float, step: int) -> None:
        """A name that the workload prints with the tag is its own."""
        if name not in self.by_name and len(self.by_name) < self._most_names:
            self.by_name[name] = Metric(self._most_points, stepped=True)
        if name in self.by_name and self.by_name[name].stepped:
            self.by_name[name].add(time.monotonic() - self._started, value, step)
