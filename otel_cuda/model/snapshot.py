"""What happened on a node between two readings."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from otel_cuda.model.call_site import UNKNOWN_SITE, CallSite, FailedAllocation, Measure, Stack
from otel_cuda.model.caller import Caller
from otel_cuda.model.histogram import DURATIONS, SIZES, Histogram
from otel_cuda.model.job import Communicator, Exit, Quiet
from otel_cuda.model.resource import Attributes
from otel_cuda.model.subject import Subject
from otel_cuda.model.wait import Direction, SpanOutcomes, SyncKind

Failure = tuple[str, str]
"""The names of an error, and of the function that returned it."""


@dataclass(frozen=True, slots=True)
class OngoingWait:
    function: str
    pid: int
    tid: int
    kernel: str | None
    blocked_ns: int
    site: CallSite = UNKNOWN_SITE
    stack: Stack = ()


@dataclass(frozen=True, slots=True)
class Activity:
    """What one workload did with one GPU."""

    grid_sizes: Histogram = field(default_factory=lambda: Histogram(SIZES))
    block_sizes: Histogram = field(default_factory=lambda: Histogram(SIZES))
    launch_durations: Histogram = field(default_factory=lambda: Histogram(DURATIONS))
    kernel_launches: int = 0
    graph_launches: int = 0
    estimated_launches: int = 0
    """Of the kernel and graph launches, those that no probe saw."""
    estimated_waits: int = 0
    estimated_copies: int = 0
    kernels: Counter[str] = field(default_factory=Counter)
    graph_kernels: Counter[str] = field(default_factory=Counter)
    callers: tuple[Caller, ...] = ()
    waits: Mapping[SyncKind, Histogram] = field(default_factory=dict)
    oldest_wait: OngoingWait | None = None
    blocked_ns: int = 0
    """Summed over threads."""
    busy_ns: int = 0
    """With at least one thread waiting."""
    copies: Mapping[Direction, Histogram] = field(default_factory=dict)
    allocated_bytes: int = 0
    held_bytes: int | None = None
    """At the time of the reading."""
    preexisting_bytes: int | None = None
    """Held beyond that, by processes that are older than the probes."""
    holds_unknown_bytes: bool = False
    """Such a process is here, and NVML does not say what it holds."""
    errors: Counter[Failure] = field(default_factory=Counter)
    fatal_errors: Counter[Failure] = field(default_factory=Counter)
    """Those of which a process has died."""
    contention: int | None = None
    steps: int = 0
    """An estimate, and 0 where there is none."""
    sites: Mapping[Measure, Counter[CallSite]] = field(default_factory=dict)
    """Times are in nanoseconds."""
    input_stack: Stack = ()
    failed_allocation: FailedAllocation | None = None
    capacity_bytes: int = 0
    collectives: Counter[str] = field(default_factory=Counter)
    collective_bytes: Counter[str] = field(default_factory=Counter)
    communicators: tuple[Communicator, ...] = ()
    quiet: Quiet | None = None
    exit: Exit | None = None
    xids: Counter[int] = field(default_factory=Counter)
    clock_throttle: str | None = None
    pending_ns: int = 0
    sm_ns: int = 0
    """By NVML's samples."""

    @property
    def launches(self) -> int:
        return self.kernel_launches + self.graph_launches


@dataclass(frozen=True, slots=True)
class HostUsage:
    cpu_wait_ns: int = 0
    throttled_ns: int | None = None
    cpu_limit: float | None = None
    stored_bytes: int = 0
    """Written to files on a disk."""
    sent_bytes: int = 0
    """Given to sockets, pipes and files in memory."""


@dataclass(frozen=True, slots=True)
class WorkloadSnapshot:
    subject: Subject
    start_ns: int
    """On the wall clock. In a workload's first snapshot, the time of its first call."""
    duration_ns: int
    gpus: Mapping[str | None, Activity] = field(default_factory=dict)
    """By `hw.id`, or under None where the GPU is unknown."""
    host: HostUsage = HostUsage()
    spans: SpanOutcomes = field(default_factory=SpanOutcomes)
    parent_lookups: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By outcome and source."""
    launch_coverage: float = 1.0
    """The share of the time in which launches were probed, in its least probed process."""
    launch_detail_shed: bool = False
    probe_ns: Counter[str] = field(default_factory=Counter)
    """By family of probes."""
    has_ended: bool = False
    """Its processes have exited, or the operator's selection now leaves it out."""
    restarts_series: bool = False
    """Its subject is about to change, or the wall clock was set back."""

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns


@dataclass(frozen=True, slots=True)
class Snapshot:
    end_ns: int
    workloads: tuple[WorkloadSnapshot, ...]
    losses: Counter[str] = field(default_factory=Counter)
    map_fill: Mapping[str, float] = field(default_factory=dict)
    unopened: tuple[tuple[Attributes, int], ...] = ()
    """Pods that use none of their GPUs: each one's resource, and how many it has."""
