"""A namespace, and a user who has rights in it alone: those of an editor on the Kubeflow platform."""

import base64
import json
import shlex

import yaml
from harness import PEERS

from beds.registry import PASSWORD, PRIVATE, USERNAME

RBAC = {"apiVersion": "rbac.authorization.k8s.io/v1"}
READ = ["get", "list", "watch"]


def rule(resources, verbs, group="trainer.kubeflow.org"):
    return {"apiGroups": [group], "resources": resources, "verbs": verbs}


def binding(name, role, subjects, namespace=None):
    return {
        **RBAC,
        "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
        "metadata": {"name": name, **({"namespace": namespace} if namespace else {})},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": subjects,
    }


ROLES = (
    {
        **RBAC,
        "kind": "ClusterRole",
        "metadata": {"name": "trainer-edit", "labels": {"rbac.authorization.k8s.io/aggregate-to-edit": "true"}},
        "rules": [rule(["trainingruntimes"], READ), rule(["trainjobs"], [*READ, "create", "patch", "delete"])],
    },
    {
        **RBAC,
        "kind": "ClusterRole",
        "metadata": {"name": "view-cluster-runtimes"},
        "rules": [rule(["clustertrainingruntimes"], READ)],
    },
    binding("view-cluster-runtimes", "view-cluster-runtimes", [{"kind": "Group", "name": "system:authenticated"}]),
)


class Tenant:
    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name  # of the namespace, and of the user in the certificate
        self.path = f"/api/v1/namespaces/{name}"
        self.subjects = [{"kind": "User", "name": name}, {"kind": "ServiceAccount", "name": "user", "namespace": name}]

    def create(self):
        self.cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}})
        self.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "user"}})
        self.cluster.apply(binding("edit", "edit", self.subjects, self.name))
        for made in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
            self.cluster.wait_for_object(f"{self.path}/{made}")
        self.wait_for_right("create", "secrets")
        return self

    def apply(self, *manifests):
        """Applies objects in the namespace, as the administrator."""
        self.cluster.apply(*({**one, "metadata": {**one["metadata"], "namespace": self.name}} for one in manifests))

    def list(self, plural, api="/api/v1"):
        return self.cluster.api("GET", f"{api}/namespaces/{self.name}/{plural}")["items"]

    def wait_for_right(self, verb, resource, group=""):
        """A change of roles takes a moment to reach the authoriser."""
        attributes = {"namespace": self.name, "verb": verb, "resource": resource, "group": group}
        review = {"spec": {"user": self.name, "groups": ["system:authenticated"], "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        self.cluster.box.wait_for(
            lambda: self.cluster.api("POST", path, review)["status"]["allowed"], f"{verb} on {resource}"
        )

    def grant(self, resources, verbs=READ, group=""):
        """Gives the user more rights, in the whole cluster."""
        name = f"{self.name}-{verbs[0]}-{resources[0]}"
        role = {**RBAC, "kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule(resources, verbs, group)]}
        self.cluster.apply(role, binding(name, name, self.subjects))
        self.wait_for_right(verbs[0], resources[0], group)

    def token(self):
        request = {"spec": {"expirationSeconds": 86400}}
        return self.cluster.api("POST", f"{self.path}/serviceaccounts/user/token", request)["status"]["token"]

    def certificate(self):
        """The user's part of a kubeconfig, with a certificate and its key."""
        words = f"kubeconfig user --config kubeadm.yaml --client-name {self.name}".split()
        kubeconfig = yaml.safe_load(self.cluster.box.run(PEERS / "kubernetes/bin/kubeadm", *words).stdout)
        return kubeconfig["users"][0]["user"]

    def plugin(self):
        """The user's part of a kubeconfig, with a program that prints a token."""
        version = {"apiVersion": "client.authentication.k8s.io/v1"}
        credential = json.dumps({**version, "kind": "ExecCredential", "status": {"token": self.token()}})
        program = self.cluster.box.write(f"users/{self.name}.sh", f"#!/bin/sh\necho {shlex.quote(credential)}\n")
        program.chmod(0o755)
        return {"exec": {**version, "command": str(program), "interactiveMode": "Never"}}

    def kubeconfig(self, form="token"):
        user = {"token": lambda: {"token": self.token()}, "certificate": self.certificate, "exec": self.plugin}[form]()
        return self.cluster.write_kubeconfig(f"users/{self.name}-{form}.conf", user, self.name)

    def enter(self, rocready, form="token"):
        """From now on the program reaches the cluster as this user."""
        self.cluster.enter(rocready, self.kubeconfig(form))

    def claim(self, name):
        """Makes a PVC that all nodes can write. Returns the folder that holds its files."""
        folder = self.cluster.folder / "volumes" / f"{self.name}-{name}"
        folder.mkdir(parents=True)
        folder.chmod(0o777)
        size, shared = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = {**shared, "capacity": size, "hostPath": {"path": str(folder)}}
        claim = {**shared, "resources": {"requests": size}, "volumeName": folder.name}
        self.cluster.api("POST", "/api/v1/persistentvolumes", {"metadata": {"name": folder.name}, "spec": volume})
        claims = f"{self.path}/persistentvolumeclaims"
        self.cluster.api("POST", claims, {"metadata": {"name": name}, "spec": claim})
        self.cluster.box.wait_for(
            lambda: self.cluster.api("GET", f"{claims}/{name}")["status"]["phase"] == "Bound", "the claim to be bound"
        )
        return folder

    def pull_secret(self, name):
        """Makes a Secret with the private registry's password."""
        logins = {"auths": {PRIVATE: {"auth": base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()}}}
        secret = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": json.dumps(logins)}}
        self.cluster.api("POST", f"{self.path}/secrets", {"metadata": {"name": name}, **secret})
        return name

    def remove(self):
        """Frees the GPUs at once. The rest goes in its own time."""
        self.cluster.api("DELETE", self.path)
        self.cluster.request("DELETE", f"{self.path}/pods?gracePeriodSeconds=0")
