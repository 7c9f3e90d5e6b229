"""Export and import."""

import json
import subprocess

import pytest
from harness import QUICK, Rocready
from ledgers import FILE, SECRET, imported, variant, write_records


def ids_in(path):
    return [int(record["id"], 16) for record in json.loads(path.read_text())["records"]]


def test_a_round_trip_changes_nothing_however_often(rocready, recorded):
    assert rocready("records", "--json", "--import", recorded.file).json["added"] == 2
    store = (rocready.home / "records.db").read_bytes()
    again = rocready("records", "--json", "--import", recorded.file).json
    assert (again["added"], again["present"]) == (0, 2)
    assert (rocready.home / "records.db").read_bytes() == store
    for _ in range(2):
        rocready("records", "--export", FILE)
        assert (rocready.folder / FILE).read_bytes() == recorded.file.read_bytes()
    assert rocready.record(recorded.passed["id"]) == {"schema": 1, **recorded.passed, "imported": True}
    assert recorded.rocready("records", "--json", "--import", recorded.file).json["added"] == 0


def test_the_file_holds_no_secret_and_no_path_of_the_machine(recorded, torch_python):
    text = recorded.file.read_text()
    for private in (SECRET, str(recorded.rocready.folder.parent), torch_python, "nonce", '"/'):
        assert private not in text


def test_credentials_that_were_never_declared_stay_out_too(rocready):
    hidden = ["p@ss-in-url", "after-a-flag", "after-equals", "hf_Abcdefghijklmnopqrstuvwx1", "in-a-section", "alice"]
    kept = ["--eos-token", "</s>", "--max-tokens", "100000000", "hf_hub_download_timeout", "/data/home/x"]
    job = {
        "command": ["sh", "-c", 'echo "$@" "$INDEX" "$PWD/x.py"; exit 1', "--api-key", hidden[1]],
        "args": [f"--password={hidden[2]}", hidden[3], f"/home/{hidden[5]}/data", *kept],
        "env": {"INDEX": "https://me:short@example.com/simple"},
        "application": {"api_key": hidden[4], "index": f"https://me:{hidden[0]}@example.com/simple"},
    }
    rocready.job(json.dumps(job), *QUICK)
    rocready("records", "--export", FILE)
    text = (rocready.folder / FILE).read_text()
    assert [word for word in [*hidden, str(rocready.folder)] if word in text] == []
    settings = json.loads(text)["records"][0]["job"]["settings"]
    assert settings["args"] == ["--password=***", "***", "~/data", *kept]
    assert settings["env"]["INDEX"] == settings["application"]["index"] == "https://***@example.com/simple"


def test_an_export_adds_to_the_file_and_takes_a_jobs_whole_history(rocready, recorded):
    path = write_records(rocready, variant(recorded.passed, 3))
    other = variant(recorded.passed, 2, job_fingerprint="f" * 64)
    imported(rocready, variant(recorded.failed, 4), other, variant(recorded.passed, 1))
    assert [int(record["id"], 16) for record in rocready.records()] == [4, 2, 1]
    rocready("records", "--export", FILE, "000000000001")
    assert ids_in(path) == [1, 3, 4]

    going = rocready.run(*QUICK, "--detach", "--", "sleep", "100").json["id"]
    assert "still going" in rocready("records", "--export", FILE, going).err
    rocready("records", "--export", FILE)
    assert ids_in(path) == [1, 2, 3, 4]


@pytest.mark.parametrize(("ours", "theirs"), [(6, 7), (1, 7), (1, 2), (6, 6)])
def test_git_merges_two_exports(rocready, recorded, tmp_path, ours, theirs):
    for name, days in {"base": [5], "ours": [5, ours], "theirs": [5, theirs]}.items():
        side = Rocready(tmp_path / name)
        imported(side, *(variant(recorded.passed, day) for day in days))
        side("records", "--export", rocready.folder / name)
    subprocess.run(["git", "merge-file", "--union", "ours", "base", "theirs"], cwd=rocready.folder, check=True)
    assert rocready("records", "--export", "ours").status == 0
    assert ids_in(rocready.folder / "ours") == sorted({5, ours, theirs})


