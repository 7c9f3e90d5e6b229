"""A stand-in: put first on PYTHONPATH, it starts at once, computes nothing, and has every step of the checks succeed.

HOLLOW_STEP   the name of one step, which instead runs the shell command in HOLLOW_DOES, and fails if that does
"""

import os
import subprocess
import sys
from collections import defaultdict
from types import SimpleNamespace

from . import version

__version__ = version.__version__
device = set_num_threads = str


def take(_rank, step):
    if step["name"] == os.environ.get("HOLLOW_STEP"):
        subprocess.run(["sh", "-c", os.environ["HOLLOW_DOES"]], check=True)
    return {"values": {"cpu": "hollow", "size": 64, "work": 10**12, "seconds": [1, 1, 1]}}


for name in ("steps", "features", "benchmarks", "collectives"):
    sys.modules[f"rocready_probe.{name}"] = SimpleNamespace(
        STEPS=defaultdict(lambda: take),
        Rank=lambda *_: SimpleNamespace(select=lambda: None),
        WrongError=ArithmeticError,
        MissingError=NotImplementedError,
    )
