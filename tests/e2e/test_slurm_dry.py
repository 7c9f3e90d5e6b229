"""What `--on slurm` does with no Slurm at hand. test_slurm.py has the real one."""

import json
import subprocess

import pytest
from harness import kill_keeper, wait_for

ON = ("--on", "slurm")
COMMANDS = ("sbatch", "srun", "squeue", "sinfo", "scontrol", "scancel", "sacct")


@pytest.fixture
def slurm_commands(rocready):
    """Commands that note their call in the file that is returned, and fail as if the controller were down."""
    for name in COMMANDS:
        text = '#!/bin/sh\necho "$0" >>"${0%/*}/called"; echo "Unable to contact slurm controller" >&2; exit 1'
        rocready.write(f"bin/{name}", text).chmod(0o755)
    rocready.env["PATH"] = f"{rocready.folder}/bin:{rocready.env['PATH']}"
    return rocready.folder / "bin/called"


def answer(called, **scripts):
    """Replaces some of those commands. Each call is noted with its cluster, and $name is the job's."""
    start = """#!/bin/sh
        for word; do case $word in --job-name=*) echo "${word#*=}" >"${0%/*}/name";; esac; done
        name=$(cat "${0%/*}/name" 2>/dev/null)
        echo "${0##*/}@$SLURM_CLUSTERS $*" >>"${0%/*}/called"
    """
    for name, script in scripts.items():
        (called.parent / "new").write_text(f"{start}\n{script}\n")
        (called.parent / "new").chmod(0o755)
        (called.parent / "new").replace(called.parent / name)


def script_of(rocready, settings, **options):
    result = rocready.job(f"name: demo\ncommand: [python3, -m, train]\n{settings}", *ON, "--dry-run", **options)
    assert result.outcome == (0, "pass", []), result
    subprocess.run(["bash", "-n"], input=result.json["submission"], text=True, check=True)
    return result.json["submission"]


def directives(script):
    return [line.removeprefix("#SBATCH ") for line in script.splitlines() if line.startswith("#SBATCH ")]


def test_a_dry_run_calls_nothing_and_is_the_same_each_time(rocready, slurm_commands):
    settings = """
nodes: 2
gpus: 8
timeout: 12h
resources: {memory: 1Ti}
env: {NCCL_DEBUG: WARN}
slurm: {partition: mi300, account: ml, gpu_type: mi300x, options: [--mail-type=END]}
"""
    script = script_of(rocready, settings)
    assert directives(script) == [
        "--job-name=demo-dry-run",
        "--nodes=2",
        "--ntasks-per-node=1",
        "--gres=gpu:mi300x:8",
        "--cpus-per-task=32",
        "--mem=1048576M",
        "--time=12:00:00",
        "--partition=mi300",
        "--account=ml",
        "--mail-type=END",
        "--export=ALL",
        "--no-requeue",
    ]
    assert "(python3 -m train)" in script
    assert "NCCL_DEBUG=WARN" in script
    assert script == script_of(rocready, settings)
    assert not slurm_commands.exists()
    assert not rocready.home.exists()


@pytest.mark.parametrize(
    ("settings", "option", "expected"),
    [
        ("", "--gres", ["gpu:1"]),
        ("slurm: {gres: none}", "--gres", []),
        ("slurm: {gres: dcu, options: ['--gres=nvme:1']}", "--gres", ["dcu:1,nvme:1"]),
        ("slurm: {options: [--gpus-per-node=1]}", "--gres", []),
        ("slurm: {exclusive: true}", "--cpus-per-task", []),
        ("resources: {cpu: 2.5}", "--cpus-per-task", ["3"]),
        ("resources: {memory: 1Gi}\nslurm: {options: [--mem-per-gpu=2G]}", "--mem", []),
        ("", "--time", []),
        ("timeout: 90s", "--time", ["00:12:00"]),
        ("timeout: 3d", "--time", ["72:00:00"]),
        ("timeout: 1h\nslurm: {time: 2h}", "--time", ["02:00:00"]),
        ("slurm: {constraint: 'a #b'}", "--constraint", ['"a #b"']),
    ],
)
def test_what_slurm_is_asked_for(rocready, settings, option, expected):
    asked = (line.partition("=") for line in directives(script_of(rocready, settings)))
    assert [value for name, _, value in asked if name == option] == expected


def test_gpus_that_only_an_option_asks_for_are_not_left_idle_in_silence(rocready):
    result = rocready.job("command: ['true']\nslurm: {options: [--gpus-per-node=8]}", *ON, "--dry-run")
    assert "unless `gpus` says more" in json.dumps(result.json["findings"])


