"""Secrets of every kind are planted, and sought in all that rocready leaves or shows. Its home is private."""

import base64
import gzip
import json
import stat
from pathlib import Path

import pytest
from apiservers import ApiServer, make_certificates
from harness import QUICK, kill_keeper, wait_for
from leaks import (
    ABOUT_A_RUN,
    ADDRESS,
    GIVEN,
    MARK,
    Witness,
    assert_a_careless_job_leaks_nothing,
    files_under,
    leaks,
    planted,
    readings,
)
from machines import MI300X, Machine
from salad_cloud import IMAGE, KEY, section
from trainers import use_trainer

PLATFORMS = ("local", "docker", "kubeflow", "polyaxon", "salad", "slurm")
JOB = {
    "command": ["sh", "careless.sh"],
    "image": IMAGE,
    "registry": {"username": "me", "password_env": "LOGIN"},
    "secrets": ["NAMED"],
    "env": {"WANDB_API_KEY": planted("InTheFile")},
    "retries": 1,
    "polyaxon": {"project": "vision", "secret": "tokens"},
}


def test_the_search_sees_through_encodings():
    secret = planted("Test").encode()
    packed = base64.b64encode(gzip.compress(b"x" * 50 + secret))
    pieces = {"ROCREADY_PARCEL_0": packed[:21].decode(), "ROCREADY_PARCEL_1": packed[21:].decode()}
    hidden = [secret, b"Basic " + base64.b64encode(b"me:" + secret), packed, json.dumps(pieces).encode()]
    assert leaks(dict(enumerate(hidden))) == {number: {f"{MARK}Test"} for number in range(4)}


def test_planted_secrets_are_found_nowhere(rocready, cloud, tmp_path):
    witness = Witness(rocready)
    server = ApiServer(make_certificates(tmp_path))
    # It quotes what it refuses.
    server.fault = lambda request: (403, {"message": f"no: {request.token}", "detail": f"no: {request.token}"})
    kubeconfig = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [
            {"name": "a", "cluster": {"server": server.url, "certificate-authority": str(tmp_path / "ca.crt")}}
        ],
        "users": [{"name": "a", "user": {"token": planted("Kubernetes")}}],
    }
    rocready.env |= {
        "LOGIN": planted("Registry"),
        "HOME": str(tmp_path / "user"),
        "KUBECONFIG": str(rocready.write("kubeconfig", json.dumps(kubeconfig))),
        "POLYAXON_HOST": server.url,
        "POLYAXON_SSL_CA_CERT": str(tmp_path / "ca.crt"),
        "POLYAXON_AUTH_TOKEN": planted("Polyaxon"),
        "PIP_INDEX_URL": f"http://me:{planted('Pip')}@127.0.0.1:1/simple",
        "ROCREADY_INDEX_URL": f"http://me:{planted('Index')}@127.0.0.1:1/simple",
        "DOCKER_HOST": f"unix://{tmp_path}/no-engine",
    }
    rocready.write("job.yaml", "".join(f"{key}: {json.dumps(value)}\n" for key, value in JOB.items()) + section())
    root = ("--root", Machine(tmp_path / "machine", MI300X).root)

    witness.watch_a_careless_job("--on", "local")
    assert "the hub refused ***" in witness("run", *QUICK, *GIVEN).out
    assert planted("Named") in json.dumps(cloud.created), "SaladCloud is meant to get it"
    with server:
        for platform in ("kubeflow", "polyaxon"):
            assert witness("run", "--on", platform, *QUICK).status != 0
            assert witness("gpus", "--on", platform).status != 0
    assert {request.token.removeprefix("Token ") for request in server.requests} >= {
        planted("Kubernetes"),
        planted("Polyaxon"),
    }

    recipe = {"command": "swift sft", "args": {"model": "Qwen/Qwen2.5-7B", "dataset": "a", "hub_token": planted("Hub")}}
    rocready.write("recipe/job.yaml", json.dumps({"swift": recipe, "image": IMAGE, "polyaxon": JOB["polyaxon"]}))
    for platform in PLATFORMS:
        for job in (["job.yaml", *ADDRESS * (platform != "polyaxon")], ["recipe/job.yaml"]):
            text = witness("run", "--json", "--on", platform, "--dry-run", "--cpu", *job).json["submission"]
            witness.seen[f"the dry run of {job[0]} on {platform}"] = text.encode()
            unpacked = any(b"def repeat_essentials" in reading for reading in readings(text.encode()))
            assert text
            assert unpacked == (platform not in ("local", "docker")), f"the search must see into {platform}'s parcel"
    use_trainer(rocready)
    shown = witness("run", "--on", "local", *QUICK, "recipe/job.yaml", env={"TRAINER_THEN": "env | grep TOKEN"})
    assert "MODELSCOPE_API_TOKEN=***" in shown.out

    witness.hear_about_each_run()
    for words in ("records --export all.json", "gate", "doctor", "snapshot here.tar.gz", "exporter --textfile m.prom"):
        witness(*words.split())
    for words in ("install --dry-run", "image --dry-run", "shell --dry-run job.yaml", "verify --dry-run job.yaml"):
        witness(*words.split(), *root)
    witness.look("at the end")

    assert any(b'"careless.sh"' in data for name, data in witness.seen.items() if "/trace-" in name)
    assert leaks(witness.seen) == {}
    assert [name for name, data in witness.seen.items() if KEY.encode() in data] == []


