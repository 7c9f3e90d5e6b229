"""Jobs on Debian's real Slurm."""

import json
import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest
from beds.engines import PLAIN
from beds.registry import PASSWORD, TORCH, USERNAME, private
from beds.slurm import LOGIN_ONLY, NODES
from fleets import shrink
from harness import (
    BINARY,
    QUICK,
    Result,
    Rocready,
    descendants,
    finish,
    kill_keeper,
    need_fashion_mnist,
    proc_file,
    wait_for,
)
from machines import use_standin

pytestmark = [pytest.mark.platforms, pytest.mark.usefixtures("overdue")]

ON = ("--on", "slurm")
AWKWARD = ["$", "$(id)", "`id`", 'it\'s "so"', "a\n#SBATCH --hold", "dos\r\n", "", "é ☃", "%j", "a\\", "*", "a,b=c"]
SECRET = "hunter2 'and' $(more)"
# Each node leaves what it saw in the outputs.
REPORT = """
import json, os, sys
seen = {"args": sys.argv[1:], "folder": os.getcwd(), "env": {k: v[::-1] for k, v in os.environ.items()}}
json.dump(seen, open(f"{os.environ['ROCREADY_OUTPUT']}/{os.environ['PET_NODE_RANK']}.json", "w"))
print("the token is", os.environ.get("TOKEN"), "on rank", os.environ["PET_NODE_RANK"])
"""
# Goes on until there is a file called go, which from the second attempt it does not need.
WAIT = """
trap 'sleep 1; echo saved; exit 0' TERM
echo waiting; until [ -e go ] || [ $ROCREADY_ATTEMPT != 1 ]; do sleep 0.1; done; echo went
"""


def reporting_job(**more):
    env = {f"V{i}": text for i, text in enumerate(AWKWARD)}
    return json.dumps({"command": ["python3", "-c", REPORT], "args": AWKWARD, "env": env, "secrets": ["TOKEN"], **more})


def seen_by(node, outputs):
    seen = json.loads(Path(outputs, f"{node}.json").read_text())
    return seen | {"env": {name: value[::-1] for name, value in seen["env"].items()}}


def assert_all_arrived(seen):
    assert seen["args"] == AWKWARD
    assert [seen["env"][f"V{i}"] for i in range(len(AWKWARD))] == AWKWARD
    assert seen["env"]["TOKEN"] == SECRET


def start_waiting(rocready, **more):
    """Returns the run and its Slurm job, once the workload runs."""
    run = rocready.job(json.dumps({"command": ["sh", "-c", WAIT], **more}), *ON, *QUICK, "--detach").json["id"]
    rocready.wait_for_output(run, "waiting")
    return run, rocready.record(run)["deployment"]["job_id"]


def ending(rocready, run):
    record = rocready.wait_for_end(run)
    errors = [finding["cause"] for finding in record["findings"] if finding["severity"] == "error"]
    return record["state"], record["verdict"], errors[:1]


@pytest.fixture(scope="module")
def overdue(slurm_cluster, tmp_path_factory):
    """A rocready whose run is past its time limit. Slurm takes half a minute to notice, so the other tests go first."""
    rocready = Rocready(tmp_path_factory.mktemp("overdue"))
    slurm_cluster.enter(rocready)
    _, job = start_waiting(rocready, name="overdue", slurm={"partition": "wide", "options": ["--nodelist=plain"]})
    slurm_cluster("scontrol", "update", f"JobId={job}", "EndTime=now")
    yield rocready
    rocready.close()


def test_the_example_trains_on_two_nodes(rocready, slurm):
    need_fashion_mnist()
    rocready("init", "mnist")
    result = rocready.run(
        *ON, "--cpu", "--nodes", "2", "-e", "OMP_NUM_THREADS=1", "job.yaml", "--", "--max-steps", "20"
    )
    assert result.outcome == (0, "rehearsed", []), result
    assert "training on 2 x cpu over gloo" in result.err

    record = rocready.record("mnist")
    assert record["deployment"]["machines"] == [node["host"] for node in record["nodes"]] == list(NODES)
    wait_for(lambda: slurm.state(record["deployment"]["job_id"]) == "COMPLETED", "Slurm to close the job")
    assert rocready("fetch", "mnist", "out").status == 0
    assert (rocready.folder / "out/checkpoint.pt").stat().st_size > 10_000
    assert rocready("rm", "mnist").status == 0
    assert Path(record["outputs"], "checkpoint.pt").exists()


