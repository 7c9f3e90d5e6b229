"""Runs on SaladCloud's stand-in. Prism and the official specification check every request and answer."""

import functools
import hashlib
import json
import random
from http.server import SimpleHTTPRequestHandler

import pytest
from apiservers import Serving
from harness import QUICK, finish, wait_for
from machines import STANDIN
from salad_cloud import IMAGE, KEY, RX9070, XTX, section
from trainers import travelling

pytestmark = pytest.mark.platforms

SECRET = "hf_0123456789secret"
WAITS = "command: [sh, -c, 'echo begun; sleep 600']\n"


def findings(result):
    return {finding["cause"]: finding for finding in result.json["findings"]}


def start(rocready, cloud, job):
    """Returns once the workload has printed "begun" and the keeper has read that."""
    process = rocready.start("run", "--json", rocready.write("job.yaml", job), *QUICK)
    rocready.wait_for_output(rocready.newest(), "begun\n")
    return process, cloud.running()


def give_gpus(cloud, name, gfx):
    for machine in cloud.machines:
        machine.env = {"PYTHONPATH": str(STANDIN), "STANDIN_GPUS": "1", "STANDIN_NAME": name, "STANDIN_GFX": gfx}


def test_a_job_passes_and_its_record_says_where_and_how(rocready, cloud):
    give_gpus(cloud, "AMD Radeon RX 7900 XTX", "gfx1100")
    cloud.machines[0].clock = -5000
    cloud.pending = 1
    awkward = {"EMPTY": "", "LINES": "a\nb ", "LONG": "é" * 1500, "PLAIN": "0,1"}
    rocready.write("pkg/noise.txt", random.Random(1).randbytes(200_000))
    rocready.write(
        "show.py",
        """
        import json, os, sys
        print("seen", json.dumps([{name: os.environ[name] for name in sys.argv[2:]}, sys.argv[1]]))
        print("size", os.path.getsize("pkg/noise.txt"), "token", os.environ["TOKEN"])
        print(json.dumps({"seed": 2**70, "note": "parsed by the service"}))
        """,
    )
    words = ["python3", "show.py", " two\nlines ", *awkward]
    job = f"""
name: Über_job
command: {json.dumps(words)}
files: [show.py, pkg]
image: {IMAGE}
registry: {{username: me, password_env: PASSWORD}}
env: {json.dumps(awkward)}
secrets: [TOKEN]
resources: {{cpu: 2.5, memory: 6Gi, shm: 1Gi}}
"""
    settings = section(gpu_class=XTX["id"], priority="low")
    result = rocready.job(job + settings, env={"TOKEN": SECRET, "PASSWORD": "registry-password"})

    assert result.outcome == (0, "pass", [])
    assert f"seen {json.dumps([awkward, words[2]])}\nsize 200000 token ***\n" in result.err
    assert "parsed by the service" in result.err
    assert "$0.18 an hour" in result.err
    assert "TOKEN" in findings(result)["secrets-visible"]["summary"]
    assert "no store for outputs" in findings(result)["setting-ignored"]["summary"]

    [body] = cloud.created
    container = body["container"]
    assert container["resources"] == {
        "cpu": 3,
        "memory": 6144,
        "storage_amount": 50 << 30,
        "shm_size": 1024,
        "gpu_classes": [XTX["id"]],
    }
    login = {"username": "me", "personal_access_token": "registry-password"}
    assert (container["priority"], container["registry_authentication"]) == ("low", {"docker_hub": login})
    assert (cloud.count("start"), len(cloud.starts), cloud.groups) == (1, 1, {})

    deployment, [node] = result.json["deployment"], result.json["nodes"]
    expected = {"organization": "acme", "project": "ml", "group": body["name"], "group_state": "deleted"}
    expected |= {"gpu_class": XTX["name"], "gpu_class_id": XTX["id"], "image": IMAGE, "price": 0.18, "replicas": 1}
    assert deployment.items() >= expected.items()
    assert deployment["machines"] == [cloud.machines[0].id] == [one["machine"] for one in deployment["allocations"]]
    assert deployment["cost"] > 0
    assert [event["text"] for event in deployment["events"]][:2] == ["Instance Allocated", "Instance Running"]
    assert (node["dxg"], node["gpus"][0]["gfx"]) == (True, "gfx1100")
    assert all(node[key] for key in ("os", "glibc", "python", "torch", "hip"))

    page = rocready("records", result.json["id"], "--format", "md").out
    assert all(text in page for text in ("Instance Allocated", XTX["id"], "3 cores", cloud.machines[0].id))

    stored = b"".join(path.read_bytes() for path in rocready.home.rglob("*") if path.is_file()) + result.raw
    assert not [secret for secret in (SECRET, KEY, "registry-password") if secret.encode() in stored]
    assert "no store for outputs" in rocready("fetch", result.json["id"]).err
    asked = len(cloud.exchanges)
    assert rocready("rm", result.json["id"]).status == 0
    assert len(cloud.exchanges) == asked


