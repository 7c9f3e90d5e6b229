"""A libFuzzer program for the probe's Python, through atheris. `make test` replays its inputs without that."""

import random
import re
import sys

import atheris

with atheris.instrument_imports(include=["rocready_probe"]):
    import probe_readers

AWKWARD = [
    *rb'null true 0 -1 0.5 1e-320 1e999 NaN -Infinity 9223372036854775808 [] {} [[]] [{}] "" "\ud800" "\u0000"'.split(),
    *("²".encode(), "٣".encode(), b"9" * 40, b"9" * 4400, b"[" * 2000, b"[" * 400 + b"]" * 400),
]
VALUE = re.compile(rb'"[^"\n]*"|\[[^][\n]*\]|\{[^{}\n]*\}|[\w.+-]+')


def mutate(data, room, seed):
    """As support/mutate.c does."""
    chance = random.Random(seed)
    value = VALUE.search(data, chance.randint(0, len(data)))
    if not value or chance.random() < 0.5:
        return atheris.Mutate(data, room)
    return (data[: value.start()] + chance.choice(AWKWARD) + data[value.end() :])[:room]


atheris.Setup([*sys.argv, "-max_len=8192"], probe_readers.fuzz, custom_mutator=mutate)
atheris.Fuzz()
