"""Completions and man pages, which both come from the table of commands."""

import re
import shutil
import subprocess

import pytest
from harness import BINARY, QUICK, need, wait_for

PAGES = BINARY.parent / "man1"


def candidates(rocready, line):
    answer = rocready("completion", "--json", "--words", "--", *line.split(" ")).json
    return answer["candidates"] + ["<files>"] * answer["files"]


def commands_in_help(rocready):
    return re.findall(r"^  ([a-z]+) ", rocready("--help").out.partition("Commands:")[2], re.MULTILINE)


def options_in_help(rocready, command):
    return re.findall(
        r"^  (?:-\w, )?(--[\w-]+)", rocready(command, "--help").out.partition("Options:")[2], re.MULTILINE
    )


def test_every_command_and_option_is_offered(rocready):
    assert candidates(rocready, "") == commands_in_help(rocready)
    for command in commands_in_help(rocready):
        assert candidates(rocready, f"{command} -") == options_in_help(rocready, command)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("st", "status stop"),
        ("help ver", "verify"),
        ("--json do", "doctor"),
        ("run ", "<files>"),
        ("run --on k", "kubeflow"),
        ("run --on=k", "--on=kubeflow"),
        ("run --cpu=", ""),
        ("run --gpus ", ""),
        ("run --name --", ""),
        ("run job.yaml --dr", "--dry-run"),
        ("run train.py --dr", "<files>"),
        ("run -- python --dr", "<files>"),
        ("gpus --on ", "kubeflow salad"),
        ("qualify --on l", ""),
        ("qualify --on k", "kubeflow"),
        ("verify --level ", "device node cluster"),
        ("records --format ", "text json md html"),
        ("install --installer ", "pip uv"),
        ("install torch j", "jax jupyter"),
        ("install --gfx gfx90a,gfx942", "gfx90a,gfx942"),
        ("init m", "mnist"),
        ("init polyaxon", "polyaxon-preset"),
        ("init mnist ", ""),
        ("explain --cause no-amd", "no-amd-gpu"),
        ("doctor --root=", "<files>"),
        ("doctor ", ""),
        ("snapshot ", "<files>"),
        ("completion ", "bash zsh fish"),
        ("logs ", ""),
    ],
)
def test_values_and_operands(rocready, line, offered):
    assert candidates(rocready, line) == offered.split()
    assert not rocready.home.exists()


def test_the_choices_offered_are_those_that_the_commands_take(rocready):
    for line in ("verify --level ", "records --format "):
        refusal = rocready(*line.split(), "nosuch").err
        assert re.split(", | or ", re.search("must be (.*), not", refusal)[1]) == candidates(rocready, line)


def test_runs_are_offered_by_id_and_name(rocready):
    run = rocready.run(*QUICK, "--name", "zebra", "--", "true").json["id"]
    for line in ("logs -f ", "status ", "stop ", "rm a ", "fetch ", "diff a ", "records ", "run --resume "):
        assert candidates(rocready, line) == [run, "zebra"]
    assert candidates(rocready, "explain z") == ["zebra", "<files>"]
    assert candidates(rocready, f"fetch {run} ") == ["<files>"]


def test_an_unknown_shell_is_refused(rocready):
    result = rocready("completion", "tcsh")
    assert (result.status, result.out) == (2, "")
    assert "bash, zsh and fish" in result.err


SHELLS = {
    "bash": ("bash --norc", "source <(rocready completion bash)"),
    "zsh": ("zsh -f", "autoload compinit; compinit -u -D; source <(rocready completion zsh)"),
    "zsh-fpath": ("zsh -f", "rocready completion zsh >~/_rocready; fpath+=(~); autoload compinit; compinit -u -D"),
    "fish": ("fish --no-config", "rocready completion fish | source"),
}
TYPED = {
    "rocready doc": "rocready doctor",
    "rocready run --dry": "rocready run --dry-run",
    "rocready run --on kube": "rocready run --on kubeflow",
    "rocready run -e A=b:c --on=kube": "rocready run -e A=b:c --on=kubeflow",
    "rocready init mn": "rocready init mnist",
    "rocready logs zeb": "rocready logs zebra",
    "rocready run my": r"rocready run my\ job.yaml",
    "rocready explain my": r"rocready explain my\ job.yaml",
    "rocready doctor --root=sna": "rocready doctor --root=snap.tar.gz",
    "rocready run --gpus sna": "rocready run --gpus sna",
}


@pytest.mark.platforms
@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_in_a_real_shell(rocready, tmp_path, shell):
    start, load = SHELLS[shell]
    need(shutil.which("tmux") and shutil.which(start.split()[0]), f"tmux and {shell}")
    rocready.run(*QUICK, "--name", "zebra", "--", "true")
    rocready.write("my job.yaml", "")
    rocready.write("snap.tar.gz", "")
    env = {**rocready.env, "HOME": str(tmp_path), "PATH": f"{BINARY.parent}:{rocready.env['PATH']}"}

    def tmux(*words):
        command = ["tmux", "-S", "../tmux", "-f", "/dev/null", *words]
        return subprocess.run(command, env=env, cwd=rocready.folder, check=True, capture_output=True, text=True).stdout

    def line_ending(mark):
        return wait_for(lambda: re.search(rf"rocready .*(?=#{mark}#)", tmux("capture-pane", "-p")), "the line")[0]

    tmux("new-session", "-d", "-x", "200", "-y", "100", start)
    try:
        tmux("send-keys", f"{load}; touch loaded", "Enter")
        wait_for((rocready.folder / "loaded").exists, "the shell")
        # Until the shell reads again, the terminal echoes keys as they are.
        tmux("send-keys", "#ready#", "C-a", "rocready ")
        line_ending("ready")
        tmux("send-keys", "C-e")
        for number, (typed, completed) in enumerate(TYPED.items()):
            tmux("send-keys", "C-u", typed, "Tab", f"#{number}#")
            assert line_ending(number).strip() == completed
    finally:
        tmux("kill-server")


@pytest.mark.platforms
def test_each_command_has_a_clean_man_page_that_says_what_its_help_does(rocready):
    need(shutil.which("man") and shutil.which("mandoc"), "man and mandoc")
    commands = commands_in_help(rocready)
    assert {page.stem for page in PAGES.iterdir()} == {"rocready", *(f"rocready-{name}" for name in commands)}
    lint = subprocess.run(["mandoc", "-Tlint", "-Wwarning", *PAGES.iterdir()], capture_output=True, text=True)
    assert (lint.returncode, lint.stdout) == (0, "")

    def shown(page):
        env = {"PATH": rocready.env["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": "80"}
        result = subprocess.run(["man", "--warnings", "-l", PAGES / page], env=env, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        return "".join(result.stdout.split())

    overview = shown("rocready.1")
    for command in commands:
        assert f"rocready-{command}(1)" in overview
        page = shown(f"rocready-{command}.1")
        for part in re.split("^Usage:|^Options:|\n\n", rocready(command, "--help").out, flags=re.MULTILINE):
            assert "".join(part.replace("`", "").split()) in page