def test_verify_tests_the_cluster(rocready, slurm):
    words = ("--cpu", "--level", "cluster", "--nodes", "2", "-e", "TORCHDYNAMO_DISABLE=1")
    result = rocready("verify", "--json", *ON, *words)
    assert result.outcome == (0, "rehearsed", []), result
    for node in result.json["nodes"]:
        assert {step["name"]: step["outcome"] for step in node["gpus"][0]["checks"]}["all-reduce"] == "ok"


def test_the_second_gpu_of_a_node_is_not_hidden(rocready, slurm):
    other = slurm("sbatch", "--parsable", "-N2", "--gres=gpu:1", "--mem=100", "--wrap=sleep 1000")
    wait_for(lambda: slurm.state(other) == "RUNNING", "the first GPUs to be taken")
    bare = slurm("srun", "--gres=gpu:1", "--mem=100", "printenv", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    assert bare.split() == ["1", "1"]

    use_standin(rocready, 1)
    job = reporting_job(nodes=2, resources={"memory": "1Gi"}, slurm={"gpu_type": "mi300x"})
    result = rocready.job(job, *ON, env={"TOKEN": SECRET, "HIP_VISIBLE_DEVICES": "7", "SBATCH_CPUS_PER_GPU": "3"})
    assert result.outcome == (0, "pass", []), result
    for node in range(2):
        env = seen_by(node, result.json["outputs"])["env"]
        masks = {name: env[name] for name in env if name.endswith(("VISIBLE_DEVICES", "_ORDINAL", "_AFFINITY_MASK"))}
        assert masks == {"ROCR_VISIBLE_DEVICES": "1"}
        assert env["SLURM_CPUS_PER_TASK"] == "3"


@pytest.mark.parametrize("folder", ["a b %j 'c' \"d\"\n$(e)", "back\\slash %j"])
def test_text_stays_text_and_a_secret_stays_secret(rocready, slurm, folder):
    home = rocready.folder / folder / "home"
    settings = {
        "options": ['--comment=a "b" #c \\d'],
        "setup": ["set -eux", "cd /", "trap : EXIT", "declare -x FROM_SETUP=yes", 'echo "setup saw $TOKEN"'],
    }
    job = rocready.write(f"{folder}/job.yaml", reporting_job(name="a %j 'b' --hold", nodes=2, slurm=settings))
    rocready.env |= {"ROCREADY_HOME": str(home), "SBATCH_JOB_NAME": "theirs", "SQUEUE_PARTITION": "short"}
    rocready.env |= {"SBATCH_GPUS": "99", "SRUN_OUTPUT": "none", "SLURM_UNBUFFEREDIO": "1", "SLURM_WORKING_DIR": "/"}
    result = rocready.run(job, *ON, *QUICK, env={"TOKEN": SECRET})
    assert (result.causes, result.json["exit_code"]) == ([], 0), result

    for node in range(2):
        seen = seen_by(node, result.json["outputs"])
        assert_all_arrived(seen)
        assert (seen["folder"], seen["env"]["FROM_SETUP"]) == (str(job.parent), "yes")
        assert seen["env"]["HIP_VISIBLE_DEVICES"] == "-1"
    assert "the token is *** on rank 1" in rocready("logs", "--node", "1").out
    assert "setup saw ***" in result.err
    assert slurm("squeue", "-ht", "all", "-o", "%k", "-j", result.json["deployment"]["job_id"]) == 'a "b" #c \\d'
    assert [path for path in home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_a_dry_run_works_when_piped_to_sbatch(rocready, slurm):
    job = reporting_job(nodes=2, outputs="out put", slurm={"options": ['--comment=a "b" #c \\d']})
    script = rocready("run", rocready.write("job.yaml", job), *ON, *QUICK, "--dry-run", env={"TOKEN": SECRET}).out
    assert "hunter2" not in script
    number = slurm("sbatch", "--parsable", input=script, env={"TOKEN": SECRET}, cwd=rocready.folder)
    wait_for(lambda: not slurm.queue(), "the job to end")
    assert slurm.state(number) == "COMPLETED"
    for node in range(2):
        assert_all_arrived(seen_by(node, rocready.folder / "out put"))
    assert slurm("squeue", "-ht", "all", "-o", "%k", "-j", number) == 'a "b" #c \\d'
    assert "the token is *** on rank 1" in (rocready.folder / f"slurm-{number}.out").read_text()
    assert sorted(os.listdir(rocready.folder)) == ["job.yaml", "out put", f"slurm-{number}.out"]


def test_a_job_that_waits_says_why_and_can_be_stopped(rocready, slurm):
    slurm.occupy()
    run = rocready.run(*ON, *QUICK, "--detach", "--", "true").json["id"]
    wait_for(lambda: "(Resources)" in rocready("status", run).out, "the reason")
    record = rocready.record(run)
    assert record["state"] == "pending"
    assert f"{run} waits, since other jobs have the nodes" in rocready("status").out
    assert rocready("stop", run).status == 0
    assert ending(rocready, run) == ("stopped", "unknown", [])
    assert slurm.state(record["deployment"]["job_id"]) == "CANCELLED"

    result = rocready.job("command: ['true']\nslurm: {start_timeout: 1s}", *ON, *QUICK)
    assert result.outcome == (1, "fail", ["no-capacity"]), result
    assert slurm.state(result.json["deployment"]["job_id"]) == "CANCELLED"


@pytest.mark.parametrize("unattended", [False, True])
def test_files_that_are_edited_in_the_queue_are_noticed(rocready, slurm, unattended):
    other = slurm.occupy()
    rocready.write("work.py", "print('before')")
    run = rocready.run(*ON, *QUICK, "--detach", "--", "python3", "work.py").json["id"]
    wait_for(lambda: "job_id" in rocready.record(run)["deployment"], "the submission")
    if unattended:
        kill_keeper(run)
    rocready.write("work.py", "print('after')")
    slurm("scancel", other)
    assert "job-changed" in [finding["cause"] for finding in rocready.wait_for_end(run)["findings"]]


@pytest.mark.parametrize(
    ("settings", "cause", "said"),
    [
        ("slurm: {partition: nowhere}", "slurm-refused", "gpu (gpu:mi300x:2)"),
        ("resources: {memory: 1Ti}", "slurm-refused", "Memory specification"),
        ("gpus: 3", "not-enough-gpus", "with 3 GPUs, and the cluster has 0"),
        ("nodes: 2\nslurm: {partition: short}", "not-enough-gpus", "the partition short has 1"),
        ("slurm: {partition: short, time: 1h}", "slurm-refused", "than its partition allows"),
        ("slurm: {setup: module load rocm}", "launch-failed", "module load rocm"),
        ("slurm: {setup: [set -eux, exit 0]}", "launch-failed", "exit 0"),
        (f"outputs: {LOGIN_ONLY}/out", "slurm-not-shared", f"n1 does not have {LOGIN_ONLY}/out"),
        (f"image: {TORCH}\nslurm: {{engine: singularity}}", "no-container-engine", "singularity"),
    ],
)
def test_what_cannot_run_is_named(rocready, slurm, settings, cause, said):
    use_standin(rocready, 2)
    result = rocready.job(f"command: ['true']\n{settings}", *ON)
    assert result.outcome == (1, "fail", [cause]), result
    assert said in json.dumps(result.errors)
    slurm.wait_until_idle()
    assert slurm.queue() == []


def test_a_home_that_the_nodes_do_not_share_is_named(rocready, slurm):
    rocready.env["ROCREADY_HOME"] = f"{LOGIN_ONLY}/home"
    result = rocready.run(*ON, *QUICK, "--", "true")
    assert result.outcome == (1, "fail", ["slurm-not-shared"]), result
    assert f"{LOGIN_ONLY}/home" in json.dumps(result.errors)


def test_a_failure_on_one_node_is_the_jobs_though_the_first_succeeded(rocready, slurm):
    fail = "[ $PET_NODE_RANK = 0 ] && exec touch done; until [ -e done ]; do sleep 0.1; done; exit 4"
    result = rocready.job(json.dumps({"command": ["sh", "-c", fail], "nodes": 2}), *ON, *QUICK)
    assert result.outcome == (1, "fail", ["workload-failed"]), result
    assert result.json["exit_code"] == 4
    assert "on node 1 (n2)" in result.errors[0]["summary"]


def test_stop_lets_the_workload_save_even_in_a_job_that_was_renamed(rocready, slurm):
    run, job = start_waiting(rocready, nodes=2)
    slurm("scontrol", "update", f"JobId={job}", "JobName=a|b")
    kill_keeper(run)
    assert rocready("status", "--json", run).json["state"] == "running"
    wait_for(lambda: rocready.record(run)["deployment"]["machines"], "the new keeper to read the logs")
    assert rocready("stop", run).status == 0
    assert ending(rocready, run) == ("stopped", "unknown", [])
    assert "saved" in rocready("logs", "--node", "1").out
    wait_for(lambda: slurm.state(job) == "CANCELLED", "Slurm's books to say so")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("scancel JOB", "slurm-cancelled"),
        ("scancel JOB.1", "slurm-cancelled"),
        ("scancel --signal=TERM JOB", "slurm-cancelled"),
        ("scontrol update JobId=JOB Requeue=1; scontrol requeue JOB", "slurm-preempted"),
        ("scontrol update NodeName=n2 State=DOWN Reason=test", "node-lost"),
    ],
)
def test_a_job_that_slurm_ends_is_no_success_though_it_exits_0(rocready, slurm, words, cause):
    run, job = start_waiting(rocready, nodes=2)
    slurm("sh", "-ec", words.replace("JOB", job))
    assert ending(rocready, run) == ("finished", "fail", [cause]), rocready("logs", run)
    wait_for(lambda: not slurm.queue(), "the queue to empty")


