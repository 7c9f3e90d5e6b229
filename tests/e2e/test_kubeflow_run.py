"""Jobs on a real cluster, as a user with rights in one namespace."""

import json
import os
import subprocess

import pytest
import yaml
from beds.control_plane import TRAINER
from beds.registry import PASSWORD, TORCH, USERNAME, private
from harness import PEERS, PROJECT, QUICK, wait_for
from trainers import assert_a_retry_continues
from trainjobs import Steered, allow_own_runtime, causes, leftovers, pods_of

pytestmark = pytest.mark.platforms

AWKWARD = ["$", "$$", "$(HOME)", "$$(HOME)", "${HOME}", "$local_rank", 'it\'s "so"', "two\nlines", "", "é ☃", "`id`"]

READ_BACK = """
import json, sys
from kubeflow.trainer import TrainerClient
client = TrainerClient()
jobs = {job.name: [job.status, job.num_nodes, len(job.steps)] for job in client.list_jobs()}
print(json.dumps([jobs, client.get_job(sys.argv[1]).status, list(client.get_job_logs(sys.argv[1]))]))
"""


def example(rocready):
    """examples/mnist, unchanged but for where it runs."""
    folder = PROJECT / "examples/mnist"
    rocready.write("train.py", (folder / "train.py").read_bytes())
    return rocready.write("job.yaml", (folder / "job.yaml").read_text() + f"image: {TORCH}\noutputs: pvc:data/mnist\n")


def tree(folder):
    def content(path):
        return (
            os.readlink(path)
            if path.is_symlink()
            else path.is_dir() or (path.read_bytes(), path.stat().st_mode & 0o100)
        )

    return {path.relative_to(folder): content(path) for path in folder.rglob("*")}


def test_the_example_trains_across_two_pods_and_its_checkpoint_comes_back(rocready, cluster, tenant):
    volume = tenant.claim("data")
    # The nodes share this machine's cores, which may be busy.
    words = ("--on", "kubeflow", "--nodes", "2", "--cpu", "-e", "OMP_NUM_THREADS=1")
    result = rocready.run(example(rocready), *words, "--", "--max-steps", "20")
    assert result.outcome == (0, "rehearsed", []), result
    assert "training on 2 x cpu over gloo" in result.err
    deployment = rocready.record(result.json["id"])["deployment"]
    pods = sorted(tenant.list("pods"), key=lambda pod: pod["metadata"]["name"])
    assert deployment["machines"] == [pod["spec"]["nodeName"] for pod in pods]
    assert pods[0]["status"]["containerStatuses"][0]["imageID"].endswith("@" + deployment["image_digest"])

    cluster.api("DELETE", f"{tenant.path}/pods")
    wait_for(lambda: not tenant.list("pods"), "the pods to go")
    assert rocready("fetch", "mnist", "back").status == 0
    assert tree(rocready.folder / "back") == tree(volume / "mnist")
    assert (rocready.folder / "back/checkpoint.pt").stat().st_size > 10_000

    assert rocready("rm", "mnist").status == 0
    wait_for(lambda: not leftovers(tenant), "all that was made to go")
    assert (volume / "mnist/checkpoint.pt").exists()
    assert os.listdir(volume) == ["mnist"]


def test_verify_crosses_two_pods(rocready, tenant):
    words = ("--on", "kubeflow", "--level", "cluster", "--nodes", "2", "--image", TORCH)
    result = rocready("verify", "--json", "--cpu", *words)
    assert result.outcome == (0, "rehearsed", []), result
    assert len(tenant.list("pods")) == 2

    result = rocready("verify", "--json", *words)
    assert (result.status, result.causes[0]) == (1, "wrong-torch-build"), result


def test_without_cpu_the_example_never_trains(rocready, tenant):
    volume = tenant.claim("data")
    result = rocready.run(example(rocready), "--on", "kubeflow", "--nodes", "2")
    assert (result.status, result.causes[0]) == (1, "wrong-torch-build"), result
    assert not list((volume / "mnist").iterdir())
    assert not tenant.list("trainjobs", TRAINER), "Kubernetes would go on restarting its pods"


