"""RCCL's own account of the transport that it chose. It is kept in files, which outlive a rank that hangs."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from . import Json
from .peers import Peers
from .tree import Tree

LARGEST_LOG = 4 << 20
MOST_PHRASES = 64
# An adapter's and a rank's numbers, which would make a phrase for each pair of them.
NUMBERS = r"/\d+\b|\(\d+\)"


def _read_ends(path: Path) -> bytes:
    """The transport is named at the start, and a failure at the end."""
    with path.open("rb") as file:
        if path.stat().st_size <= LARGEST_LOG:
            return file.read(LARGEST_LOG)
        start = file.read(LARGEST_LOG // 2)
        file.seek(-LARGEST_LOG // 2, os.SEEK_END)
        return start.rpartition(b"\n")[0] + b"\n" + file.read(LARGEST_LOG // 2).partition(b"\n")[2]


class RcclLogs:
    def __init__(self, plan: Json) -> None:
        self._wanted: str | None = plan["transport"]
        self._folder: Path | None = None
        if self._wanted:
            import tempfile  # it would slow every other run

            with contextlib.suppress(OSError):  # then the transport is not known
                self._folder = Path(tempfile.mkdtemp(prefix="rocready-"))

    def environment(self) -> dict[str, str]:
        if not self._folder:
            return {}
        return {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,ENV", "NCCL_DEBUG_FILE": f"{self._folder}/%p"}

    def finish(self, peers: Peers, tree: Tree) -> None:
        """Reports the phrases that the plan asks for, and adds to the ranks' output what RCCL would have printed."""
        if not self._folder or not self._wanted:
            return
        shown = b"NCCL" if os.environ.get("NCCL_DEBUG", "").upper() in ("INFO", "TRACE") else b"NCCL WARN"
        phrases: set[str] = set()
        with contextlib.suppress(OSError):
            for path in self._folder.iterdir():
                log = _read_ends(path)
                path.unlink()
                found = set(re.findall(self._wanted, log.decode(errors="replace")))
                phrases.update(re.sub(NUMBERS, "", phrase) for phrase in found)
                tree.withhold(b"".join(line for line in log.splitlines(keepends=True) if shown in line))
            self._folder.rmdir()
        peers.report({"type": "transport", "phrases": sorted(phrases)[:MOST_PHRASES]})
