"""A command line for ms-swift runs as it would without rocready, and its credentials are kept out of sight."""

import json
import subprocess
import sys

import pytest
import yaml
from harness import QUICK
from leaks import files_under, leaks, planted
from machines import MI300X
from patients import server
from salad_cloud import IMAGE, section
from trainers import TRAINER, given, install_standin, save, summaries

HUB, LARK, LOGIN, IN_ENV = planted("Hub"), planted("Lark"), f"http://me:{planted('Login')}@server", planted("Env")
HOOK = f"https://hooks.example/{planted('Hook')}"
CONFIG = {"model": "m", "hub_token": HUB, "ENV": {"HF_TOKEN": IN_ENV}}
COMMAND = ["swift", "rlhf", "own.yaml", f"--swanlab-secret={LARK}", "--swanlab_webhook_url", HOOK]
COMMAND += ["--vllm_server_base_url", "http://open", LOGIN]
OPTIONS = ["--swanlab-secret", LARK, *COMMAND[4:]]
# It prints all that it knows, as ms-swift does, and keeps a copy that no mask reaches.
TELLTALE = f"""#!{sys.executable}
import json, os, sys
seen = json.dumps({{"words": sys.argv[3:], "file": open(sys.argv[2]).read(), "token": os.environ.get("HF_TOKEN")}})
print(seen)
open(os.environ["SEEN"], "w").write(seen)
"""


@pytest.fixture(autouse=True)
def standin(rocready):
    install_standin(rocready)
    rocready.env["POLYAXON_HOST"] = "http://127.0.0.1:1"


@pytest.fixture
def seen(rocready, tmp_path):
    rocready.write(tmp_path / "telltale/swift", TELLTALE).chmod(0o755)
    rocready.env |= {"PATH": f"{tmp_path}/telltale:{rocready.env['PATH']}", "SEEN": str(tmp_path / "seen")}
    rocready.write("own.yaml", yaml.dump(CONFIG))
    return lambda: json.loads((tmp_path / "seen").read_text())


def assert_no_leak(rocready, *results):
    assert leaks(files_under(rocready.home) | {"printed": "".join(r.out + r.err for r in results).encode()}) == {}


def test_credentials_reach_swift_and_nothing_else(rocready, seen):
    result = rocready.run(*QUICK, "--", *COMMAND)
    assert result.json["exit_code"] == 0
    assert (seen()["words"][: len(OPTIONS)], seen()["token"]) == (OPTIONS, IN_ENV)
    assert '"--swanlab-secret", "***"' in result.err
    names = sorted(summary.split()[0] for summary in summaries(result, "secret-in-recipe"))
    assert names == ["hub_token", "swanlab_secret", "swanlab_webhook_url", "vllm_server_base_url"]

    again = ["--resume", result.json["id"], *QUICK]
    assert len(summaries(rocready.run(*again), "missing-secret")) == 3
    resumed = rocready.run(*again, "--", *COMMAND[3:])
    assert resumed.json["exit_code"] == 0
    assert_no_leak(rocready, result, resumed)


@pytest.mark.parametrize("platform", ["local", "docker", "kubeflow", "polyaxon", "salad", "slurm", "image"])
@pytest.mark.usefixtures("seen")
def test_a_dry_run_passes_and_shows_no_credential(rocready, platform):
    job = rocready.write("job.yaml", f"command: {json.dumps(COMMAND)}\nimage: {IMAGE}\n{section()}")
    words = ["image", job] if platform == "image" else ["run", job, "--on", platform]
    result = rocready(*words, "--dry-run", "--cpu", "--json")
    assert (result.status, len(summaries(result, "secret-in-recipe"))) == (0, 4), result
    assert_no_leak(rocready, result)


def test_swifts_file_travels_without_its_credentials_and_the_command_restores_them(rocready, cloud, seen):
    for machine in cloud.machines:
        machine.env = {name: rocready.env[name] for name in ("PATH", "SEEN")}
    result = rocready.job(f"command: {json.dumps(COMMAND)}\nimage: {IMAGE}\nretries: 1\n{section()}", *QUICK)
    assert result.json["exit_code"] == 0
    assert (seen()["words"][: len(OPTIONS)], seen()["words"][-2:]) == (OPTIONS, ["--hub_token", HUB])
    assert yaml.safe_load(seen()["file"]) == {"model": "m", "hub_token": "hidden", "ENV": {"HF_TOKEN": "hidden"}}
    assert seen()["token"] == IN_ENV
    assert_no_leak(rocready, result)


