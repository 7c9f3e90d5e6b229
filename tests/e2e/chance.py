"""Tests of many random cases, which are the same each time unless ROCREADY_SEED names another first seed.

ROCREADY_ROUNDS=10 tries ten times as many.
"""

import os
import random

FIRST_SEED = int(os.environ.get("ROCREADY_SEED", "1"))
EFFORT = int(os.environ.get("ROCREADY_ROUNDS", "1"))


def for_many(rounds, check):
    """Gives `check` a new generator for each round. A failure says how to start with that one."""
    for seed in range(FIRST_SEED, FIRST_SEED + rounds * EFFORT):
        try:
            check(random.Random(seed))
        except Exception as failure:
            raise AssertionError(f"failed with ROCREADY_SEED={seed}: {failure}") from failure
