"""Launching under real torchrun, following, stopping, retrying and resuming."""

import fcntl
import json
import os
import pty
import signal
import struct
import termios
import time

import pytest
from harness import PATIENCE, QUICK, alive, descendants, finish, keeper_of, wait_for

ODD_WORDS = [
    "two words",
    "it's",
    '"q"',
    "$HOME",
    "$$",
    "${local_rank}",
    "a\\b",
    "*",
    "",
    "é日本",
    "a\nb",
    "--",
    "--n",
    "--log",
    "-m",
]


def test_a_script_gets_its_ranks_and_its_arguments_unchanged(rocready):
    name = "a $dir's é/$local_rank -x.py"
    rocready.write(
        name,
        """
        import json, os, sys
        with open(os.environ["ROCREADY_OUTPUT"] + "/" + os.environ["RANK"], "w") as file:
            json.dump([os.environ["WORLD_SIZE"], os.getcwd(), os.environ["ODD"], sys.argv[1:]], file)
        """,
    )
    words = [*ODD_WORDS, os.fsdecode(b"\xff\xfe")]
    result = rocready.run("--cpu", "--gpus", "2", "-e", "ODD=a=b $c 'é'", name, *words)
    assert result.outcome == (0, "rehearsed", [])
    assert (result.json["state"], result.json["exit_code"]) == ("finished", 0)
    assert rocready("fetch", result.json["id"], "got it").status == 0
    for rank in "01":
        assert json.loads((rocready.folder / "got it" / rank).read_text()) == [
            "2",
            str(rocready.folder),
            "a=b $c 'é'",
            words,
        ]


def test_a_command_gets_its_arguments_unchanged_and_the_checked_python(rocready, torch_python):
    code = "import json, sys; print(json.dumps([sys.executable, sys.argv[1:]]))"
    result = rocready("run", *QUICK, "--", "python3", "-c", code, *ODD_WORDS)
    executable, words = json.loads(result.out.splitlines()[0])
    assert (os.path.dirname(executable), words) == (os.path.dirname(torch_python), ODD_WORDS)


def test_a_job_runs_in_its_own_folder(rocready):
    rocready.write("sub dir/job.yaml", "command: [./hello]\noutputs: results\n")
    rocready.write("sub dir/hello", '#!/bin/sh\npwd >"$ROCREADY_OUTPUT/where"\n').chmod(0o755)
    result = rocready.run("sub dir/job.yaml", *QUICK)
    assert (result.json["name"], result.json["exit_code"]) == ("sub dir", 0)
    assert (rocready.folder / "sub dir/results/where").read_text() == f"{rocready.folder}/sub dir\n"


@pytest.mark.parametrize(
    ("code", "exit_code", "cause", "summary", "evidence"),
    [
        (
            "raise ValueError('bad batch')",
            1,
            "workload-failed",
            "rank 1 exited with status 1",
            ["ValueError: bad batch"],
        ),
        ("sys.exit(7)", 7, "workload-failed", "rank 1 exited with status 7", []),
        ("os.kill(os.getpid(), 9)", 137, "workload-killed", "rank 1 was killed by SIGKILL", []),
    ],
)
def test_a_failed_rank_is_named(rocready, code, exit_code, cause, summary, evidence):
    rocready.write("a.py", f"import os, sys, time\nif os.environ['RANK'] == '1':\n    {code}\ntime.sleep(600)\n")
    result = rocready.run(*QUICK, "--gpus", "2", "a.py")
    assert result.outcome == (1, "fail", [cause])
    assert (result.json["exit_code"], result.errors[0]["summary"], result.errors[0]["evidence"]) == (
        exit_code,
        summary,
        evidence,
    )


def test_a_program_that_cannot_start(rocready):
    rocready.write("garbage", b"\0\1\2").chmod(0o755)
    result = rocready.run(*QUICK, "--", "./garbage")
    assert result.outcome == (1, "fail", ["launch-failed"])
    assert result.errors[0]["evidence"] == ["./garbage: Exec format error"]


def test_text_mode_ends_with_the_verdict_and_the_id(rocready):
    result = rocready("run", "--cpu", "--", "printf", "no newline")
    assert result.out.splitlines() == [
        "no newline",
        "verdict: rehearsed (it works on CPUs; no AMD GPU was tested)",
        f"record:  {rocready.newest()}",
    ]
    assert rocready("logs").out == "no newline"
    assert "@rocready" in rocready("logs", "--raw").out


