"""The limits on what a workload and its checks print."""

import json

import pytest
from harness import QUICK
from limits import tries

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
