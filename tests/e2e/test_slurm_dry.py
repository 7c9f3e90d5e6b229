"""What `--on slurm` does with no Slurm at hand. test_slurm.py has the real one."""

import json
import subprocess

import pytest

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
    script = script_of(rocready, "", env=env | {"SLURM_JOB_CPUS_PER_NODE": "64(x2),48"})
    assert directives(script) == []
    assert "job_nodes=3\n" in script
    assert "--cpus-per-task=48 --gres=gpu:4" in script
    assert not slurm_commands.exists()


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
    answers = {
        "sinfo": "",
        "sbatch": 'for word; do case $word in --job-name=*) echo "${word#*=}" >"${0%/*}/name";; esac; done; echo "7;a"',
        "squeue": "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1",
        "sacct": f'echo "an older job 7|COMPLETED"; echo "$(cat "${{0%/*}}/name")|{account}"',
    }
    for name, answer in answers.items():
        (slurm_commands.parent / name).write_text(f"#!/bin/sh\n{answer}\n")
    result = rocready.run(*ON, "--cpu", "--", "true")
    assert result.outcome == (1, "fail", [cause]), result
    assert (result.errors[0]["evidence"], result.json["deployment"]["job_id"]) == ([account], "7")
