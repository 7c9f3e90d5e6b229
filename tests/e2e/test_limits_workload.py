"""The limits on what a workload and its checks print."""

import json
import re

import pytest
from harness import QUICK
from limits import HOLLOW, tries

pytestmark = pytest.mark.usefixtures("capped")


@tries("diagnose/figures.h:MOST_METRICS", "metrics.py:LONGEST_NAME", "diagnose/figures.h:MOST_POINTS")
def test_metrics(rocready, most):
    names = ["n" * (most[1] + 1), "n" * most[1], *(f"m{number}" for number in range(most[0]))]
    printed = [f"rocready-metric {name}=1\n" for name in names] + ["rocready-metric m0=2\n"] * most[2]
    record = rocready.run(*QUICK, "--", "cat", rocready.write("lines", "".join(printed))).json
    metrics = record["workload"]["metrics"]
    assert set(metrics) == set(names[1:-1])
    assert (metrics["m0"]["count"], len(metrics["m0"]["values"]) <= most[2]) == (most[2] + 1, True)
    assert "metric-ignored" in [finding["cause"] for finding in record["findings"]]


@tries("job/service.c:MOST_ERRORS")
def test_a_service_that_keeps_failing(rocready, most):
    check = ["sh", "-c", "test -e up && echo >>asked && test $(wc -l <asked) -lt 4"]
    service = {"check": check, "duration": "1h", "warmup": 0}
    job = {"command": ["sh", "-c", "touch up; sleep 3600"], "service": service}
    assert rocready.job(json.dumps(job), *QUICK).json["service"]["errors"] == most


@tries("metrics.py:LONGEST_LINE")
def test_a_metric_at_the_end_of_a_long_line(rocready, most):
    line = f"{'y' * 100 * most} rocready-metric last=1\n"
    result = rocready.run(*QUICK, "--", "cat", rocready.write("line", line))
    assert (line in result.err, list(result.json["workload"]["metrics"])) == (True, ["last"])


@tries("requests.py:LONGEST_OUTPUT")
def test_a_check_that_prints_much(rocready, most):
    rocready.write("later", "rocready-metric first=1\n" + "rocready-metric last=1\n".rjust(most))
    service = {"check": ["cat", "said"], "duration": "100ms", "warmup": 0}
    job = {"command": ["sh", "-c", "mv later said; sleep 3600"], "service": service}
    assert list(rocready.job(json.dumps(job), *QUICK).json["workload"]["metrics"]) == ["last"]


@tries("tree.py:LONGEST_WITHHELD")
def test_a_step_that_prints_much_and_fails(rocready, most):
    kept = "the end\n".rjust(most, ".")
    rocready.write("said", f"#{kept}")
    result = rocready.run("--cpu", "--", "true", env=HOLLOW | {"HOLLOW_STEP": "matmul", "HOLLOW_DOES": "! cat said"})
    assert (result.status, kept in result.err, "#." in result.err) == (1, True, False)


# Python writes the main thread's stack last.
THREADS = """
import threading, time
def descend(depth):
    descend(depth - 1) if depth else (ready.wait(), time.sleep(3600))
def the_main_thread():
    ready.wait()
    time.sleep(3600)
ready = threading.Barrier(31, lambda: open("ready", "w").close())
for _ in range(30):
    threading.Thread(target=descend, args=[90], daemon=True).start()
the_main_thread()
"""


@tries("stacks.py:LONGEST_ANSWER")
def test_a_stalled_rank_of_many_threads(rocready, most):
    rocready.write("threads.py", THREADS)
    # The silence begins once the threads are there.
    script = "python3 threads.py & until test -e ready; do echo; sleep 0.05; done; wait"
    result = rocready.job(json.dumps({"command": ["sh", "-c", script], "stall_timeout": "1s"}), *QUICK)
    stack = re.search(r"the stack of .*\n((?s:.*) in <module>)\n", result.err)
    assert result.causes == ["stalled"]
    assert stack, "the main thread is missing"
    assert (most - 100 < len(stack[1]) <= most, "in the_main_thread" in stack[1]) == (True, True)
