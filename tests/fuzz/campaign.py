"""`campaign.py BUILD SECONDS NAME...` runs each of these fuzzers in turn, and says how much it did."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import seeds

INPUTS = Path(__file__).resolve().parent / "inputs"
LIMITS = ["-timeout=20", "-malloc_limit_mb=512"]


def fuzz(build, seconds, name):
    """The corpus grows from one campaign to the next. Returns whether nothing was found."""
    corpus, found, log = build / "corpus" / name, build / "found" / name, build / f"{name}.log"
    for folder in (corpus, found):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, log.open("w") as output:
        for number, seed in enumerate(getattr(seeds, name)(Path(scratch))):
            (corpus / f"seed-{number}").write_bytes(seed)
        flags = [f"-max_total_time={seconds}", f"-artifact_prefix={found}/", "-print_final_stats=1", *LIMITS]
        fuzzer = subprocess.Popen(
            [build / "tests/fuzz" / f"fuzz_{name}", *flags, corpus, INPUTS / name],
            stderr=output,
            env={"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ, "TMPDIR": scratch},
        )
        _, status, usage = os.wait4(fuzzer.pid, 0)
    said = log.read_text(errors="replace")
    executions = int(["0", *re.findall(r"number_of_executed_units: (\d+)", said)][-1])
    edges = int(["0", *re.findall(r" cov: (\d+)", said)][-1])
    outcome = f"FAILED: see {log} and {found}" if status else "nothing found"
    processor = usage.ru_utime + usage.ru_stime
    print(f"{name:10} {executions:11,} executions {processor:5.0f} s of CPU {edges:6} edges  {outcome}", flush=True)
    return not status


if __name__ == "__main__":
    clean = [fuzz(Path(sys.argv[1]).resolve(), sys.argv[2], name) for name in sys.argv[3:]]
    sys.exit(not all(clean))
