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
    graph_launches: float = 0
    has_captured: bool = False
    """At any time. If not, what its graphs run is unknown."""
    blocked_ns: float = 0
    to_host_bytes: float = 0
    copied_bytes: float = 0
    """In any direction."""

    @property
    def launches(self) -> float:
        return self.kernels.total() + self.graph_launches

    @property
    def names(self) -> list[str]:
        return [*self.kernels, *sorted(self.captured - self.kernels.keys())]

    def bare(self) -> "Caller":
        """Only who it is, to be kept."""
        return Caller(self.pid, self.executable)

    def add_count(self, key: abi.CountKey, increase: abi.Count) -> None:
        match key.metric:
            case abi.Metric.GRAPH_LAUNCHES:
                self.graph_launches += increase.events
            case abi.Metric.UNLISTED_LAUNCHES:
                self.kernels[UNKNOWN_KERNEL] += increase.events
            case abi.Metric.UNLISTED_CAPTURES:
                self.captured.add(UNKNOWN_KERNEL)
            case abi.Metric.COPY_SIZE:
                self.copied_bytes += increase.sum
                if key.variant == abi.Direction.DEVICE_TO_HOST:
                    self.to_host_bytes += increase.sum

    def add_launches(self, name: str, key: abi.KernelKey, launches: int) -> None:
        self.kernels[name] += launches
        if key.has_shape:
            self.shapes[key.handle, key.block_size, key.grid_bucket] += launches
