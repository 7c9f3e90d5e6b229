"""Usage, help, init and dry runs."""

import re
import subprocess

import pytest
from harness import PROJECT, QUICK


def test_version(rocready):
    about = rocready("--version", "--json").json
    assert rocready("--version").out == f"rocready {about['version']} (catalogue as of {about['catalog_as_of']})\n"


def test_every_command_has_help_that_fits_a_terminal_and_is_in_the_manual(rocready):
    commands = re.findall(r"^  ([a-z]+)  ", rocready("--help").out, re.MULTILINE)
    assert {"run", "init", "status", "logs", "stop", "fetch", "rm", "records"} <= set(commands)
    readme = (PROJECT / "README.md").read_text()
    for command in commands:
        result = rocready(command, "--help")
        assert result.status == 0
        assert f"rocready {command} " in result.out
        assert max(map(len, result.out.splitlines())) <= 80
        assert f"`{command}" in readme


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no command"),
        (["stauts"], "did you mean status?"),
        (["run", "--dryrun"], "did you mean --dry-run?"),
        (["run", "--dry"], "unknown option --dry"),
        (["run", "--cpu=yes"], "--cpu takes no value"),
        (["run"], "nothing to run"),
        (["run", "nosuch.yaml"], "cannot read nosuch.yaml"),
        (["run", "python", "x"], "put -- before a command"),
        (["run", "--gpus", "-1", "a.py"], "--gpus must be a whole number"),
        (["run", "-e", "A", "a.py"], "expected NAME=VALUE"),
        (["run", "--root", "/", "a.py"], "--root needs --dry-run"),
        (["run", "--dry-run", "--root", "/nosuch", "a.py"], "cannot read a machine from /nosuch"),
        (["run", "--nodes", "2", "a.py"], "--node-rank N --master HOST"),
        (["run", "--node-rank", "0", "a.py"], "go together"),
        (["run", "--nodes", "2", "--node-rank", "2", "--master", "h", "a.py"], "from 0 to 1"),
        (["run", "--nodes", "2", "--node-rank", "1", "--master", "h:0", "a.py"], "port from 1"),
        (["run", "--resume", "nosuch", "a.py"], "no run has the id or name 'nosuch'"),
        (["stop"], "too few arguments"),
        (["logs", "a", "b"], "too many arguments"),
        (["exporter", "x"], "usage: rocready exporter [--listen [HOST:]PORT], or rocready exporter --textfile FILE"),
        (["exporter", "--textfile", "-", "-n", "0"], "--interval must be"),
        (["run", "--on", "cloud", "a.py"], "--on must be one of local"),
        (["shell", "--dry-run", "--gpus", "x"], "--gpus must be"),
        (["image", "--root", "/"], "--root needs --dry-run"),
        (["install", "--root", "/"], "--root needs --dry-run"),
        (["doctor", "--image", "x", "--root", "/"], "--image does not go with --root"),
        (["inspect", "--gfx", "mi300", "."], "--gfx must be a target"),
        (["install", "--dry-run", "--for", "mi300"], "--for must be a target"),
        (["install", "--dry-run", "--for", "gfx942", "--cpu"], "--cpu goes with neither --for nor"),
        (["run", "--join-timeout", "soon", "a.py"], "--join-timeout must be"),
        (["inspect", "--gfx", "gfx942", "--packages"], "--packages only lists"),
        (["explain", "--cause", "out-of-memor"], "did you mean out-of-memory?"),
        (["logs"], "there are no runs yet"),
        (["records", "--limit", "0"], "--limit must be"),
        (["init", "nosuch"], "the templates are basic, mnist"),
    ],
)
def test_bad_usage_exits_2_and_says_why(rocready, words, message):
    as_json, as_text = rocready("--json", *words), rocready(*words)
    assert (as_json.status, as_text.status) == (2, 2)
    assert message in as_json.json["error"]
    assert message in as_text.err


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("verify --dry-run --cpu --wait 1m", "--wait does nothing without --all-nodes"),
        ("run --dry-run --cpu --keep -- true", "--keep does nothing with --on local"),
        ("records --all --limit 1", "--limit does nothing with --all"),
        ("gpus --list-columns --csv", "--csv does nothing with --list-columns"),
        ("top --json --interval 1s", "--interval does nothing with --json"),
        ("inspect . --for gfx942 --root /", "--root does nothing with --for"),
        ("init --schema mnist", "--schema writes no template"),
        ("explain --causes timeout", "to describe one cause, use --cause ID"),
    ],
)
def test_what_is_given_in_vain_is_named_and_breaks_no_script(rocready, line, said):
    result = rocready(*line.split())
    assert (result.status in (0, 2 * line.startswith("inspect")), said in result.err) == (True, True), result