def test_all_of_a_job_arrives_as_it_was_written(rocready, cluster, tenant):
    volume = tenant.claim("data")
    (volume / "sets").mkdir()
    (volume / "sets/input").write_text("from the claim")
    image = TORCH.replace("torch", tenant.name)
    cluster.registry.push_torch(image)
    rocready.write("conf/deep/a.txt", "beside the code")
    rocready.write(
        "report.py",
        """
        import json, os, pathlib, sys
        pathlib.Path("scratch").write_text("the folder is writable")
        shm = os.statvfs("/dev/shm")
        seen = [sys.argv[1:], [os.environ[f"V{i}"] for i in range(len(sys.argv) - 1)], os.environ["TOKEN"][::-1],
                open("conf/deep/a.txt").read(), open("/data/input").read(), shm.f_blocks * shm.f_frsize,
                len(os.listdir("/dev/dri")), os.environ["NODE"]]
        print("the token is", os.environ["TOKEN"])
        out = pathlib.Path(os.environ["ROCREADY_OUTPUT"])
        (out / f"seen-{os.environ['PET_NODE_RANK']}").write_text(json.dumps(seen))
        """,
    )
    machine = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    job = {
        "name": "2 Awkward/Names" + "x" * 60,
        "platform": "kubeflow",
        "command": ["python3", "report.py"],
        "args": AWKWARD,
        "env": {f"V{i}": word for i, word in enumerate(AWKWARD)},
        "files": ["conf/"],
        "secrets": ["TOKEN"],
        "image": private(image),
        "registry": {"username": USERNAME, "password_env": "LOGIN"},
        "nodes": 2,
        "gpus": 2,
        "resources": {"shm": "96Mi"},
        "mounts": {"/data": "pvc:data/sets"},
        "outputs": "pvc:data/out",
        "kubeflow": {
            "labels": {"team": "vision", "kueue.x-k8s.io/queue-name": "with-no-kueue"},
            "annotations": {"note": "007"},
            "node_selector": {"kubernetes.io/hostname": "node2"},
            "pod": {"containers": [{"name": "node", "env": [machine]}]},
        },
    }
    rocready.env |= {"TOKEN": "hf_$(HOME)_secret", "LOGIN": PASSWORD}
    result = rocready.job(yaml.safe_dump(job), "--no-verify")
    assert (result.json["exit_code"], result.causes) == (0, []), result
    expected = [AWKWARD, AWKWARD, "terces_)EMOH($_fh", "beside the code", "from the claim", 96 << 20, 2, "node2"]
    assert [json.loads((volume / f"out/seen-{node}").read_text()) for node in (0, 1)] == [expected] * 2
    assert "the token is ***" in rocready("logs", "--node", "1", result.json["id"]).out

    (trainjob,) = tenant.list("trainjobs", TRAINER)
    name = trainjob["metadata"]["name"]
    for pod in tenant.list("pods"):
        assert pod["metadata"]["labels"].items() >= {"team": "vision", "sidecar.istio.io/inject": "false"}.items()
        assert pod["metadata"]["annotations"]["note"] == "007"
    for made in tenant.list("secrets") + [one for one in tenant.list("configmaps") if name in one["metadata"]["name"]]:
        assert made["metadata"]["ownerReferences"][0]["uid"] == trainjob["metadata"]["uid"]
    kept = b"".join(path.read_bytes() for path in rocready.home.rglob("*") if path.is_file())
    for secret in (rocready.env["TOKEN"], PASSWORD):
        assert secret.encode() not in kept + json.dumps([trainjob, tenant.list("pods")]).encode()

    wait_for(lambda: "Complete" in str(tenant.list("trainjobs", TRAINER)[0]["status"]), "the TrainJob's condition")
    assert read_back(cluster, tenant, name)[:2] == [{name: ["Complete", 2, 2]}, "Complete"]

    (volume / "out/empty folder").mkdir()
    (volume / "out/a/b").mkdir(parents=True)
    (volume / "out/a/b/big").write_bytes(os.urandom(1 << 20) * 40)
    (volume / "out/a/b/big").chmod(0o755)
    (volume / os.fsdecode(b"out/\xff\n")).touch()
    (volume / "out/link").symlink_to("/etc/passwd")
    cluster.api("DELETE", f"{TRAINER}/namespaces/{tenant.name}/trainjobs/{name}")
    wait_for(lambda: not leftovers(tenant), "all to go with the TrainJob")
    fetched = rocready("fetch", "--json", result.json["id"], "back")
    assert fetched.json["files"] == 5, fetched
    assert tree(rocready.folder / "back") == tree(volume / "out")
    wait_for(lambda: not leftovers(tenant), "the pod that read them to go")


def read_back(cluster, tenant, name):
    command = [*cluster.prefix, PEERS / "sdk/bin/python", "-c", READ_BACK, name]
    return json.loads(subprocess.check_output(command, env={"KUBECONFIG": str(tenant.kubeconfig())}))


