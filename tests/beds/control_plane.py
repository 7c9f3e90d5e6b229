"""Kubernetes without nodes: etcd, the API server and the controller manager, with Trainer's resource definitions.

It validates, authorises and collects garbage as any cluster does, but nothing becomes of a TrainJob.
"""

import base64
import contextlib
import gzip
import json
import ssl
import uuid

import pytest
import yaml
from harness import PEERS, SHARED, need

from beds.box import Box
from beds.tenant import ROLES, Tenant

PROGRAMS = PEERS.resolve() / "kubernetes/bin"
CONTROLLERS = PEERS.resolve() / "trainer"
PORT = 6443
TRAINER = "/apis/trainer.kubeflow.org/v1alpha1"
TRAINER_VERSIONS = ("v2.0.1", "v2.1.0", "v2.2.1", "v2.3.0")
TRAINER_PLURALS = ("trainjobs", "trainingruntimes", "clustertrainingruntimes")
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
GPU_LABELS = {
    "feature.node.kubernetes.io/amd-gpu": "true",
    "amd.com/gpu.device-id": "74a1",
    "amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM",
    "amd.com/gpu.vram": "192G",
}

# Nothing judges the health of nodes: a fake one stays Ready, and so does a real one on a busy machine.
API_SERVER = f"""
    --etcd-servers=http://127.0.0.1:2379 --advertise-address=10.244.0.1 --secure-port={PORT}
    --service-cluster-ip-range=10.96.0.0/24 --authorization-mode=RBAC --allow-privileged --token-auth-file=tokens.csv
    --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key --client-ca-file=pki/ca.crt
    --service-account-issuer=https://kubernetes.default.svc
    --service-account-key-file=pki/sa.pub --service-account-signing-key-file=pki/sa.key
    --kubelet-client-certificate=pki/apiserver-kubelet-client.crt --kubelet-client-key=pki/apiserver-kubelet-client.key
    --kubelet-preferred-address-types=InternalIP --disable-admission-plugins=TaintNodesByCondition
    --feature-gates=WatchList=false
"""
CONTROLLER_MANAGER = """
    --kubeconfig=components.conf --leader-elect=false --secure-port=0 --controllers=*,-node-lifecycle-controller
    --service-account-private-key-file=pki/sa.key --root-ca-file=pki/ca.crt --flex-volume-plugin-dir=flex
    --pvclaimbinder-sync-period=1s --kube-api-qps=200 --kube-api-burst=400
"""


def read_manifests(path):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [document for document in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if document]


def path_of(manifest):
    """Where the API serves this object."""
    version, metadata = manifest["apiVersion"], manifest["metadata"]
    space = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    plural = f"{manifest['kind'].lower()}s".replace("sss", "sses")
    return f"/{'apis' if '/' in version else 'api'}/{version}{space}/{plural}/{metadata['name']}"


def trainer_files(version):
    """The resource definitions and the stock runtime of a release."""
    names = [f"trainer.kubeflow.org_{plural}.yaml" for plural in TRAINER_PLURALS]
    if version == TRAINER_VERSIONS[-1]:
        folder = CONTROLLERS / "trainer-manifests"
        return [folder / "crds" / name for name in names], folder / "runtimes/torch_distributed.yaml"
    folder = SHARED / f"specs/kubeflow/trainer-{version}"
    need(folder.exists(), "Trainer's older schemas in ../shared")
    return [folder / f"{name}.gz" for name in names], folder / "torch_distributed.yaml"


