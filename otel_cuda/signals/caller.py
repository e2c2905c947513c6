"""One process's part in what a workload did with a GPU."""

from collections import Counter
from dataclasses import dataclass, field

from otel_cuda.identity.directory import UNKNOWN_KERNEL
from otel_cuda.probes import abi

Shape = tuple[int, int, int]
"""A kernel's handle, its block size and its grid's bucket. Handles differ where names are lost."""


@dataclass(slots=True)
class Caller:
    pid: int
    """0 where it is unknown."""
    executable: str
    kernels: Counter[str] = field(default_factory=Counter)
    shapes: Counter[Shape] = field(default_factory=Counter)
    captured: set[str] = field(default_factory=set)
    """Kernels that it put into a graph."""
    in_graphs: Counter[str] = field(default_factory=Counter)
    """The part of `kernels` that graphs ran."""
    opaque_graph_launches: float = 0
    """Of graphs whose kernels are not known. The others' are in `kernels`."""
    held_bytes: int = 0
    blocked_ns: float = 0
    to_host_bytes: float = 0
    copied_bytes: float = 0
    """In any direction."""

    @property
    def launches(self) -> float:
        """Kernels, with a graph as one where no more is known of it."""
        return self.kernels.total() + self.opaque_graph_launches

    @property
    def names(self) -> list[str]:
        return [*self.kernels, *sorted(self.captured - self.kernels.keys())]

    def bare(self) -> "Caller":
        """Only who it is, to be kept."""
        return Caller(self.pid, self.executable)

    def add_count(self, key: abi.CountKey, increase: abi.Count) -> None:
        match key.metric:
            case abi.Metric.GRAPH_LAUNCHES if not key.variant:
                self.opaque_graph_launches += increase.events
            case abi.Metric.UNLISTED_LAUNCHES:
                self.kernels[UNKNOWN_KERNEL] += increase.events
            case abi.Metric.COPY_SIZE:
                self.copied_bytes += increase.sum
                if key.variant == abi.Direction.DEVICE_TO_HOST:
                    self.to_host_bytes += increase.sum

    def add_launches(self, name: str, key: abi.KernelKey, launches: int) -> None:
        self.kernels[name] += launches
        if key.origin == abi.Origin.RUN_BY_GRAPH:
            self.in_graphs[name] += launches
        if key.block_size:
            self.shapes[key.handle, key.block_size, key.grid_bucket] += launches