def test_another_gpu_than_the_class_s_fails_before_the_workload(rocready, cloud):
    give_gpus(cloud, "AMD Radeon RX 7900 XT", "gfx1100")
    cloud.machines[0].dxg = False
    result = rocready.job("command: [echo, paid for]\n" + section())
    assert result.outcome == (1, "fail", ["wrong-gpu-model"])
    assert "Salad's support" in findings(result)["wsl-runtime"]["fix"]
    assert "paid for" not in rocready("logs", result.json["id"]).out
    assert not cloud.groups


def test_verify_runs_there_and_a_vague_name_is_judged_by_its_target(rocready, cloud):
    give_gpus(cloud, "AMD Radeon Graphics", "gfx1100")
    job = rocready.write("job.yaml", "command: [x]\n" + section(gpu_class=None))
    result = rocready("verify", "--json", "--level", "device", job, env={"SALAD_GPU_CLASS": "RX 9070 XT"})
    assert result.outcome == (1, "fail", ["wrong-gpu-model"])
    assert "gfx1100" in result.errors[0]["summary"]
    assert cloud.created[0]["container"]["resources"]["gpu_classes"] == [RX9070["id"]]


def test_a_dry_run_prints_a_body_that_the_specification_takes(rocready, cloud, salad_spec):
    job = rocready.write("job.yaml", "command: [echo, a b]\nenv: {A: b}\nsecrets: [TOKEN]\n" + section())
    result = rocready("run", "--dry-run", job, env={"TOKEN": SECRET, "SALAD_API_KEY": ""})
    body = json.loads(result.out)
    readable = {"A": "b", "TOKEN": "$TOKEN", "ROCREADY_WORKLOAD": "echo 'a b'"}
    assert body["container"]["environment_variables"].items() >= readable.items()
    assert (result.status, cloud.exchanges) == (0, [])

    request = (
        "POST",
        "/organizations/acme/projects/ml/containers",
        {"Salad-Api-Key": "k", "Content-Type": "application/json"},
    )
    assert salad_spec.prism_status(*request, body)[0] == 201
    assert salad_spec.prism_status(*request, body | {"replicas": 501})[0] == 400


def test_the_log_is_whole_though_lines_come_late_twice_or_in_ragged_pages(rocready, cloud):
    chance, lost = random.Random(2), set()

    def arrivals(text):
        if not text.startswith("@rocready"):
            return chance.choice([[0], [0], [0.5], [0, 0.3]])
        first = text not in lost and '"essentials"' not in text
        lost.add(text)
        return [] if first else [0.5]  # so the verdict rests on what the probe repeats

    cloud.arrivals, cloud.ragged_pages = arrivals, True
    cloud.faults = {
        "quotas": [429, "html"],
        "get": [503, 404],
        "start": ["lost"],
        "instances": [429, "cut", "html"],
        "logs": [408, 500, None, 429, "html", "cut"],
    }
    rocready.write("count.py", "import time\nfor n in range(400): print('line', n); time.sleep(0.002)\nexit(3)")
    result = rocready.job("command: [python3, count.py]\n" + section(), *QUICK)
    assert result.outcome == (1, "fail", ["workload-failed"])
    assert result.json["exit_code"] == 3
    lines = rocready("logs", result.json["id"]).out.splitlines()
    assert sorted(line for line in lines if line.startswith("line")) == sorted(f"line {n}" for n in range(400))
    assert (len(cloud.starts), cloud.groups) == (1, {})
    assert "\x1b" not in result.err


def test_the_end_is_seen_behind_a_flood_of_output(rocready, cloud):
    def hold_until_the_end(step):
        if step == "logs":
            wait_for(lambda: cloud.printed('"essentials"') or not cloud.running(), "the job's end")

    cloud.before = hold_until_the_end
    rocready.write("flood.py", "import time\nfor n in range(2000): print('line', n); time.sleep(0.0001)")
    result = rocready.job("command: [python3, flood.py]\n" + section(), *QUICK)
    assert (result.outcome, result.json["exit_code"]) == ((2, "unknown", []), 0)
    assert result.err.index("line 0\n") < result.err.index("line 1999\n")
    pages = [
        one.answer["items"]
        for one in cloud.exchanges[: [one.step for one in cloud.exchanges].index("delete")]
        if one.step == "logs"
    ]
    assert "line 1999" not in [item.get("text_log") for page in pages for item in page]


