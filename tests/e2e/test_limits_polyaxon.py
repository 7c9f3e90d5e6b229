"""Just past each of Polyaxon's limits in docs/limits.md, with a stand-in for its server."""

import base64
import io
import json
import random
import tarfile
import zlib

import pytest
from apiservers import ApiServer
from harness import PROJECT, QUICK, finish, peak_mib, wait_for
from limits import CAPS, complaint, limit

ON = ("--on", "polyaxon", "--image", "127.0.0.1:1/torch:1")
LINE = {"timestamp": "2026-01-01T00:00:00Z", "value": "a line"}


class Polyaxon(ApiServer):
    """It has one run, whose status the test sets. `steps` has a function for each kind of request that is to differ."""

    def __init__(self):
        super().__init__()
        self.status, self.message, self.steps = "succeeded", None, {}

    @staticmethod
    def step_of(request):
        """Such as "POST stop", or "GET archive"; a request for the run itself is "GET 1"."""
        last = request.path.rpartition("/")[2]
        return f"{request.method} {'archive' if last == 'logs' and 'kind' not in request.query else last}"

    def asked(self, step):
        return [request for request in list(self.requests) if self.step_of(request) == step]

    def answer(self, request):
        step = self.step_of(request)
        if step in self.steps and (reply := self.steps[step](request)):
            return reply
        if step == "POST stop" and step not in self.steps:
            self.status = "stopped"
        if step in ("GET logs", "GET archive"):
            return 200, {"logs": [LINE]}
        conditions = [{"type": self.status, "reason": self.message, "message": self.message}]
        pending = None if self.asked("POST approve") else "upload"
        return 200, {"uuid": "1", "status": self.status, "status_conditions": conditions, "pending": pending}


@pytest.fixture
def server(rocready, clock, tmp_path):
    with Polyaxon() as server:
        rocready.env.update(HOME=str(tmp_path / "user"), POLYAXON_HOST=server.url)
        # No probe runs, so its last lines are waited for in vain.
        server.steps["GET archive"] = lambda _request: clock.skip(limit("follow_store.c:LAST_LINES_PATIENCE_MS"))
        yield server
        server.steps, server.status = {}, "stopped"
        rocready.close()


def start(rocready, server, *words):
    """Returns once the keeper has taken in the status."""
    process = rocready.start(*(words or ("run", *QUICK)), "--json", *ON, *(() if words else ("--", "true")))
    wait_for(lambda: len(server.asked("GET statuses")) > 1, "the run to be followed")
    return process


def run(rocready):
    return rocready.run(*ON, *QUICK, "--", "true")


def summaries(record):
    return {finding["cause"]: finding["summary"] for finding in record["findings"]}


def with_file(rocready, size):
    noise = rocready.write("noise", random.Random(1).randbytes(size))
    return rocready.job("command: ['true']\nfiles: [noise]", *ON, *QUICK), noise.read_bytes()


def test_files_that_do_not_fit_in_the_operation_are_uploaded(rocready, server):
    def inline():
        operation = json.loads(server.asked("POST runs")[-1].body["content"])
        env = operation["component"]["run"]["container"]["env"]
        return base64.b64decode("".join(one["value"] for one in env if one["name"].startswith("ROCREADY_PARCEL_")))

    def file_in(parcel):
        with tarfile.open(fileobj=io.BytesIO(parcel)) as members:
            return members.extractfile("job/noise").read()

    with_file(rocready, 0)
    room = limit("polyaxon/survey.c:LARGEST_INLINE_PARCEL") - len(inline())
    # The job is weighed with all of the probe.
    with tarfile.open(fileobj=io.BytesIO(inline())) as members:
        left_out = {*PROJECT.glob("probe/**/*.py")} - {PROJECT / name for name in members.getnames()}
    spared = len(zlib.compress(b"".join(path.read_bytes() for path in sorted(left_out))))
    server.status = "created"
    server.steps["POST approve"] = server.steps["GET statuses"] = lambda _request: setattr(
        server, "status", "succeeded"
    )
    _, noise = with_file(rocready, room + 1)
    [upload] = server.asked("POST artifact")
    assert (inline(), file_in(upload.body[upload.body.index(b"\x1f\x8b") : upload.body.rindex(b"\r\n--")])) == (
        b"",
        noise,
    )
    _, noise = with_file(rocready, room - spared - 2 * limit("parcel.h:PARCEL_PLAN_ROOM"))
    assert file_in(inline()) == noise


def test_an_upload_that_never_ends(rocready, server, clock):
    server.status = "created"
    server.steps["POST artifact"] = lambda _request: clock.silence(limit("artifacts.c:UPLOAD_TIMEOUT_MS"))
    result, _ = with_file(rocready, 1 << 18)
    assert (result.status, "timed out" in result.out) == (1, True), result
    assert (len(server.asked("POST artifact")), server.asked("POST approve"), server.status) == (1, [], "stopped")


