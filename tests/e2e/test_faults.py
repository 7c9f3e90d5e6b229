"""What a run must survive."""

import os
import pty
import signal
import sqlite3
import stat
import subprocess
import time
from pathlib import Path

import pytest
from harness import (
    BINARY,
    PATIENCE,
    QUICK,
    alive,
    descendants,
    finish,
    keeper_of,
    need_namespaces,
    peak_mib,
    proc_file,
    process_table,
    wait_for,
)

WAITS_THEN_EXITS_7 = ("sh", "-c", "echo before; until [ -e go ]; do sleep 0.02; done; echo after; exit 7")


def assert_finishes_whole(rocready, run):
    rocready.write("go", "")
    record = rocready.wait_for_end(run)
    assert (record["state"], record["exit_code"]) == ("finished", 7)
    assert rocready("logs", run).out == "before\nafter\n"


def test_killing_the_command_at_any_point_loses_nothing(rocready):
    def kill_after(milliseconds):
        process = rocready.start("run", *marking)
        time.sleep(milliseconds / 1000)
        os.killpg(process.pid, signal.SIGKILL)

    marking = (*QUICK, "--", "sh", "-c", "touch $ROCREADY_RUN; " + WAITS_THEN_EXITS_7[2])
    for delay in [*range(12), 20, 40, 80, 160, 320]:
        kill_after(delay)
    for delay in (1000, 5000, 25000):
        if not rocready.records():  # on a busy machine, all of those came too soon
            kill_after(delay)
    run = rocready.run("-d", *marking).json["id"]
    rocready.wait_for_output(run, "before")
    recorded = {record["id"] for record in rocready.records()}
    assert len(recorded) > 1
    for run in recorded:
        assert_finishes_whole(rocready, run)
    assert {path.name for path in rocready.folder.iterdir()} - {"go"} == {record["id"] for record in rocready.records()}


def test_closing_the_terminal_loses_nothing(rocready):
    ours, theirs = pty.openpty()
    rocready.prefix = ["setsid", "--ctty"]
    process = rocready.start(
        "run", *QUICK, "--", *WAITS_THEN_EXITS_7, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=False
    )
    rocready.prefix = []
    run = rocready.newest()
    rocready.wait_for_output(run, "before")
    os.close(theirs)
    os.close(ours)
    assert process.wait(timeout=PATIENCE) == -signal.SIGHUP
    assert_finishes_whole(rocready, run)


def test_a_reader_that_never_reads_does_not_hold_up_the_run(rocready):
    process = rocready.start("run", *QUICK, "--", "sh", "-c", "head -c 20000000 /dev/zero; touch printed; sleep 600")
    wait_for((rocready.folder / "printed").exists, "the workload to get past its output")
    process.terminate()
    wait_for(lambda: rocready.records()[0]["state"] == "stopped", "the run to stop")


def test_if_the_keeper_dies_the_run_is_lost(rocready):
    process = rocready.start("run", "--json", *QUICK, "--", *WAITS_THEN_EXITS_7)
    run = rocready.newest()
    rocready.wait_for_output(run, "before")
    tree = descendants(keeper_of(run))
    os.kill(keeper_of(run), signal.SIGKILL)

    result = finish(process)
    assert (result.status, result.json["state"], result.json["verdict"], result.json["exit_code"]) == (
        2,
        "lost",
        "unknown",
        None,
    )
    assert [record["state"] for record in rocready.records()] == ["lost"]
    assert ("run-lost", "warning") in [(found["cause"], found["severity"]) for found in result.json["findings"]]
    assert rocready("logs", "-f", run).out == "before\n"
    wait_for(lambda: not alive(tree), "the orphaned workload to end")
    assert rocready("rm", run).status == 0


def test_if_the_supervisor_dies_its_workload_is_ended(rocready):
    process = rocready.start("run", "--json", *QUICK, "--", "sh", "-c", "setsid sleep 600 & echo ready; sleep 600")
    run = rocready.newest()
    rocready.wait_for_output(run, "ready")
    tree = descendants(keeper_of(run))
    os.kill(tree[0], signal.SIGKILL)
    result = finish(process)
    assert result.outcome == (1, "fail", ["supervisor-failed"])
    assert result.errors[0]["summary"] == "the supervisor was killed by SIGKILL"
    assert not alive(tree)


