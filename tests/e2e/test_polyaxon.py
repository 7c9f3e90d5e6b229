"""--on polyaxon, against the real community server and CLI. The agent and Kubernetes are played by stand-ins."""

import json
import os
import re
from pathlib import Path

import pytest
from beds.polyaxon import GATEWAY, HOST, PROJECT, RUNS, TOKEN
from beds.registry import OPEN, Registry
from harness import QUICK, kill_keeper, need_fashion_mnist, wait_for
from trainers import assert_a_retry_continues, travelling

pytestmark = pytest.mark.platforms

ON = ("--on", "polyaxon")
AWKWARD = ["0,1", "1e-5", "None", "{{x}}", "True", "1.10", "", "'a'", '{"a":1}', "{% raw %}", "$(HOME) $$", "a\\b\né"]
SHOW = "import json, os, sys; print('got', json.dumps([sys.argv[1:], dict(os.environ)]))"
SLEEP = ["python", "-c", "import time; print('asleep'); time.sleep(600)"]


def submit(rocready, *words, given=None, **job):
    return rocready.run(rocready.write("job.json", json.dumps(job)), *ON, *(words or QUICK), env=given)


def shown(log):
    arguments, env = json.loads(re.search(r"^got (.*)", log, re.MULTILINE)[1])
    return arguments, [env[f"V{i}"] for i in range(len(AWKWARD))]


def showing(**more):
    env = {f"V{i}": value for i, value in enumerate(AWKWARD)}
    return {"command": ["python", "-c", SHOW], "args": AWKWARD, "env": env, **more}


def test_the_example_trains_on_two_nodes_and_is_recorded(rocready, polyaxon):
    need_fashion_mnist()
    rocready("init", "mnist")
    result = rocready.run(*ON, "--cpu", "--nodes", "2", "job.yaml", "--", "--max-steps", "20")
    assert result.outcome == (0, "rehearsed", []), result
    assert "training on 2 x cpu over gloo" in result.err

    record, run = result.json, polyaxon.run_of(result.json)
    assert (run["runtime"], run["status"], run["name"]) == ("pytorchjob", "succeeded", "mnist")
    assert (run["outputs"]["verdict"], run["outputs"]["fingerprint"]) == ("rehearsed", record["fingerprint"])
    assert record["deployment"]["machines"] == ["gpu-0", "gpu-1"]
    assert record["deployment"]["image_digest"] == "sha256:" + "5" * 64
    assert record["deployment"]["url"] == f"{HOST}/ui/{RUNS}/{run['uuid']}/"
    assert record["deployment"]["url"] in result.err

    assert rocready("fetch", "mnist", "out").status == 0
    stored = polyaxon.store / run["uuid"] / "outputs/checkpoint.pt"
    assert (rocready.folder / "out/checkpoint.pt").read_bytes() == stored.read_bytes()

    assert rocready("rm", "mnist").status == 0
    assert polyaxon.run_of(record)["live_state"] == 1, "deleting it would delete its checkpoint"


def test_verify_sends_an_artifact_there_and_back(rocready, polyaxon):
    (rocready.folder / ".polyaxon/.project").unlink()
    result = rocready("verify", "--json", *ON, "--cpu", "--level", "device", "-e", "TORCHDYNAMO_DISABLE=1")
    assert result.outcome == (0, "rehearsed", []), result
    deployment = result.json["deployment"]
    assert (deployment["project"], deployment["artifact_round_trip"]) == ("default/rocready", True)

    assert rocready("rm", result.json["id"]).status == 0
    assert polyaxon.api("GET", f"default/rocready/runs/{deployment['run']}")["live_state"] == -1


def test_verify_fails_if_an_artifact_is_changed_and_warns_if_it_reached_no_pod(rocready, polyaxon):
    """A PyTorch that cannot be imported spares the time of the checks."""
    rocready.write("broken/torch.py", "raise ImportError")
    polyaxon.break_requests(
        {"match": "POST /streams/", "answer": [200, ""]},
        {"match": "GET .*rocready-echo-1", "answer": [200, "another file"]},
    )
    result = rocready("verify", "--json", *ON, "--cpu", "--nodes", "2", "-e", f"PYTHONPATH={rocready.folder}/broken")
    assert [error["summary"] for error in result.errors if error["cause"] == "polyaxon-artifacts"] == [
        "an artifact did not come back from node 1 as it was sent"
    ], result
    assert "gave a pod nothing" in result.err
    assert polyaxon.run_of(result.json)["outputs"]["cause"] == result.errors[0]["cause"]


