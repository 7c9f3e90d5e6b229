"""Just past each limit in docs/limits.md of SaladCloud, and of the registry that its preflight asks."""

import itertools
import time

import pytest
from apiservers import ApiServer
from harness import QUICK
from limits import by_cause, complaint, limit
from salad_cloud import section, stamp

JOB = "command: ['true']\n"
BRISK = {"poll_interval": "1ms", "log_delay": "1ms"}

pytestmark = pytest.mark.usefixtures("capped")


@pytest.fixture
def preflight(rocready, cloud):
    """Gives the findings about an image whose registry replies so. The quota lets nothing start."""
    cloud.quota = 0

    def preflight(reply):
        with ApiServer() as registry:
            registry.fault = lambda request: reply(request.path.rpartition("/")[2])
            return by_cause(rocready.job(f"{JOB}image: 127.0.0.1:{registry.server_port}/app:0\n{section()}", *QUICK))

    return preflight


def test_an_image_that_is_too_large(preflight):
    def of_size(size):
        return preflight(lambda _name: (200, {"layers": [{"size": size - 1}, {"size": 1}]}))

    assert "unsupported-setting" not in of_size(limit("salad/survey.c:LARGEST_IMAGE"))
    assert "at most 35 GB" in of_size(limit("salad/survey.c:LARGEST_IMAGE") + 1)["unsupported-setting"]


def test_a_registry_that_redirects_too_often(preflight):
    def redirected(times):
        def reply(name):
            answer = f"HTTP/1.1 307 Moved\r\nContent-Length: 0\r\nConnection: close\r\nLocation: /{name}0\r\n\r\n"
            return (lambda handler: handler.wfile.write(answer.encode())) if 0 < len(name) <= times else (200, {})

        return preflight(reply)

    assert "not-checked" not in redirected(limit("registry.c:MOST_REDIRECTS"))
    found = redirected(limit("registry.c:MOST_REDIRECTS") + 1)
    assert ("answered 307" in found["not-checked"], "image-pull" in found) == (True, False)


def test_a_registry_that_is_silent(preflight, clock):
    found = preflight(lambda _name: clock.silence(limit("registry.c:TIMEOUT_MS")))
    assert ("timed out" in found["not-checked"], "image-pull" in found) == (True, False)


def test_a_request_that_fails_too_often(rocready, cloud):
    job, most = rocready.write("job.yaml", JOB + section(**BRISK)), limit("salad/api.c:MOST_TRIES")
    cloud.faults = {"classes": [503] * (2 * most - 1)}
    assert "answered 503" in complaint(rocready("gpus", "--json", "--on", "salad", job))
    assert cloud.count("classes") == most
    assert rocready("gpus", "--json", "--on", "salad", job).status == 0


def test_a_group_that_will_not_go_stays_on_record(rocready, cloud, clock):
    run = rocready.job(JOB + section(), "--keep", *QUICK).json["id"]
    most = cloud.deletes_ignored = limit("orphans.c:MOST_DELETES")
    # `rm` has no job to take shorter pauses from. Only the time that they sleep is cut.
    rocready.prefix = [*clock.fast(200), "DONT_FAKE_MONOTONIC=1"]
    assert f"told {most} times to delete it" in complaint(rocready("rm", "--json", run))
    assert (cloud.count("delete"), len(cloud.groups), len(rocready.records())) == (most, 1, 1)
    cloud.deletes_ignored = most - 1
    assert (rocready("rm", run).status, cloud.groups) == (0, {})


def item(kind, machine, text, seconds):
    return {"time": stamp(seconds), "text_log": text, "resource": {"type": kind, "labels": {"machine_id": machine}}}


def test_a_record_keeps_the_first_and_the_last_machines_and_events(rocready, cloud, clock):
    """Each attempt loses its machine at once."""
    machines, events = limit("instances.c:MOST_ALLOCATIONS"), limit("following.c:MOST_EVENTS")
    began = time.time()

    def machine():
        return f"m{len(cloud.created)}"

    def logs(_body):
        texts = ["Instance Allocated", "Instance Interrupted (Priority)"]
        return 200, {"items": [item("instance_controller", machine(), text, began) for text in texts]}

    cloud.machines = []
    cloud.after = lambda step: (
        step == "create" and setattr(cloud.groups[cloud.created[-1]["name"]], "status", "stopped")
    )
    cloud.on_instances = lambda *_: (200, {"instances": [{"id": "i", "machine_id": machine(), "state": "running"}]})
    cloud.on_logs = logs
    rocready.prefix = clock.fast(40)
    result = rocready.job(f"{JOB}retries: {machines}\n{section(**BRISK)}", *QUICK)

    assert (result.outcome, cloud.groups) == ((1, "fail", ["instance-interrupted"]), {}), result
    for key, most in ("allocations", machines), ("events", events):
        kept = [one["machine"] for one in result.json["deployment"][key]]
        assert (len(kept), kept[0], kept[-1]) == (most, "m1", f"m{machines + 1}")


def test_a_log_that_goes_on_after_the_end(rocready, cloud):
    pages, began, usual = itertools.count(), time.time(), cloud.on_logs

    def endless(body):
        if cloud.groups:
            return usual(body)
        last = item("container", cloud.machines[0].id, "more", began + 600 + next(pages))
        return 200, {"items": [{}] * 99 + [last]}

    cloud.on_logs = endless
    result = rocready.job(JOB + section(), *QUICK)
    assert (result.json["exit_code"], result.json["deployment"]["group_state"]) == (0, "deleted"), result
    assert next(pages) == limit("leaving.c:MOST_LAST_PAGES")
    assert "the end of the log was not read it is too long" in by_cause(result)["log-gaps"]