def test_twenty_runs_at_once_all_get_their_records(rocready):
    code = (
        "import os, socket, time; socket.create_server(('', int(os.environ['MASTER_PORT']))); time.sleep(1); exit(%d)"
    )
    processes = [rocready.start("run", "--json", *QUICK, "--", "python3", "-c", code % (n + 10)) for n in range(20)]
    results = [finish(process).json for process in processes]
    assert [result["exit_code"] for result in results] == list(range(10, 30))
    assert {record["id"]: record["exit_code"] for record in rocready.records()} == {
        r["id"]: r["exit_code"] for r in results
    }


@pytest.fixture
def small_disk(rocready):
    """The home is a file system of 2 MiB, in a mount namespace that lasts for the test."""
    need_namespaces()
    rocready.home.mkdir()
    script = 'mount -t tmpfs -o size=2m none "$1" && echo ready && exec cat'
    holder = subprocess.Popen(
        ["unshare", "-Urm", "sh", "-c", script, "sh", rocready.home], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert holder.stdout.readline() == b"ready\n"
    rocready.prefix = [
        "nsenter",
        "--preserve-credentials",
        "-U",
        "-m",
        "-t",
        str(holder.pid),
        f"--wd={rocready.folder}",
    ]
    yield lambda command: subprocess.run(
        [*rocready.prefix, "sh", "-c", command, "sh", rocready.home], capture_output=True
    )
    rocready.close()
    rocready.prefix = []
    holder.communicate()


def test_a_log_that_fills_the_disk_does_not_end_the_workload(rocready, small_disk):
    result = rocready.run("--cpu", "--", "sh", "-c", "yes | head -c 20000000; sleep 1; echo the end")
    assert result.outcome == (0, "rehearsed", [])
    assert "the log cannot be written (No space left on device)" in result.err
    assert "the end" in result.err
    record = rocready.record(result.json["id"])
    assert (record["exit_code"], [finding["cause"] for finding in record["findings"]]) == (0, ["log-incomplete"])


def test_a_disk_that_is_already_full_starts_nothing(rocready, small_disk):
    earlier = rocready.run(*QUICK, "--", "true").json["id"]
    small_disk('cat /dev/zero >"$1/filler"')
    result = rocready.run(*QUICK, "--", "touch", "started")
    assert result.status == 2
    assert "disk is full" in result.json["error"]
    assert not (rocready.folder / "started").exists()
    assert [record["id"] for record in rocready.records()] == [earlier]
    assert rocready("rm", earlier).status == 0


def test_a_read_only_home_is_reported_and_can_still_be_read(rocready, small_disk):
    earlier = rocready.run(*QUICK, "--", "echo", "kept").json["id"]
    assert small_disk('mount -o remount,bind,ro "$1"').returncode == 0
    result = rocready.run(*QUICK, "--", "touch", "started")
    assert result.status == 2
    assert "Read-only file system" in result.json["error"]
    assert not (rocready.folder / "started").exists()
    assert rocready("logs", earlier).out == "kept\n"


def test_a_home_that_turns_read_only_does_not_end_the_workload(rocready, small_disk):
    process = rocready.start("run", "--json", *QUICK, "--", *WAITS_THEN_EXITS_7)
    run = rocready.newest()
    rocready.wait_for_output(run, "before")
    assert small_disk('mount --rbind "$1" "$1" && mount -o remount,bind,ro "$1"').returncode == 0
    rocready.write("go", "")
    result = finish(process)
    assert result.json["exit_code"] == 7
    assert result.json["findings"][-1]["cause"] == "record-not-saved"
    assert small_disk('umount -l "$1"').returncode == 0
    assert_finishes_whole(rocready, run)


@pytest.mark.parametrize(
    ("flood", "size"),
    [
        ("yes 'a line of an ordinary length'", 2 << 30),
        ("cat /dev/urandom", 100 << 20),
        ("tr '\\0' @ </dev/zero", 200 << 20),
    ],
    ids=["2 GB", "binary", "one endless line"],
)
def test_a_flood_of_output_changes_neither_memory_nor_verdict(rocready, flood, size):
    wait = "until [ -e %s ]; do sleep 0.02; done"
    first = 2 << 20  # the search's tables are built at the first full block, whatever follows
    script = f"yes | head -c {first}; touch idle; {wait % 'go'}; "
    script += f"{flood} | head -c {size - first}; touch done; {wait % 'end'}"
    process = rocready.start("run", "--json", "--cpu", "--", "sh", "-c", script, stderr=subprocess.DEVNULL)
    wait_for((rocready.folder / "idle").exists, "the workload")
    run = rocready.newest()
    watched = [process.pid, keeper_of(run), descendants(keeper_of(run))[0]]
    before = [peak_mib(pid) for pid in watched]
    rocready.write("go", "")
    wait_for((rocready.folder / "done").exists, "the flood to end")
    assert max(peak_mib(pid) - earlier for pid, earlier in zip(watched, before)) < 4
    rocready.write("end", "")
    assert finish(process).outcome == (0, "rehearsed", [])

    counted = subprocess.run(["sh", "-c", '"$0" logs | wc -c', BINARY], env=rocready.env, capture_output=True)
    assert int(counted.stdout) == size
    rocready("rm", run)


def test_another_runs_evidence_changes_nothing(rocready):
    good = rocready.run("--cpu", "--", "true").json
    bad = rocready.run(*QUICK, "--", "false").json
    assert rocready.run(*QUICK, "--", "cat", good["log"]).outcome == (2, "unknown", [])
    assert rocready.run(*QUICK, "--", "sh", "-c", f"cat {good['log']}; exit 4").json["exit_code"] == 4
    assert rocready.run("--cpu", "--", "cat", bad["log"]).outcome == (0, "rehearsed", [])
    assert rocready("logs").raw == Path(bad["log"]).read_bytes()


def test_an_earlier_attempts_evidence_changes_nothing(rocready):
    script = '[ $ROCREADY_ATTEMPT = 2 ] && cp "$ROCREADY_HOME/runs/$ROCREADY_RUN/log" old && cat old'
    result = rocready.job(f"command: [sh, -c, '{script}']\nretries: 1\n", *QUICK)
    assert [attempt["exit_code"] for attempt in result.json["attempts"]] == [1, 0]


def test_secrets_reach_the_workload_and_nothing_else(rocready):
    listed, inline = "s3cret-from-the-environment", "s3cret-typed-inline"
    rocready.write(
        "leak.py",
        """
        import os, time
        for name in ("LISTED", "HF_TOKEN"):
            print(len(os.environ[name]), os.environ[name])
            for letter in os.environ[name]:
                os.write(1, letter.encode())
                time.sleep(0.002)
        print("\\nready")
        while not os.path.exists("go"): time.sleep(0.02)
        raise ValueError(os.environ["LISTED"])
        """,
    )
    rocready.write("job.yaml", "command: [python3, leak.py]\nsecrets: [LISTED]\n")
    started = rocready.run(*QUICK, "-d", "-e", f"HF_TOKEN={inline}", env={"LISTED": listed})
    run = started.json["id"]
    rocready.wait_for_output(run, "ready")
    seen = [proc_file(pid, "cmdline") for pid in process_table()]
    rocready.write("go", "")
    record = rocready.wait_for_end(run)
    seen += [started.raw, *(path.read_bytes() for path in rocready.home.rglob("*") if path.is_file())]
    assert not any(listed.encode() in place or inline.encode() in place for place in seen)
    assert rocready("logs", run).out.startswith("27 ***\n***19 ***\n***\nready\n")
    assert record["job"]["settings"]["secrets"] == ["HF_TOKEN", "LISTED"]
    assert record["findings"][0]["evidence"] == ["ValueError: ***"]

    refused = rocready.run(*QUICK, "job.yaml", "--", f"--token={listed}", env={"LISTED": listed})
    assert refused.status == 2
    assert listed not in refused.out + refused.err


def test_the_store_and_the_logs_are_private(rocready):
    rocready.run(*QUICK, "--", "true", umask=0)
    paths = [rocready.home, rocready.home / "records.db", *(rocready.home / "runs").rglob("*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_store_from_a_newer_version_is_refused_untouched(rocready):
    rocready.run(*QUICK, "--", "true")
    path = rocready.home / "records.db"
    store = sqlite3.connect(path)
    assert store.execute("PRAGMA user_version").fetchone() == (1,)
    store.execute("PRAGMA user_version = 2")
    store.close()
    before = path.read_bytes()
    for result in (rocready("records", "--json"), rocready.run(*QUICK, "--", "true")):
        assert "format 2, from a newer rocready" in result.json["error"]
    assert path.read_bytes() == before


def test_a_damaged_store_is_named(rocready):
    rocready.home.mkdir()
    (rocready.home / "records.db").write_bytes(b"not a database" * 100)
    assert "records.db: file is not a database" in rocready("records", "--json").json["error"]


def test_each_line_of_a_long_secret_is_masked(rocready):
    code = "import os; print(repr(os.environ['PEM']), os.environ['wandb_key'])"
    job = f'command: [python3, -c, "{code}"]\nsecrets: [PEM]\nenv: {{wandb_key: {"k" * 40}}}\n'
    rocready.job(job, *QUICK, env={"PEM": "first-line-of-it\nsecond-line-of-it"})
    assert rocready("logs").out == "'***\\n***' ***\n"