@pytest.mark.parametrize("nodes", [1, 2])
def test_strings_arrive_as_typed_and_secrets_come_from_the_cluster(rocready, polyaxon, nodes):
    section = {"secret": "hub", "connections": ["tracker"], "queue": "amd", "presets": ["amd-mi300"]}
    job = showing(nodes=nodes, secrets=["HF_TOKEN"], polyaxon=section)
    result = submit(rocready, given={"HF_TOKEN": "of-this-machine"}, **job)
    assert result.json["exit_code"] == 0, result
    for node in range(nodes):
        log = rocready("logs", "--node", str(node), result.json["id"]).out
        assert shown(log) == (AWKWARD, AWKWARD)
        assert '"HF_TOKEN": "***"' in log
        assert '"WANDB_API_KEY": "***"' in log  # the connection's
        assert "init container" not in log

    assert "ignore the queue amd" in result.err
    assert "ignore the preset amd-mi300" in result.err
    assert json.loads(polyaxon.run_of(result.json)["raw_content"])["presets"] == ["amd-mi300"]
    assert result.json["deployment"]["image"].startswith(("rocm/", "docker.io/rocm/"))
    kept = json.dumps(polyaxon.run_of(result.json)).encode()
    kept += b"".join(path.read_bytes() for path in rocready.home.rglob("*") if path.is_file())
    assert not any(secret.encode() in kept for secret in (TOKEN, "of-this-machine", "from-the-secret"))


def test_the_cli_takes_a_dry_run_and_the_preset(rocready, polyaxon):
    assert rocready("init", "polyaxon-preset").status == 0
    section = {"node_selector": {"generation": "3"}, "tolerations": [{"key": "spot", "value": "true"}]}
    job = showing(gpus=2, resources={"cpu": 4, "shm": "1Gi"}, mounts={"/data": "pvc:sets"}, polyaxon=section)
    polyaxon.break_requests()
    rocready.write("operation.yaml", submit(rocready, "--dry-run", "--no-verify", **job).json["submission"])
    assert polyaxon.break_requests() == []

    printed = polyaxon.cli("run", "-p", PROJECT, "-f", "operation.yaml", "-f", "amd-preset.yaml", cwd=rocready.folder)
    uuid = re.search("[0-9a-f]{32}", printed)[0]
    polyaxon.box.wait_for(lambda: polyaxon.api("GET", f"{RUNS}/{uuid}")["finished_at"], "the run's end")
    archive = next((polyaxon.store / uuid / "plxlogs").iterdir()).read_text().strip().splitlines()
    assert shown("\n".join(json.loads(line)["value"] for line in archive)) == (AWKWARD, AWKWARD)

    pod = polyaxon.resource_of(uuid)["batchJobSpec"]["template"]["spec"]
    assert pod["containers"][0]["resources"]["limits"] == {"amd.com/gpu": "2", "cpu": "4"}
    assert pod["nodeSelector"] == {"generation": "3", "workload.polyaxon.com/accelerator": "amd"}
    assert {"key": "spot", "value": "true"} in pod["tolerations"]
    assert pod["restartPolicy"] == "Never"
    mounted = [mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]]
    assert (mounted.count("/dev/shm"), mounted.count("/data")) == (1, 1)


def test_a_recipe_is_followed_and_continues_from_its_checkpoint(rocready, polyaxon):
    assert_a_retry_continues(rocready, platform="polyaxon")


