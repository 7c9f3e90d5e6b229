"""`qualify` on SaladCloud's stand-in, whose machines have the stand-in for ROCm's PyTorch; and `gate --qualified`."""

import os
import re
import signal
import threading
from http.server import ThreadingHTTPServer

import pytest
from apiservers import Quiet
from harness import finish, keeper_of, wait_for
from ledgers import imported, variant, write_job, write_records
from machines import STANDIN
from salad_cloud import IMAGE, RX9070, XTX, Machine, section

SERVER = "command: [python3, -m, http.server, '8000']\n"
SERVICE = "service: {ready: 'http://127.0.0.1:8000/', check: [python3, ask.py], duration: 1s}\n"
ASK = "import urllib.request\nurllib.request.urlopen('http://127.0.0.1:8000/ask.py')\n"


def machine(kind=XTX, **env):
    name, gfx = ("AMD Radeon RX 7900 XTX", "gfx1100") if kind is XTX else ("AMD Radeon RX 9070 XT", "gfx1201")
    card = {"STANDIN_GPUS": "1", "STANDIN_NAME": name, "STANDIN_GFX": gfx}
    return Machine(kind, {"PYTHONPATH": str(STANDIN), **card, **env})


def qualify(rocready, workload, *words, **settings):
    rocready.write("job.yaml", f"image: {IMAGE}\n{workload}{section(**settings)}")
    return rocready("qualify", "--json", *words)


def rows(record, *keys):
    return [tuple(row[key] for key in keys) for row in record["allocations"]]


@pytest.mark.platforms
def test_a_server_is_qualified_on_three_machines_and_after_a_reallocation(rocready, cloud):
    cloud.machines = [machine() for _ in range(4)]
    rocready.write("ask.py", ASK)
    result = qualify(rocready, SERVER + SERVICE)

    assert result.outcome == (0, "pass", [])
    *replicas, moved = result.json["allocations"]
    assert (replicas[0]["stage"], moved["stage"]) == ("first replica", "reallocation")
    assert len({row["machines"][0] for row in replicas}) == 3
    assert moved["moved_from"] not in (None, *moved["machines"])
    assert rocready.record(moved["run"])["service"]["errors"] == 0
    assert not cloud.groups

    assert rocready("gate", "--qualified", "--json").json["passed"]["id"] == result.json["id"]
    assert moved["machines"][0] in rocready("records", result.json["id"], "--format", "md").out
    assert rocready("records", "--export", "out.json").status == 0
    assert rocready("gate", "--qualified", "--records", "out.json").status == 0
    assert rocready("gate", "--qualified", "-e", "A=1").status == 1

    rocready.write("job.yaml", f"image: {IMAGE}\n{SERVER}{SERVICE}{section(gpu_class=[XTX['name'], RX9070['name']])}")
    [unqualified] = rocready("gate", "--qualified", "--json").errors
    assert unqualified["summary"].endswith(f"not qualified on {RX9070['name']}")


@pytest.mark.platforms
def test_each_class_is_judged_apart_and_a_bad_machine_is_named(rocready, cloud):
    bad = machine(STANDIN_FAULT="wrong:0:conv2d")
    cloud.machines = [machine(), bad, machine(), machine(RX9070)]
    classes = [XTX["name"], RX9070["name"]]
    result = qualify(rocready, "command: ['true']\n", gpu_class=classes, allocation_timeout="10s")

    assert (result.status, result.json["verdict"]) == (1, "fail")
    assert {row["machines"][0] for row in result.json["allocations"] if row["verdict"] == "fail"} == {bad.id}
    assert bad.id in result.json["findings"][0]["evidence"][-1]
    assert rocready("explain", "--json").json["id"] in "".join(result.json["findings"][0]["evidence"])
    assert (XTX["name"], "reallocation") not in rows(result.json, "gpu_class", "stage")
    coverage = [finding["summary"] for finding in result.json["findings"] if finding["cause"] == "too-little-coverage"]
    assert coverage == [f"the job succeeded on 1 of 3 machines of {RX9070['name']}, and not after a reallocation"]
    assert not cloud.groups


class RestlessRegistry(Quiet):
    """Its one tag means another image each time."""

    def do_GET(self):  # noqa: N802 - the name is http.server's
        manifest = b'{"annotations": {"build": "%s"}}' % os.urandom(8).hex().encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(manifest)))
        self.end_headers()
        self.wfile.write(manifest)


@pytest.mark.platforms
def test_runs_of_different_images_qualify_nothing(rocready, cloud):
    cloud.machines = [machine() for _ in range(4)]
    with ThreadingHTTPServer(("127.0.0.1", 0), RestlessRegistry) as registry:
        threading.Thread(target=registry.serve_forever, args=(0.02,), daemon=True).start()
        rocready.env["ROCREADY_DOCKER_HUB_URL"] = f"http://127.0.0.1:{registry.server_port}"
        result = qualify(rocready, "command: ['true']\n")
        registry.shutdown()
    assert (result.outcome, set(rows(result.json, "verdict"))) == ((2, "unknown", []), {("pass",)}), result
    [moved] = [finding for finding in result.json["findings"] if finding["cause"] == "image-moved"]
    assert moved["severity"] == "warning"
    assert all(digest in moved["evidence"][0] for (digest,) in rows(result.json, "image_digest")[:2]), moved
    assert rocready("gate", "--qualified").status == 1


