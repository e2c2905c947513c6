"""The API server's JSON, cut down to the fields that are read. Decoding skips the rest."""

from datetime import datetime

import msgspec


class _Object(msgspec.Struct, rename="camel", gc=False):
    pass


class OwnerReference(_Object):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool = False


class Metadata(_Object):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[OwnerReference] = []
    next_page: str = msgspec.field(default="", name="continue")


class Resources(_Object):
    limits: dict[str, str | float] = {}


class ContainerSpec(_Object):
    name: str = ""
    image: str = ""
    resources: Resources | None = None


class ResourceClaim(_Object):
    name: str = ""


class PodSpec(_Object):
    containers: list[ContainerSpec] | None = None
    init_containers: list[ContainerSpec] = []
    ephemeral_containers: list[ContainerSpec] = []
    resource_claims: list[ResourceClaim] = []


class Termination(_Object):
    container_id: str = msgspec.field(default="", name="containerID")


class ContainerState(_Object):
    terminated: Termination | None = None


class ContainerStatus(_Object):
    name: str = ""
    container_id: str = msgspec.field(default="", name="containerID")
    state: ContainerState | None = None
    last_state: ContainerState | None = None


class PodStatus(_Object):
    phase: str = ""
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []
    ephemeral_container_statuses: list[ContainerStatus] = []


class PodObject(_Object):
    metadata: Metadata
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


class PodList(_Object):
    metadata: Metadata
    items: list[PodObject] | None = None


class Event(_Object):
    type: str
    object: msgspec.Raw


class Failure(_Object):
    code: int = 0
    message: str = ""
