"""What the ephemeral container is."""

import secrets
from typing import Any
from urllib.parse import quote

from otel_cuda.debug.pod import Pod, Target
from otel_cuda.identity.pods.pod import owner_attributes, split_image

CAPABILITIES = ("DAC_READ_SEARCH", "SYS_ADMIN", "SYS_PTRACE")
_PREFIX = "otel-cuda-"
_EXPORTS = 30


def new_name() -> str:
    """An ephemeral container stays in its pod's spec for good, so each needs a new name."""
    return f"{_PREFIX}{secrets.token_hex(3)}"


def _tracers_under_its_limit(pod: Pod) -> int:
    """The new one and those that have not ended, or 0 if the pod has no memory limit."""
    names = (each.name for each in pod.spec.ephemeral_containers if each.name.startswith(_PREFIX))
    running = sum(pod.status_of(name).state.terminated is None for name in names)
    return running + 1 if pod.has_memory_limit else 0


def ephemeral_container(
    name: str, target: Target, image: str, seconds: float, spans_per_second: int
) -> dict[str, Any]:
    metadata, node = target.pod.metadata, target.pod.spec.node_name
    resource = {
        "host.name": node,
        "k8s.node.name": node,
        "k8s.namespace.name": metadata.namespace,
        "k8s.pod.name": metadata.name,
        "k8s.pod.uid": metadata.uid,
        "k8s.container.name": target.container,
        # A policy selects by these too, and may be tried on the recording.
        "container.image.name": split_image(target.image)[0],
        **owner_attributes(metadata),
    }
    variables = {
        "OTEL_LOGS_EXPORTER": "console",
        "OTEL_METRICS_EXPORTER": "console",
        "OTEL_TRACES_EXPORTER": "console",
        "OTEL_METRIC_EXPORT_INTERVAL": max(1, round(seconds / _EXPORTS)) * 1000,
        "OTEL_BSP_SCHEDULE_DELAY": 1000,
        "OTEL_RESOURCE_ATTRIBUTES": ",".join(f"{k}={quote(v)}" for k, v in resource.items()),
        "OTEL_CUDA_EXPORT_KERNEL_LISTS": "true",
        "OTEL_CUDA_KUBERNETES": "off",
        "OTEL_CUDA_MAX_SPANS_PER_SECOND": spans_per_second,
    }
    arguments = (target.container_id, seconds, _tracers_under_its_limit(target.pod))
    return {
        "name": name,
        "image": image,
        "targetContainerName": target.container,
        "command": ["python", "-m", "otel_cuda.debug.tracer", *map(str, arguments)],
        "env": [{"name": key, "value": str(value)} for key, value in variables.items()],
        # Each field is spelled out, as it would otherwise be inherited from the pod.
        "securityContext": {
            "runAsUser": 0,
            "runAsNonRoot": False,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"], "add": list(CAPABILITIES)},
            "seccompProfile": {"type": "RuntimeDefault"},
            "appArmorProfile": {"type": "Unconfined"},
        },
    }