WAIT_FOR_GO = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\n"


def test_output_is_live(rocready):
    process = rocready.start(
        "run", *QUICK, "--", "python3", "-c", f"print('first', end='')\n{WAIT_FOR_GO}print(' second')"
    )
    assert process.stdout.read(5) == b"first"
    rocready.write("go", "")
    assert finish(process).out.startswith(" second\n")


def test_on_a_terminal_progress_bars_are_intact(rocready):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    rocready.write(
        "bar.py",
        """
        import os, sys
        print("size", *os.get_terminal_size(2), sys.stdout.isatty())
        for done in (1, 2, 3):
            sys.stderr.write(f"\\r\\033[32m{'#' * done}\\033[0m")
        """,
    )
    process = rocready.start("run", *QUICK, "bar.py", stdout=theirs, stderr=theirs)
    process.wait(timeout=PATIENCE)
    shown = os.read(ours, 1 << 16)
    bars = b"\r\033[32m#\033[0m\r\033[32m##\033[0m\r\033[32m###\033[0m"
    assert b"size 100 30 True\r\n" + bars + b"\r\n" in shown
    assert b"verdict: \033[1;33munknown\033[0m" in shown
    assert rocready("logs").raw.endswith(b"size 100 30 True\n" + bars)

    rocready("records", stdout=theirs, env={"NO_COLOR": "1"})
    assert b"\033" not in os.read(ours, 1 << 16)


TREE = """
import os, signal, subprocess, time
def note(*_):
    os.write(1, b"rank saw SIGTERM\\n")
    time.sleep(0.5)
    os._exit(0)
signal.signal(signal.SIGTERM, note)
subprocess.run(["sh", "-c", "(setsid sh -c 'echo ready; exec sleep 600' &)"])
time.sleep(600)
"""


@pytest.mark.parametrize(("how", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("stop", 2)])
def test_stopping_ends_the_whole_tree_gently_first(rocready, how, status):
    rocready.write("a.py", TREE)
    rocready.write("job.yaml", "script: a.py\ngpus: 2\nstop_timeout: 1h\nretries: 3\n")
    process = rocready.start("run", "--json", *QUICK)
    run = rocready.newest()
    rocready.wait_for_output(run, "ready\nready\n")
    tree = descendants(keeper_of(run))
    assert len(tree) >= 6  # the supervisor, torchrun, two ranks and their two daemons

    if how == "stop":
        assert rocready("stop", run[:5]).out == f"run {run} is stopped\n"
    else:
        os.killpg(process.pid, getattr(signal, how))
    result = finish(process)
    assert (result.status, result.json["state"], result.json["verdict"]) == (status, "stopped", "unknown")
    assert (result.err.count("rank saw SIGTERM"), result.json["exit_code"]) == (2, 143)
    assert len(result.json["attempts"]) == 1
    assert not alive(tree)


def test_a_daemon_that_ignores_the_stop_is_killed_when_its_time_is_up(rocready):
    rocready.write("deaf.sh", "(trap '' TERM; setsid sh -c 'echo ready; exec sleep 600' &); exec sleep 600")
    run = rocready.job("command: [sh, deaf.sh]\nstop_timeout: 0.5s\n", *QUICK, "--detach").json["id"]
    rocready.wait_for_output(run, "ready")
    tree = descendants(keeper_of(run))
    assert len(tree) >= 3  # the supervisor, the workload and its daemon
    assert rocready("stop", run).out == f"run {run} is stopped\n"
    assert not alive(tree)


def test_a_second_ctrl_c_does_not_wait(rocready):
    rocready.write("deaf.sh", "trap 'echo asked' TERM; echo ready; while :; do sleep 600 & wait; done")
    rocready.write("job.yaml", "command: [sh, deaf.sh]\nstop_timeout: 1h\n")
    process = rocready.start("run", "--json", *QUICK)
    run = rocready.newest()
    rocready.wait_for_output(run, "ready")
    process.send_signal(signal.SIGINT)
    rocready.wait_for_output(run, "asked")
    time.sleep(0.5)  # two signals in quick succession count as one
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.status, result.json["state"], result.json["exit_code"]) == (130, "stopped", 137)


