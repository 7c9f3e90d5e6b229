"""The limits on a campaign, on SaladCloud's stand-in."""

import re
from collections import Counter

import pytest
from harness import descendants, wait_for
from limits import HOLLOW, tries
from salad_cloud import IMAGE, XTX, Machine, section

pytestmark = pytest.mark.usefixtures("capped")


def qualify(rocready, cloud, later_machines, *words):
    """The first replica succeeds. The others find only the later machines, on which the job never ends."""

    def change_machines(_step):
        if len(cloud.created) > 1:
            cloud.machines = later

    later = [Machine(XTX, HOLLOW | {"STAY": "3600"}) for _ in range(later_machines)]
    cloud.machines, cloud.before = [Machine(XTX, HOLLOW)], change_machines
    rocready.write("job.yaml", f"image: {IMAGE}\ncommand: [sh, -c, 'sleep 0$STAY']\n{section(log_delay='1s')}")
    return rocready("qualify", "--json", "--cpu", *words)


@tries("campaign.c:MOST_AT_ONCE")
def test_runs_at_once(rocready, cloud, most):
    def replicas():
        return re.findall(r"started run (\w+)", rocready("logs", whole).err)[1:]

    cloud.quota = 2 * most
    whole = qualify(rocready, cloud, 0, "--replicas", str(most + 2), "--detach").json["id"]
    wait_for(lambda: len(cloud.groups) >= most and len(replicas()) >= most, "the groups")
    assert (len(replicas()), len(cloud.groups)) == (most, most)
    assert rocready("stop", replicas()[0]).status == 0
    wait_for(lambda: len(replicas()) == most + 1, "the last run")
    assert (rocready("stop", whole).status, cloud.groups) == (0, {})


@tries("qualify/qualify.c:MOST_IDLE_ROUNDS")
def test_replicas_that_are_always_pre_empted(rocready, cloud, most):
    def pre_empt(query):
        """A keeper asks for a group's log once it has seen it run."""
        for group in cloud.groups.values():
            stays = group.name in query and group.container and "STAY" in group.machine.env
            # Until the container has children of its own, killing it may leave its first process behind.
            if stays and len(descendants(group.container.pid)) > 1:
                cloud.preempt(group)
        return query

    cloud.query_read_as = pre_empt
    result = qualify(rocready, cloud, 9)
    stages = Counter(row["stage"] for row in result.json["allocations"])
    assert result.outcome == (2, "unknown", [])
    assert stages == {"first replica": 1, "replica": 2 * most, "reallocation": most}
