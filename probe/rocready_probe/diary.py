"""What a probe leaves for its successor, where a platform may restart the container."""

from __future__ import annotations

import contextlib
import json
import os

from . import Json, has_shape, parse_json


class Diary:
    """Holds the essential frames, and at last the exit status. Without a `memory` in the plan, it does nothing."""

    def __init__(self, plan: Json) -> None:
        self.restarted = False
        self.frames: dict[int, list[bytes]] = {}  # by message
        self.status: int | None = None
        name = f"rocready-{plan['nonce']}-{plan['attempt']}-{plan['node']}"
        folders = os.path.expandvars(plan["memory"]).split(":") if plan["memory"] else []
        self._paths = [os.path.join(folder, name) for folder in folders]
        for folder, path in zip(folders, self._paths):
            if not self.restarted:
                self._read(path)
            with contextlib.suppress(OSError):
                os.makedirs(folder, exist_ok=True)
        if not self.restarted:
            self.write()

    def _read(self, path: str) -> None:
        """As far as it is whole."""
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            self.restarted = True
            for entry in map(parse_json, file):
                if not has_shape(entry, {}):
                    return
                self.status = entry["status"] if has_shape(entry, {"status": int}) else None
                if has_shape(entry, {"number": int, "frame": str}):
                    self.frames.setdefault(entry["number"], []).append(entry["frame"].encode())

    def write(self, **entry: object) -> None:
        for path in self._paths:
            with contextlib.suppress(OSError), open(path, "a", encoding="ascii") as file:
                print(json.dumps(entry), file=file)
