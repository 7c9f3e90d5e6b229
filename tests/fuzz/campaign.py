"""`campaign.py BUILD SECONDS NAME...` gives each fuzzer in turn so many seconds of processor time."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import seeds

INPUTS = Path(__file__).resolve().parent / "inputs"
# Weighing inputs by their rare features would take a tenth of the time, since each of ours has thousands.
FLAGS = ["-timeout=20", "-malloc_limit_mb=512", "-entropic=0", "-print_final_stats=1"]
# Every piece of an arena is a malloc() here. Replay what is found to see where its memory came from.
SANITIZERS = {"ASAN_OPTIONS": "malloc_context_size=2:quarantine_size_mb=32", "UBSAN_OPTIONS": "print_stacktrace=1"}

# Most of the fuzzers write each input out as files.
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_for(fuzzer, seconds):
    """libFuzzer's own limit goes by the clock, so a busy machine would get less done. Returns the seconds it had."""
    used = 0
    while fuzzer.poll() is None:
        used = processor_seconds(fuzzer.pid)
        if used >= seconds:
            fuzzer.send_signal(signal.SIGUSR1)
        time.sleep(0.2)
    return used


def fuzz(build, seconds, name):
    """The corpus grows from one campaign to the next. Returns whether nothing was found."""
    corpus, found, log = build / "corpus" / name, build / "found" / name, build / f"{name}.log"
    for folder in (corpus, found):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as scratch, log.open("w") as output:
        for number, seed in enumerate(getattr(seeds, name)(Path(scratch))):
            (corpus / f"seed-{number}").write_bytes(seed)
        script = INPUTS.parent / f"fuzz_{name}.py"
        program = [sys.executable, "-B", script] if script.exists() else [build / "tests/fuzz" / f"fuzz_{name}"]
        fuzzer = subprocess.Popen(
            [*program, *FLAGS, f"-artifact_prefix={found}/", corpus, INPUTS / name],
            stdout=output,
            stderr=output,
            env={**SANITIZERS, **os.environ, "TMPDIR": scratch},
        )
        processor = wait_for(fuzzer, seconds)
    said = log.read_text(errors="replace")
    executions = int(["0", *re.findall(r"number_of_executed_units: (\d+)", said)][-1])
    edges = int(["0", *re.findall(r" cov: (\d+)", said)][-1])
    outcome = f"FAILED: see {log} and {found}" if fuzzer.returncode else "nothing found"
    print(f"{name:10} {executions:11,} executions {processor:5.0f} s of CPU {edges:6} edges  {outcome}", flush=True)
    return not fuzzer.returncode


if __name__ == "__main__":
    clean = [fuzz(Path(sys.argv[1]).resolve(), float(sys.argv[2]), name) for name in sys.argv[3:]]
    sys.exit(not all(clean))
