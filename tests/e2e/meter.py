"""`python meter.py FILE COMMAND...` writes to the file what the command cost: processor seconds, and KiB at its peak.

It adopts what the command leaves behind, such as a run's keeper, and waits for that too.
"""

import contextlib
import ctypes
import os
import resource
import sys

PR_SET_CHILD_SUBREAPER = 36

ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
_, status = os.waitpid(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with contextlib.suppress(ChildProcessError):
    while os.wait():
        pass
used = resource.getrusage(resource.RUSAGE_CHILDREN)
with open(sys.argv[1], "a") as file:
    print(used.ru_utime + used.ru_stime, used.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
