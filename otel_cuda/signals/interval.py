"""What happened on a node between two readings."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from otel_cuda.cuda.functions import Direction, SyncKind
from otel_cuda.identity.resource import Attributes
from otel_cuda.identity.workload import Workload
from otel_cuda.signals.caller import Caller
from otel_cuda.signals.histogram import DURATIONS, SIZES, Histogram
from otel_cuda.signals.waits import Wait


def _durations() -> Histogram:
    return Histogram(DURATIONS)


def _sizes() -> Histogram:
    return Histogram(SIZES)


@dataclass(frozen=True, slots=True)
class OngoingWait:
    function: str
    pid: int
    tid: int
    kernel: str | None
    blocked_ns: int


@dataclass(slots=True)
class Activity:
    """What one workload did with one GPU."""

    grid_sizes: Histogram = field(default_factory=_sizes)
    block_sizes: Histogram = field(default_factory=_sizes)
    shapeless_launches: int = 0
    """By deprecated calls, whose arguments do not give both sizes."""
    launch_durations: Histogram = field(default_factory=_durations)
    graph_launches: int = 0
    estimated_launches: int = 0
    """Of the kernel and graph launches, those that no probe saw."""
    kernels: Counter[str] = field(default_factory=Counter)
    graph_kernels: Counter[str] = field(default_factory=Counter)
    callers: dict[int, Caller] = field(default_factory=dict)
    """By process id."""
    waits: defaultdict[SyncKind, Histogram] = field(default_factory=lambda: defaultdict(_durations))
    ongoing_waits: list[OngoingWait] = field(default_factory=list)
    blocked_ns: int = 0
    """Summed over threads."""
    busy_ns: int = 0
    """With at least one thread waiting."""
    copies: defaultdict[Direction, Histogram] = field(default_factory=lambda: defaultdict(_sizes))
    allocated_bytes: int = 0
    held_bytes: int | None = None
    """At the end of the interval."""
    preexisting_bytes: int | None = None
    """Held beyond that, by processes that are older than the probes."""
    holds_unknown_bytes: bool = False
    """Such a process is here, and NVML does not say what it holds."""
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By error name and function."""
    contention: int | None = None
    findings: list[tuple[str, str | None]] = field(default_factory=list)
    """The type and confidence of those that are open, or that opened as the workload ended."""

    @property
    def oldest_wait(self) -> OngoingWait | None:
        return max(self.ongoing_waits, key=lambda wait: wait.blocked_ns, default=None)

    @property
    def kernel_launches(self) -> int:
        return self.grid_sizes.count + self.shapeless_launches

    @property
    def launches(self) -> int:
        return self.kernel_launches + self.graph_launches


@dataclass(slots=True)
class WorkloadInterval:
    workload: Workload
    resource: Attributes
    start_ns: int
    """On the wall clock. In a workload's first interval, the time of its first call."""
    duration_ns: int
    gpus: defaultdict[str | None, Activity] = field(default_factory=lambda: defaultdict(Activity))
    """By `hw.id`, or under None where the GPU is unknown."""
    exported_spans: int = 0
    exemplars: list[Wait] = field(default_factory=list)
    """Slow waits among those whose spans were delivered."""
    dropped_spans: Counter[str] = field(default_factory=Counter)
    parent_lookups: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By outcome and source."""
    cpu_wait_ns: int = 0
    throttled_ns: int | None = None
    cpu_limit: float | None = None
    launch_coverage: float = 1.0
    """The share of the time in which launches were probed, in its least probed process."""
    launch_detail_shed: bool = False
    security_findings: list[tuple[str | None, str, str]] = field(default_factory=list)
    """The GPU, type and confidence of those that are open at the end of the interval."""
    findings_only: bool = False
    """It says nothing else, because the workload has ended or opted out."""
    last: bool = False
    """The workload has ended, and nothing more will be said of it."""

    @property
    def instance(self) -> str:
        return str(self.resource["service.instance.id"])


@dataclass(slots=True)
class Interval:
    end_ns: int
    workloads: list[WorkloadInterval]
    losses: Counter[str]
    map_fill: dict[str, float]


def demand(launches: int, duration_ns: int) -> float:
    """Launches per second."""
    return launches * 1e9 / duration_ns


def back_pressure(busy_ns: int, duration_ns: int) -> float:
    """The share of the time in which at least one thread waited for the GPU."""
    return min(busy_ns / duration_ns, 1.0)
