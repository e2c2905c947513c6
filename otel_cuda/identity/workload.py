"""A container or, outside containers, a process."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from otel_cuda.identity.pods.index import Placement
from otel_cuda.identity.process import Process
from otel_cuda.identity.resource import Attributes
from otel_cuda.probes.abi import OccupancyKey


@dataclass(eq=False)
class Workload:
    key: Hashable
    first: Process
    """Its id is also the workload's group in the kernel."""
    processes: dict[int, Process] = field(default_factory=dict)
    published: dict[str, str] = field(default_factory=dict)
    resource: Attributes | None = None
    placement: Placement | None = None
    occupancies: dict[str | None, OccupancyKey] = field(default_factory=dict)
    """By `hw.id`: the key that its processes share for their back pressure."""
    held_until: float | None = None
    """While it waits for its pod's metadata: the monotonic time at which it stops waiting."""
    excluded: bool = False
    opted_out: bool = False
    """Counted for the security rules, with nothing but their findings exported."""
    outdated: bool = False
    """Its series must begin again: its pod became known late, or the wall clock was set back."""

    @property
    def requested_gpu(self) -> bool | None:
        return self.placement.pod.requested_gpu if self.placement else None

    @property
    def silent(self) -> bool:
        """Excluded, with no series left to close."""
        return self.excluded and self.resource is None
