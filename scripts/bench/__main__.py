"""Usage: python3 scripts/bench ROCREADY PYTHON [NAME...]

Measures each speed and memory goal beside its peer, in the same run. docs/performance.md has the method.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Callable

import following
import judging
import logs
import polyaxon
import qualifying
import recipe
import records
import runs
import software
import speeds
import submitting
from measure import Bench, Figure, MissingError

import machine

BENCHMARKS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "start": runs.start_up,
    "overhead": runs.overhead,
    "memory": runs.memory,
    "sampling": runs.sampling,
    "views": machine.views,
    "doctor": software.doctor,
    "top": machine.top,
    "growth": machine.growth,
    "inspect": software.inspect,
    "environment": software.environment,
    "judging": judging.judging,
    "following": following.following,
    "explain": logs.explain,
    "agreement": speeds.agreement,
    "records": records.growth,
    "polyaxon": polyaxon.submitting,
    "submit": submitting.submit,
    "qualify": qualifying.requests,
    "recipe": recipe.refusal,
}


def main() -> int:
    rocready, python, *names = sys.argv[1:]
    row = "{:30} {:10} {:26} {:9} {:8} {}"
    missed = False
    print(row.format("", "rocready", "peer", "result", "goal", ""))
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(rocready, python, Path(folder))
        for name in names or BENCHMARKS:
            try:
                for figure in BENCHMARKS[name](bench):
                    print(row.format(*figure[:-1], "met" if figure.met else "MISSED"), flush=True)
                    missed |= not figure.met
            except MissingError as error:
                print(f"{name}: not measured: {error}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
