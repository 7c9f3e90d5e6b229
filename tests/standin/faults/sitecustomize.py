"""Put on PYTHONPATH, it makes one rank of real PyTorch misbehave in a collective.

    FAULT   KIND:RANK:FUNCTION, such as dies:3:all_reduce. The rank is its number in the whole job.

The kinds: sends and gets, a wrong value; dies; stops, by SIGSTOP; sleeps, for ever; dawdles, a little each time;
pauses, only at its second call; garbles, as sends but only in large messages.

With or without a fault, torch.compile is turned off, which spares each rank the import of the compiler.
"""

import itertools
import os
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace


def misbehave(kind, rank, real):
    calls = itertools.count(1)

    def function(*arguments, **options):
        # In a test of two, PyTorch's own rank is not the job's. The caller is the probe's Rank.
        if sys._getframe(1).f_locals["self"].number != rank:
            return real(*arguments, **options)
        if kind in ("dies", "stops"):
            os.kill(os.getpid(), signal.SIGKILL if kind == "dies" else signal.SIGSTOP)
        time.sleep({"sleeps": 3600, "dawdles": 0.3, "pauses": 0.5 * (next(calls) == 2)}.get(kind, 0))
        if kind == "sends" or (kind == "garbles" and arguments[-1].numel() > 10000):
            arguments[-1][0] += 1
        work = real(*arguments, **options)
        if kind == "gets":
            work.wait()
            arguments[0][0] += 1
            return SimpleNamespace(wait=lambda: None)  # gloo would write its result again
        return work

    return function


if b"--checks" in Path("/proc/self/cmdline").read_bytes():
    import torch
    import torch.distributed as dist

    torch.compile = lambda function, **_options: function
    if "FAULT" in os.environ:
        kind, rank, name = os.environ["FAULT"].split(":")
        setattr(dist, name, misbehave(kind, int(rank), getattr(dist, name)))