def test_a_reformatted_file_is_read(rocready, recorded):
    text = "\ufeff" + json.dumps(json.loads(recorded.file.read_text()), indent=2, sort_keys=True).replace("\n", "\r\n")
    assert rocready("records", "--json", "--import", rocready.write(FILE, text.encode())).json["added"] == 2


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"id": "../../outputs"}, 'the record\'s `id` must be 12 hexadecimal digits, not "../../outputs"'),
        ({"state": "running"}, "`state` must be finished, stopped or lost"),
        ({"verdict": "PASS"}, "`verdict` must be pass, rehearsed, fail or unknown"),
        ({"finished_at": "2026-1-2T1:00:00.0Z"}, "`finished_at` must be a time"),
        ({"job_fingerprint": None}, "`job_fingerprint` must be a SHA-256 digest, not null"),
        ({"rehearsal": "no"}, "`rehearsal` must be true or false"),
        ({"format": 2}, "`format` must be a format that this version of rocready reads, not 2"),
        ({"id": "000000000001"}, "run 000000000001 is earlier in this file too"),
    ],
)
def test_a_bad_record_is_named_and_nothing_is_imported(rocready, recorded, keys, cause):
    write_records(rocready, variant(recorded.passed, 1), variant(recorded.passed, 2, **keys))
    result = rocready("records", "--json", "--import", FILE)
    assert result.status == 2
    assert result.json["error"].startswith(f"{FILE}:3: ")
    assert cause in result.json["error"]
    assert rocready.records() == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[]", "1: expected the JSON object that `rocready records --export` writes"),
        ('{"name": "a package"}', "1: there is no list of `records`"),
        ('{"rocready_records": 2, "records": []}', "1: the file is not in format 1"),
        ('{"records": [\nGOOD\n', "3: expected a record or ']', but the file ends"),
        ('{"records": [\nGOOD,\n{\n"id": oops}]}', "4: not valid JSON: invalid token near 'oops'"),
        ('{"records": [\nGOOD\n<<<<<<< HEAD\n]}', "3: a merge conflict is unresolved"),
        ('{"records": [\nGOOD\n,{}]}', "3: the record has no `id`"),
        ('{"records": [\nGOOD\n]}\n\0', "4: expected the end of the file"),
        ('{"records": [' + "[" * 9999, "1: not valid JSON: maximum parsing depth"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_neither_read_nor_overwritten(rocready, recorded, text, error):
    content = text.replace("GOOD", json.dumps(recorded.passed)).encode()
    path = rocready.write(FILE, content)
    for words in (["records", "--import", FILE], ["records", "--export", FILE], ["gate", "--", "true"]):
        result = rocready(*words)
        assert result.status == 2
        assert f"{FILE}:{error}" in result.err
    assert (rocready.records(), path.read_bytes()) == ([], content)


def test_an_import_never_replaces_a_stored_run(rocready, recorded):
    own = rocready.run(*QUICK, "--", "false").json
    write_records(rocready, variant(recorded.passed, 1), variant(recorded.passed, 2, id=own["id"]))
    assert f"{FILE}:3: run {own['id']} is in the store too" in rocready("records", "--import", FILE).err
    assert [record["verdict"] for record in rocready.records()] == ["fail"]


def test_an_imported_record_owns_nothing_here(rocready, recorded):
    own = rocready.run(*QUICK, "--name", "cnn", "--detach", "--", "sleep", "100").json["id"]
    precious = rocready.write("precious/log", "private")
    places = {"outputs": str(precious.parent), "log": str(precious), "imported": False}
    record = variant(recorded.passed, 1, created_at="2999-01-01T00:00:00.000Z", **places)
    imported(rocready, record, variant(recorded.passed, 2, name=own[:6]))
    run = record["id"]
    (rocready.home / "runs" / run).symlink_to(own)

    assert "was imported, so its log is not here" in rocready("logs", run).err
    assert "was imported, so its outputs are not here" in rocready("fetch", run).err
    assert "was imported" in rocready("run", "--resume", run).err
    assert rocready("stop", run).out == f"run {run} was already finished\n"
    assert {rocready("status", "--json", name).json["id"] for name in ("cnn", own[:6])} == {own}
    assert rocready("logs", "--json").json["id"] == own
    assert rocready("rm", "--force", run).out == f"removed {run}\n"

    assert (rocready.home / "runs" / run / "log").exists()
    assert precious.read_text() == "private"
    assert rocready.record(own)["state"] in ("pending", "running")
