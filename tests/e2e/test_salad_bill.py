"""Whatever happens to a run on SaladCloud, its group is deleted or reported."""

import os
import shutil
import signal

import pytest
from harness import QUICK, Rocready, finish, kill_keeper, wait_for
from salad_cloud import STRANGERS_KEY, XTX, gpu_class, section
from test_salad import WAITS, findings, start

pytestmark = pytest.mark.platforms

ENDS = "command: ['true']\n"


def orphans(rocready, **options):
    return [orphan["group"] for orphan in rocready("gpus", "--on", "salad", "--json", **options).json["orphans"]]


def sweep(rocready, *words, **options):
    result = rocready("rm", "--orphans", "--json", *words, **options)
    return result.status, *(sorted(one["group"] for one in result.json[key]) for key in ("removed", "failed", "left"))


def orphan(rocready, cloud):
    """Returns the run's id and its group's name."""
    run = rocready.job(WAITS + section(), "--detach", *QUICK).json["id"]
    kill_keeper(run)
    return run, next(name for name in cloud.groups if run in name)


def test_killed_at_any_step_no_group_goes_unreported(rocready, cloud):
    steps = ["create", "get", "start", "instances", "logs", "delete", "confirm", "last lines"]
    job = rocready.write("job.yaml", ENDS + section())
    for hook, fatal in [(hook, step) for step in steps for hook in ("before", "after")]:
        taken, killed = [], []

        def strike(step, fatal=fatal, taken=taken, killed=killed):
            step = {"get": "confirm", "logs": "last lines"}.get(step, step) if "delete" in taken else step
            taken.append(step)
            if step == fatal and not killed:
                kill_keeper(rocready.newest())
                killed.append(len(cloud.exchanges))

        setattr(cloud, hook, strike)
        result = rocready.run(job, *QUICK)
        # The request that was under way takes effect even so.
        wait_for(lambda: killed and len(cloud.exchanges) >= killed[0] + (hook == "before"), "the last request")  # noqa: B023
        setattr(cloud, hook, lambda _step: None)

        left = list(cloud.groups)
        assert bool(left) == (steps.index(fatal) < steps.index("delete")), fatal
        assert (result.json["state"], result.json["verdict"]) == ("lost", "unknown")
        assert "orphan" in findings(result)
        assert orphans(rocready) == left
        assert sweep(rocready) == (0, left, [], [])
        assert not cloud.groups


def test_a_create_that_takes_effect_long_after_its_keeper_died_is_still_found(rocready, cloud):
    seen = []

    def delay(step):
        if step == "create":
            kill_keeper(rocready.newest())
            seen.append(sweep(rocready))

    cloud.before = delay
    rocready.job(ENDS + section(), *QUICK)
    wait_for(lambda: cloud.groups, "the group")
    assert seen == [(0, [], [], [])]
    assert sweep(rocready) == (0, [cloud.created[0]["name"]], [], [])


def test_only_our_own_orphans_are_removed(rocready, cloud, tmp_path):
    colleague = Rocready(tmp_path / "colleague")
    colleague.env.update(cloud.env)
    cloud.pending = 600
    _, theirs = orphan(colleague, cloud)
    live = rocready.job(WAITS + section(), "--detach", *QUICK).json["id"]
    run, ours = orphan(rocready, cloud)
    assert rocready("rm", "--forget", run).status == 0

    report = findings(rocready.job(ENDS + "nodes: 2\n" + section()))["orphan"]
    assert ours in report["summary"]
    assert "$0.30 an hour" in report["summary"]
    assert ours in rocready.job(ENDS + section(gpu_class="misspelt")).json["error"]

    # Neither another address nor a key that cannot see the organization shows that it has gone.
    assert sweep(rocready, env={"SALAD_API_URL": "http://127.0.0.1:1"}) == (1, [], [ours], [])
    assert sweep(rocready, env={"SALAD_API_KEY": STRANGERS_KEY}) == (1, [], [ours], [])

    cloud.deletes_ignored = 1
    assert sweep(rocready) == (0, [ours], [], [theirs])
    assert len(cloud.groups) == 2
    assert rocready.record(live)["state"] == "pending"
    assert orphans(rocready) == []


def test_a_copy_of_a_home_does_not_remove_the_other_machine_s_live_run(rocready, cloud, tmp_path):
    cloud.pending = 600
    rocready.job(WAITS + section(), "--detach", *QUICK)
    [name] = cloud.groups
    copy = Rocready(tmp_path / "copy")
    copy.env.update(cloud.env)
    shutil.copytree(rocready.home / "salad", copy.home / "salad")
    copy.prefix = ["unshare", "-Uru", "sh", "-c", 'hostname another-machine && exec "$@"', "sh"]
    assert sweep(copy) == (0, [], [], [name])
    assert sweep(copy, "--force") == (0, [name], [], [])
    assert rocready.wait_for_end(rocready.newest())["findings"][0]["cause"] == "group-stopped"


def test_stop_and_rm_delete_a_lost_run_s_group_and_name_the_others(rocready, cloud):
    cloud.pending = 600
    (first, _), (second, name) = orphan(rocready, cloud), orphan(rocready, cloud)
    assert name in rocready("stop", first).err
    assert list(cloud.groups) == [name]
    assert rocready("rm", second, env={"SALAD_API_KEY": "another"}).status == 2
    assert (rocready("rm", second).status, cloud.groups) == (0, {})