@pytest.mark.parametrize(("quota", "cause"), [(10, "no-capacity"), (0, "replica-quota")])
def test_no_capacity_is_unknown_and_is_not_held_against_the_job(rocready, cloud, quota, cause):
    cloud.machines, cloud.quota = [], quota
    result = qualify(rocready, "command: ['true']\n", allocation_timeout="1s")
    assert result.outcome == (2, "unknown", [])
    assert rows(result.json, "verdict", "cause") == [("unknown", cause)]
    assert not cloud.groups
    assert rocready("status").out.splitlines()[1].split()[:3] == [result.json["id"], "work", "(qualify)"]
    assert rocready.record(result.json["name"])["id"] == result.json["id"]


def start_waiting(rocready, cloud):
    """The ids of a qualification and of its first run, which waits for a machine."""
    cloud.machines = []
    whole = qualify(rocready, "command: ['true']\n", "--detach").json["id"]
    wait_for(lambda: cloud.count("start"), "the group to start")
    return whole, wait_for(lambda: [run for (run,) in rows(rocready.record(whole), "run") if run], "its run")[0]


def test_the_runs_of_a_dead_leader_are_stopped_with_it(rocready, cloud):
    whole, member = start_waiting(rocready, cloud)
    os.kill(keeper_of(whole), signal.SIGKILL)
    wait_for(lambda: rocready.record(whole)["state"] == "lost", "the leader to die")
    assert rocready("stop", whole).status == 0
    assert (rocready.record(member)["state"], cloud.groups) == ("stopped", {})


def test_the_leader_deletes_the_group_of_a_run_whose_keeper_died(rocready, cloud):
    whole, member = start_waiting(rocready, cloud)
    os.kill(keeper_of(member), signal.SIGKILL)
    assert rows(rocready.wait_for_end(whole), "verdict", "summary") == [("unknown", "its keeper died")]
    assert not cloud.groups


def test_an_interrupt_stops_every_run(rocready, cloud):
    cloud.machines = []
    rocready.write("job.yaml", f"image: {IMAGE}\ncommand: ['true']\n{section()}")
    process = rocready.start("qualify", "--json")
    wait_for(lambda: cloud.count("start"), "the group to start")
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.status, result.json["state"], result.json["verdict"]) == (130, "stopped", "unknown")
    assert not cloud.groups


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["qualify"], "--on local has no separate machines"),
        (["qualify", "--replicas", "2"], "--replicas must be from 3"),
        (["verify", "--all-nodes", "--level", "cluster"], "each node alone"),
    ],
)
def test_what_cannot_be_qualified_is_refused(rocready, words, message):
    rocready.write("job.yaml", "command: ['true']\n")
    result = rocready(*words)
    assert (result.status, message in result.err, rocready.records()) == (2, True, [])


def qualification(passed, day, machines="abc", moved="d"):
    stages = [("replica", name) for name in machines] + [("reallocation", name) for name in moved]
    allocations = [{"stage": stage, "machines": [name], "verdict": "pass"} for stage, name in stages]
    return variant(passed, day, kind="qualify", allocations=allocations)


def test_the_runs_of_a_qualification_are_not_called_nodes(rocready, recorded):
    single, whole = variant(recorded.passed, 1), qualification(recorded.passed, 2)
    whole["nodes"] = [{**single["nodes"][0], "rank": rank, "kernel": f"6.{rank // 3}"} for rank in range(4)]
    imported(rocready, single, whole)

    changes = rocready("diff", single["id"], whole["id"], "--json").json["changes"]
    now = {change["name"]: change["b"] for change in changes}
    assert (now["runs"], now["kernel"], "nodes" in now) == ("4", "6.0 (runs 0-2); 6.1 (run 3)", False)
    for form in ("text", "md", "html"):
        shown = rocready("records", whole["id"], "--format", form).out
        assert ("run 3" in shown, re.findall(r"\b[Nn]odes? \d", shown)) == (True, [])


def test_the_gate_demands_the_coverage_and_no_failure_since(rocready, recorded):
    def gate(*records):
        write_records(rocready, *records)
        return rocready("gate", "--qualified", "--json").outcome[2]

    write_job(rocready)
    passed = variant(recorded.passed, 9)
    assert gate(passed) == ["not-qualified"]
    assert gate(qualification(recorded.passed, 1), passed) == []
    assert gate(qualification(recorded.passed, 1, machines="aab"), passed) == ["not-qualified"]
    assert gate(qualification(recorded.passed, 1, moved=""), passed) == ["not-qualified"]
    assert gate(qualification(recorded.passed, 1), variant(recorded.failed, 2), passed) == ["failed-since"]