def test_attempts_and_a_resumed_run_share_outputs_and_large_files_are_uploaded(rocready, polyaxon):
    rocready.write("weights.bin", os.urandom(400_000))
    rocready.write(
        "count.py",
        """
        import os, pathlib, sys
        notes = pathlib.Path(os.environ["ROCREADY_OUTPUT"], "a folder/100% & more.txt")
        notes.parent.mkdir(exist_ok=True)
        with notes.open("a") as file:
            file.write(os.environ["ROCREADY_ATTEMPT"])
        print("so far", notes.read_text(), os.path.getsize("weights.bin"), os.environ["LIST"])
        print("2026-01-31T12:00:00Z is in this failure's last line")
        sys.exit(3 * (notes.read_text() == "1"))
        """,
    )
    job = {"command": ["python", "count.py"], "files": ["count.py", "weights.bin"], "env": {"LIST": "0,1"}}
    first = submit(rocready, retries=1, **job)
    assert [attempt["exit_code"] for attempt in first.json["attempts"]] == [3, 0], first
    assert re.findall("so far (.*)", first.err) == ["1 400000 0,1", "12 400000 0,1"]

    second = submit(rocready, *QUICK, "--resume", first.json["id"], **job)
    assert re.findall("so far (.*)", second.err) == ["121 400000 0,1"], second
    assert [run["outputs"]["rocready_run"] for run in polyaxon.runs_tagged(first.json["id"])] == [second.json["id"]]
    assert rocready("fetch", first.json["id"], "out").status == 0
    assert (rocready.folder / "out/a folder/100% & more.txt").read_text() == "121"

    wider = submit(rocready, *QUICK, "--resume", second.json["id"], nodes=2, **job)
    assert "cannot resume a job as a pytorchjob" in wider.json["error"]


def test_no_line_is_lost_or_repeated_through_an_outage_and_a_dead_keeper(rocready, polyaxon):
    """6,200 lines at once are more than a live read returns."""
    gate = rocready.folder / "gate"
    rocready.write(
        "talk.py",
        f"""
        import os, time
        for stage, count in enumerate([3, 3100, 3]):
            print("".join(f"line {{stage}} {{i}}\\nsame\\n" for i in range(count)), end="")
            while stage < 2 and not os.path.exists("{gate}" + str(stage)):
                time.sleep(0.05)
        """,
    )
    run = submit(rocready, *QUICK, "--detach", command=["python", "talk.py"]).json["id"]
    rocready.wait_for_output(run, "line 0 2")
    polyaxon.break_requests({"match": "GET .*/statuses", "answer": [502, "<html>Bad Gateway</html>"], "times": 3})
    Path(f"{gate}0").touch()
    rocready.wait_for_output(run, "line 1 3099")

    kill_keeper(run)
    Path(f"{gate}1").touch()
    assert rocready.wait_for_end(run)["exit_code"] == 0

    lines = rocready("logs", run).out.splitlines()
    wanted = [f"line {stage} {i}" for stage, count in enumerate([3, 3100, 3]) for i in range(count)]
    assert sorted(line for line in lines if line.startswith("line")) == sorted(wanted)
    assert lines.count("same") == len(wanted)
    assert len(polyaxon.runs_tagged(run)) == 1


def test_a_lost_answer_makes_no_second_run_and_the_archive_stands_in_for_live_logs(rocready, polyaxon):
    polyaxon.break_requests(
        {"match": "POST .*/runs$", "answer": [429, ""], "times": 1},
        {"match": "POST .*/runs$", "answer": [405, ""], "times": 1},
        {"match": "POST .*/runs$", "lose": True},
        {"match": "last_time=", "answer": [500, ""]},
    )
    result = submit(rocready, command=["echo", "once"])
    assert (result.json["exit_code"], result.err.count("\nonce\n")) == (0, 1), result
    assert len(polyaxon.runs_tagged(result.json["id"])) == 1


def test_a_run_waits_for_approval_even_after_an_upload_and_can_be_stopped(rocready, polyaxon):
    rocready.write("weights.bin", os.urandom(400_000))
    polyaxon.break_requests({"match": "POST .*/approve", "lose": True})
    job = {"command": SLEEP, "files": ["weights.bin"], "polyaxon": {"approval": True}}
    record = submit(rocready, *QUICK, "--detach", **job).json
    wait_for(lambda: "waits for approval" in Path(record["log"]).read_text(), "word of the approval")
    assert polyaxon.run_of(record)["pending"] == "approval"

    polyaxon.api("POST", f"{RUNS}/{record['deployment']['run']}/approve")
    rocready.wait_for_output(record["id"], "asleep")
    assert rocready("stop", record["id"]).status == 0
    assert (rocready.record(record["id"])["state"], polyaxon.run_of(record)["status"]) == ("stopped", "stopped")


