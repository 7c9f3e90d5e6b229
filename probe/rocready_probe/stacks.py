"""Asks a silent job's ranks where they are."""

from __future__ import annotations

import contextlib
import os
import signal

from . import Json
from .hook import Hook
from .log import Log
from .loop import Loop
from .tree import Process, descendants

ANSWER_SECONDS = 3
SETTLE_SECONDS = 0.2
LONGEST_ANSWER = 1 << 16
SILENT_STATES = {"T": "it is suspended", "t": "a debugger holds it", "D": "it is blocked in the kernel"}


class Stacks:
    def __init__(self, plan: Json, loop: Loop, log: Log, hook: Hook) -> None:
        self._plan = plan
        self._loop = loop
        self._log = log
        self._hook = hook

    def _has_hook(self, process: Process) -> bool:
        return bool(self._hook.folder) and os.path.exists(os.path.join(self._hook.folder, str(process.pid)))

    def _answer(self, process: Process) -> str:
        """Its end, since the main thread's stack comes last."""
        with contextlib.suppress(OSError), open(os.path.join(self._hook.folder, str(process.pid)), "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - LONGEST_ANSWER))
            return file.read(LONGEST_ANSWER).decode(errors="replace").strip()
        return ""

    def _whom_to_ask(self) -> dict[str, Process | None]:
        """Each rank's first Python, not its loader workers. Without ranks, every Python."""
        processes = descendants()
        ranks: dict[str, Process | None] = {}
        if self._plan["torchrun"]:
            first = self._plan["node"] * self._plan["gpus"]
            ranks = {f"rank {first + i}": None for i in range(self._plan["gpus"])}
        for process in sorted(processes, key=lambda p: not self._has_hook(p)):
            rank = process.variable("RANK")
            if rank and rank != os.environ.get("RANK") and not ranks.get(f"rank {rank}"):
                ranks[f"rank {rank}"] = process
        if any(ranks.values()):
            return ranks
        return {f"process {p.pid}": p for p in processes if self._has_hook(p)}

    def dump(self) -> list[Json]:
        """Logs the stacks, and returns those who gave none."""
        asked = self._whom_to_ask()
        running = [process for process in asked.values() if process]
        for process in running:
            process.signal(signal.SIGURG)
        self._loop.run_until(lambda: self._loop.impatient or all(map(self._answer, running)), ANSWER_SECONDS)
        self._loop.sleep(SETTLE_SECONDS)

        silent = []
        for who, found in asked.items():
            answer = self._answer(found) if found else ""
            if answer:
                self._log.say(f"rocready: the stack of {who}:\n{answer}")
                continue
            why = SILENT_STATES.get(found.state, "it gave no stack") if found else "it has exited"
            self._log.say(f"rocready: {who} does not answer: {why}")
            silent.append({"who": who, "detail": why})
        return silent
