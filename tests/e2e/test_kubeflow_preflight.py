"""The preflight, `gpus --on kubeflow` and `init kubeflow-runtime`, on a real API server whose nodes are made up."""

import contextlib
import json

import pytest
import yaml
from beds.control_plane import GPU_LABELS, TRAINER, TRAINER_VERSIONS
from beds.tenant import RBAC
from harness import PROJECT, QUICK, wait_for

pytestmark = pytest.mark.platforms

IMAGE = "127.0.0.1:5000/torch:1"
MI210 = {"amd.com/gpu.device-id": "740f", "amd.com/gpu.product-name": "AMD_Instinct_MI210"}


class Findings:
    def __init__(self, result):
        self.result = result
        self.all = result.json["findings"]

    def __repr__(self):
        return json.dumps(self.all, indent=1)

    @property
    def kinds(self):
        """Of those about the cluster."""
        about_cluster = (one for one in self.all if one["cause"].startswith(("k8s-", "wrong-gpu-model")))
        return [f"{one['severity']} {one['cause']}" for one in about_cluster if one["cause"] != "k8s-outputs-lost"]

    def text(self, cause):
        lines = ([one["summary"], *one["evidence"], one["fix"] or ""] for one in self.all if one["cause"] == cause)
        return "\n".join(line for group in lines for line in group)


@pytest.fixture
def space(control_plane, rocready):
    """A namespace, whose user may also read nodes and pods."""
    space = control_plane.tenant()
    space.grant(["nodes", "pods"])
    space.enter(rocready)
    return space


@pytest.fixture
def nodes(control_plane):
    with contextlib.ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(control_plane.fake_node(name, **options))


@pytest.fixture
def preflight(rocready, space):
    """A job that passes is submitted, and removed again. One that does not must have created nothing."""

    def run(*words, **job):
        before = {one["metadata"]["uid"] for one in space.list("trainjobs", TRAINER)}
        job = {key: value for key, value in {"command": ["true"], "image": IMAGE, **job}.items() if value}
        result = rocready.job(json.dumps(job), "--on=kubeflow", "-d", *words)
        findings = Findings(result)
        findings.submitted = [one for one in space.list("trainjobs", TRAINER) if one["metadata"]["uid"] not in before]
        assert (result.status, len(findings.submitted)) == ((1, 0) if result.errors else (0, 1)), result
        if findings.submitted:
            rocready("stop", "--now", result.json["id"])
        return findings

    return run


def occupy(space, node, name, gpus, **spec):
    container = {"name": "c", "image": IMAGE, "resources": {"limits": {"amd.com/gpu": gpus}}}
    pod = {"metadata": {"name": name}, "spec": {"nodeName": node, "containers": [container], **spec}}
    space.cluster.api("POST", f"{space.path}/pods", pod)


def listing(rocready, *words):
    return rocready("gpus", "--on", "kubeflow", "--json", *words).json


def test_when_the_resource_does_not_appear(preflight, nodes):
    nodes("cpu-1", resources={}, labels={})
    found = preflight()
    assert found.kinds == ["error k8s-scheduling"]
    assert "no node offers amd.com/gpu\n1 node was looked at, and none is labelled" in found.text("k8s-scheduling")
    assert preflight("--cpu").kinds == []

    nodes("gpu-1", resources={"amd.com/gpu": "0"})
    text = preflight().text("k8s-scheduling")
    assert "gpu-1 is labelled as having an AMD GPU, but offers none\nAMD's device plugin is not running" in text

    nodes("gpu-2", resources={"amd.com/cpx_nps4": "64"})
    text = preflight().text("k8s-scheduling")
    assert "gpu-2 offers 64 amd.com/cpx_nps4" in text
    assert "`gpu_resource: amd.com/cpx_nps4`" in text
    assert preflight(gpus=64, kubeflow={"gpu_resource": "amd.com/cpx_nps4"}).kinds == []