def test_nor_is_one_that_runs_out_of_time(overdue):
    assert ending(overdue, "overdue") == ("finished", "fail", ["timeout"])


@pytest.mark.parametrize("partition", ["gpu", "spare"], ids=["at once", "with a time of grace"])
def test_a_preempted_job_is_submitted_again(rocready, slurm, partition):
    run, job = start_waiting(rocready, retries=1, slurm={"partition": partition})
    slurm("srun", "-N2", "--exclusive", "--partition=urgent", "true")
    record = rocready.wait_for_end(run)
    assert record["attempts"][0]["findings"][0]["cause"] == "slurm-preempted"
    assert (record["exit_code"], len(record["attempts"])) == (0, 2)
    assert record["deployment"]["job_id"] != job


def test_a_run_outlives_its_keeper_and_the_controller(rocready, slurm):
    run, _ = start_waiting(rocready, nodes=2)
    kill_keeper(run)
    assert rocready.records()[0]["findings"][0]["cause"] == "run-unattended"
    assert rocready("status", "--json", run).json["state"] == "running"
    slurm.box.stop("slurmctld")
    rocready.write("go", "")
    rocready.wait_for_output(run, "went")
    slurm.start_controller()
    wait_for(lambda: "SlurmdStartTime=None" not in slurm("scontrol", "show", "node", "n1,n2"), "the nodes to register")
    assert rocready.wait_for_end(run)["exit_code"] == 0
    assert rocready("logs", run).out.count("waiting") == 1


