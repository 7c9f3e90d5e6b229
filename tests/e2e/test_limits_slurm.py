"""Just past each of Slurm's limits in docs/limits.md, with stand-ins for its commands."""

import json
import time

import pytest
from harness import QUICK, finish, wait_for
from limits import complaint, limit
from test_slurm_dry import ON, answer, slurm_commands  # noqa: F401 - a fixture

RUN = ("run", "--json", *ON, *QUICK, "--", "true")
NODE = "n1|gpu*|idle|64|infinite|gpu:8|(null)"


def state(name):
    return f'echo "{name}|N/A|gpu|N/A|None|$name|job.sh|"'


@pytest.fixture
def called(slurm_commands, clock):  # noqa: F811
    """The file of calls, to a Slurm of one node that takes a job and never runs its script."""
    answer(slurm_commands, sinfo=f"echo '{NODE}'", sbatch="echo 7", squeue=state("RUNNING"), scancel="", sacct="")
    yield slurm_commands
    answer(slurm_commands, scancel="", squeue=state("CANCELLED"))


def wait_for_call(called, command, count=1):
    wait_for(lambda: called.exists() and called.read_text().count(f"{command}@") >= count, command)


def start(rocready, called, journal):
    """Returns once the keeper has read what the batch script wrote, and has heard from squeue since."""
    process = rocready.start(*RUN)
    wait_for_call(called, "sbatch")
    next(rocready.home.rglob("batch.log")).write_text(f"rocready: began: job 7\n{journal}")
    wait_for_call(called, "squeue", called.read_text().count("squeue@") + 2)
    return process


def causes(record):
    return [finding["cause"] for finding in record["findings"]]


def test_half_a_list_of_nodes_is_not_taken_for_the_cluster(rocready, called):
    def listing(size):
        answer(called, sinfo=f"echo '{NODE}'; head -c {size - len(NODE) - 1} /dev/zero | tr '\\0' ' '")

    most = limit("slurm/client.c:LONGEST_ANSWER")
    listing(most)
    assert "the cluster has 1" in complaint(rocready.run(*ON, "--nodes=2", "--no-verify", "--", "true"))
    listing(most + 1)
    assert "it printed over 32 MiB" in complaint(rocready("verify", "--json", "--all-nodes", "--cpu", *ON))
    assert "sbatch" not in called.read_text()


def test_a_job_is_cancelled_if_sbatch_says_too_much(rocready, called):
    answer(called, sbatch="echo 7; exec yes")
    result = rocready(*RUN)
    assert (result.causes[0], result.errors[0]["evidence"]) == ("slurm-unreachable", ["it printed over 32 MiB"])
    assert called.read_text().endswith(f" --name={result.json['deployment']['job_name']}\n")


@pytest.mark.parametrize(
    ("name", "slurm_says", "journal"),
    [
        ("slurm/follow.c:STATE_PATIENCE_MS", "COMPLETING", "rocready: ended: 1\n"),
        ("slurm/follow.c:JOURNAL_PATIENCE_MS", "COMPLETED", ""),
    ],
    ids=["no state", "no last line"],
)
def test_a_job_whose_end_is_half_told_fails(rocready, called, clock, name, slurm_says, journal):
    process = start(rocready, called, journal)
    answer(called, squeue=state(slurm_says))
    while process.poll() is None:
        clock.skip(limit(name))
        time.sleep(0.2)
    result = finish(process)
    assert (result.status, result.json["verdict"], result.json["exit_code"]) == (1, "fail", None), result
    assert "the Slurm job failed" in json.dumps(result.errors)


def test_a_cancellation_that_slurm_does_not_take(rocready, called, clock):
    answer(called, scancel="echo 'Unable to contact slurm controller' >&2; exit 1")
    run = rocready.run(*ON, *QUICK, "--detach", "--", "true").json["id"]
    stopping = rocready.start("stop", run)
    wait_for_call(called, "scancel")
    clock.skip(limit("slurm/follow.c:CANCEL_PATIENCE_MS"))
    finish(stopping)
    record = rocready.wait_for_end(run)
    assert (record["state"], "slurm-left-running" in causes(record)) == ("stopped", True), record

    answer(called, scancel="")
    assert rocready("rm", run).status == 0
    assert called.read_text().endswith(f" --name={record['deployment']['job_name']}\n")


def test_a_campaign_gives_up_on_a_queue(rocready, called, clock):
    waits = f'if grep -q scancel "${{0%/*}}/called"; then {state("CANCELLED")}; else {state("PENDING")}; fi'
    answer(called, squeue=waits)
    process = rocready.start("verify", "--json", "--all-nodes", "--cpu", *ON)
    wait_for_call(called, "squeue")
    clock.skip(limit("slurm/cluster.c:PATIENCE_FOR_A_NODE_MS"))
    result = finish(process)
    [row] = result.json["allocations"]
    assert (result.outcome, "scancel@ --quiet 7" in called.read_text()) == ((2, "unknown", []), True), result
    assert (row["verdict"], row["summary"]) == ("unknown", "it was not given a machine in time")


def with_journal(rocready, called, lines):
    """Runs a job that fails, and whose batch script and srun wrote those lines."""
    rocready.write("journal", "\n".join(["rocready: began: job 7", *lines, "rocready: ended: 1\n"]))
    write = 'for word; do case $word in --output=*) cp journal "${word#*=}";; esac; done; echo 7'
    answer(called, sbatch=write, squeue=state("FAILED"))
    return rocready.job("command: ['true']\nstop_timeout: 5s", *ON, *QUICK)


def test_a_batch_script_that_says_too_much(rocready, called):
    count, length = limit("slurm/journal.c:MOST_NOTES"), limit("submission.h:JOURNAL_MAX_LINE")
    lines = [f"line {number}." for number in range(count + 1)]
    runtime = "x" * (length - len("rocready: runtime: ") - 1)
    result = with_journal(rocready, called, [f"rocready: runtime: {runtime}é", *lines])
    assert [line for line in lines if f"rocready: {line}\n" not in result.err] == lines[-1:]
    assert f"is in {next(rocready.home.rglob('batch.log'))}" in result.err
    assert f"the Slurm job failed: {lines[-1]}" in json.dumps(result.errors)
    assert result.json["deployment"]["runtime"] == f"{runtime}\\xc3"


def test_srun_is_told_how_long_to_wait_and_its_giving_up_is_no_cancellation(rocready, called):
    lines = ["srun: error: First task exited 65s ago", "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 12:00 ***"]
    result = with_journal(rocready, called, lines)
    assert "--wait=65" in next(rocready.home.rglob("job.sh")).read_text()
    assert (result.status, "slurm-cancelled" in result.causes) == (1, False), result
