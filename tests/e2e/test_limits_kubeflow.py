"""Just past each of Kubeflow's limits in docs/limits.md, with a stand-in for the cluster."""

import base64
import contextlib
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import time

import pytest
from apiservers import ApiServer
from harness import PATIENCE, PROJECT, QUICK, finish, wait_for
from limits import by_cause, complaint, limit, use_cluster

ON = ("--on", "kubeflow", "--image", "127.0.0.1:1/torch:1")
RUN = ("run", "--json", *ON, *QUICK, "--", "true")
EVERY_RIGHT = {"incomplete": False, "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}]}
ENDED = {"terminated": {"exitCode": 0}}
UPGRADE = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


def pod(state, **metadata):
    index = {"batch.kubernetes.io/job-completion-index": "0"}
    status = {"phase": "Succeeded" if state is ENDED else "Pending"}
    return {
        "metadata": {"name": "p", "annotations": index, **metadata},
        "status": status | {"containerStatuses": [{"name": "node", "state": state}]},
    }


class Cluster(ApiServer):
    """It takes one TrainJob, whose `pods` the test gives. `steps` has a function for a request that is to differ."""

    def __init__(self, clock):
        super().__init__()
        self.clock, self.pods, self.steps, self.watches = clock, [], {}, {}
        self.trainjob, self.deleted = {"metadata": {"name": "t"}}, []

    def asked(self, last):
        return [request for request in list(self.requests) if request.path.endswith(last)]

    def watch(self, handler, plural):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.watches[plural] = handler.connection
        handler.rfile.read()

    def answer(self, request):
        last = request.path.rpartition("/")[2]
        step = "reader" if last.startswith("rocready-fetch-") else last
        if request.method == "DELETE":
            self.deleted.append(request.path.split("/")[-2])
            for one in self.pods:
                self.tell("pods", {"type": "DELETED", "object": one})
            self.pods = []
            return 200, {}
        if step in self.steps and (reply := self.steps[step](request)):
            return reply
        if "watch" in request.query:
            return lambda handler: self.watch(handler, last)
        if "dryRun" in request.query:
            return 400, {"kind": "Status", "message": 'unknown field "spec.podSpecOverrides"'}
        if last == "selfsubjectrulesreviews":
            return 201, {"status": EVERY_RIGHT}
        if last == "nodes" or request.path == "/api/v1/pods":
            return super().answer(request)
        items = {"pods": self.pods, "trainjobs": [self.trainjob]}.get(last, [])
        return 200, {"metadata": {"name": last, "resourceVersion": "1"}, "items": items}

    def tell(self, plural, event):
        with contextlib.suppress(KeyError, OSError):
            self.watches[plural].sendall(json.dumps(event).encode() + b"\n")

    def tick(self):
        """The keeper counts the seconds in which it is in touch, so they pass one by one, with a word to wake it."""
        self.clock.skip(1000)
        for plural in list(self.watches):
            self.tell(plural, {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "1"}}})

    def tick_until_deleted(self):
        """Returns how many seconds that took."""
        wait_for(lambda: len(self.watches) == 3, "the watches")
        began, ticks = time.monotonic(), 0
        while not self.deleted:
            assert time.monotonic() < began + PATIENCE
            self.tick()
            ticks += 1
            time.sleep(0.0005)
        return ticks + time.monotonic() - began


@pytest.fixture
def cluster(rocready, clock):
    with Cluster(clock) as cluster:
        use_cluster(rocready, cluster.url, {})
        yield cluster
        rocready.close()


def test_a_plugin_that_nobody_answers(rocready, clock):
    plugin = rocready.write("plugin", "#!/bin/sh\necho $$ >pid; read -r code\n")
    plugin.chmod(0o755)
    user = {"apiVersion": "client.authentication.k8s.io/v1", "command": str(plugin), "interactiveMode": "Always"}
    use_cluster(rocready, "https://127.0.0.1:1", {"exec": user})
    ours, theirs = pty.openpty()
    process = rocready.start("gpus", "--json", "--on", "kubeflow", stdin=theirs)
    wait_for((rocready.folder / "pid").exists, "the plugin")
    clock.skip(2 * limit("credentials.c:PLUGIN_MS"))
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.2)
    clock.skip(limit("credentials.c:ATTENDED_PLUGIN_MS") - 2 * limit("credentials.c:PLUGIN_MS"))
    assert "no answer in time" in complaint(finish(process))
    os.close(ours)
    os.close(theirs)


def test_an_event_that_is_too_large_is_made_up_for_by_a_list(rocready, cluster):
    cluster.pods = [pod({"waiting": {"reason": "ContainerCreating"}})]
    cluster.steps["log"] = lambda _request: (200, b"2026-01-01T00:00:00Z a line\n")
    process = rocready.start(*RUN)
    wait_for(lambda: "pods" in cluster.watches, "the watch")
    cluster.pods = [pod(ENDED, note="x" * limit("kubeflow/watch.c:LONGEST_EVENT"))]
    cluster.tell("pods", {"type": "MODIFIED", "object": cluster.pods[0]})
    assert (finish(process).json["state"], rocready("logs").out) == ("finished", "a line\n")
    assert len([one for one in cluster.asked("/default/pods") if "watch" not in one.query]) > 1


