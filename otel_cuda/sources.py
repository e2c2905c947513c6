"""From settings to the sources that say where a process runs, on which GPU, and what it may do."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from otel_cuda.config import Settings
from otel_cuda.errors import UserError
from otel_cuda.identity.gpus.sources import GpuSources
from otel_cuda.identity.pods.index import PodIndex
from otel_cuda.identity.pods.selection import Selection
from otel_cuda.policy.reloading import PolicyFile

if TYPE_CHECKING:
    from otel_cuda.identity.pods.api import PodApi

log = logging.getLogger(__name__)

_TOKEN = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")
NAME_THE_NODE = "Set OTEL_CUDA_NODE_NAME to this node's name: in a pod, from spec.nodeName."


def cluster_attributes(settings: Settings) -> dict[str, str]:
    attributes = {
        # A pod's own host name is the pod's.
        "host.name": settings.node_name if _is_in_pod() else None,
        "k8s.node.name": settings.node_name,
        "k8s.cluster.name": settings.cluster_name,
    }
    return {key: value for key, value in attributes.items() if value}


def pod_selection(settings: Settings) -> Selection:
    return Selection(
        settings.namespaces,
        settings.exclude_namespaces,
        settings.pod_selector,
        settings.exclude_pod_selector,
        opt_out_exempts=settings.opt_out_exempts or not settings.security,
    )


def policy_file(settings: Settings) -> PolicyFile | None:
    if settings.policy and not settings.security:
        raise UserError("A policy is given, but security is false. Remove one of the two.")
    file = PolicyFile(settings.policy) if settings.policy else None
    names_pods = file and any("namespace" in entry.selectors for entry in file.policy.entries)
    if names_pods and not (wants_pods(settings) and settings.node_name):
        log.warning(
            "The policy's entries with a namespace match nothing, as pods are not looked up. "
            "Set kubernetes to on, and node_name."
        )
    return file


def wants_pods(settings: Settings) -> bool:
    if settings.kubernetes == "auto":
        return bool(settings.kubeconfig) or (_is_in_pod() and os.access(_TOKEN, os.R_OK))
    return settings.kubernetes == "on"


def pod_api(settings: Settings) -> "PodApi | None":
    """None if pods are not to be looked up. Raises UserError if they are, and cannot be."""
    selects = pod_selection(settings) != Selection()
    if not wants_pods(settings):
        if selects:
            raise UserError(
                "Pods are selected by namespace or label, but Kubernetes is not in use. "
                "Set kubernetes to on, or remove the selection."
            )
        return None
    if not settings.node_name:
        if selects or settings.kubeconfig or settings.kubernetes == "on":
            raise UserError(f"Pods cannot be looked up without node_name. {NAME_THE_NODE}")
        return None

    from otel_cuda.identity.pods.api import ApiError, PodApi

    try:
        return PodApi(settings.node_name, settings.kubeconfig)
    except ApiError as error:
        raise UserError(str(error)) from None


def watch_pods(settings: Settings, *, whole_node: bool) -> PodIndex | None:
    if not (api := pod_api(settings)):
        if whole_node and wants_pods(settings):
            log.warning("Pods are known only by their ids. %s", NAME_THE_NODE)
        return None

    from otel_cuda.identity.pods.watch import PodWatch

    index = PodIndex()
    PodWatch(api, index, pod_selection(settings).label_keys).start()
    return index


def gpu_sources(settings: Settings) -> GpuSources:
    return GpuSources(
        use_nvml=settings.nvml,
        use_driver_files=settings.nvml or settings.host_driver,
        kubelet=settings.pod_resources_socket,
    )


def _is_in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))