def test_a_section_names_a_secret_in_place_of_a_credential(rocready, seen):
    rocready.write("own.yaml", "model: m")
    rocready.env["LARK"] = LARK
    job = "swift: {command: swift sft, config: own.yaml, args: {swanlab_secret: $LARK, system: $HOME}}\nsecrets: [LARK]"
    expected = ["--swanlab_secret", LARK, "--system", "$HOME"]
    result, dry = rocready.job(job, *QUICK), rocready.job(job, "--dry-run", *QUICK)
    assert (seen()["words"][:4], summaries(result, "secret-in-recipe")) == (expected, [])
    by_hand = subprocess.check_output(["sh", "-c", dry.json["submission"]], env=rocready.env)
    assert json.loads(by_hand)["words"][:4] == expected
    assert_no_leak(rocready, result, dry)


def test_a_token_in_args_may_follow_its_option_in_the_command(rocready):
    result = rocready.job(f"command: [swift, sft, --hub_token]\nargs: [{HUB}, --seed, 1]", *QUICK)
    assert given(result.err)["words"][:3] == ["sft", "--seed", "1"]
    assert given(result.err)["env"]["MODELSCOPE_API_TOKEN"] == "***"


def test_a_file_that_only_pyyaml_reads_is_passed_on(rocready):
    rocready.write("own.yaml", "model: m\nmodel: n\n")
    result = rocready.run(*QUICK, "--", "swift", "sft", "own.yaml")
    assert given(result.err)["words"] == ["sft", "own.yaml"]
    assert "own.yaml could not be read, so it goes to ms-swift unchecked" in summaries(result, "not-checked")


def test_the_files_variables_are_spelt_as_python_would(rocready):
    rocready.write("own.yaml", "ENV: {A: true, B: 'true', C: off}")
    variables = given(rocready.run(*QUICK, "--", "swift", "sft", "own.yaml").err)["env"]
    assert [variables[name] for name in "ABC"] == ["True", "true", "False"]


@pytest.mark.parametrize(
    ("words", "ranks"),
    [
        ("-- swift sft", None),
        ("--gpus 4 -- swift sft --device_map auto", None),
        ("--gpus 4 -- swift sft", 4),
        ("-- NPROC_PER_NODE=auto swift sft", 8),
        ("-- NNODES=1 swift sft", 8),
        ("-- NPROC_PER_NODE=4 swift sft --device_map auto", 4),
        ("-- megatron sft", 8),
    ],
)
def test_swift_has_ranks_only_if_they_are_asked_for(rocready, tmp_path, words, ranks):
    machine = server(tmp_path / "machine", *[MI300X] * 8)
    result = rocready.run("--dry-run", "--on", "docker", "--root", machine.root, *words.split())
    assert result.json["verdict"] == "pass"
    assert len(summaries(result, "one-process")) == (not ranks)
    assert (f"NPROC_PER_NODE={ranks or ''}" in result.json["submission"]) == bool(ranks)


@pytest.mark.parametrize("model", ["acme/Base1.5/", "/c/Base1___5", "/c/models--acme--Base1.5/snapshots/0a"])
def test_checkpoints_stay_in_swifts_own_folder_and_are_found_there(rocready, model):
    first = rocready.run(*QUICK, "--", "swift", "sft", "--model", model)
    assert "--output_dir" not in given(first.err)["words"]
    checkpoint = save(rocready.folder / "output/Base1.5/v0-x/checkpoint-2", TRAINER)
    words = given(rocready.run("--resume", first.json["id"], *QUICK).err)["words"]
    assert words[-4:] == ["--resume_from_checkpoint", checkpoint, "--output_dir", f"{rocready.folder}/output/Base1.5"]


def test_checkpoints_go_to_outputs_that_the_job_names(rocready):
    result = rocready.job("command: [swift, sft]\noutputs: out", *QUICK)
    assert given(result.err)["words"][-2:] == ["--output_dir", str(rocready.folder / "out")]


@pytest.mark.parametrize(("image", "option"), [("a/b:swift3.12.0", "--lr"), ("a/b:1", "--train_type")])
def test_a_command_for_swift_3_gets_no_option_and_no_refusal(rocready, image, option):
    command = f"megatron sft --model Qwen/Qwen3-235B-A22B {option} x"
    job = f"command: {command.split()}\nimage: {image}\ngpu_model: MI300X"
    result = rocready.job(job, "--dry-run", "--on", "polyaxon")
    assert result.json["verdict"] == "pass"
    assert f"starts: {command}\n" in result.json["submission"]


def test_a_command_that_installs_swift_keeps_the_ordinary_image(rocready):
    rocready.write("r.txt", "ms-swift")
    job = rocready.write("job.yaml", "command: [swift, sft]\nrequirements: r.txt")
    assert "rocm/pytorch:" in rocready("run", job, "--dry-run", "--on", "kubeflow").out
    assert "rocm/pytorch:" in rocready("image", job, "--dry-run").out


def test_a_shell_runs_the_command_as_typed(rocready):
    script = rocready("shell", "--dry-run", "--cpu", "-e", "NPROC_PER_NODE=2", "--", "swift", "sft").out
    assert "--env=NPROC_PER_NODE=2" in script
