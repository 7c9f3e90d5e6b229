"""The survey of clusters that are larger or stranger than a real one here can be, and the runtime's file."""

import pytest
import yaml
from apiservers import ApiServer, node
from crowds import kubeconfig
from harness import BINARY, peak_mib

TRAINER = "/apis/trainer.kubeflow.org/v1alpha1"
FORBIDDEN = 403, {"kind": "Status", "message": "forbidden"}
IMAGE = "127.0.0.1:1/torch:1"


@pytest.fixture
def server(rocready):
    """Every right but that to a runtime of one's own is granted, by an authorizer that cannot list its rules."""

    def answer(request):
        if request.path.endswith("selfsubjectrulesreviews"):
            return 201, {"status": {"incomplete": True}}
        if request.path.endswith("selfsubjectaccessreviews"):
            asked = request.body["spec"]["resourceAttributes"]
            denied = asked["resource"] == "trainingruntimes" or asked.get("subresource") in server.denied
            return 201, {"status": {"allowed": not denied}}
        return server.answers.get(request.path) or (FORBIDDEN if "/default" in request.path else None)

    with ApiServer() as server:
        server.fault = answer
        server.denied = []
        schema = {"properties": {"podTemplateOverrides": {}}}
        server.answers = {TRAINER: (200, {}), f"/openapi/v3{TRAINER}": (200, schema)}
        rocready.env["KUBECONFIG"] = str(rocready.write("config", kubeconfig(server.url)))
        yield server


def findings(rocready, *words):
    """The stand-in takes no job, so a run ends with its submission."""
    result = rocready.run("--on=kubeflow", "--image", IMAGE, *words, "--", "true")
    return {
        one["cause"]: "\n".join([one["summary"], *one["evidence"], one["fix"] or ""]) for one in result.json["findings"]
    }


def test_a_cluster_that_is_asked_the_long_way(rocready, server):
    findings(rocready)
    submitted = [request.body for request in server.requests if request.path.endswith("trainjobs")]
    assert "podTemplateOverrides" in submitted[-1]["spec"], "the dialect comes from the schema"
    assert "runtimePatches" not in submitted[-1]["spec"]

    server.denied = ["log"]
    assert "you may not get pods/log\n" in findings(rocready)["k8s-forbidden"]

    server.answers[f"/openapi/v3{TRAINER}"] = 200, {"properties": {"somethingNew": {}}}
    assert "a release that rocready does not know" in findings(rocready)["k8s-no-trainer"]


def test_resource_claims_and_karpenter(rocready, server):
    server.nodes = [node("n", gpus=0)]
    server.answers["/apis/resource.k8s.io/v1/deviceclasses/gpu.amd.com"] = 200, {}
    server.answers["/apis/karpenter.sh"] = 200, {}
    text = findings(rocready)["k8s-scheduling"]
    assert "by resource claims" in text
    assert "Karpenter may yet add a node" in text


def test_half_a_list_of_nodes_proves_nothing(rocready, server):
    server.nodes = [node(f"cpu-{number}", gpus=0) for number in range(150)]
    usual = server.fault
    server.fault = lambda request: (
        (410, {"kind": "Status", "message": "too old"}) if "continue" in request.query else usual(request)
    )
    found = findings(rocready)
    assert "k8s-scheduling" not in found
    assert "the nodes and their GPUs" in found["not-checked"]
    assert "too old" in rocready("gpus", "--on", "kubeflow").err


def test_pods_are_counted_only_until_there_is_room(rocready, server):
    server.nodes = [node(f"n-{number:03}", gpus=8 * (number >= 150)) for number in range(250)]
    assert "k8s-scheduling" not in findings(rocready, "--nodes=10", "--gpus=8")
    assert len([request for request in server.requests if request.path == "/api/v1/pods"]) == 16


def test_a_large_cluster_is_never_held_whole(rocready, server):
    """These nodes are 40 MB of JSON. The program's memory is read while it waits for the pods of the last."""
    server.nodes = [node(f"n-{number:04}", gpus=8 * (number == 4999)) for number in range(5000)]
    for one in server.nodes:
        one["metadata"]["annotations"] = {"note": "x" * 8000}
    peaks = []
    server.fault = lambda request: request.path == "/api/v1/pods" and peaks.append(peak_mib(rocready.started[-1].pid))

    assert rocready("gpus", "--on=kubeflow", "--json").json["totals"]["amd.com/gpu"]["free"] == 8
    assert peaks[0] < 36 or b"__asan_init" in BINARY.read_bytes()


def test_init_writes_a_runtime_with_no_cluster(rocready):
    assert rocready("init", "kubeflow-runtime", "--image", "Not An Image").status == 2
    assert rocready("init", "kubeflow-runtime", "--json").json["files"] == ["kubeflow-runtime.yaml"]
    runtime = yaml.safe_load((rocready.folder / "kubeflow-runtime.yaml").read_text())
    pod = runtime["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    assert (runtime["kind"], runtime["spec"]["mlPolicy"]["torch"]) == ("ClusterTrainingRuntime", {})
    assert "rocm/pytorch:rocm" in pod["containers"][0]["image"]
    assert pod["containers"][0]["resources"] == {"limits": {"amd.com/gpu": 1}}
    assert pod["tolerations"] == [{"key": "amd.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]
    assert "is already here" in rocready("init", "kubeflow-runtime").err


def test_options_of_this_machine_are_refused_elsewhere(rocready, server):
    assert "--csv is for this machine's GPUs" in rocready("gpus", "--on", "kubeflow", "--csv").err
    job = rocready.write("job.yaml", "kubeflow:\n  namespace: a/b\n")
    assert "job.yaml:2: kubeflow.namespace" in rocready("gpus", "--on", "kubeflow", job).err
    assert not server.requests
