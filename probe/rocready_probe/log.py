"""The log: the workload's output with secrets masked, and framed evidence between it.

A frame is one write: `@rocready NONCE NODE ATTEMPT NUMBER PART/PARTS CRC PAYLOAD;`. The checksum covers all
that follows the nonce, less itself. src/run/frames.c reads them.
"""

from __future__ import annotations

import json
import os
import re
import select
import zlib
from typing import Any, Callable

from . import Ending, Json
from .diary import Diary
from .loop import Loop

STDOUT = 1
PART_SIZE = 3800
LONGEST_DETAIL = 1000
TAIL_SIZE = 24000
# Above the number of any message that the probe before a restart can have sent.
AFTER_RESTART = 100_000_000
MASK = b"***"
# Masking anything shorter would wreck the log and reveal the value.
SHORTEST_SECRET = 4
PASSWORD_IN_ADDRESS = rb"://[^/:@\s]*:([^/\s]{8,})@|://([^/:\s]{20,})@"


def _secrets(plan: Json) -> list[bytes]:
    """Longest first. A workload may print all its variables, and most of them are not the job's."""
    values = {value.encode() for value in plan["values"]}
    for name in os.environ:
        value = os.environb[os.fsencode(name)].strip()
        shortest = [length for ending, length in plan["endings"].items() if name.upper().endswith(ending)]
        if name in plan["names"] or (shortest and len(value) >= min(shortest) and not value.startswith((b"<", b"/"))):
            values.add(value)
        values |= {password or token for password, token in re.findall(PASSWORD_IN_ADDRESS, value)}
    # A key of several lines can be printed a line at a time, or with its line ends escaped.
    values |= {line for value in values for line in value.splitlines() if len(line) >= 2 * SHORTEST_SECRET}
    return sorted((value for value in values if len(value) >= SHORTEST_SECRET), key=len, reverse=True)


class Log:
    def __init__(self, plan: Json, loop: Loop, diary: Diary) -> None:
        self.tail = b""  # the end of the output, as it was logged
        self.listener: Callable[[bytes], None] | None = None  # is given the children's output, masked
        self._plan = plan
        self._loop = loop
        self._diary = diary
        self._count = max([AFTER_RESTART, *diary.frames]) + 1 if diary.restarted else 0
        self._essentials = diary.frames
        self._held = b""
        self._mid_line = False
        self._secrets = _secrets(plan["secrets"])
        loop.watch(STDOUT, self._lose_reader, events=0)

    def _lose_reader(self) -> None:
        """With nobody left to record the run, it must not go on holding GPUs."""
        self._loop.unwatch(STDOUT)
        self._loop.end(Ending("error", detail="nothing reads the log any more"))

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(STDOUT, data) :]
            except BlockingIOError:
                select.select([], [STDOUT], [])
            except BrokenPipeError:
                self._lose_reader()
                return
            except OSError:
                return  # a full disk under the log must not end the workload

    def mask(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, MASK)
        return data

    def _unfinished_secret(self, data: bytes) -> int:
        """How many bytes at the end of `data` could be the start of a secret."""
        longest = 0
        for secret in self._secrets:
            at = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
            while at >= 0 and not secret.startswith(data[at:]):
                at = data.find(secret[:1], at + 1)
            longest = max(longest, len(data) - at if at >= 0 else 0)
        return longest

    def output(self, data: bytes) -> None:
        """Passes on what a child printed. Empty data marks its end."""
        masked = self.mask(self._held + data)
        ready = len(masked) - (self._unfinished_secret(masked) if data else 0)
        self._held = masked[ready:]
        if ready:
            self.tail = (self.tail + masked[max(0, ready - TAIL_SIZE) : ready])[-TAIL_SIZE:]
            self._pass_on(masked[:ready])
            if self.listener:
                self.listener(masked[:ready])

    def _pass_on(self, data: bytes) -> None:
        self._mid_line = not data.endswith(b"\n")
        self._write(data)

    def say(self, text: str) -> None:
        """A line for people, which any platform's log viewer shows."""
        # What is held back stays so: the rest of a secret may be on its way.
        self._pass_on((b"\n" if self._mid_line else b"") + self.mask(text.encode(errors="replace")) + b"\n")

    def clean(self, value: Any, key: str = "") -> Any:
        """Evidence with its free text, which is always under "detail", masked and kept short."""
        if isinstance(value, dict):
            return {name: self.clean(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.clean(item) for item in value]
        if not isinstance(value, str):
            return value
        data = value.replace("\0", "").encode(errors="backslashreplace")
        return self.mask(data).decode(errors="replace")[:LONGEST_DETAIL] if key == "detail" else data.decode()

    def evidence(self, node: int, message: Json) -> None:
        text = json.dumps(message, separators=(",", ":"))
        text = text.replace("@", "\\u0040")  # quoted output may hold a frame's tag
        text = re.sub(r"(?<=-\d\d)[Tt](?=\d\d:)", r"\\u0054", text)  # Polyaxon takes every timestamp out of a line
        parts = [text[at : at + PART_SIZE] for at in range(0, len(text), PART_SIZE)]
        for index, part in enumerate(parts):
            header = f"{node} {self._plan['attempt']} {self._count} {index + 1}/{len(parts)}"
            # The closing mark protects a payload's last space from logs that trim their lines.
            checksum = zlib.crc32(f"{header} {part};".encode())
            frame = f"@rocready {self._plan['nonce']} {header} {checksum:08x} {part};\n".encode()
            self._write(frame)
            if (message["type"] != "node" or self._plan["linger"]) and not message.get("interim"):
                self._essentials.setdefault(self._count, []).append(frame)
                self._diary.write(number=self._count, frame=frame.decode())
        self._count += 1

    def repeat_essentials(self) -> None:
        """Logs drop lines, and rotation drops the oldest."""
        self.output(b"")
        for frames in self._essentials.values():
            for frame in frames:
                self._write(frame)

    def list_essentials(self) -> None:
        """So that a reader can tell when it has them all."""
        self.evidence(self._plan["node"], {"type": "essentials", "numbers": list(self._essentials), "interim": True})