@pytest.mark.platforms
def test_a_real_slurm_is_given_no_secret_but_in_variables(rocready, slurm):
    assert_a_careless_job_leaks_nothing(rocready, platform="slurm", nodes=2)


def test_credentials_in_a_job_s_words_stay_in_the_files_that_start_and_repeat_it(rocready):
    token = f"hf_{planted('Shape')}"
    script = f'MY_TOKEN={planted("Script")}; echo "$@" $MY_TOKEN $OPTIONS | tee -a $ROCREADY_OUTPUT/seen; exit 1'
    words = ["--api-key", f"{planted('Next')};a", f"--password={planted('Joined')}&b", f"db://me:{planted('Url')}@db"]
    plain = [
        "--eos-token",
        "<|endoftext|>",
        "--max-tokens",
        "100000000",
        "--secret",
        "/run/secrets/a",
        "ssh://git@host",
    ]
    job = {"command": ["sh", "-c", script, "sh"], "args": [*words, *plain], "env": {"OPTIONS": token}}
    first = rocready.job(json.dumps(job), *QUICK)
    (rocready.folder / "job.yaml").unlink()
    again = rocready.run(*QUICK, "--resume", first.json["id"])

    seen = " ".join([*words, *plain, planted("Script"), token])
    assert (Path(first.json["outputs"]) / "seen").read_text().splitlines() == [seen] * 2
    assert again.json["job_fingerprint"] == first.json["job_fingerprint"]
    masked = ["--api-key", "***", "--password=***", "db://me:***@db", *plain]
    assert first.json["job"]["settings"]["args"] == first.json["launch"]["command"][4:] == masked
    assert " ".join(masked) in rocready("logs").out
    assert "warning: `OPTIONS=***` looks like a credential" in first.err

    results = [first, again, *(rocready(*words.split(), first.json["id"]) for words in ABOUT_A_RUN)]
    found = leaks(
        files_under(rocready.home / "runs") | {n: one.raw + one.err.encode() for n, one in enumerate(results)}
    )
    assert {Path(str(place)).name for place in found} == {"job.json", "plan-1.json"}
    assert MARK.encode() not in (rocready.home / "records.db").read_bytes()
    assert {stat.S_IMODE(Path(place).stat().st_mode) for place in found} == {0o600}

    (rocready.home / "runs" / first.json["id"] / "job.json").unlink()
    assert "hides a credential" in rocready.run(*QUICK, "--resume", first.json["id"]).json["error"]


@pytest.mark.platforms
def test_a_keeper_that_takes_a_run_up_retries_it_with_the_hidden_credential(rocready, slurm):
    script = 'echo "$2" >>seen; echo waiting; until [ -e go ]; do sleep 0.1; done; [ $ROCREADY_ATTEMPT = 2 ]'
    job = {"command": ["sh", "-c", script, "sh", "--api-key", planted("Word")], "retries": 1, "platform": "slurm"}
    run = rocready.job(json.dumps(job), *QUICK, "--detach").json["id"]
    rocready.wait_for_output(run, "waiting")
    kill_keeper(run)
    rocready.write("go", "")
    record = rocready.wait_for_end(run)
    assert (record["exit_code"], record["job"]["settings"]["command"][-1]) == (0, "***")
    assert (rocready.folder / "seen").read_text().split() == [planted("Word")] * 2


@pytest.mark.parametrize("umask", [0, 0o777], ids=oct)
def test_all_in_the_home_is_private_under_any_umask(rocready, cloud, umask):
    def modes():
        return {path: stat.S_IMODE(path.lstat().st_mode) for path in rocready.home.rglob("*")}

    # The user's own folder, as it may be on a shared machine.
    rocready.home.mkdir()
    rocready.home.chmod(0o755)
    rocready.write("job.yaml", f"image: {IMAGE}\ncommand: [sh, -c, 'echo begun; sleep 600']\nretries: 1\n{section()}")
    for platform in ("local", "salad"):
        assert rocready.run("--detach", *QUICK, "--on", platform, "--name", platform, umask=umask).status == 0
        rocready.wait_for_output(platform, "begun\n")
    seen = wait_for(modes, "files")
    assert {path.name for path in seen} >= {"records.db", "log", "lock", "outputs"}
    assert {path: oct(mode) for path, mode in seen.items() if mode not in (0o600, 0o700)} == {}