def test_each_node_says_why_it_refuses(preflight, nodes):
    nodes("cordoned", unschedulable=True)
    nodes("down", ready=False)
    nodes("ailing", taints=[{"key": "amd-gpu-unhealthy", "effect": "NoSchedule"}])
    nodes("theirs", taints=[{"key": "team", "value": "b", "effect": "NoExecute"}])
    text = preflight().text("k8s-scheduling")
    assert text.splitlines() == [
        "the job needs 1 pod of 1 amd.com/gpu, and even if idle the cluster has room for 0",
        "ailing has the taint amd-gpu-unhealthy:NoSchedule",
        "cordoned is cordoned",
        "down is not ready",
        "theirs has the taint team=b:NoExecute",
        "If the job belongs on those nodes, add their taint to `kubeflow.tolerations`.",
    ]
    assert preflight(kubeflow={"tolerations": [{"key": "team", "value": "a"}]}).kinds == ["error k8s-scheduling"]
    assert preflight(kubeflow={"tolerations": [{"key": "team", "value": "b"}]}).kinds == []

    taints = [{"key": "amd.com/gpu", "effect": "NoSchedule"}, {"key": "spot", "effect": "PreferNoSchedule"}]
    nodes("usual", taints=taints, labels={**GPU_LABELS, "rack": "12"})
    assert preflight(nodes=2, gpus=4, kubeflow={"node_selector": {"rack": "12"}}).kinds == []

    def affinity(operator, value):
        terms = [{"matchExpressions": [{"key": "rack", "operator": operator, "values": [value]}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        return {"pod": {"affinity": {"nodeAffinity": required}}}

    assert preflight(kubeflow=affinity("Gt", "9")).kinds == []
    for job, message in [
        ({"nodes": 3, "gpus": 3}, "usual has room for 2"),
        ({"gpus": 16}, "usual has 8 amd.com/gpu, and a pod needs 16"),
        ({"resources": {"memory": "2Ti"}}, "usual has 1 TiB of memory, and a pod needs 2 TiB"),
        ({"resources": {"cpu": 128.5}}, "usual has 128 cpu, and a pod needs 128.5"),
        ({"kubeflow": {"node_selector": {"amd.com/gpu.present": "true"}}}, "AMD's tools do not set"),
        ({"kubeflow": affinity("NotIn", "12")}, "usual does not match the pods' node affinity"),
    ]:
        assert message in preflight(**job).text("k8s-scheduling")


def test_a_busy_cluster_is_waited_for(rocready, preflight, space, nodes):
    nodes("gpu-1")
    occupy(space, "gpu-1", "other", 6)
    wait_for(lambda: listing(rocready)["nodes"][0]["used"] == 6, "the pod to be counted")
    assert preflight(gpus=2).kinds == []

    found = preflight(gpus=4)
    assert found.kinds == ["warning k8s-busy"]
    assert "gpu-1 has 2 amd.com/gpu free, and a pod needs 4" in found.text("k8s-busy")

    queued = {"labels": {"kueue.x-k8s.io/queue-name": "research"}}
    assert preflight(gpus=4, kubeflow=queued).kinds == ["note k8s-busy"]
    assert preflight(gpus=9, kubeflow=queued).kinds == ["warning k8s-scheduling"]

    assert preflight(gpus=9).kinds == ["error k8s-scheduling"]
    maps = "/api/v1/namespaces/kube-system/configmaps"
    space.cluster.api("POST", maps, {"metadata": {"name": "cluster-autoscaler-status"}})
    try:
        space.cluster.enter(rocready, space.cluster.write_kubeconfig("boss", {"token": "admin-token"}, space.name))
        assert "the Cluster Autoscaler may yet add a node" in preflight(gpus=9).text("k8s-scheduling")
    finally:
        space.cluster.api("DELETE", f"{maps}/cluster-autoscaler-status")


def test_the_model_is_held_against_the_labels(preflight, nodes):
    nodes("old", labels=MI210)
    found = preflight(gpu_model="MI300X")
    assert found.kinds == ["error wrong-gpu-model"]
    assert "old has Instinct MI210" in found.text("wrong-gpu-model")

    nodes("new", labels={"beta.amd.com/gpu.device-id": "74a1"})
    found = preflight(gpu_model="MI300X")
    assert found.kinds == ["warning wrong-gpu-model"]
    assert "`node_selector: {beta.amd.com/gpu.device-id: 74a1}`" in found.text("wrong-gpu-model")
    selector = {"node_selector": {"beta.amd.com/gpu.device-id": "74a1"}}
    assert preflight(gpu_model="MI300X", kubeflow=selector).kinds == []


def test_a_recipe_is_held_against_the_largest_gpu_that_would_take_it(preflight, nodes):
    job = {"command": ["swift", "sft", "--model", "Qwen/Qwen3-14B", "--tuner_type", "full"], "gpus": 1}
    nodes("old", labels={**MI210, "amd.com/gpu.vram": "64G"})
    nodes("closed", unschedulable=True)
    assert "110.0 GiB of memory, and Instinct MI210 has 64.0 GiB" in preflight(**job).text("invalid-recipe")
    nodes("new")
    assert "has 192.0 GiB" in preflight(**job).text("recipe-memory")
    nodes("unsized", labels=MI210)
    assert "the memory of its GPUs is not known" in preflight(**job).text("not-checked")


def test_quota(preflight, space, nodes):
    def limit(hard):
        space.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}})
        wait_for(lambda: space.list("resourcequotas")[0]["status"].get("used", {}).keys() == hard.keys(), "the quota")

    nodes("gpu-1")
    occupy(space, "gpu-1", "other", 2)
    limit({"requests.amd.com/gpu": "4"})
    wait_for(lambda: space.list("resourcequotas")[0]["status"]["used"]["requests.amd.com/gpu"] == "2", "its use")
    assert preflight(gpus=2).kinds == []
    assert preflight(gpus=3).kinds == ["warning k8s-busy"]
    found = preflight(nodes=2, gpus=3)
    assert found.kinds == ["error k8s-quota"]
    assert "needs 6 requests.amd.com/gpu, and the quota q allows 4" in found.text("k8s-quota")

    limit({"limits.memory": "2G"})
    assert "every pod must say how much it wants" in preflight().text("k8s-quota")
    assert preflight(resources={"memory": "2Gi"}).kinds == ["error k8s-quota"], "2G is less than 2Gi"
    defaults = {"limits": [{"type": "Container", "default": {"memory": "1Gi"}}]}
    space.apply({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual"}, "spec": defaults})
    assert preflight().kinds == []

    limit({"count/configmaps": "1"})
    wait_for(lambda: space.list("resourcequotas")[0]["status"]["used"]["count/configmaps"] != "0", "its use")
    assert preflight().kinds == ["error k8s-quota"], "the job's own ConfigMap cannot wait"


def test_what_the_job_names_must_be_there(preflight, space, nodes):
    nodes("gpu-1")
    nodes("gpu-2")
    job = {
        "mounts": {"/data": "pvc:data/set"},
        "outputs": "pvc:models",
        "registry": {"pull_secret": "login"},
        "kubeflow": {"service_account": "robot"},
    }
    summaries = [one["summary"] for one in preflight(**job).result.errors]
    missing = ("claim data", "claim models", "pull secret login", "service account robot")
    assert summaries == [f"the namespace {space.name} has no {what}" for what in missing]

    for name, mode in (("data", "ReadWriteOnce"), ("models", "ReadWriteMany"), ("own", "ReadWriteOncePod")):
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
        space.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
    space.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}})
    space.pull_secret("login")
    assert preflight(**job).kinds == []
    assert preflight(**job, nodes=2).kinds == ["warning k8s-volume-access"]
    assert preflight(outputs="pvc:own", nodes=2).kinds == ["error k8s-volume-access"]

    labels = {"pod-security.kubernetes.io/enforce": "baseline", "istio-injection": "enabled"}
    space.cluster.api("PATCH", space.path, {"metadata": {"labels": labels}})
    assert preflight(mounts={"/data": "/srv/data"}).kinds == ["error k8s-pod-security"]
    assert preflight(kubeflow={"labels": {"sidecar.istio.io/inject": "true"}}).kinds == ["warning k8s-sidecar"]
    space.cluster.api(
        "PATCH", space.path, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    )
    assert "is not restricted" in preflight().text("k8s-pod-security")