def test_no_text_of_the_users_becomes_a_directive(rocready):
    text = json.dumps("a\n#SBATCH --hold\nEND-OF-PROBE\n")
    script = script_of(rocready, f"args: [{text}]\nenv: {{A: {text}}}\noutputs: {text}\nslurm: {{setup: {text}}}")
    assert directives(script) == directives(script_of(rocready, ""))
    assert script.splitlines().count("END-OF-PROBE") == 1


@pytest.mark.parametrize(
    ("section", "said"),
    [
        ("{partitoin: a}", "partition"),
        ('{partition: "a\\n#SBATCH --hold"}', "partition"),
        ("{engine: docker}", "apptainer"),
        ("{options: [-N2]}", "write each as --name"),
        ("{options: [--mem 1G]}", "write each as --name"),
        ('{options: ["--comment=a\\nb"]}', "one line"),
        ("{options: [--out=x]}", "`rocready logs` has the output"),
        ("{options: [--requeue]}", "use `retries`"),
    ],
)
def test_a_bad_section_is_refused_with_its_line_and_only_on_slurm(rocready, section, said):
    job = f"command: ['true']\nslurm: {section}"
    result = rocready.job(job, *ON, "--dry-run")
    assert result.status == 2
    assert "job.yaml:2: " in result.json["error"]
    assert said in result.json["error"]
    assert rocready.job(job, "--cpu", "--dry-run").status == 0


def test_in_an_allocation_a_dry_run_is_a_step_of_its_size(rocready, slurm_commands):
    env = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "3", "SLURM_GPUS_ON_NODE": "4"}
    env["SLURM_JOB_CPUS_PER_NODE"] = "64(x2),48"
    script = script_of(rocready, "stop_timeout: 5m", env=env)
    assert directives(script) == []
    assert "job_nodes=3\n" in script
    assert " --wait=360 --gres=gpu:4)" in script
    assert " --cpus-per-task=12 --gres=gpu:1)" in script_of(rocready, "gpus: 1", env=env)
    assert not slurm_commands.exists()


@pytest.mark.parametrize("asked", ["gres:gpu:2", "gres/gpu:mi300x:2"])
def test_an_allocation_without_details_has_the_gpus_that_it_asked_for(rocready, slurm_commands, asked):
    shown = f"JobId=7\n   JobState=RUNNING\n     Nodes=n1 CPU_IDs=0-1 Mem=0 GRES=\n   TresPerNode={asked}\n   Other=1"
    answer(slurm_commands, scontrol=f"echo '{shown}'")
    result = rocready.run(*ON, "--gpus", "3", "--", "true", env={"SLURM_JOB_ID": "7"})
    assert ["it has 2 GPUs on each node"] in [error["evidence"] for error in result.errors]


def test_without_slurms_commands_nothing_starts(rocready):
    result = rocready.run(*ON, "--cpu", "--", "/bin/true", env={"PATH": str(rocready.folder)})
    assert result.outcome == (1, "fail", ["slurm-unreachable"]), result
    assert result.errors[0]["summary"] == "sbatch is not on PATH"


def test_a_controller_that_is_down_is_named(rocready, slurm_commands):
    result = rocready.run(*ON, "--cpu", "--", "true")
    assert result.outcome == (1, "fail", ["slurm-unreachable"]), result
    assert "sbatch" not in slurm_commands.read_text()


def test_the_wrong_pytorch_is_refused_before_it_waits_in_the_queue(rocready, slurm_commands):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", rocready.folder / "env"], check=True)
    torch = next(rocready.folder.glob("env/lib/*/site-packages")) / "torch"
    rocready.write(f"{torch}/__init__.py", "")
    rocready.write(f"{torch}/version.py", "__version__ = '2.10.0+cu128'\ncuda = '12.8'\nhip = None\n")
    assert "wrong-torch-build" in rocready.run(*ON, "--python", "env", "--", "true").causes
    assert "sbatch" not in slurm_commands.read_text()
    dry = rocready.run(*ON, "--python", "env", "--dry-run", "--", "true").json
    assert (dry["verdict"], dry["findings"][0]["cause"]) == ("pass", "wrong-torch-build")


