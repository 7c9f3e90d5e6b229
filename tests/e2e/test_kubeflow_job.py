"""What is submitted to Kubeflow Trainer, and following it on a stand-in."""

import base64
import io
import json
import os
import socket
import subprocess
import tarfile
import threading
import time

import pytest
import yaml
from beds.control_plane import TRAINER_VERSIONS
from crowds import Crowd, kubeconfig, printed
from harness import PATIENCE, QUICK, finish
from machines import MI300X, Machine

JOB = """
name: My Job
script: train.py
args: [--say, "$(HOME) and $$"]
image: registry.example/torch:1
registry: {username: me, password_env: LOGIN}
nodes: 2
gpus: 8
resources: {cpu: 1.5, memory: 128Gi, shm: 16Gi, storage: 100Mi}
env: {PRICE: "$5", NUMBER: 1}
secrets: [TOKEN]
mounts: {/data: "pvc:data/sets", /scratch: /mnt/nvme}
outputs: pvc:data/out
kubeflow:
  namespace: ml
  version: VERSION
  service_account: trainer
  node_selector: {amd: true}
  tolerations: [{key: pool, value: true, effect: NoExecute, tolerationSeconds: 60}]
  labels: {kueue.x-k8s.io/queue-name: amd}
"""
SECRETS = {"TOKEN": "hf_very_secret", "LOGIN": "registry-password"}


def dry_run(rocready, text):
    rocready.write("train.py", "print('hello')\n")
    return rocready.job(text, "--dry-run", "--on", "kubeflow", env=SECRETS)


def documents(result):
    return {document["kind"]: document for document in yaml.safe_load_all(result.json["submission"])}


def test_a_missing_password_stops_a_run_before_anything_is_made(rocready, tmp_path):
    job = "command: ['true']\nimage: 127.0.0.1:1/torch:1\nregistry: {username: me, password_env: UNSET}\n"
    dry = dry_run(rocready, job)
    assert dry.outcome == (0, "pass", [])
    assert [found["severity"] for found in dry.json["findings"] if found["cause"] == "missing-secret"] == ["warning"]

    with Crowd(tmp_path, 0, 0) as crowd:
        threading.Thread(target=crowd.serve_forever, args=(0.01,), daemon=True).start()
        config = rocready.write("crowd.conf", kubeconfig(f"http://127.0.0.1:{crowd.server_port}"))
        result = rocready.job(job, "--on", "kubeflow", env={"KUBECONFIG": str(config)})
        crowd.shutdown()
    assert (result.outcome, crowd.nonce) == ((1, "fail", ["missing-secret"]), None)
    assert "UNSET" in result.errors[0]["summary"]


def test_a_dry_run_shows_all_but_the_secrets(rocready):
    result = dry_run(rocready, JOB.replace("VERSION", "v2.1"))
    made = documents(result)
    assert (result.outcome, list(made)) == ((0, "pass", []), ["TrainJob", "ConfigMap"])
    assert "--say '$$(HOME) and $$$$'" in made["TrainJob"]["metadata"]["annotations"]["rocready/command"]
    assert made["TrainJob"]["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "amd"

    trainer = made["TrainJob"]["spec"]["trainer"]
    env = {variable.pop("name"): variable for variable in trainer["env"]}
    assert (trainer["numNodes"], trainer["numProcPerNode"]) == (2, 8)
    assert (env["PRICE"], env["NUMBER"]) == ({"value": "$$5"}, {"value": "1"})
    assert env["TOKEN"] == {"valueFrom": {"secretKeyRef": {"name": "my-job-dry-run", "key": "TOKEN"}}}
    limits = {"amd.com/gpu": 8, "cpu": "1500m", "memory": "128Gi", "ephemeral-storage": "100Mi"}
    assert trainer["resourcesPerNode"] == {"limits": limits}

    changes = made["TrainJob"]["spec"]["podTemplateOverrides"]
    pod = changes[0]["spec"]
    assert "kueue" not in str(changes)
    assert pod["nodeSelector"] == {"amd": "true"}
    assert pod["tolerations"] == [
        {"key": "amd.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
        {"key": "pool", "value": "true", "effect": "NoExecute", "tolerationSeconds": 60},
    ]
    volumes = {volume.pop("name"): volume for volume in pod["volumes"]}
    mounts = [mount for change in changes for mount in change["spec"]["containers"][0]["volumeMounts"]]
    mounted = {mount["mountPath"]: (volumes[mount["name"]], mount.get("subPath")) for mount in mounts}
    claim = {"persistentVolumeClaim": {"claimName": "data"}}
    assert list(volumes.values()).count(claim) == 1
    assert (mounted["/data"], mounted[env["ROCREADY_OUTPUT"]["value"]]) == ((claim, "sets"), (claim, "out"))
    assert mounted["/scratch"] == ({"hostPath": {"path": "/mnt/nvme"}}, None)
    assert mounted["/dev/shm"] == ({"emptyDir": {"medium": "Memory", "sizeLimit": "16Gi"}}, None)

    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(*made["ConfigMap"]["binaryData"].values()))) as parcel:
        files = {member.name: parcel.extractfile(member).read() for member in parcel}
    assert files["job/train.py"] == b"print('hello')\n"
    for secret in SECRETS.values():
        assert secret not in result.out + result.err + str(files)
        assert base64.b64encode(secret.encode()).decode() not in result.out


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ("", "nothing that it writes will survive"),
        ("outputs: results", "is a folder of this machine"),
        ("outputs: /mnt/results", "on whichever node wrote them"),
        ("outputs: /data/results\nmounts: {/data: 'pvc:data'}", None),
    ],
)
def test_outputs_that_will_not_survive_are_warned_of(rocready, keys, kept):
    warnings = [
        one for one in dry_run(rocready, f"script: train.py\n{keys}").json["findings"] if "outputs" in one["cause"]
    ]
    assert [kept in warning["summary"] for warning in warnings] == [True] * bool(kept)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("outputs: pvc:Data", "outputs: pvc:Data does not name a claim"),
        ("outputs: pvc:data/../x", "has .. in its path"),
        ("mounts: {/data: here}", "mounts: here is on this machine"),
        ("kubeflow: {namspace: ml}", "job.yaml:2: "),
        ("kubeflow:\n  pod:\n    restartPolicy: Always", "job.yaml:4: kubeflow.pod cannot set restartPolicy"),
        ("kubeflow:\n  pod:\n    containers: [{name: node, image: x}]", "job.yaml:4: kubeflow.pod cannot set image"),
        ("kubeflow: {pod: {containers: {name: node}}}", "job.yaml:2: kubeflow.pod.containers must be a list"),
        ("env: {PET_NNODES: 2}", "Trainer sets PET_NNODES itself"),
    ],
)
def test_what_cannot_be_run_is_refused(rocready, keys, words):
    result = dry_run(rocready, f"script: train.py\n{keys}")
    assert result.status != 0
    assert words in result.out