def test_runtimes(rocready, preflight, space, nodes):
    nodes("gpu-1", taints=[{"key": "team", "effect": "NoSchedule"}])
    found = preflight("--cpu", kubeflow={"runtime": "nosuch", "tolerations": [{"operator": "Exists"}]})
    assert found.kinds == ["error k8s-runtime"]
    assert "there is torch-distributed" in found.text("k8s-runtime")

    rocready("init", "kubeflow-runtime", "--image", IMAGE)
    runtime = yaml.safe_load((rocready.folder / "kubeflow-runtime.yaml").read_text())
    runtime |= {"kind": "TrainingRuntime", "metadata": {"name": "ours"}}
    pod = runtime["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    pod["tolerations"].append({"key": "team", "operator": "Exists"})
    space.apply(runtime)
    found = preflight(image=None, kubeflow={"runtime": "ours"})
    assert found.kinds == [], "the runtime's tolerations count"
    assert found.submitted[0]["spec"]["runtimeRef"]["kind"] == "TrainingRuntime"

    del runtime["spec"]["mlPolicy"]["torch"]
    space.apply(runtime)
    assert "has no `torch` policy" in preflight(kubeflow={"runtime": "ours"}).text("k8s-runtime")


def test_rights(rocready, preflight, space, control_plane):
    """The Role in the manual is enough, and what it does not let be read is said to be not checked."""
    manual = (PROJECT / "docs/kubeflow-cluster.md").read_text()
    role = next(yaml.safe_load(block.split("```")[0]) for block in manual.split("```yaml") if "kind: Role\n" in block)
    user = {"token": control_plane.admin_token, "as": "newcomer"}
    control_plane.enter(rocready, control_plane.write_kubeconfig("newcomer", user, space.name))

    found = preflight(secrets=["HOME"])
    assert found.kinds == ["error k8s-forbidden"]
    for right in ("create trainjobs", "watch pods", "get pods/log", "create secrets"):
        assert right in found.text("k8s-forbidden")

    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role["metadata"]["name"]}
    subjects = [{"kind": "User", "name": "newcomer"}]
    space.apply(
        role, {**RBAC, "kind": "RoleBinding", "metadata": {"name": "b"}, "roleRef": reference, "subjects": subjects}
    )
    can = ("auth", "can-i", "create", "trainjobs", "--as=newcomer", "-n", space.name)
    wait_for(lambda: control_plane.kubectl(*can, check=False).returncode == 0, "the role")
    found = preflight(secrets=["HOME"], gpus=99)
    assert found.kinds == []
    assert "not checked: the nodes and their GPUs\n" in found.text("not-checked")
    assert "cannot list the nodes" in rocready("gpus", "--on", "kubeflow").err

    control_plane.enter(rocready)
    assert "there is no namespace nowhere" in preflight(kubeflow={"namespace": "nowhere"}).text("k8s-missing-object")