def test_a_restart_does_not_run_a_finished_workload_again(rocready, cloud):
    held = []
    cloud.arrivals = lambda text: held.append(text) or [0] * (len(cloud.starts) - 1)
    process = rocready.start(
        "run", "--json", rocready.write("job.yaml", "command: [echo, worked]\n" + section()), *QUICK
    )
    wait_for(lambda: any('"essentials"' in text for text in held), "the job's end")
    cloud.restart(cloud.running())
    result = finish(process)
    assert (result.outcome, result.json["exit_code"]) == ((2, "unknown", []), 0)
    assert (held.count("worked"), len(cloud.starts), cloud.groups) == (1, 2, {})


@pytest.mark.parametrize("end_is_lost", [False, True])
def test_a_second_run_on_a_fresh_disk_is_never_judged(rocready, cloud, end_is_lost):
    def restart_before_the_first_page(step):
        if step == "logs" and len(cloud.starts) < 2:
            wait_for(lambda: cloud.printed('"essentials"'), "the job's end")
            cloud.machines[0].env = {"SECOND": "yes"}
            cloud.restart(cloud.running(), fresh=True)
            wait_for(lambda: cloud.printed("passed"), "the second run")

    cloud.before = restart_before_the_first_page
    cloud.arrivals = lambda text: [] if end_is_lost and '"end"' in text and len(cloud.starts) == 1 else [0]
    job = f"command: [sh, -c, 'test $SECOND && echo passed']\nretries: {int(end_is_lost)}\n"
    result = rocready.job(job + section(), *QUICK)
    assert result.outcome == (1, "fail", ["job-repeated" if end_is_lost else "workload-failed"])
    assert "began again" in findings(result)["job-repeated"]["summary"]
    assert (len(cloud.created), cloud.groups) == (1, {})


def test_a_restart_in_the_middle_fails_the_run(rocready, cloud):
    process, group = start(rocready, cloud, WAITS + section())
    cloud.restart(group)
    assert finish(process).outcome == (1, "fail", ["container-restarted"])
    assert (cloud.printed("begun"), cloud.groups) == (1, {})


def test_a_preempted_job_is_retried_in_a_new_group(rocready, cloud):
    job = "command: [sh, -c, 'echo begun; test $ROCREADY_ATTEMPT = 2 || sleep 600']\nretries: 1\n"
    process, group = start(rocready, cloud, job + section(log_delay="4s"))
    cloud.preempt(group)
    result = finish(process)
    assert (result.outcome, result.json["exit_code"]) == ((2, "unknown", []), 0)
    first = result.json["attempts"][0]["findings"][0]
    assert (first["cause"], first["evidence"]) == ("instance-interrupted", ["Instance Interrupted (Priority)"])
    assert (len({body["name"] for body in cloud.created}), cloud.groups) == (2, {})
    assert [one["attempt"] for one in result.json["deployment"]["allocations"]] == [1, 2]


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ("Instance Interrupted (Node Offline)", "instance-interrupted"),
        ("Instance Exited:137 (Likely Out of System Memory)", "host-out-of-memory"),
        ("Instance Interrupted (Requested Disk Space Exceeded)", "instance-disk-full"),
    ],
)
def test_a_signal_from_the_platform_is_not_a_stop(rocready, cloud, event, cause):
    process, group = start(rocready, cloud, WAITS + section())
    cloud.exit_event = event
    cloud.terminate(group)
    result = finish(process)
    assert (result.outcome, result.json["state"], cloud.groups) == ((1, "fail", [cause]), "finished", {})


def test_a_container_that_cannot_start_does_not_go_round_the_machines(rocready, cloud):
    cloud.exit_event = "StartFailure:-1"
    for machine in cloud.machines:
        machine.env = {"PYTHONHOME": "/nowhere"}
    result = rocready.job(WAITS + section(log_delay="2s"), *QUICK)
    assert (result.outcome, cloud.groups) == ((1, "fail", ["launch-failed"]), {})


def test_a_list_of_classes_gives_the_first_with_capacity(rocready, cloud):
    cloud.machines = [machine for machine in cloud.machines if machine.gpu_class is RX9070]
    cloud.names_taken = 1
    result = rocready.job("command: ['true']\n" + section(gpu_class=[XTX["name"], RX9070["id"]]), *QUICK)
    assert (result.json["exit_code"], result.json["deployment"]["gpu_class"]) == (0, RX9070["name"])
    refused, made = (one.body["name"] for one in cloud.exchanges if one.step == "create")
    assert refused != made == result.json["deployment"]["group"]
    assert not [one for one in cloud.exchanges if one.path.endswith(refused)]