def test_a_timeout_fails_the_run_even_if_the_workload_then_exits_well(rocready):
    script = "trap 'echo saving; exit 0' TERM; sleep 600 & echo $! >pid; wait"
    job = f'command: [sh, -c, "{script}"]\ntimeout: 1s\nretries: 1\n'
    result = rocready.job(job, *QUICK)
    assert result.outcome == (1, "fail", ["timeout"])
    assert result.err.count("saving") == 1
    assert not alive([int((rocready.folder / "pid").read_text())])


def test_what_a_workload_leaves_behind_is_ended(rocready):
    result = rocready.run(*QUICK, "--", "sh", "-c", "setsid sleep 600 & echo $! >pid")
    assert result.json["exit_code"] == 0
    assert not alive([int((rocready.folder / "pid").read_text())])


def test_a_detached_run_from_start_to_removal(rocready):
    code = f"print('begun')\n{WAIT_FOR_GO}"
    code += "open(os.environ['ROCREADY_OUTPUT'] + '/model', 'w').write('weights')\nexit(3)"
    started = rocready("run", *QUICK, "--detach", "--name", "night job", "--", "python3", "-c", code)
    run = started.out.strip()
    assert started.status == 0
    rocready.wait_for_output("night job", "begun")
    wait_for(lambda: rocready("status", "--json", run).json["state"] == "running", "the state")
    assert run in rocready("status").out
    assert "still going" in rocready("rm", run).err
    assert "still going" in rocready.run("--resume", run).json["error"]

    follower = rocready.start("logs", "-f", run)
    rocready.write("go", "")
    followed = finish(follower)
    assert (followed.status, followed.out) == (0, "begun\n")
    status = rocready("status", "--json", run)
    assert (status.outcome, status.json["exit_code"]) == ((0, "fail", ["workload-failed"]), 3)
    assert rocready("stop", run).out == f"run {run} was already finished\n"

    assert rocready("fetch", "--json", run).json["bytes"] == 7
    assert (rocready.folder / f"outputs-{run}/model").read_text() == "weights"
    assert "within the outputs" in rocready("fetch", run, status.json["outputs"] + "/copy").err
    assert status.json["outputs"] in rocready("rm", run).out
    assert rocready.records() == []
    assert list((rocready.home / "runs").iterdir()) == []
    assert (rocready.home / "outputs" / run / "model").exists()


def test_rm_with_force_stops_first(rocready):
    run = rocready.run(*QUICK, "-d", "--", "sh", "-c", "echo ready; sleep 600").json["id"]
    rocready.wait_for_output(run, "ready")
    tree = descendants(keeper_of(run))
    assert rocready("rm", "-f", run, "mistyped").status == 2
    assert alive(tree)
    assert rocready("rm", "-f", run).status == 0
    assert not alive(tree)
    assert rocready.records() == []


def test_a_stall_logs_each_ranks_stack_and_names_the_silent_one(rocready):
    rocready.write(
        "hooks/sitecustomize.py",
        """
        import builtins, os
        builtins.OWN_HOOK = "chained"
        # Nothing is silent until the last rank is up, however long torchrun takes to load.
        if "torch.distributed.run" in open("/proc/self/cmdline").read():
            os.system("until [ -e up0 -a -e up1 -a -e up2 -a -e up3 ]; do printf .; sleep 0.2; done &")
        """,
    )
    rocready.write(
        "a.py",
        """
        import os, signal, time
        def waiting_for_a_friend():
            time.sleep(600)
        os.write(1, OWN_HOOK.encode() + b"\\n")
        open("up" + os.environ["RANK"], "w").close()
        if os.environ["RANK"] == "1":
            os.kill(os.getpid(), signal.SIGSTOP)
        if os.environ["RANK"] != "3":
            waiting_for_a_friend()
        """,
    )
    result = rocready.job("script: a.py\ngpus: 4\nstall_timeout: 5s\nenv: {PYTHONPATH: hooks}\n", *QUICK)
    assert result.outcome == (1, "fail", ["stalled"])
    assert result.errors[0]["evidence"] == [
        "no answer from rank 1: it is suspended",
        "no answer from rank 3: it has exited",
    ]
    log = rocready("logs").out
    assert log.count("chained") == 4
    assert log.count("line 3 in waiting_for_a_friend") == 2
    assert "the stack of rank 0:" in log
    assert "the stack of rank 2:" in log


def test_a_job_that_keeps_printing_has_not_stalled(rocready):
    job = "command: [sh, -c, 'for i in $(seq 30); do printf .; sleep 0.1; done']\nstall_timeout: 2s\n"
    assert rocready.job(job, *QUICK).outcome == (2, "unknown", [])