def test_each_way_of_logging_in(rocready, preflight, space, control_plane):
    for form in ("certificate", "exec"):
        space.enter(rocready, form)
        assert listing(rocready)["server"] == control_plane.server

    for user, server, message in [
        ({"token": "expired"}, None, "does not accept the kubeconfig's credentials"),
        ({}, None, 'User "system:anonymous" cannot get'),
        ({}, "https://127.0.0.1:1", "Failed to connect to 127.0.0.1 port 1"),
    ]:
        control_plane.enter(rocready, control_plane.write_kubeconfig("astray", user, space.name, server))
        found = preflight()
        assert found.kinds == ["error k8s-unreachable"]
        assert message in found.text("k8s-unreachable")


def test_rm_goes_to_the_cluster_of_the_run(rocready, space, nodes):
    nodes("gpu-1")
    original = yaml.safe_load(space.kubeconfig("exec").read_text())
    moved = json.loads(json.dumps(original).replace("127.0.0.1:6443", "127.0.0.1:1"))
    rocready.env["KUBECONFIG"] = str(rocready.write("config", json.dumps(original)))
    run = rocready.run("--on=kubeflow", "-d", "--keep", "--image", IMAGE, "--", "true").json["id"]
    rocready("stop", "--now", run)
    rocready.wait_for_end(run)
    assert len(space.list("trainjobs", TRAINER)) == 1

    rocready.write("config", json.dumps(moved))
    assert "the context bed now leads to https://127.0.0.1:1" in rocready("rm", run).err
    assert len(space.list("trainjobs", TRAINER)) == 1

    rocready.write("config", json.dumps(original))
    result = rocready("rm", run, env={"KUBECONFIG": str(rocready.write("other", json.dumps(moved)))})
    assert result.status == 0, result
    wait_for(lambda: not space.list("trainjobs", TRAINER), "the TrainJob to go")


