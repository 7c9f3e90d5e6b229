"""The limits on records, and on what is looked up in them."""

import json
import statistics
from datetime import datetime, timedelta, timezone

import pytest
from ledgers import imported, variant, write_job, write_records
from limits import HOLLOW, complaint, sparse, tries

pytestmark = pytest.mark.usefixtures("capped")


@tries("ledger.h:LEDGER_MAX_MIB", "ledger.c:MOST_VALUES")
def test_a_records_file(rocready, most):
    def refusal(path):
        return complaint(rocready("records", "--json", "--import", path))

    rocready.prefix = [word.replace(str(512 << 20), str(1 << 30)) for word in rocready.prefix]
    assert "the limit is 256 MiB" in refusal(sparse(rocready.folder / "large.json", most[0] + 1))
    assert f"over {most[1]} values" in refusal(
        rocready.write("a.json", b'{"records": [[' + b"null," * most[1] + b"0]]}")
    )
    assert "maximum parsing depth" in refusal(rocready.write("a.json", '{"records": [' + "[" * 2049))
    assert not rocready.records()


@tries("qualify/gate.c:MOST_SKEW_MS")
def test_a_pass_from_the_future(rocready, recorded, most):
    def gate(ahead):
        when = (datetime.now(timezone.utc) + timedelta(milliseconds=ahead)).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        write_records(rocready, variant(recorded.failed, 1), variant(recorded.passed, 2, finished_at=when))
        return rocready("gate").status

    write_job(rocready)
    assert (gate(most), gate(most + 120_000)) == (0, 1)


def numbered(record, count, start=0, **keys):
    """Records of as many other runs, the oldest first."""
    for number in range(start, start + count):
        when = f"2026-01-01T{number // 60:02}:{number % 60:02}:00.000Z"
        yield record | {"id": f"{number + 1:012x}", "created_at": when, "finished_at": when, **keys}


@tries("complete.c:MOST_RUNS")
def test_the_runs_that_are_completed(rocready, recorded, most):
    oldest, *rest = records = list(numbered(recorded.passed, most + 1))
    imported(rocready, *records)
    offered = rocready("completion", "--json", "--words", "--", "logs", "0").json["candidates"]
    assert sorted(offered) == [record["id"] for record in rest]
    assert rocready.record(oldest["id"])["verdict"] == "pass"


@tries("history.c:MOST_PASSES", "history.c:MOST_JOBS")
@pytest.mark.parametrize("one_job", [True, False])
def test_the_passes_that_a_shut_gate_compares_with(rocready, recorded, most, one_job):
    def nearest_after(*records):
        imported(rocready, *records)
        return rocready("gate", "--json", "-e", "A=1").json["nearest"]["id"]

    write_job(rocready)
    far = variant(recorded.passed, 1)
    far["job"]["settings"] = {}
    near, *others = [*numbered(recorded.passed, 1), *numbered(far, most[0] if one_job else most[1], 1)]
    for number, other in enumerate(others):
        other["job_fingerprint"] = far["job_fingerprint"][:-8] + f"{0 if one_job else number:08}"
    assert (nearest_after(near, *others[:-1]), nearest_after(others[-1])) == (near["id"], others[-1]["id"])


@pytest.fixture
def earlier(rocready):
    """What `bench` takes for a benchmark's earlier figure, after runs with these lists of figures, the oldest first."""

    def bench():
        record = rocready("bench", "--json", "--cpu", env=HOLLOW).json
        assert rocready("rm", record["id"]).status == 0
        return record

    def earlier(*runs):
        figures = ([own | figure for figure in run] for run in runs)
        imported(rocready, *(record | {"benchmarks": one} for record, one in zip(numbered(first, len(runs)), figures)))
        found = bench()["benchmarks"][0]["earlier"]
        (rocready.home / "records.db").unlink()
        return found

    first = bench()
    own = {key: first["benchmarks"][0][key] for key in ("series", "median", "outcome")}
    return earlier


@tries("history.c:MOST_BENCHES", "run/bench.c:MOST_RECALLED", "bench_compare.c:MOST_EARLIER")
def test_earlier_figures(earlier, most):
    ours, other = {"median": 0.5}, {"series": "another"}
    assert [earlier([ours], *[[other]] * count) for count in (most[0] - 1, most[0])] == [0.5, None]
    assert [earlier([ours], [other] * count) for count in (most[1] - 1, most[1])] == [0.5, None]
    assert earlier(*([{"median": number}] for number in range(1, most[2] + 2))) == statistics.median(
        range(2, most[2] + 2)
    )


@tries("findings.c:MOST_EVIDENCE", "findings.c:LONGEST_LINE")
def test_a_findings_evidence(rocready, recorded, most):
    def evidence(*variables):
        return rocready("gate", "--json", *(f"--env={variable}" for variable in variables)).errors[0]["evidence"]

    write_job(rocready)
    write_records(rocready, recorded.passed)
    within, past = (evidence(*(f"V{number:02}=1" for number in range(count))) for count in (most[0], most[0] + 2))
    assert (len(within), past) == (most[0], [*within, "and more"])
    [line] = evidence("V" * most[1] + "=1")
    assert (len(line), line[-2:]) == (most[1], "V…")


def test_a_text_of_any_size_is_redacted_whole(rocready, recorded):
    text = "x" * (17 << 20)
    imported(rocready, variant(recorded.passed, 1, application={"note": f"{text} token=hunter2-hunter2 {text[:9]}"}))
    assert rocready("records", "--export", "out.json").status == 0
    [record] = json.loads((rocready.folder / "out.json").read_text())["records"]
    assert record["application"]["note"].replace(text, "TEXT") == f"TEXT token=*** {text[:9]}"
