"""Pods on a node of their own, with the test in the kubelet's place."""

import secrets

from tests.attribution.containers import new_container_id


def controlled_by(kind, name):
    group = {"Job": "batch/v1", "Node": "v1"}.get(kind, "apps/v1")
    owner = {"apiVersion": group, "kind": kind, "name": name, "uid": "1", "controller": True}
    return {"ownerReferences": [owner]}


class Pod:
    def __init__(self, api, node_name, name, namespace, spec, metadata):
        self._api = api
        self.name = name = f"{name}-{secrets.token_hex(6)}"
        spec = {"containers": [{"name": "main", "image": "example.test/job:1.2"}], **spec}
        # Without a GPU of its own, a pod that launches kernels is a finding.
        first, *others = spec["containers"]
        spec["containers"] = [{"resources": {"limits": {"nvidia.com/gpu": "1"}}, **first}, *others]
        pods = f"/api/v1/namespaces/{namespace}/pods"
        body = {"metadata": {"name": name, **metadata}, "spec": {"nodeName": node_name, **spec}}
        self.uid = self.cgroup_uid = api.request("POST", pods, body)["metadata"]["uid"]
        self._path = f"{pods}/{name}"
        self.where = {"k8s.pod.name": name}

    def cgroup(self, container_id=None):
        return f"kubepods/burstable/pod{self.cgroup_uid}/{container_id or new_container_id()}"

    def patch(self, body, part=""):
        self._api.request("PATCH", self._path + part, body)

    def annotate(self, annotations):
        self.patch({"metadata": {"annotations": annotations}})

    def report(self, phase="Running", **statuses):
        self.patch({"status": {"phase": phase, **statuses}}, "/status")

    def delete(self):
        self._api.request("DELETE", f"{self._path}?gracePeriodSeconds=0")


def status(name, container_id, before=None):
    """`before` is the container's previous run."""
    last = {"terminated": {"exitCode": 1, "containerID": f"cri-o://{before}"}} if before else {}
    return {
        "name": name,
        "containerID": f"containerd://{container_id}",
        "image": "sha256:0",
        "imageID": "",
        "ready": True,
        "restartCount": int(bool(before)),
        "lastState": last,
    }


class KubernetesNode:
    def __init__(self, api):
        self._api = api
        self.name = f"node-{secrets.token_hex(4)}"
        self.environment = {
            "OTEL_CUDA_KUBERNETES": "auto",
            "OTEL_CUDA_KUBECONFIG": api.kubeconfig(),
            "OTEL_CUDA_NODE_NAME": self.name,
        }

    def pod(self, name="job", namespace="default", spec=None, **metadata):
        return Pod(self._api, self.name, name, namespace, spec or {}, metadata)