@pytest.mark.parametrize(
    ("name", "words", "status", "message", "cause", "within"),
    [
        ("polyaxon/progress.c:STUCK_PATIENCE_MS", (), "warning", "ImagePullBackOff", "image-pull", "10m"),
        ("polyaxon/progress.c:BUILT_IN_START_MS", ("verify", "--cpu"), "queued", None, "launch-failed", "30m"),
    ],
)
def test_a_run_that_does_not_start_is_stopped(rocready, server, clock, name, words, status, message, cause, within):
    server.status, server.message = status, message
    process = start(rocready, server, *words)
    clock.skip(limit(name))
    result = finish(process)
    assert (result.outcome, server.status) == ((1, "fail", [cause]), "stopped"), result
    assert f"did not start within {within}" in complaint(result)


@pytest.mark.parametrize(
    ("name", "words"), [("polyaxon/follow.c:STOP_PATIENCE_MS", []), ("polyaxon/follow.c:KILL_PATIENCE_MS", ["--now"])]
)
def test_a_stop_that_is_not_confirmed(rocready, server, clock, name, words):
    server.status, server.steps["POST stop"] = "running", lambda _request: None
    process = start(rocready, server)
    stopping = rocready.start("stop", *words, rocready.newest())
    wait_for(lambda: server.asked("POST stop"), "the request to stop")
    polls = len(server.asked("GET statuses"))
    wait_for(lambda: len(server.asked("GET statuses")) > polls or process.poll() is not None, "its answer to be read")
    clock.skip(limit(name))
    assert finish(stopping).status == 0
    record = finish(process).json
    assert (record["state"], record["verdict"]) == ("stopped", "unknown")
    assert "has not yet said that it did" in summaries(record)["polyaxon-unreachable"]

    del server.steps["POST stop"]
    assert (rocready("rm", record["id"]).status, server.status) == (0, "stopped")


def test_an_archive_that_never_comes(rocready, server, clock):
    third = limit("follow_store.c:STORE_PATIENCE_MS") // 3 + 1
    server.steps["GET archive"] = lambda _request: clock.skip(third) or (200, {"logs": []})
    result = run(rocready)
    assert (result.outcome, rocready("logs").out) == ((2, "unknown", []), "a line\n")
    assert "lines may be missing" in summaries(result.json)["log-incomplete"]
    assert ("had not reached it" in result.out, len(server.asked("GET archive")) <= 3) == (True, True)


def test_a_verdict_that_polyaxon_does_not_take(rocready, server, clock):
    server.steps["PATCH 1"] = lambda _request: clock.silence(limit("polyaxon.c:CONCLUDE_TIMEOUT_MS"))
    run_id = run(rocready).json["id"]
    wait_for(lambda: "was not told the verdict" in rocready("logs", run_id).err, "the warning")
    record = rocready.record(run_id)
    assert (record["state"], len(server.asked("PATCH 1"))) == ("finished", 1)
    assert "log-incomplete" not in summaries(record)


def test_artifacts_that_are_too_deep_or_too_many(rocready, server):
    def fetch(tree):
        server.steps["GET tree"] = lambda request: (200, tree(request.query["path"].count("/")))
        return rocready("fetch", "--json", run_id, "out")

    def nested(most):
        return lambda depth: {"dirs": ["d"]} if depth < most else {"files": {"f": 0}}

    run_id, deepest, most = run(rocready).json["id"], limit("artifacts.c:DEEPEST"), limit("artifacts.c:MOST_ENTRIES")
    assert f"more than {deepest} folders deep" in complaint(fetch(nested(deepest + 1)))
    names = ",".join(f'"{number}":0' for number in range(most // 10))
    many = f'{{"files":{{{names}}}}}'.encode()
    assert f"more than {most} files" in complaint(fetch(lambda depth: many if depth else {"dirs": list("0123456789")}))
    assert not (rocready.folder / "out").exists()

    assert fetch(nested(deepest)).status == 0
    assert (rocready.folder / "out" / ("d/" * deepest) / "f").exists()


def test_memory_does_not_grow_with_the_files_that_are_fetched(rocready, server):
    """Long names stand for many files: each request's address is 10 KB, and they come to 3 MB."""
    run_id, peaks = run(rocready).json["id"], []
    tree = {"files": {f"{number}": 0 for number in range(300)}}
    server.steps["GET tree"] = lambda request: (
        200,
        tree if request.query["path"].count("/") == 12 else {"dirs": [" " * 250]},
    )
    server.steps["GET artifact"] = lambda _request: peaks.append(peak_mib(rocready.started[-1].pid))
    assert rocready("fetch", run_id, "out").status == 0
    assert (len(peaks), peaks[-1] - peaks[0] < 2 or not CAPS) == (300, True), peaks[-1] - peaks[0]


def test_a_download_that_stalls_replaces_nothing(rocready, server, clock):
    run_id, old = run(rocready).json["id"], rocready.write("out/model", "old")
    begun = b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nnew"
    server.steps["GET tree"] = lambda _request: (200, {"files": {"model": 9}})
    server.steps["GET artifact"] = lambda _request: clock.silence(limit("http.h:HTTP_STALL_SECONDS"), begun, again=True)
    assert "nothing came for 5 minutes" in complaint(rocready("fetch", "--json", run_id, "out"))
    assert (list(old.parent.iterdir()), old.read_text()) == ([old], "old")