def test_gpus(rocready, space, nodes):
    nodes("cpu-1", resources={}, labels={})
    nodes("gpu-1")
    nodes("gpu-2", labels=MI210, unschedulable=True)
    nodes("gpu-3", resources={"amd.com/cpx_nps4": "64"})
    nodes("gpu-4", resources={})
    space.cluster.api("PATCH", "/api/v1/nodes/gpu-1/status", {"status": {"allocatable": {"amd.com/gpu": "7"}}})
    first = {"name": "i", "image": IMAGE, "resources": {"limits": {"amd.com/gpu": 3}}}
    occupy(space, "gpu-1", "done", 4)
    space.cluster.api("PATCH", f"{space.path}/pods/done/status", {"status": {"phase": "Succeeded"}})
    occupy(space, "gpu-1", "one", 1)
    occupy(space, "gpu-1", "three", 1, initContainers=[first])
    occupy(space, "gpu-2", "last", 8)
    wait_for(lambda: listing(rocready)["nodes"][1]["used"] == 8, "the pods to be counted")

    answer = listing(rocready)
    assert answer["nodes"][0] == {
        "name": "gpu-1",
        "model": "Instinct MI300X OAM",
        "gfx": "gfx942",
        "vram_bytes": 192 << 30,
        "resource": "amd.com/gpu",
        "capacity": 8,
        "allocatable": 7,
        "used": 4,
        "free": 3,
        "usable": True,
        "reason": None,
    }
    assert answer["totals"]["amd.com/gpu"] == {"capacity": 16, "allocatable": 15, "used": 12, "free": 3}
    lines = [" ".join(line.split()) for line in rocready("gpus", "--on", "kubeflow").out.splitlines()]
    assert lines == [
        "NODE MODEL VRAM RESOURCE GPUS USED FREE USABLE",
        "gpu-1 Instinct MI300X OAM 192 GiB amd.com/gpu 7 4 3 yes",
        "gpu-2 Instinct MI210 - amd.com/gpu 8 8 0 no",
        "gpu-3 Instinct MI300X OAM 192 GiB amd.com/cpx_nps4 64 0 64 no",
        "gpu-4 Instinct MI300X OAM 192 GiB - 0 0 0 no",
        "gpu-1 has 1 amd.com/gpu in bad health.",
        "gpu-2 is cordoned.",
        "gpu-3 offers no amd.com/gpu.",
        "gpu-4 offers no amd.com/gpu.",
        "In all: 15 amd.com/gpu, 3 free.",
        "In all: 64 amd.com/cpx_nps4, 64 free.",
    ]
    job = rocready.write("job.yaml", "kubeflow: {gpu_resource: amd.com/cpx_nps4}")
    assert [row["usable"] for row in listing(rocready, job)["nodes"]] == [False, False, True, False]

    onlooker = space.cluster.tenant()
    onlooker.grant(["nodes"])
    onlooker.enter(rocready)
    assert listing(rocready)["totals"]["amd.com/gpu"] == {"capacity": 16, "allocatable": 15, "used": None, "free": None}


def test_every_release_of_trainer(rocready, preflight, space, nodes, control_plane):
    nodes("gpu-1")
    control_plane.api("PATCH", space.path, {"metadata": {"labels": {"istio.io/rev": "stable"}}})
    assert rocready("init", "kubeflow-runtime").status == 0
    runtime = yaml.safe_load((rocready.folder / "kubeflow-runtime.yaml").read_text())
    fields = ("podSpecOverrides", "podTemplateOverrides", "runtimePatches", "runtimePatches")
    try:
        control_plane.use_trainer(None)
        assert Findings(rocready.run("--on=kubeflow", "-d", "--image", IMAGE, "--", "true")).kinds == [
            "error k8s-no-trainer"
        ]
        for version, field in zip(TRAINER_VERSIONS, fields):
            control_plane.use_trainer(version)
            control_plane.api("POST", f"{TRAINER}/clustertrainingruntimes?dryRun=All&fieldValidation=Strict", runtime)
            found = preflight(kubeflow={"version": "v2.1"})
            assert field in found.submitted[0]["spec"], "the cluster outranks `version`"
            assert found.kinds == (["warning k8s-sidecar"] if version == "v2.0.1" else [])
    except BaseException:
        control_plane.use_trainer(TRAINER_VERSIONS[-1])
        raise


def test_a_job_runs_on_the_runtime_alone(rocready, cluster, tenant):
    """With real pods. The job names no image, and its own /dev/shm takes the place of the runtime's."""
    rocready("init", "kubeflow-runtime", "--image", IMAGE)
    cluster.kubectl("apply", "-f", rocready.folder / "kubeflow-runtime.yaml")
    job = {
        "command": ["python3", "-c", "import shutil; print('shm', shutil.disk_usage('/dev/shm').total >> 20)"],
        "resources": {"shm": "96Mi"},
        "kubeflow": {"runtime": "torch-rocm-distributed"},
    }
    result = rocready.job(json.dumps(job), "--on=kubeflow", *QUICK)
    cluster.api("DELETE", f"{TRAINER}/clustertrainingruntimes/torch-rocm-distributed")
    assert (result.json["exit_code"], result.causes) == (0, []), result
    assert "shm 96" in result.err
    assert result.json["deployment"]["image"] == IMAGE