def test_ctrl_c_deletes_until_the_group_has_gone(rocready, cloud):
    process, _ = start(rocready, cloud, WAITS + section())
    cloud.faults, cloud.deletes_ignored = {"delete": [502, "cut", 429]}, 2
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.status, result.json["state"], result.json["deployment"]["group_state"]) == (
        130,
        "stopped",
        "deleted",
    )
    assert (cloud.count("delete"), cloud.groups, orphans(rocready)) == (6, {}, [])


def test_the_keeper_cleans_up_after_the_terminal_has_gone(rocready, cloud):
    cloud.pending = 600
    process = rocready.start("run", rocready.write("job.yaml", WAITS + "timeout: 0.3s\n" + section()), *QUICK)
    wait_for(lambda: cloud.groups, "the group")
    os.killpg(process.pid, signal.SIGKILL)
    cloud.pending = 0
    assert rocready.wait_for_end(rocready.newest())["findings"][0]["cause"] == "timeout"
    assert not cloud.groups


def test_max_cost_stops_the_job(rocready, cloud):
    cloud.classes[1] = gpu_class(XTX["name"], 3600)
    result = rocready.job(WAITS + "retries: 2\n" + section(max_cost="$1.50"), "--keep", *QUICK)
    assert (result.outcome, len(cloud.created), cloud.groups) == ((1, "fail", ["max-cost"]), 1, {})
    assert result.json["deployment"]["cost"] >= 1.5


def test_a_lost_network_leaves_an_orphan_that_is_reported(rocready, cloud):
    def cut_off(step):
        cloud.offline |= step == "start"

    cloud.after = cut_off
    result = rocready.job(WAITS + section(silence_timeout="1s"), *QUICK)
    assert result.outcome == (1, "fail", ["salad-unreachable"])
    [name] = cloud.groups
    assert name in findings(result)["orphan"]["summary"]
    assert result.json["deployment"]["group_state"] == "orphaned"
    cloud.deletes_ignored, cloud.offline = 99, False  # the keeper's last may still be on its way
    assert orphans(rocready) == [name]
    cloud.deletes_ignored = 0
    assert sweep(rocready) == (0, [name], [], [])


def test_a_kept_group_is_no_orphan_and_goes_with_its_run(rocready, cloud):
    result = rocready.job(ENDS + section(), "--keep", *QUICK)
    [name] = cloud.groups
    assert "$0.30 an hour" in findings(result)["group-kept"]["summary"]
    assert sweep(rocready) == (0, [], [], [name])
    assert cloud.running()
    assert (rocready("rm", result.json["id"]).status, cloud.groups) == (0, {})


@pytest.mark.parametrize(
    "faults", [{"create": ["lost"]}, {"create": ["cut", 500, 429]}, {"create": ["lost"], "get": [404]}], ids=str
)
def test_a_create_without_an_answer_makes_one_group(rocready, cloud, faults):
    cloud.faults = {step: list(listed) for step, listed in faults.items()}
    assert rocready.job(ENDS + section(), *QUICK).json["exit_code"] == 0
    assert len({one.body["name"] for one in cloud.exchanges if one.step == "create"}) == 1
    assert (len(cloud.created), cloud.groups) == (1, {})


def refusal(kind, **more):
    return [(400, {"type": kind, **more})]


@pytest.mark.parametrize(
    ("quirks", "settings", "cause", "words"),
    [
        ({"machines": []}, {"allocation_timeout": "1s"}, "no-capacity", "came free in 1s"),
        ({"pending": 600}, {"image_timeout": "0.5s"}, "image-pull", "SaladCloud was still fetching"),
        ({"faults": {"create": [500] * 999}}, {"silence_timeout": "0.5s"}, "salad-unreachable", "500"),
        ({"pull_failure": "Image not found"}, {}, "image-pull", "Image not found"),
        ({"arrivals": lambda _text: []}, {"silence_timeout": "1s"}, "instance-silent", "nothing new"),
        ({"faults": {"create": refusal("no_credits_available")}}, {}, "no-credits", "no_credits_available"),
        ({"faults": {"start": refusal("replicas_quota_exceeded")}}, {}, "replica-quota", "refused to start"),
        ({"faults": {"create": refusal("x", errors={"Env": ["s3cr3t is bad"]})}}, {}, "salad-refused", "Env: *** is"),
        ({"faults": {"logs": refusal("invalid_query_syntax") * 3}}, {}, "salad-refused", "give the log"),
    ],
)
def test_a_run_that_cannot_go_on_names_why_and_leaves_nothing(rocready, cloud, quirks, settings, cause, words):
    vars(cloud).update(quirks)
    result = rocready.job(WAITS + "secrets: [S]\n" + section(**settings), *QUICK, env={"S": "s3cr3t"})
    assert (result.outcome, cloud.groups) == ((1, "fail", [cause]), {})
    assert words in str(result.errors[0])
    in_doubt = cause == "salad-unreachable"
    assert len(list((rocready.home / "salad/groups").iterdir())) == in_doubt