def test_a_run_that_no_agent_has_taken_stops_at_once(rocready, polyaxon):
    record = submit(rocready, *QUICK, "--detach", command=SLEEP, polyaxon={"approval": True}).json
    polyaxon.break_requests({"match": "GET .*/statuses", "merge": {"status": "stopping"}})
    assert rocready("stop", record["id"]).status == 0
    assert [
        finding["cause"] for finding in rocready.record(record["id"])["findings"] if finding["severity"] != "note"
    ] == []


def test_a_run_that_is_stopped_in_polyaxon_is_not_retried(rocready, polyaxon):
    record = submit(rocready, *QUICK, "--detach", command=SLEEP, retries=2).json
    rocready.wait_for_output(record["id"], "asleep")
    polyaxon.api("POST", f"{RUNS}/{record['deployment']['run']}/stop")
    record = rocready.wait_for_end(record["id"])
    assert (record["findings"][0]["cause"], len(record["attempts"])) == ("polyaxon-ended", 1)


def test_an_evicted_pod_is_retried_and_a_run_that_fails_after_its_workload_is_no_success(rocready, polyaxon):
    polyaxon.break_requests({"match": "GET .*/statuses", "replace": ['"succeeded"', '"failed"']})
    evicted = "[ $ROCREADY_ATTEMPT = 2 ] || { kill -TERM $PPID; sleep 600; }"
    result = submit(rocready, command=["sh", "-c", evicted], retries=1)
    assert "[k8s-evicted]" in result.err
    assert (len(result.json["attempts"]), result.outcome) == (2, (1, "fail", ["polyaxon-artifacts"])), result


def test_an_image_runs_its_entry_point_under_presets_that_are_written_for_a_pytorchjob(rocready, polyaxon):
    image = f"{OPEN}/app:1"
    Registry(polyaxon.box, polyaxon.python).start().push(image, Entrypoint=["echo", "from the image:"])
    roles = {role: {"replicas": 5, "environment": {"nodeSelector": {"pool": role}}} for role in ("master", "worker")}
    rocready.write("roles.json", json.dumps({"runPatch": {"kind": "pytorchjob", "cleanPodPolicy": "None", **roles}}))
    rocready.write("queue.yaml", "queue: amd")
    result = submit(
        rocready, image=image, args=AWKWARD[:4], nodes=2, polyaxon={"presets": ["roles.json", "queue.yaml"]}
    )
    assert result.json["exit_code"] == 0, result
    assert "from the image: 0,1 1e-5 None {{x}}\n" in result.err
    assert "ignore the queue amd" in result.err

    run = json.loads(polyaxon.run_of(result.json)["content"])["run"]
    placed = [(run[role]["replicas"], run[role]["environment"]["nodeSelector"]["pool"]) for role in roles]
    assert (placed, run["cleanPodPolicy"]) == ([(1, "master"), (1, "worker")], "None")


def test_a_container_that_is_killed_for_memory(rocready, polyaxon):
    """The stand-in for Kubernetes takes any SIGKILL for that."""
    result = submit(rocready, command=["sh", "-c", "kill -KILL $PPID"])
    assert result.outcome == (1, "fail", ["host-out-of-memory"]), result


def test_another_edition_is_left_its_queue_and_preset(rocready, polyaxon):
    polyaxon.break_requests({"match": "/installation", "merge": {"dist": "cloud"}})
    section = {"queue": "eu/amd", "presets": ["amd-mi300"], "approval": True}
    result = submit(rocready, "--detach", command=["true"], polyaxon=section)
    assert "polyaxon-ignored" not in result.out
    sent = json.loads(polyaxon.run_of(result.json)["raw_content"])
    assert (sent["queue"], sent["presets"]) == ("eu/amd", ["amd-mi300"])
    assert "image" not in sent["component"]["run"]["container"]


def test_an_accepted_run_that_does_not_compile(rocready, polyaxon):
    result = submit(rocready, command=["true"], retries=1, polyaxon={"connections": ["mistyped"]})
    assert result.outcome == (1, "fail", ["polyaxon-compile"]), result
    assert "mistyped" in result.errors[0]["evidence"][0]