def test_retries_share_outputs_and_are_each_recorded(rocready):
    job = """
        command: [sh, -c, 'echo $ROCREADY_ATTEMPT >>"$ROCREADY_OUTPUT/seen"; exit $((3 - ROCREADY_ATTEMPT))']
        outputs: out
        retries: %d
        """
    result = rocready.job(job % 5, *QUICK)
    assert (result.causes, result.json["exit_code"]) == ([], 0)
    assert [(attempt["number"], attempt["exit_code"]) for attempt in result.json["attempts"]] == [
        (1, 2),
        (2, 1),
        (3, 0),
    ]
    assert (rocready.folder / "out/seen").read_text() == "1\n2\n3\n"
    exhausted = rocready.job(job % 1, *QUICK)
    assert (exhausted.outcome, len(exhausted.json["attempts"])) == ((1, "fail", ["workload-failed"]), 2)


def test_resume_alone_repeats_the_recorded_job(rocready):
    job = """
        command: [sh, -c, 'echo "$A from ${ROCREADY_RESUME:-nothing}" >>"$ROCREADY_OUTPUT/seen"']
        resources: {cpu: 0.5, memory: 1G}
        timeout: 1.5m
        application: {deep: [1, {a: b}]}
        """
    first = rocready.job(job, *QUICK, "-e", "A=010").json
    (rocready.folder / "job.yaml").unlink()
    second = rocready.run(*QUICK, "--resume", first["id"], cwd="/").json
    assert (second["job"], second["job_fingerprint"]) == (first["job"], first["job_fingerprint"])
    assert second["resumed_from"] == first["id"]
    assert (
        rocready.home / "outputs" / first["id"] / "seen"
    ).read_text() == f"010 from nothing\n010 from {first['id']}\n"


def test_runs_are_found_by_id_prefix_or_name(rocready):
    ids = [rocready.run(*QUICK, "--name", "same", "--", "true").json["id"] for _ in range(17)]
    assert [record["id"] for record in rocready.records()] == ids[::-1]
    assert rocready.record("same")["id"] == ids[-1]
    assert rocready.record(ids[0][:10])["id"] == ids[0]
    shared = max((run[0] for run in ids), key=[run[0] for run in ids].count)
    assert "several runs" in rocready.record(shared)["error"]
    assert all("no run has" in rocready.record(pattern)["error"] for pattern in ("", "%", "*"))
    page = rocready("records", "--json", "-n", "2").json
    assert ([record["id"] for record in page["records"]], page["more"]) == (ids[:-3:-1], True)


def test_resume_finds_the_run_that_has_outputs_and_shares_them_with_no_other(rocready):
    job = "name: ck\ncommand: [sh, -c, 'echo \"$0\" >>$ROCREADY_OUTPUT/seen; until [ -e go ]; do sleep 0.02; done']\n"
    rocready.write("go", "")
    first = rocready.job(job, *QUICK).json["id"]
    failed = rocready.job(job + "secrets: [UNSET]", *QUICK).json["id"]
    assert rocready("fetch", "--json", "ck").json["id"] == first

    (rocready.folder / "go").unlink()
    going = rocready.run(*QUICK, "-d", "--resume", "ck", "--", "--more").json
    assert (going["resumed_from"], going["job"]["settings"]["args"]) == (first, ["--more"])
    assert f"run {going['id']} is still going" in rocready.run(*QUICK, "--resume", first).json["error"]
    empty = rocready.run(*QUICK, "--resume", failed, "--", "true").json
    assert empty["findings"][0]["cause"] == "nothing-to-resume"


def test_the_evidence_of_a_failure_survives_colour_and_an_earlier_traceback(rocready):
    rocready.write(
        "src/a.py",
        """
        import sys, traceback
        try:
            import apex
        except ImportError:
            traceback.print_exc()
        sys.exit("\\033[31mfatal: no data\\033[0m")
        """,
    )
    result = rocready.run(*QUICK, "-e", "FORCE_COLOR=1", "src/a.py")
    assert result.errors[0]["evidence"] == ["ModuleNotFoundError: No module named 'apex'", "and last: fatal: no data"]


def test_a_command_can_take_the_master_port_in_any_way(rocready):
    code = "import os, socket; socket.socket().bind(('', int(os.environ['MASTER_PORT'])))"
    assert rocready.run(*QUICK, "--", "python3", "-c", code).json["exit_code"] == 0