def test_a_run_with_its_own_runtime_sets_any_field_and_keeps_a_failed_pod(rocready, cluster, tenant):
    volume = tenant.claim("data")
    settings = {"pod": {"hostAliases": [{"ip": "127.0.0.9", "hostnames": ["peer"]}]}}
    refused = rocready.job(json.dumps({"command": ["true"], "kubeflow": settings}), "--on", "kubeflow", *QUICK)
    assert refused.causes == ["unsupported-setting"]
    assert "hostAliases" in refused.errors[0]["summary"]

    allow_own_runtime(tenant)
    code = "print(open('/etc/hosts').read()); sys.exit(3)"
    run = Steered(rocready, volume, "own", code, "--no-verify", kubeflow=settings, retries=1)
    record = run.end()
    assert (record["exit_code"], causes(record), len(record["attempts"])) == (3, ["workload-failed"], 2)
    assert run.log().count("127.0.0.9\tpeer") == 2
    assert [pod["status"]["phase"] for pod in tenant.list("pods")] == ["Failed"] * 2
    assert all(one["metadata"]["ownerReferences"] for one in tenant.list("trainingruntimes", TRAINER))
    jobs, _, lines = read_back(cluster, tenant, run.name)
    assert set(jobs) == {run.name, f"{run.name}-2"}
    assert "127.0.0.9\tpeer" in lines

    assert rocready("rm", run.id).status == 0
    wait_for(lambda: not leftovers(tenant), "all that was made to go")


def test_a_job_can_leave_its_image_to_the_runtime_and_its_command_to_the_image(rocready, cluster, tenant):
    image = TORCH.replace("torch", tenant.name)
    cluster.registry.push_torch(image, Entrypoint=["echo", "from the image:"])
    runtime = cluster.api("GET", f"{TRAINER}/clustertrainingruntimes/torch-distributed")
    pod = runtime["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    pod["tolerations"] = [{"key": "pool", "operator": "Exists"}]
    pod["containers"][0] |= {"image": image, "args": ["its own"], "resources": {"limits": {"amd.com/gpu": 1}}}
    tenant.apply({**runtime, "kind": "TrainingRuntime", "metadata": {"name": "amd"}})

    job = {"platform": "kubeflow", "kubeflow": {"runtime": "amd"}}
    result = rocready.job(json.dumps(job | {"command": ["true"]}), *QUICK)
    assert (result.json["exit_code"], result.causes) == (0, []), result
    (spec,) = [pod["spec"] for pod in tenant.list("pods")]
    assert {"pool", "amd.com/gpu"} <= {toleration["key"] for toleration in spec["tolerations"]}
    assert (spec["containers"][0]["image"], spec["containers"][0]["resources"]["limits"]["amd.com/gpu"]) == (image, "0")
    assert "kept no outputs" in rocready("fetch", result.json["id"]).err

    result = rocready.job(json.dumps(job | {"image": image, "args": ["$$"]}), *QUICK)
    assert "from the image: $$\n" in result.err


def test_a_restricted_namespace_runs_and_fetches(rocready, cluster, tenant):
    cluster.api("PATCH", tenant.path, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})
    pod = {
        "securityContext": {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {"name": "node", "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}
        ],
    }
    volume = tenant.claim("data")
    code = "open('scratch', 'w'); (out / 'user').write_text(str(os.getuid()))"
    run = Steered(rocready, volume, "confined", code, kubeflow={"pod": pod})
    assert run.end()["exit_code"] == 0
    assert rocready("fetch", run.id, "back").status == 0
    assert (rocready.folder / "back/user").read_text() == "1000"

    (volume / "confined/private").touch(mode=0o600)
    refused = rocready("fetch", run.id, "back")
    assert (refused.status, "private: Permission denied" in refused.err) == (2, True), refused


def test_stop_lets_the_workload_save_and_frees_the_pods(rocready, tenant):
    volume = tenant.claim("data")
    saving = """
        import signal
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(f"node {node} has saved"))
        reach("work")
    """
    deaf = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); reach('work')"
    gentle = Steered(rocready, volume, "gentle", saving, nodes=2)
    abrupt = Steered(rocready, volume, "abrupt", deaf, *QUICK, "--keep", stop_timeout="1h")
    for run, words in ((gentle, ()), (abrupt, ("--now",))):
        run.wait_at("work")
        assert rocready("stop", *words, run.id).status == 0
        record = run.end()
        assert (record["state"], causes(record)) == ("stopped", []), record["findings"]
        assert not [pod for pod in pods_of(tenant, run.name) if pod["status"]["phase"] == "Running"]
    assert all(f"node {node} has saved" in gentle.log(node) for node in (0, 1))
    assert [(job["metadata"]["name"], job["spec"]["suspend"]) for job in tenant.list("trainjobs", TRAINER)] == [
        (abrupt.name, True)
    ]


def test_a_recipe_is_followed_on_its_last_pod_and_continues_from_its_checkpoint(rocready, cluster, tenant):
    tenant.claim("data")
    assert_a_retry_continues(rocready, platform="kubeflow", image=TORCH, nodes=2, outputs="pvc:data/out")