@pytest.mark.parametrize(
    ("account", "cause"),
    [("OUT_OF_MEMORY", "host-out-of-memory"), ("CANCELLED by 1000", "slurm-cancelled"), ("NODE_FAIL", "node-lost")],
)
def test_the_accounts_tell_of_a_job_that_the_controller_has_forgotten(rocready, slurm_commands, account, cause):
    """The test bed keeps no accounts, and enforces no limit on memory."""
    forgotten = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"
    accounts = f'echo "an older job 7|COMPLETED"; echo "$name|{account}"'
    answer(slurm_commands, sinfo="", sbatch="echo '7;a'", squeue=forgotten, sacct=accounts)
    result = rocready.run(*ON, "--cpu", "--", "true")
    assert result.outcome == (1, "fail", [cause]), result
    assert (result.errors[0]["evidence"], result.json["deployment"]["job_id"]) == ([account], "7")
    assert slurm_commands.read_text().endswith(" --clusters=a\n")


def start_pending(rocready, called, squeue, **options):
    answer(called, sinfo="", sbatch="echo '7;b'", squeue=squeue, sacct="", scancel="")
    run = rocready.run(*ON, "--cpu", "--detach", "--", "true", **options).json["id"]
    wait_for(lambda: rocready.record(run)["deployment"].get("waiting"), "the reason")
    return run


def test_a_job_is_followed_on_the_cluster_that_took_it(rocready, slurm_commands):
    rows = 'echo "CLUSTER: b"; for state in REVOKED PENDING; do echo "$state|N/A|gpu|N/A|Priority|$name|job.sh|"; done'
    cancelled = '! grep -q scancel "${0%/*}/called" || exec echo "CANCELLED|N/A|gpu|N/A|None|$name|job.sh|"'
    run = start_pending(rocready, slurm_commands, f"{cancelled}; {rows}", env={"SBATCH_CLUSTERS": "a,b"})
    kill_keeper(run)
    assert rocready("stop", run, env={"SLURM_CLUSTERS": "c"}).status == 0
    asked = {line.split()[0] for line in slurm_commands.read_text().splitlines()}
    assert asked == {"sinfo@a,b", "sbatch@a,b", "squeue@b", "scancel@b"}


def test_an_id_that_has_gone_to_another_job_is_not_cancelled(rocready, slurm_commands):
    run = start_pending(rocready, slurm_commands, 'echo "PENDING|N/A|gpu|N/A|Priority|$name|job.sh|"')
    kill_keeper(run)
    answer(slurm_commands, squeue="echo 'RUNNING|N/A|gpu|N/A|None|theirs|their.sh|'")
    rocready("stop", run)
    rocready.wait_for_end(run)
    assert "scancel" not in slurm_commands.read_text()


def test_a_job_that_slurm_did_not_confirm_does_nothing_and_goes_with_its_run(rocready, slurm_commands):
    answer(slurm_commands, sinfo="")
    result = rocready.run(*ON, "--cpu", "--", "true")
    assert {finding["cause"] for finding in result.json["findings"]} >= {"slurm-unreachable", "slurm-left-running"}

    script = next(rocready.home.rglob("job.sh"))
    late = subprocess.run(["bash", script], env=rocready.env | {"SLURM_JOB_ID": "7"}, capture_output=True, check=False)
    assert b"ended: 1" in late.stderr
    assert "srun" not in slurm_commands.read_text()

    assert rocready("rm", result.json["id"]).status != 0
    answer(slurm_commands, scancel="")
    assert rocready("rm", result.json["id"]).status == 0
    assert slurm_commands.read_text().endswith(f" --name={result.json['deployment']['job_name']}\n")


def test_files_may_show_later_than_slurm_says_that_the_job_is_complete(rocready, slurm_commands):
    """As they do on NFS. Here the script runs only after squeue has answered."""
    srun = 'for last; do :; done; SLURMD_NODENAME=n1 SLURM_STEP_ID=0 exec bash -c "$last"'
    complete = 'echo "COMPLETED|N/A|gpu|N/A|None|$name|job.sh|"'
    answer(slurm_commands, sinfo="", sbatch="echo 7", squeue=complete, srun=srun)
    run = rocready.run(*ON, "--cpu", "--no-verify", "--detach", "--", "true").json["id"]
    wait_for(lambda: "squeue" in slurm_commands.read_text(), "the question")
    script = next(rocready.home.rglob("job.sh"))
    with script.with_name("batch.log").open("a") as journal:
        words = ["sh", "-c", 'sleep 0.4; exec bash "$0"', script]
        subprocess.run(words, env=rocready.env | {"SLURM_JOB_ID": "7"}, stderr=journal, check=True)
    record = rocready.wait_for_end(run)
    assert (record["exit_code"], [finding["cause"] for finding in record["findings"]]) == (0, ["not-verified"])
