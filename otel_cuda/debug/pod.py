"""The parts of a pod that matter here, and which of its containers can be traced."""

from dataclasses import dataclass

import msgspec
from msgspec import field

from otel_cuda.errors import UserError
from otel_cuda.identity.pods.objects import Metadata
from otel_cuda.identity.pods.pod import OPT_OUT_ANNOTATION
from otel_cuda.text import inert

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class _Object(msgspec.Struct, rename="camel"):
    pass


class Cause(_Object):
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class State(_Object):
    waiting: Cause | None = None
    running: Cause | None = None
    terminated: Cause | None = None


class ContainerStatus(_Object):
    name: str
    state: State = field(default_factory=State)
    container_id: str = field(default="", name="containerID")


class Resources(_Object):
    limits: dict[str, str] = field(default_factory=dict)


class Container(_Object):
    name: str
    image: str = ""
    resources: Resources = field(default_factory=Resources)


class Spec(_Object):
    containers: list[Container]
    init_containers: list[Container] = field(default_factory=list)
    ephemeral_containers: list[Container] = field(default_factory=list)
    resources: Resources = field(default_factory=Resources)
    node_name: str = ""
    host_users: bool = True


class Status(_Object):
    phase: str = ""
    container_statuses: list[ContainerStatus] = field(default_factory=list)
    init_container_statuses: list[ContainerStatus] = field(default_factory=list)
    ephemeral_container_statuses: list[ContainerStatus] = field(default_factory=list)


class Pod(_Object):
    metadata: Metadata
    spec: Spec
    status: Status = field(default_factory=Status)

    @property
    def has_memory_limit(self) -> bool:
        """The kubelet leaves a pod unlimited if any one of its containers is."""
        containers = (*self.spec.containers, *self.spec.init_containers)
        limited = ("memory" in container.resources.limits for container in containers)
        return "memory" in self.spec.resources.limits or all(limited)

    def status_of(self, container: str) -> ContainerStatus:
        statuses = (
            *self.status.container_statuses,
            *self.status.init_container_statuses,
            *self.status.ephemeral_container_statuses,
        )
        return next((s for s in statuses if s.name == container), ContainerStatus(container))


@dataclass(frozen=True)
class Target:
    pod: Pod
    container: str
    container_id: str

    @property
    def image(self) -> str:
        containers = (*self.pod.spec.containers, *self.pod.spec.init_containers)
        return next(each.image for each in containers if each.name == self.container)

    def __str__(self) -> str:
        return inert(f"{self.pod.metadata.namespace}/{self.pod.metadata.name}/{self.container}")


def choose_target(pod: Pod, wanted: str | None) -> Target:
    label = inert(pod.metadata.name)
    names = [container.name for container in (*pod.spec.containers, *pod.spec.init_containers)]
    name = wanted or _default_container(pod)
    if name not in names:
        raise UserError(
            f'Pod {label} has no container "{inert(name)}". '
            f"Give -c one of: {inert(', '.join(names), 1000)}."
        )
    if pod.metadata.annotations.get(OPT_OUT_ANNOTATION, "").strip().lower() == "false":
        raise UserError(
            f"Pod {label} has opted out of tracing. If its owners agree, remove its "
            f"{OPT_OUT_ANNOTATION} annotation."
        )
    if not pod.spec.host_users:
        raise UserError(
            f"Pod {label} has hostUsers: false, and eBPF cannot be used from a user namespace. "
            "Trace it with the DaemonSet instead."
        )
    status = pod.status_of(name)
    if status.state.running is None:
        cause = status.state.waiting or status.state.terminated or Cause(pod.status.phase)
        raise UserError(
            f"Container {inert(name)} of pod {label} is not running ({inert(cause.reason)}). "
            "Try again once it is."
        )
    return Target(pod, name, status.container_id.rpartition("/")[2])


def _default_container(pod: Pod) -> str:
    """The first that has a GPU, else the one that kubectl would choose."""
    for container in pod.spec.containers:
        limits = container.resources.limits.items()
        if any(name.startswith("nvidia.com/") and count != "0" for name, count in limits):
            return container.name
    names = [container.name for container in pod.spec.containers]
    marked = pod.metadata.annotations.get(_DEFAULT_CONTAINER, "")
    return marked if marked in names else names[0]
