"""The folder through which the probe reaches into the workload's Pythons: for their stacks, and to bind the ranks."""

from __future__ import annotations

import glob
import os
import pkgutil
import shutil
import tempfile
import time
from pathlib import Path

from . import Json
from .log import Log
from .loop import Loop
from .peers import Peers

LOOK_SECONDS = 0.5
MOST_RANKS = 256


class Hook:
    def __init__(self, plan: Json, loop: Loop, log: Log, peers: Peers) -> None:
        self.folder = ""
        self._plan = plan
        self._loop = loop
        self._log = log
        self._peers = peers
        self._next_look = 0.0

    def _copy(self, source: str, name: str) -> None:
        Path(self.folder, name).write_bytes(pkgutil.get_data(__package__, source) or b"")

    def install(self, env: dict[str, str]) -> None:
        if not self._plan["timeouts"]["stall"] and not self._plan["binding"]:
            return
        try:
            self.folder = tempfile.mkdtemp(prefix="rocready-hook-")
            self._copy("site_hook.py", "sitecustomize.py")
            if self._plan["timeouts"]["stall"]:
                Path(self.folder, "stacks").touch()
            if self._plan["binding"]:
                Path(self.folder, "allowed").write_text(",".join(map(str, os.sched_getaffinity(0))))
                self._copy("binding.py", "rocready_binding.py")
                self._loop.ticks.append(self._await_ranks)
        except OSError as error:
            self._log.say(f"rocready: a stall will be reported without stacks, and no rank is bound: {error}")
            return
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [self.folder, env.get("PYTHONPATH")]))

    def _await_ranks(self, *, last_call: bool = False) -> None:
        """Each rank leaves a link, RANK-of-RANKS, whose target is its account."""
        if time.monotonic() < self._next_look and not last_call:
            return
        self._next_look = time.monotonic() + LOOK_SECONDS
        links = glob.glob(glob.escape(self.folder) + "/*-of-*")
        count = min(int(links[0].rpartition("-")[2]), MOST_RANKS) if links else 0
        if links and (last_call or len(links) >= count):
            accounts = {os.path.basename(link).partition("-")[0]: os.readlink(link) for link in links}
            self._loop.ticks.remove(self._await_ranks)
            self._report([accounts.get(str(rank), "not seen") for rank in range(count)])

    def _report(self, accounts: list[str]) -> None:
        self._peers.report({"type": "binding", "ranks": accounts})

    def report_checks(self) -> None:
        """A built-in job's ranks are those of the checks."""
        if self._plan["binding"]:
            from .binding import place  # it would slow every other run

            self._report([place(gpu, self._plan["gpus"])[1] for gpu in range(self._plan["gpus"])])

    def remove(self) -> None:
        if self._await_ranks in self._loop.ticks:
            self._await_ranks(last_call=True)
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