def test_pods_that_cannot_start_are_explained(rocready, polyaxon):
    jobs = {
        "image-pull": {"image": "registry.invalid/absent:1"},
        "k8s-scheduling": {"polyaxon": {"node_selector": {"pool": "absent"}}},
        "missing-secret": {"secrets": ["HF_TOKEN"], "polyaxon": {"secret": "mistyped"}},
    }
    records = {cause: submit(rocready, *QUICK, "--detach", command=["true"], **job).json for cause, job in jobs.items()}
    for cause, record in records.items():
        wait_for(lambda: f"[{cause}]" in Path(record["log"]).read_text(), cause)  # noqa: B023 - it is called here
    assert rocready("rm", "--force", *(record["id"] for record in records.values())).status == 0
    assert [polyaxon.run_of(record)["live_state"] for record in records.values()] == [-1] * 3

    late = submit(rocready, command=["true"], polyaxon={"approval": True, "start_timeout": 0.1})
    assert late.outcome == (1, "fail", ["launch-failed"]), late
    assert polyaxon.run_of(late.json)["status"] == "stopped"


def test_the_preflight_names_a_wrong_token_and_a_missing_project(rocready, polyaxon):
    denied = submit(rocready, command=["true"], given={"POLYAXON_AUTH_TOKEN": "stale"})
    assert (denied.causes, denied.errors[0]["evidence"]) == (["polyaxon-refused"], ["HTTP 401: Invalid token."])
    missing = submit(rocready, command=["true"], polyaxon={"project": "mistyped"})
    assert "polyaxon project create --name default/mistyped" in missing.errors[0]["fix"]
    assert not any(request["line"].startswith("POST") for request in polyaxon.break_requests())


def test_the_token_goes_to_an_agent_only_if_the_user_names_it(rocready, polyaxon):
    record = submit(rocready, command=["sh", "-c", "echo 1 >$ROCREADY_OUTPUT/result"]).json
    agent = f"localhost:{GATEWAY}"
    settings = {"namespace": "bed", "agent": {"url": f"http://{agent}"}}
    fault = {"match": "GET /api/.*/runs/[0-9a-f]+$", "merge": {"settings": settings}}

    polyaxon.break_requests(fault, {"match": "/streams/", "answer": [404, ""]})
    refused = rocready("fetch", record["id"])
    assert (refused.status, "ROCREADY_POLYAXON_AGENT" in refused.err) == (2, True)
    assert rocready("rm", record["id"]).status == 2, "it cannot know that there are no outputs"
    assert agent not in {request["host"] for request in polyaxon.break_requests(fault)}

    assert rocready("fetch", record["id"], "out", env={"ROCREADY_POLYAXON_AGENT": f"http://{agent}"}).status == 0
    assert (rocready.folder / "out/result").read_text() == "1\n"
    assert {request["host"] for request in polyaxon.break_requests() if "/streams/" in request["line"]} == {agent}

    moved = rocready("fetch", record["id"], env={"POLYAXON_HOST": f"http://{agent}"})
    assert (f"is on {HOST}" in moved.err, polyaxon.break_requests()) == (True, [])

    polyaxon.break_requests({"match": "/tree", "answer": [200, '{"files": {"../escaped": 1}, "dirs": []}']})
    assert "no name of a file" in rocready("fetch", record["id"], "out").err


def test_swifts_command_is_sent_with_its_credential_and_outlives_its_keeper(rocready, polyaxon):
    gate = rocready.folder / "gate"
    job = travelling(rocready, f"grep given-.*x arguments && until [ -e {gate} ]; do sleep 0.1; done")
    job["env"]["NPROC_PER_NODE"] = "1"
    run = submit(rocready, *QUICK, "--detach", **job, args=["--swanlab_secret", "given-secret{{x}}"]).json["id"]
    rocready.wait_for_output(run, '"--swanlab_secret", "***"')
    kill_keeper(run)
    gate.touch()
    record = rocready.wait_for_end(run)
    assert (record["exit_code"], [found for found in record["findings"] if found["severity"] == "error"]) == (0, [])
    assert "given-secret" not in str(record) + rocready("logs", "--raw", run).out