def test_a_log_that_cannot_be_read(rocready, cluster):
    cluster.pods = [pod(ENDED)]
    cluster.steps["log"] = lambda _request: (500, {"kind": "Status", "message": "no route to the kubelet"})
    process = rocready.start(*RUN)
    most = limit("rank.c:MOST_FAILURES")
    for failures in range(1, most):
        wait_for(lambda: len(cluster.asked("/log")) >= failures, "another try")  # noqa: B023
        for _ in range(limit("rank.c:LONGEST_PAUSE_S") // 1000):
            cluster.tick()
            time.sleep(0.01)
    result = finish(process)
    assert (result.outcome, len(cluster.asked("/log"))) == ((2, "unknown", []), most)
    assert "no route to the kubelet" in by_cause(result)["log-incomplete"]
    assert "evidence-missing" in by_cause(result)


@pytest.mark.parametrize(
    ("name", "words", "reason", "cause", "summary"),
    [
        ("pods.c:PULL_PATIENCE_S", RUN, "ImagePullBackOff", "image-pull", "cannot be pulled; the job was given up"),
        (
            "kubeflow/follow.c:BUILT_IN_START_S",
            ("verify", "--json", "--cpu", *ON),
            "ContainerCreating",
            "k8s-scheduling",
            "did not start within 30m",
        ),
    ],
    ids=["pull", "start"],
)
def test_a_job_that_does_not_start_is_deleted(rocready, cluster, name, words, reason, cause, summary):
    cluster.pods = [pod({"waiting": {"reason": reason, "message": "i/o timeout"}})]
    process = rocready.start(*words)
    assert cluster.tick_until_deleted() > limit(name) / 1000 / 2
    result = finish(process)
    assert (result.outcome, set(cluster.deleted)) == ((1, "fail", [cause]), {"trainjobs"}), result
    assert summary in complaint(result)


def test_a_campaign_gives_up_on_a_queue(rocready, cluster, clock):
    cluster.trainjob["spec"] = {"suspend": True}
    process = rocready.start("verify", "--json", "--all-nodes", *ON)
    wait_for(lambda: "pods" in cluster.watches, "the watch")
    clock.skip(limit("capacity.c:PATIENCE_MS"))
    result = finish(process)
    [row] = result.json["allocations"]
    assert (result.outcome, set(cluster.deleted)) == ((2, "unknown", []), {"trainjobs"}), result
    assert (row["verdict"], row["summary"]) == ("unknown", "it was not given a machine in time")


@pytest.fixture
def fetch(rocready, cluster):
    """Gives what is wrong with fetching an ended run's outputs. The pod must be deleted, and the old copy kept."""
    cluster.pods = [pod(ENDED)]
    run = rocready.job("command: ['true']\noutputs: pvc:data/a", *ON, *QUICK).json["id"]
    old = rocready.write("out/model", "old")

    def fetch(**steps):
        cluster.steps = {"reader": lambda _request: (200, pod({"running": {}})), **steps}
        result = rocready("fetch", "--json", run, "out")
        assert (cluster.deleted.pop(), list(old.parent.iterdir()), old.read_text()) == ("pods", [old], "old")
        return result.json.get("error")

    return fetch


def sent(*pieces):
    """The start of an answer to `exec`, with that on standard output."""
    data = b"\1" + b"".join(pieces)
    return UPGRADE + struct.pack("!BBH", 0x82, 126, len(data)) + data


def test_a_pod_for_fetch_that_never_starts(clock, fetch):
    skips = [limit("reader.c:START_MS")]

    def creating(_request):
        clock.skip(skips.pop() if skips else 0)
        return 200, pod({"waiting": {"reason": "ContainerCreating"}})

    assert "did not start within 30 minutes" in fetch(reader=creating)


def test_a_heading_that_is_too_long(fetch):
    def heading(size):
        return lambda _request: lambda handler: handler.wfile.write(sent(b'{"kind": "end"}'.ljust(size - 1), b"\n"))

    assert fetch(exec=heading(limit("unpack.c:LONGEST_HEADING"))) is None
    assert "heading is over 16 KiB" in fetch(exec=heading(limit("unpack.c:LONGEST_HEADING") + 1))


def test_a_fetch_that_stalls(clock, fetch):
    heading = json.dumps({"kind": "file", "path": base64.b64encode(b"model").decode(), "size": 9})
    silence = clock.silence(limit("http.h:HTTP_STALL_SECONDS"), sent(heading.encode(), b"\nnew"), again=True)
    assert "nothing came for 5 minutes" in fetch(exec=lambda _request: silence)


def test_the_sender_ends_when_nobody_reads(rocready, clock):
    rocready.write("model", bytes(1 << 20))
    seconds = limit("send_folder.py:STALL_SECONDS") // 1000
    words = [*clock.fast(seconds), sys.executable, PROJECT / "probe/send_folder.py", rocready.folder]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as sender:
        assert sender.wait(seconds / 2) == -signal.SIGALRM


def test_rm_ends_though_a_list_does_not(rocready, cluster):
    cluster.pods = [pod(ENDED)]
    run = rocready(*RUN).json["id"]
    cluster.steps["secrets"] = lambda _request: (200, {"metadata": {"continue": "more"}, "items": []})
    assert rocready("rm", run).status == 0
    assert len(cluster.asked("/secrets")) == limit("kubeflow/api.h:KUBE_MAX_PAGES")
