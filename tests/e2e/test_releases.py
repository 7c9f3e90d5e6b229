"""What earlier releases wrote opens whole, and what a later one wrote is refused and left as it is."""

import contextlib
import io
import json
import sqlite3
import tarfile

import pins
import pytest
from harness import QUICK
from ledgers import FILE
from releases import RELEASES, answer, answers, unpack
from tour import SNAPSHOT

EACH_RELEASE = sorted(RELEASES.iterdir(), key=lambda release: [*map(int, release.name.split("."))])
# Sentences that are made anew for each answer, and so may be improved.
WORDING = {"summary", "evidence", "fix", "doc", "check", "catalog_as_of"}


@pytest.fixture(params=EACH_RELEASE, ids=lambda release: release.name)
def release(request, rocready):
    unpack(request.param, rocready)
    return request.param


def within(then, now, free):
    """`now` without the keys that were added since, and with the free ones as they were."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: then[key] if key in free else within(then[key], now[key], free) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [within(one, other, free) for one, other in zip(then, now)]
    return now


def stored(home):
    with contextlib.closing(sqlite3.connect(home / "records.db")) as store:
        return {run: json.loads(text) for run, text in store.execute("SELECT id, record FROM runs")}


def test_every_question_gets_the_answer_that_the_release_gave(rocready, release):
    for then in answers(release):
        now = answer(rocready, then["words"])
        if then["words"][0] == "doctor":  # it may learn to advise more
            known = {finding["cause"] for finding in then["answer"]["findings"]}
            now["answer"]["findings"] = [one for one in now["answer"]["findings"] if one["cause"] in known]
        assert within(then, now, WORDING) == then


def test_every_record_is_whole_and_makes_every_report(rocready, release):
    records = stored(rocready.home)
    assert {record["kind"] for record in records.values()} >= {"run", "verify", "bench", "qualify"}
    assert {record["verdict"] for record in records.values()} == {"pass", "rehearsed", "fail", "unknown"}
    assert {record["state"] for record in records.values()} >= {"running", "finished", "stopped", "lost"}
    for run, record in records.items():
        if record["state"] != "running":
            assert within(record, rocready.record(run), ()) == record
        for form in ("text", "md", "html"):
            report = rocready("records", run, "--format", form)
            assert (report.status, report.err) == (0, "")
            assert run in report.out
            assert record["job_fingerprint"] in report.out
        assert record["verdict"] in rocready("status", run).out
        assert rocready("diff", "cnn", run).status == 0


def test_the_newest_release_has_records_with_the_newer_keys(rocready):
    unpack(EACH_RELEASE[-1], rocready)
    records = stored(rocready.home).values()
    assert {record["platform"] for record in records} >= {"local", "salad", "slurm"}
    assert any(record["progress"] and record["checkpoint"] and record["job"].get("masked") for record in records)
    assert any(node.get("network") and node.get("binding") for record in records for node in record["nodes"])


def test_the_store_takes_new_runs_and_gives_up_old_ones(rocready, release):
    before = set(stored(rocready.home))
    new = rocready.run(*QUICK, "--", "true").json["id"]
    failed = rocready.record("retried")["id"]
    assert rocready("rm", failed).status == 0
    assert {record["id"] for record in rocready.records()} == before - {failed} | {new}


def test_the_records_file_is_imported_and_exported_whole(rocready, release, tmp_path):
    rocready.env["ROCREADY_HOME"] = str(tmp_path / "another")
    then = json.loads((rocready.folder / FILE).read_text())["records"]
    assert rocready("records", "--json", "--import", FILE).json["added"] == len(then)
    assert rocready("gate", "cnn/job.yaml").status == rocready("gate", "--qualified", "qualified/job.yaml").status == 0
    assert rocready("records", "--export", "again.json").status == 0
    assert within(then, json.loads((rocready.folder / "again.json").read_text())["records"], ()) == then


@pytest.fixture
def refuses(rocready):
    """Runs each command, which must say why it will not, and change no byte under the home or the folder."""
    unpack(EACH_RELEASE[-1], rocready)
    rocready.env |= dict.fromkeys(("DOCKER_HOST", "CONTAINER_HOST"), f"unix://{rocready.folder}/no-engine")
    rocready.records()  # so that the run that was cut off has been marked as lost

    def everything():
        paths = [*rocready.home.rglob("*"), *rocready.folder.rglob("*")]
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def check(commands):
        before = everything()
        for command in commands:
            result = rocready("--json", *command.split())
            assert (result.status, "newer rocready" in result.json.get("error", "")) == (2, True), (command, result)
            assert everything() == before, command

    return check


def test_a_later_store_is_refused(rocready, refuses):
    with contextlib.closing(sqlite3.connect(rocready.home / "records.db")) as store:
        store.execute("PRAGMA user_version = 1000")
    on_a_run = ["status", "logs", "logs -f", "stop", "rm", "rm -f", "fetch", "records", "explain", "run --resume"]
    refuses(
        [
            *(f"{command} speed" for command in on_a_run),
            *("status", "logs", "records", "diff", "explain", "gate cnn/job.yaml", "rm --orphans"),
            *("run --cpu -- true", "run --cpu --detach -- true", "run nosuch.py", "verify --cpu", "bench --cpu"),
            *(f"records --import {FILE}", f"records --export {FILE}", "records --export new.json"),
            *("qualify qualified/job.yaml", "run qualified/job.yaml", "run --on docker --cpu -- true"),
            *("run --on slurm -- true", "qualify --on slurm cnn/job.yaml", "verify --all-nodes --on slurm"),
        ]
    )
    assert "\nrocready_records_readable 0\n" in rocready("exporter", "--textfile", "-", "--root", SNAPSHOT).out


@pytest.mark.parametrize("order", [sorted, reversed], ids=["records first", "format first"])
def test_a_later_records_file_is_refused(rocready, refuses, order):
    later = dict(order([("records", [{"of": "another shape"}]), ("rocready_records", 1000)]))
    rocready.write(f"cnn/{FILE}", json.dumps(later))
    uses = ["records --import", "records --export", "gate cnn/job.yaml --records"]
    refuses(["gate cnn/job.yaml", *(f"{use} cnn/{FILE}" for use in uses)])


def test_a_later_snapshot_is_refused(rocready, refuses):
    with tarfile.open(rocready.folder / SNAPSHOT, "w:gz") as out:
        member, text = tarfile.TarInfo("rocready-snapshot.json"), b'{"format": 1000}'
        member.size = len(text)
        out.addfile(member, io.BytesIO(text))
    readers = {fact.split()[0] for fact in pins.commands(rocready) if " --root " in fact}
    assert len(readers) > 10
    more = {"run": "--dry-run cnn/job.yaml", "explain": "speed", "snapshot": "new.tar.gz", "exporter": "--textfile a"}
    more |= dict.fromkeys(("verify", "bench", "install", "shell"), "--dry-run") | {"image": "--dry-run cnn/job.yaml"}
    refuses([f"snapshot {SNAPSHOT}", *(f"{name} --root {SNAPSHOT} {more.get(name, '')}" for name in sorted(readers))])