@pytest.mark.parametrize("command", ["verify", "bench"])
@pytest.mark.parametrize(("words", "join"), [((), 7), (("--join-timeout", "9s"), 9)])
def test_a_built_in_jobs_timeout_is_for_each_step_and_not_for_all(rocready, command, words, join):
    refused = rocready(command, "--json", "--cpu", "--python", "nosuch", "--timeout", "7s", *words)
    settings = refused.json["job"]["settings"]
    assert [settings.get(key) for key in ("check_timeout", "join_timeout", "timeout")] == [7, join, None]


def test_help_names_the_platforms_that_a_command_takes(rocready):
    assert "where to run: kubeflow, salad, slurm (" in " ".join(rocready("qualify", "--help").out.split())
    assert "to offer: kubeflow, salad --root" in " ".join(rocready("gpus", "--help").out.split())


@pytest.mark.parametrize("flag", ["--for", "--gfx"])
def test_targets_go_by_either_name(rocready, flag):
    rocready.write("job.yaml", "command: ['true']\n")
    asked = ("--json", flag, "gfx90a,gfx942")
    assert rocready("inspect", ".", *asked).json["for"] == ["gfx90a", "gfx942"]
    assert rocready("image", "--dry-run", *asked).json["for"] == ["gfx90a", "gfx942"]
    assert rocready("install", "--dry-run", *asked).json["gfx"] == ["gfx90a", "gfx942"]


def test_an_image_is_planned_for_another_machine(rocready, capture):
    rocready.write("job.yaml", "command: ['true']\n")
    assert rocready("image", "--dry-run", "--json", "--root", capture("mi210-8")).json["for"] == ["gfx90a"]


def test_a_snapshot_warns_of_a_python_that_is_not_there(rocready):
    result = rocready("snapshot", "machine.tar.gz", "--python", "nosuch")
    assert (result.status, "warning: nosuch (from --python)" in result.err) == (0, True)


def test_listing_creates_nothing(rocready):
    assert rocready.records() == []
    assert rocready("status").status == 0
    assert not rocready.home.exists()


def test_the_home_is_under_the_users_state_folder(rocready, tmp_path):
    del rocready.env["ROCREADY_HOME"]
    rocready.run(*QUICK, "--", "true", env={"XDG_STATE_HOME": str(tmp_path / "state")})
    assert (tmp_path / "state/rocready/records.db").exists()


def test_more_arguments_go_to_the_job_of_this_folder(rocready):
    rocready.write("job.yaml", "command: [echo, first]\n")
    assert "first --second 2" in rocready("run", *QUICK, "--", "--second", "2").out


def test_init_writes_a_job_that_runs(rocready):
    assert rocready("init", "--json").json["files"] == ["job.yaml", "train.py"]
    result = rocready.run("--cpu")
    assert result.outcome == (0, "rehearsed", [])
    assert "step 100: loss 0.0000" in result.err


def test_init_uses_the_folders_own_script_and_replaces_nothing(rocready):
    rocready.write("my #1 net.py", "pass")
    assert rocready("init", "--json").json["files"] == ["job.yaml"]
    assert "'my #1 net.py'" in rocready.run("--dry-run", "--cpu").json["submission"]

    rocready.write("job.yaml", "mine")
    assert rocready("init", "mnist").status == 2
    assert sorted(path.name for path in rocready.folder.iterdir()) == ["job.yaml", "my #1 net.py"]
    assert (rocready.folder / "job.yaml").read_text() == "mine"


def test_a_dry_run_prints_a_command_that_a_shell_can_run(rocready):
    rocready.write(
        "job.yaml",
        """
        command: [sh, -c, 'printf "%s|" "$1" "$GREETING" "$MY_TOKEN"', sh, "it's $HOME `id`"]
        env: {GREETING: "two\\nlines"}
        secrets: [MY_TOKEN]
        """,
    )
    rocready.env["MY_TOKEN"] = "very-secret-value"
    result = rocready("run", "--dry-run", "--cpu")
    assert result.status == 0
    assert "very-secret-value" not in result.out + result.err
    assert not rocready.home.exists()
    ran = subprocess.run(["sh"], input=result.raw, env=rocready.env, capture_output=True, check=True)
    assert ran.stdout == b"it's $HOME `id`|two\nlines|very-secret-value|"


def test_flags_after_a_script_are_the_scripts(rocready):
    rocready.write("a.py", "pass")
    submission = rocready.run("--dry-run", "--cpu", "a.py", "--gpus", "4", "--help").json["submission"]
    assert submission.endswith("--nproc_per_node=1 -- a.py --gpus 4 --help\n")


def test_words_after_a_job_file_are_added_to_its_arguments(rocready):
    result = rocready.job("command: [echo]\nargs: [a]\n", "--dry-run", "--cpu", "--", "--json")
    assert result.json["submission"].endswith("echo a --json\n")


def test_a_report_that_cannot_be_written_is_an_error(rocready):
    with open("/dev/full", "wb") as full:
        result = rocready("records", "--json", stdout=full)
    assert result.status == 2
    assert "No space left" in result.err