def test_gpus_lists_the_amd_classes(rocready, cloud):
    xtx, other = rocready("gpus", "--on", "salad", "--json").json["classes"]
    expected = {"name": XTX["name"], "id": XTX["id"], "gfx": "gfx1100", "price": 0.3, "available": 4, "max_cpu": 16}
    assert xtx.items() >= (expected | {"max_memory_bytes": 60 << 30, "min_storage_bytes": 1 << 30}).items()
    assert xtx["prices"] == {"high": 0.3, "medium": 0.24, "low": 0.18, "batch": 0.15}
    assert (other["gfx"], other["max_cpu"]) == ("gfx1201", None)
    row = rocready("gpus", "--on", "salad").out.splitlines()[1]
    assert row.split()[-7:] == ["gfx1100", "0.3", "4", "1-16", "1-60", "1-250", XTX["id"]]


def test_the_registry_gives_the_digest_and_the_entry_point(rocready, cloud):
    config = json.dumps({"architecture": "amd64", "os": "linux", "config": {"Entrypoint": ["echo"], "Cmd": ["own"]}})
    digest = "sha256:" + hashlib.sha256(config.encode()).hexdigest()
    manifest = json.dumps({"schemaVersion": 2, "config": {"digest": digest}, "layers": []})
    rocready.write("registry/v2/team/app/manifests/1.0", manifest)
    rocready.write(f"registry/v2/team/app/blobs/{digest}", config)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=rocready.folder / "registry")
    with Serving(handler) as registry:
        image = f"image: 127.0.0.1:{registry.server_port}/team/app"
        login = "registry: {username: me, password_env: PASSWORD}\n"
        absent = rocready.job(f"{image}:2.0\n{section()}", *QUICK)
        result = rocready.job(f"{image}:1.0\nargs: [from, it]\n{login}{section()}", *QUICK, env={"PASSWORD": "pass"})
    assert absent.causes[0] == "image-pull"
    assert (result.json["exit_code"], rocready("logs", result.json["id"]).out) == (0, "from it\n")
    assert result.json["deployment"]["image_digest"] == "sha256:" + hashlib.sha256(manifest.encode()).hexdigest()
    [body] = cloud.created
    assert body["container"]["registry_authentication"] == {"basic": {"username": "me", "password": "pass"}}


def only_the_example(query):
    return query if query.startswith('resource.type = "container" and resource.labels') else "too clever"


def reshaping(step, change):
    return {"reshape": lambda asked, answer: change(answer) if asked == step else answer}


def bare(answer):
    for item in answer["items"]:
        item["resource"]["labels"] = {}
        if item["resource"]["type"] != "container":
            item.update(json_log={"message": item["text_log"]}, text_log=None)
    return answer


@pytest.mark.parametrize(
    "quirks",
    [
        {"query_read_as": only_the_example},
        reshaping("logs", bare),
        reshaping("instances", lambda _answer: {"instances": None}),
        reshaping("instances", lambda _answer: {"instances": [{"id": "a", "state": "running", "machine_id": None}]}),
        reshaping("get", lambda answer: answer | {"current_state": None, "priority": 1, "restart_policy": 3}),
        {"faults": {"instances": [404] * 9999}},
        {"faults": {"instances": [500] * 9999}},
    ],
)
def test_a_job_is_followed_though_the_service_answers_otherwise(rocready, cloud, quirks):
    vars(cloud).update(quirks)
    job = "command: [sh, -c, 'sleep 0.5; echo worked']\n" + section(poll_interval="50ms", log_delay="2m")
    result = rocready.job(job, *QUICK)
    assert (result.outcome, result.json["exit_code"], cloud.groups) == ((2, "unknown", []), 0, {})
    assert rocready("logs", result.json["id"]).out == "worked\n"
    assert all(event["text"].startswith("Instance") for event in result.json["deployment"]["events"])


def test_another_group_s_lines_are_not_taken_for_ours(rocready, cloud):
    cloud.query_read_as = lambda _query: None
    rocready.job("command: [echo, theirs]\n" + section(), *QUICK)
    cloud.machines.reverse()
    result = rocready.job("command: [echo, ours]\n" + section(), *QUICK)
    assert rocready("logs", result.json["id"]).out == "ours\n"
    assert {event["machine"] for event in result.json["deployment"]["events"]} == {cloud.starts[1][1]}


def test_a_log_whose_pages_cannot_be_read_still_gives_the_verdict(rocready, cloud):
    rocready.write("odd.py", """print('{"a\\\\u0000b": 1}')""")  # the service parses it, and jansson takes no such key
    result = rocready.job("command: [python3, odd.py]\n" + section(), *QUICK)
    assert (result.outcome, result.json["exit_code"], cloud.groups) == ((2, "unknown", []), 0, {})
    assert "log-gaps" in findings(result)


def test_a_recipes_progress_comes_through_the_log(rocready, cloud):
    job = "".join(f"{key}: {json.dumps(value)}\n" for key, value in travelling(rocready).items())
    result = rocready.job(f"{job}image: {IMAGE}\n{section()}", *QUICK)
    assert result.json["progress"].items() >= {"step": 2, "loss": 1.25}.items(), result