def test_jobs_that_slurm_has_forgotten_keep_their_endings(rocready, slurm):
    (good, _), (bad, job) = (start_waiting(rocready, resources={"memory": "100Mi"}) for _ in range(2))
    kill_keeper(good)
    kill_keeper(bad)
    slurm("scancel", job)
    rocready.write("go", "")
    slurm.forget(job)
    assert "disabled" in slurm("sh", "-c", "sacct 2>&1", check=False)
    assert ending(rocready, good) == ("finished", "unknown", [])
    assert rocready.record(good)["exit_code"] == 0
    assert ending(rocready, bad) == ("finished", "fail", ["slurm-cancelled"])


@pytest.mark.parametrize("enter", ["salloc {} sh", "sbatch {}", "salloc {} srun -N1 -n1 sh"])
def test_inside_an_allocation_it_is_used_and_left_alone(rocready, slurm, enter):
    use_standin(rocready, 2)
    rocready.write("job.yaml", reporting_job(platform="slurm"))
    rocready.write("wait.sh", WAIT)
    program = shlex.quote(str(BINARY))
    script = f"""
        #!/bin/sh
        {program} run --json --no-verify >whole.json
        {program} run --json --nodes 3 >more.json
        {program} run --on slurm --no-verify --nodes 1 --gpus 1 --name part --detach -- sh wait.sh || exit
        until {program} logs part | grep -q waiting; do sleep 0.1; done
        {program} stop part
        squeue --noheader --partition=gpu --format='%A %T' >queue
    """
    words = enter.format("-N2 --gres=gpu:2 --cpus-per-task=2").split()
    slurm(*words, rocready.write("script", script), env=rocready.env | {"TOKEN": SECRET}, cwd=rocready.folder)
    wait_for(lambda: not slurm.queue(), "the allocation to end")

    whole, more = (Result(0, (rocready.folder / name).read_bytes(), b"") for name in ("whole.json", "more.json"))
    assert (whole.causes, whole.json["exit_code"]) == ([], 0), whole
    assert (rocready.folder / "queue").read_text() == f"{whole.json['deployment']['job_id']} RUNNING\n"
    for node in range(2):
        seen = seen_by(node, whole.json["outputs"])
        assert_all_arrived(seen)
        assert (seen["env"]["ROCR_VISIBLE_DEVICES"], seen["env"]["PET_NPROC_PER_NODE"]) == ("0,1", "2")
        assert seen["env"]["SLURM_CPUS_ON_NODE"] == "2"
    assert more.causes == ["not-enough-gpus"]
    assert ending(rocready, "part") == ("stopped", "unknown", [])