class ControlPlane:
    server = f"https://127.0.0.1:{PORT}"  # in the box's network
    admin_token = "admin-token"

    def __init__(self, folder):
        """Describes the cluster in this folder, which `with` starts, here or in another process."""
        self.box = Box(folder)
        self.folder = self.box.folder
        self.authority = self.folder / "pki/ca.crt"
        self.admin = self.folder / "admin.conf"  # a kubeconfig
        self._boxes = None

    def __enter__(self):
        for part in (PROGRAMS.parent, CONTROLLERS):
            need((part / "ready").exists(), f"{part.name} among the peers; run `make test-platforms`")
        with contextlib.ExitStack() as self._boxes:
            self._boxes.enter_context(self.box)
            self._start()
            self._boxes = self._boxes.pop_all()
        return self

    def __exit__(self, *_):
        self._boxes.close()

    def _start(self):
        self._start_api()
        self._start_controller_manager()

    def _start_api(self):
        local = "http://127.0.0.1"
        urls = f"--listen-client-urls {local}:2379 --advertise-client-urls {local}:2379 --listen-peer-urls {local}:2380"
        self.box.serve("etcd", PROGRAMS / "etcd", "--data-dir", "/run/etcd", *urls.split())
        self._make_credentials()
        self._start_api_server()
        self.apply(*read_manifests(CONTROLLERS / "jobset-manifests/crd/bases/jobset.x-k8s.io_jobsets.yaml"), *ROLES)
        self.use_trainer(TRAINER_VERSIONS[-1])
        self.wait_for_object("/apis/jobset.x-k8s.io/v1alpha2/jobsets")

    def _make_credentials(self):
        kubeadm = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
        node = {"name": self.box.name, "criSocket": "unix:///run/containerd/containerd.sock"}
        endpoint = {"advertiseAddress": self.box.address, "bindPort": PORT}
        documents = [
            {**kubeadm, "kind": "InitConfiguration", "localAPIEndpoint": endpoint, "nodeRegistration": node},
            {
                **kubeadm,
                "kind": "ClusterConfiguration",
                "kubernetesVersion": "v1.34.3",  # or it asks the internet
                "certificatesDir": str(self.folder / "pki"),
                "encryptionAlgorithm": "ECDSA-P256",
                "apiServer": {"certSANs": ["127.0.0.1", "localhost"]},
            },
        ]
        self.box.write("kubeadm.yaml", yaml.safe_dump_all(documents))
        self.box.run(PROGRAMS / "kubeadm", *"init phase certs all --config kubeadm.yaml".split())
        self.box.write("tokens.csv", f"{self.admin_token},admin,admin,system:masters\n")
        admin = {"token": self.admin_token}
        self.write_kubeconfig(self.admin.name, admin)
        self.write_kubeconfig("components.conf", admin, server=f"https://{self.box.address}:{PORT}")

    def _start_api_server(self):
        self.box.serve("api-server", PROGRAMS / "kube-apiserver", *API_SERVER.split(), env={"GOGC": "300"})
        self.wait_for_object("/readyz")

    def _start_controller_manager(self):
        """Only after the resource definitions, which its garbage collector would take half a minute to notice."""
        self.box.serve("controller-manager", PROGRAMS / "kube-controller-manager", *CONTROLLER_MANAGER.split())
        self.wait_for_object("/api/v1/namespaces/default/serviceaccounts/default")
        edit = "/apis/rbac.authorization.k8s.io/v1/clusterroles/edit"
        self.box.wait_for(lambda: "trainjobs" in str(self.api("GET", edit)["rules"]), "roles to be aggregated")

    def request(self, method, path, body=None, content_type="application/json"):
        """One request as the administrator. Returns the response, with its body in `data`."""
        headers = {"Authorization": f"Bearer {self.admin_token}", "Content-Type": content_type}
        tls = ssl.create_default_context(cafile=self.authority)
        return self.box.http(PORT, method, path, None if body is None else json.dumps(body), headers, tls)

    def api(self, method, path, body=None, content_type=None):
        """As `request`, but it must succeed. Returns the JSON, or else the text. A PATCH is a merge patch."""
        usual = "application/merge-patch+json" if method == "PATCH" else "application/json"
        response = self.request(method, path, body, content_type or usual)
        assert response.status < 300, f"{method} {path}: {response.data[:3000]}"
        is_json = response.getheader("Content-Type") == "application/json"
        return json.loads(response.data) if is_json else response.data.decode(errors="replace")

    def apply(self, *manifests):
        for manifest in manifests:
            query = "fieldManager=bed&force=true&fieldValidation=Strict"
            self.api("PATCH", f"{path_of(manifest)}?{query}", manifest, "application/apply-patch+yaml")

    def wait_for_object(self, path, status=200):
        self.box.wait_for(lambda: self.request("GET", path).status == status, f"{status} from {path}")

    def kubectl(self, *words, kubeconfig=None, **options):
        return self.box.run(PROGRAMS / "kubectl", "--kubeconfig", kubeconfig or self.admin, *words, **options)

    def write_kubeconfig(self, name, user, namespace="default", server=None):
        authority = base64.b64encode(self.authority.read_bytes()).decode()
        cluster = {"server": server or self.server, "certificate-authority-data": authority}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "bed", "cluster": cluster}],
            "users": [{"name": "user", "user": user}],
            "contexts": [{"name": "bed", "context": {"cluster": "bed", "user": "user", "namespace": namespace}}],
            "current-context": "bed",
        }
        return self.box.write(name, yaml.safe_dump(kubeconfig))

    @property
    def prefix(self):
        """Before a command, puts it on the cluster's network, like a laptop. It remains the same process."""
        return ["nsenter", "-n", "-t", str(self.box.pid)]

    def enter(self, rocready, kubeconfig=None):
        """From now on the program reaches this cluster, by default as its administrator."""
        rocready.prefix = self.prefix
        rocready.env["KUBECONFIG"] = str(kubeconfig or self.admin)

    def tenant(self, name=None):
        return Tenant(self, name or f"team-{uuid.uuid4().hex[:6]}").create()

    @contextlib.contextmanager
    def api_server_down(self):
        """Kills the API server, and starts it again afterwards."""
        if not self._boxes:
            pytest.skip("the cluster belongs to another process")
        self.box.stop("api-server")
        try:
            yield
        finally:
            self._start_api_server()

    @contextlib.contextmanager
    def fake_node(self, name, resources=None, labels=GPU_LABELS, ready=True, **spec):
        """Meanwhile there is a Node with no kubelet, by default of eight GPUs. `spec` is for taints and the like."""
        capacity = {"cpu": "128", "memory": "1Ti", "pods": "500", "ephemeral-storage": "1Ti"}
        capacity |= {"amd.com/gpu": "8"} if resources is None else resources
        conditions = [{"type": "Ready", "status": str(ready)}]
        node = {
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}},
            "spec": spec,
            "status": {"capacity": capacity, "allocatable": capacity, "conditions": conditions},
        }
        self.api("POST", "/api/v1/nodes", node)
        try:
            yield name
        finally:
            for pod in self.api("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={name}")["items"]:
                self.request("DELETE", path_of({**pod, "apiVersion": "v1", "kind": "Pod"}) + "?gracePeriodSeconds=0")
            self.api("DELETE", f"/api/v1/nodes/{name}")

    def use_trainer(self, version):
        """Changes to the resource definitions and stock runtime of one of TRAINER_VERSIONS, or with None, to none."""
        self.request("DELETE", f"{TRAINER}/clustertrainingruntimes/torch-distributed")
        if not version:
            for plural in TRAINER_PLURALS:
                self.request("DELETE", f"{DEFINITIONS}/{plural}.trainer.kubeflow.org")
            for path in (TRAINER, f"/openapi/v3{TRAINER}"):
                self.wait_for_object(path, 404)
            return self._publish_version(None)

        definitions, runtime = trainer_files(version)
        mark = f" ({uuid.uuid4()})"  # shows when the server has taken the change in
        for file in definitions:
            (definition,) = read_manifests(file)
            definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] += mark
            self.apply(definition)

        def published():
            return self.request("GET", f"/openapi/v3{TRAINER}").data.count(mark.encode()) == len(definitions)

        self.box.wait_for(published, "the new schemas")
        for plural in TRAINER_PLURALS:
            self.wait_for_object(f"{TRAINER}/{plural}")
        self.apply(*read_manifests(runtime))
        return self._publish_version(version if version >= "v2.2" else None)

    def _publish_version(self, version):
        metadata = {"name": "kubeflow-trainer-public", "namespace": "kubeflow-system"}
        public = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        if not version:
            self.request("DELETE", path_of(public))
            return
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": metadata["namespace"]}})
        self.apply({**public, "data": {"kubeflow_trainer_version": version}})
        for file in CONTROLLERS.glob("trainer-manifests/rbac/public_configmap_*.yaml"):
            self.apply(*({**manifest, "metadata": metadata} for manifest in read_manifests(file)))
