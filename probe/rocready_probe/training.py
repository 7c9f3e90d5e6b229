"""What ms-swift prints of a training: its world size, and for each step that it logs a row, as a Python dict."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterator

from . import Json

SIZE = rb"rank: -?\d+, local_rank: -?\d+, world_size: (\d{1,9}), local_world_size: \d"
# A row may follow a progress bar on its line. Megatron's has `iteration`.
ROW = r"\{[^{}\r\n]*\}"
POSITION = r"""['"](?:global_step/max_steps|iteration)['"]: ['"](\d{1,15})/(\d{1,15})['"]"""
# Literal parsers refuse nan and inf. NumPy wraps its numbers, as in np.float64(0.5).
FIELD = r"""['"]([^'"]{1,64})['"]: (?:[\w.]+\()?['"]?([^'",)}]*)"""
CLOCK_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
NAME = r"[A-Za-z_][\w./@-]*"
NOT_METRICS = ("epoch", "eval_runtime", "eval_samples_per_second", "eval_steps_per_second")
# These always have room, though GRPO prints dozens of others before its first evaluation.
CHIEF_METRICS = (
    *("loss", "reward", "grad_norm", "learning_rate", "token_acc", "seconds_per_step", "memory_gib"),
    *("eval_loss", "eval_reward", "eval_token_acc"),
)
MOST_OTHER_METRICS = 12


def _numbers(fields: dict[str, str]) -> dict[str, float]:
    numbers = {}
    for name, text in fields.items():
        try:
            numbers[name] = float(text)
        except ValueError:
            continue
    return numbers


def _seconds(clock: str) -> int | None:
    """Of "2d 3h 4m 5s"."""
    if not re.fullmatch(r"(\d{1,6}[dhms] ?){1,4}", clock):
        return None
    return sum(int(count) * CLOCK_UNITS[unit] for count, unit in re.findall(r"(\d+)([dhms])", clock))


def _positive(value: float | None) -> float | None:
    return value if value and 0 < value < math.inf else None


class Training:
    def __init__(self) -> None:
        self.world_size: int | None = None  # the first that was logged: a later one may be a helper program's
        self.progress: Json = {"count": 0}
        self._others: set[str] = set()
        self._last_row = ""

    def read(self, lines: bytes) -> Iterator[tuple[str, float, int]]:
        """Takes whole lines, and yields each metric in them with its value and its step."""
        if self.world_size is None and b"local_world_size" in lines and (size := re.search(SIZE, lines)):
            self.world_size = int(size[1])
        if b"global_step/max_steps" not in lines and b"iteration" not in lines:
            return
        for line in lines.splitlines():
            # The account at the end of logging.jsonl repeats every row.
            for row in re.findall(ROW, line.decode(errors="replace")) if b"log_history" not in line else ():
                if row != self._last_row and (position := re.search(POSITION, row)):
                    self._last_row = row
                    yield from self._read_row(dict(re.findall(FIELD, row)), int(position[1]), int(position[2]))

    def _read_row(self, fields: dict[str, str], step: int, steps: int) -> Iterator[tuple[str, float, int]]:
        numbers = _numbers(fields)
        rate = _positive(numbers.get("train_speed(iter/s)"))
        pace = _positive(numbers.get("train_speed(s/it)", rate and 1 / rate))
        memory = _positive(numbers.get("memory(GiB)"))
        # Before its first step, ms-swift says that no time is left.
        remaining = _seconds(fields.get("remaining_time", "")) if pace or step >= steps else None
        costs = {"seconds_per_step": pace, "memory_gib": memory}

        self.progress.update(count=self.progress["count"] + 1, printed=int(time.time() * 1000))
        self.progress.update(step=step, steps=steps, remaining=remaining)
        if epoch := _positive(numbers.get("epoch")):
            self.progress["epoch"] = epoch
        if "train_runtime" in numbers:  # the closing row, whose loss is the mean of all
            return
        if "loss" in numbers:
            numbers.update({name: value for name, value in costs.items() if value})
            self._watch_loss(numbers, step)
        self.progress.update(
            {name: numbers[name] if math.isfinite(numbers[name]) else None for name in numbers.keys() & CHIEF_METRICS}
        )
        for name, value in numbers.items():
            if self._is_kept(name):
                yield name, value, step

    def _watch_loss(self, numbers: dict[str, float], step: int) -> None:
        # transformers leaves a NaN loss out of the sum that it prints.
        masked = numbers["loss"] == 0 and math.isnan(numbers.get("grad_norm", 0))
        if masked:
            numbers["loss"] = math.nan
        if not math.isfinite(numbers["loss"]):
            first = {"step": step, "masked": masked, "infinite": math.isinf(numbers["loss"])}
            self.progress.setdefault("not_finite", first)
        # GRPO's loss can truly be 0 while fp16 overflows.
        ruined = not math.isfinite(numbers["loss"]) and not (masked and "reward" in numbers)
        self.progress["ruined"] = self.progress.get("ruined", 0) + 1 if ruined else 0

    def _is_kept(self, name: str) -> bool:
        if name in CHIEF_METRICS:
            return True
        if len(self._others) < MOST_OTHER_METRICS and name not in NOT_METRICS and re.fullmatch(NAME, name, re.ASCII):
            self._others.add(name)
        return name in self._others