def test_a_job_of_its_own_can_be_submitted_from_an_allocation(rocready, slurm):
    other = "salloc -p short --mem-per-cpu=100 -n3 srun -n1 env -u SLURM_JOB_ID".split()
    rocready.prefix = [*rocready.prefix, *other]
    result = rocready.job("command: [printenv, SLURM_NTASKS]\nresources: {memory: 200Mi}", *ON, *QUICK)
    assert (result.causes, result.json["exit_code"]) == ([], 0), result
    assert result.json["deployment"]["allocation"] is None
    assert "\n1\n" in result.err


@pytest.mark.parametrize("ray", [False, True])
def test_a_recipe_is_told_its_nodes_and_gpus(rocready, slurm, ray):
    use_standin(rocready, 2)
    program = rocready.write("bin/swift", f'#!/bin/sh\nexec python3 -c {shlex.quote(REPORT)} "$@"')
    program.chmod(0o755)
    rocready.env["PATH"] += f":{program.parent}"
    recipe = {"command": "swift sft", "args": {"model": "a/b", "dataset": "c/d", "use_ray": ray}}
    size = {"gpus": 2} if ray else {"gpus": 2, "nodes": 2, "slurm": {"options": ["--gpus=4"]}}
    result = rocready.job(json.dumps({"swift": recipe, **size}), *ON, "--no-verify")
    assert (result.causes, result.json["exit_code"]) == ([], 0), result

    seen = seen_by(0 if ray else 1, result.json["outputs"])
    assert seen["args"][-2:] == ["--output_dir", result.json["outputs"]]
    names = ("NNODES", "NODE_RANK", "NPROC_PER_NODE", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
    expected = {"HIP_VISIBLE_DEVICES": "0,1"} if ray else dict(zip(names, ("2", "1", "2", "0,1")))
    assert {
        name: seen["env"][name] for name in names if name in seen["env"] and (name, ray) != ("NODE_RANK", True)
    } == expected


def test_nodes_install_requirements_one_after_another(rocready, slurm):
    """An environment with no pip is left to uv, which here only notes when it ran."""
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", rocready.folder / "env"], check=True)
    uv = rocready.write("bin/uv", "#!/bin/sh\necho $SLURMD_NODENAME >>turns; sleep 0.5; echo $SLURMD_NODENAME >>turns")
    uv.chmod(0o755)
    rocready.env["PATH"] += f":{uv.parent}"
    rocready.write("requirements.txt", "")
    result = rocready.job("command: ['true']\nrequirements: requirements.txt\nnodes: 2", *ON, *QUICK, "--python", "env")
    assert (result.causes, result.json["exit_code"]) == ([], 0), result
    assert (rocready.folder / "turns").read_text().split() == ["n1", "n1", "n2", "n2"]


def test_qualify_and_bench(rocready, slurm):
    job = rocready.write("job.yaml", "command: ['true']\nslurm: {partition: wide}")
    result = rocready("qualify", "--json", job, *ON, "--cpu")
    assert result.outcome == (0, "rehearsed", []), result
    assert {name for row in result.json["allocations"] for name in row["machines"]} == {*NODES, "plain"}

    shrink(rocready, only=["memory copy"])
    result = rocready("bench", "--json", *ON, "--cpu")
    assert result.outcome == (0, "rehearsed", []), result
    assert [figure["name"] for figure in result.json["benchmarks"]] == ["memory copy"]


@pytest.mark.parametrize("engine", ["podman", "apptainer"])
def test_an_image_runs_through_the_engine_that_is_there(slurm, engine):
    rocready = slurm.user(engine)
    image = PLAIN.replace("plain", engine)
    digest = slurm.images.push_plain(image)
    rocready.env |= {"TOKEN": SECRET, "KEY": PASSWORD, "OF_LOGIN": "yes", "PEM": "hunter2\r\nof DOS\r\n"}
    rocready.write("a b/data/input", "")
    login = {"username": USERNAME, "password_env": "KEY"}
    more = {"registry": login, "nodes": 2, "mounts": {"/data": "data"}, "outputs": "../out"}
    more["secrets"] = ["TOKEN", "PEM"]
    job = json.loads(reporting_job(image=private(image), **more))
    job["command"][2] += "open('/data/input'); open('/dev/kfd'); print('in', sys.prefix)"
    process = rocready.start("run", "--json", rocready.write("a b/job.yaml", json.dumps(job)), *ON, "--no-verify")
    while process.poll() is None:
        arguments = b"".join(proc_file(pid, "cmdline") for pid in descendants(os.getpid()))
        assert b"hunter2" not in arguments
        assert PASSWORD.encode() not in arguments
        time.sleep(0.1)
    result = finish(process)
    assert (result.causes, result.json["exit_code"]) == ([], 0), result
    assert "in /opt/venv" in result.err
    assert result.json["deployment"]["runtime"].startswith(engine)
    assert result.json["deployment"].get("image_digest") == (digest if engine == "podman" else None)
    for node in range(2):
        seen = seen_by(node, result.json["outputs"])
        assert_all_arrived(seen)
        assert seen["env"]["ROCR_VISIBLE_DEVICES"] == "0"
        assert seen["env"]["PEM"] == rocready.env["PEM"]
        assert not {"OF_LOGIN", "ROCREADY_VERBATIM"} & set(seen["env"])
        assert PASSWORD not in seen["env"].values()

    result = rocready.run(*ON, *QUICK, "--image", image + "0", "--", "true")
    assert result.outcome == (1, "fail", ["image-pull"]), result


def test_an_image_may_be_a_file_that_runs_its_own_entry_point(slurm):
    rocready = slurm.user("apptainer")
    image = PLAIN.replace("plain", "file")
    slurm.images.push_plain(image, Entrypoint=["/bin/echo", "entered"], Cmd=None)
    slurm(*rocready.enter[1:], "apptainer", "pull", "a.sif", f"docker://{image}", env=rocready.env, cwd=rocready.folder)
    result = rocready.job("image: a.sif\nargs: [with, $(words)]", *ON, *QUICK)
    assert (result.causes, result.json["exit_code"]) == ([], 0), result
    assert "entered with $(words)" in result.err