@pytest.mark.parametrize("late", [0, 1])
def test_a_pod_waits_for_one_that_is_still_pulling_the_image(rocready, tmp_path, torch_python, late):
    def parcel(keys):
        result = rocready.job(f"command: [true]\nnodes: 2\n{keys}", "--dry-run", "--on", "kubeflow", *QUICK)
        return tarfile.open(
            fileobj=io.BytesIO(base64.b64decode(*documents(result)["ConfigMap"]["binaryData"].values()))
        )

    assert json.load(parcel("join_timeout: 1m").extractfile("plan.json"))["timeouts"]["stagger"] == 0
    with parcel("") as members:
        members.extraction_filter = lambda member, _path: member  # Debian 12's extractall() takes no filter
        members.extractall(tmp_path / "pod")
    plan = json.loads((tmp_path / "pod/plan.json").read_text()) | {"memory": None}
    plan["timeouts"]["join"] = 0.1  # for its five minutes
    (tmp_path / "pod/plan.json").write_text(json.dumps(plan))
    with socket.create_server(("127.0.0.1", 0)) as free:
        env = {"PATH": os.defpath, "PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(free.getsockname()[1])}
    words = [torch_python, "-B", tmp_path / "pod/probe", tmp_path / "pod/plan.json"]
    early = subprocess.Popen(words, env=env | {"PET_NODE_RANK": str(1 - late)})
    try:
        time.sleep(1)
        assert subprocess.call(words, env=env | {"PET_NODE_RANK": str(late)}, timeout=PATIENCE) == 0
        assert early.wait(PATIENCE) == 0
    finally:
        early.kill()


def test_code_that_is_too_large_is_pointed_to_an_image(rocready):
    rocready.write("weights.bin", os.urandom(1 << 20))
    result = dry_run(rocready, "script: train.py\nfiles: [weights.bin]")
    assert result.outcome == (1, "fail", ["code-too-large"])
    assert "rocready image" in result.errors[0]["fix"]


@pytest.mark.platforms
def test_every_schema_takes_a_dry_run(rocready, control_plane):
    control_plane.tenant("ml")
    jobs = (JOB, JOB.replace("registry:", "#"), JOB + "  pod: {hostIPC: true, securityContext: {runAsUser: 1000}}\n")
    try:
        for version in TRAINER_VERSIONS:
            control_plane.use_trainer(version)
            # Only v2.0 needs a runtime for a pull secret, and every release needs one for hostIPC.
            for job, count in zip(jobs, (2 + (version == "v2.0.1"), 2, 3)):
                file = rocready.write(
                    "all.yaml", dry_run(rocready, job.replace("VERSION", version[:4])).json["submission"]
                )
                taken = control_plane.kubectl("create", "--dry-run=server", "--validate=strict", "-o=name", "-f", file)
                assert len(taken.stdout.split()) == count
    except BaseException:
        control_plane.use_trainer(TRAINER_VERSIONS[-1])
        raise


def test_an_expired_watch_and_torn_logs_cost_no_line(rocready, tmp_path):
    nodes = 40  # more than a page
    with Crowd(Machine(tmp_path / "machine", MI300X, MI300X).root, nodes, 2) as crowd:
        threading.Thread(target=crowd.serve_forever, args=(0.01,), daemon=True).start()
        rocready.env["KUBECONFIG"] = str(
            rocready.write("crowd.conf", kubeconfig(f"http://127.0.0.1:{crowd.server_port}"))
        )
        process = rocready.start(
            *f"run --json --on kubeflow --gpus 2 --nodes {nodes} -- true".split(), stderr=subprocess.DEVNULL
        )
        crowd.wait_until_followed()
        crowd.ended.set()
        result = finish(process)
        crowd.shutdown()
    assert result.outcome == (0, "pass", []), result
    assert "log-incomplete" not in json.dumps(result.json)
    assert rocready.record(result.json["id"])["deployment"]["machines"] == [f"gpu-{node}" for node in range(nodes)]
    for node in range(nodes):
        assert rocready("logs", "--node", str(node), result.json["id"]).out == "".join(printed(node))
