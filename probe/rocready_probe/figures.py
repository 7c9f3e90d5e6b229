"""What the workload used and what it printed, kept to a fixed size and reported as it goes.

Each message fits one frame and holds a whole series from the start, so any of them can be lost, repeated or late,
and a node that dies leaves all but its latest samples. src/run/figures.c reads them.
"""

from __future__ import annotations

import contextlib
import json
import os
import resource
import time
from typing import Callable

from . import Ending, Json, samplers
from .log import Log
from .loop import Loop
from .metrics import Metrics
from .peers import Peers
from .tree import Tree

# A workload that is over sooner pays nothing for being watched.
FIRST_SAMPLE_SECONDS = 0.25
FIRST_REPORT_SECONDS = 5
SHORTEST_GAP_SECONDS = 15
# A training's progress is one short frame, and `status` is asked for it, so it goes far more often.
PROGRESS_GAP_SECONDS = (2, 60)
PROGRESS_GAP_SHARE = 0.05


class Series:
    """The columns of one device, or of the host, in intervals that double whenever there would be too many."""

    def __init__(self, columns: list[Json], most_points: int) -> None:
        self._columns = {column["name"]: column for column in columns}
        self._most_points = most_points
        self._step = 1
        # For each interval, the sum, the number and the greatest of its samples.
        self._cells: dict[str, list[tuple[int, int, int]]] = {name: [] for name in self._columns}

    @staticmethod
    def _merge(cells: list[tuple[int, int, int]]) -> tuple[int, int, int]:
        sums, counts, peaks = zip(*cells)
        return sum(sums), sum(counts), max(peaks)

    def add(self, seconds: float, sample: Json) -> None:
        while seconds >= self._step * self._most_points:
            self._step *= 2
            for cells in self._cells.values():
                cells[:] = [self._merge(cells[at : at + 2]) for at in range(0, len(cells), 2)]
        at = int(seconds / self._step)
        for name, cells in self._cells.items():
            cells.extend([(0, 0, 0)] * (at + 1 - len(cells)))
            if (value := sample[name]) is not None:
                cells[at] = self._merge([cells[at], (value, 1, value)])

    def describe(self) -> Json:
        columns = {
            name: [
                round((peak if column["peak"] else total / count) / column["unit"]) if count else None
                for total, count, peak in self._cells[name]
            ]
            for name, column in self._columns.items()
        }
        return {"step": self._step, "columns": columns}


class Figures:
    """Made as the workload starts."""

    def __init__(self, plan: Json, loop: Loop, log: Log, tree: Tree, peers: Peers, workload: int) -> None:
        self._plan = plan["figures"]
        # It is nearly always the first rank or the last that prints the job's metrics.
        speaks = plan["node"] in (0, plan["nodes"] - 1)
        self.metrics = Metrics(self._plan["metrics"], self._plan["metric_points" if speaks else "points"])
        self.service: Callable[[], Json | None] = lambda: None
        self._loop = loop
        self._log = log
        self._tree = tree
        self._peers = peers
        self._started = time.monotonic()
        self._next_report: float = FIRST_REPORT_SECONDS
        self._next_progress = 0.0
        self._rows_reported = 0
        self._series: dict[str | None, Series] = {}
        self._reader: int | None = None
        self._unread = b""
        self._workload = workload
        tree.peak_kib[workload] = 0
        log.listener = self.metrics.feed
        loop.ticks.append(self._tick)

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _tick(self) -> None:
        elapsed = self._elapsed()
        if self._reader is None and elapsed >= FIRST_SAMPLE_SECONDS and not self._loop.winding_down:
            self._start_samplers()
        if elapsed >= self._next_report:
            # The gaps grow with the run, so that weeks add only a few dozen reports to the log.
            self._next_report = elapsed + max(SHORTEST_GAP_SECONDS, elapsed * self._plan["gap_share"])
            self._report(interim=True)
        training = self.metrics.training
        if elapsed >= self._next_progress and training.progress["count"] > self._rows_reported:
            shortest, longest = PROGRESS_GAP_SECONDS
            self._next_progress = elapsed + min(max(shortest, elapsed * PROGRESS_GAP_SHARE), longest)
            self._report_progress(interim=True)
        if self._plan["world_size"] and training.world_size not in (None, self._plan["world_size"]):
            self._loop.end(Ending("size"))

    def _report_progress(self, *, interim: bool) -> None:
        progress = self.metrics.training.progress
        self._rows_reported = progress["count"]
        if self._rows_reported:
            self._peers.report({"type": "progress", "interim": interim, **progress})

    def _start_samplers(self) -> None:
        self._reader = -1
        with contextlib.suppress(OSError):  # a run does not fail for want of its figures
            self._reader, writer = os.pipe()
            self._loop.watch(self._reader, self._receive)
            try:
                self._tree.fork(samplers.watch_host, writer, os.getpid())
                if self._plan["gpu_columns"]:
                    self._tree.fork(samplers.watch_gpus, writer, self._plan)
            finally:
                os.close(writer)

    def _receive(self) -> None:
        assert self._reader is not None
        data = os.read(self._reader, 1 << 16)
        if not data:
            self._loop.unwatch(self._reader)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for device, at, sample in map(json.loads, lines):
            if device not in self._series:
                columns = self._plan["gpu_columns" if device else "host_columns"]
                self._series[device] = Series(columns, self._plan["points"])
            self._series[device].add(at - self._started, sample)

    def _report(self, *, interim: bool, largest_process: int | None = None) -> None:
        common = {"at": int(self._elapsed() * 1000), "interim": interim}
        for device, series in self._series.items():
            self._peers.report({"type": "series", **common, "device": device, **series.describe()})
        for name, metric in self.metrics.by_name.items():
            if metric.reported != metric.count or not interim:
                metric.reported = metric.count
                self._peers.report({"type": "metric", **common, "name": name, **metric.describe()})
        if not interim:
            self._report_progress(interim=False)
        first = self._tree.first_output
        summary = {
            "first_output": None if first is None else max(0, int((first - self._started) * 1000)),
            "largest_process": largest_process,
            "detail": self.metrics.ignored,
            "service": self.service(),
            "world_size": self.metrics.training.world_size,
        }
        self._peers.report({"type": "figures", **common, **summary})

    def finish(self) -> None:
        """Once the workload's output has ended."""
        self._loop.ticks.remove(self._tick)
        self.metrics.feed(b"\n")
        self._log.listener = None
        # The kernel's own high-water mark catches a peak between samples. It starts at the parent's size, though.
        largest = self._tree.peak_kib[self._workload]
        is_its_own = largest > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self._report(interim=False, largest_process=1024 * largest if is_its_own else None)
