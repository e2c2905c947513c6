"""Adds up what the kernel's counters say of one workload on one GPU."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from otel_cuda.bpf import abi
from otel_cuda.identity.gpus.monitor import GpuHealth
from otel_cuda.identity.process import Process
from otel_cuda.libraries.nccl import operation
from otel_cuda.libraries.table import FUNCTIONS
from otel_cuda.model.call_site import CallSite, FailedAllocation, Measure, Stack
from otel_cuda.model.caller import UNKNOWN_KERNEL, Caller, Shape
from otel_cuda.model.histogram import DURATIONS, SIZES, Histogram
from otel_cuda.model.job import Communicator, Exit, Quiet
from otel_cuda.model.snapshot import Activity, Failure, OngoingWait
from otel_cuda.model.wait import Direction, SyncKind

_M = abi.Metric
# What the number of events and their sum stand for.
_MEASURES: dict[int, tuple[Measure | None, Measure | None]] = {
    abi.Measure.WAITS: (Measure.WAITS, Measure.WAIT_TIME),
    abi.Measure.ROWS: (Measure.WAITS_IN_ROWS, Measure.ROWS),
    abi.Measure.TO_HOST: (None, Measure.TO_HOST),
    abi.Measure.ALLOCATED: (None, Measure.ALLOCATED),
    abi.Measure.FREED: (None, None),
}


@dataclass
class ProcessTotals:
    """One process's part."""

    launched: Counter[str] = field(default_factory=Counter)
    in_graphs: Counter[str] = field(default_factory=Counter)
    captured: set[str] = field(default_factory=set)
    shapes: Counter[Shape] = field(default_factory=Counter)
    opaque_graph_launches: int = 0
    copied: Counter[Direction] = field(default_factory=Counter)
    blocked_ns: int = 0
    held_bytes: int | None = None

    def caller(self, process: Process) -> Caller:
        return Caller(
            process.pid,
            process.executable,
            self.launched + self.in_graphs,
            self.shapes,
            frozenset(self.captured),
            self.in_graphs,
            self.opaque_graph_launches,
            self.blocked_ns,
            self.copied[Direction.DEVICE_TO_HOST],
            self.copied.total(),
        )


class ActivityBuilder:
    def __init__(self) -> None:
        self.processes: defaultdict[Process, ProcessTotals] = defaultdict(ProcessTotals)
        self.ongoing_waits: list[OngoingWait] = []
        self.busy_ns = 0
        self.preexisting_bytes: int | None = None
        self.holds_unknown_bytes = False
        self.sites: defaultdict[Measure, Counter[CallSite]] = defaultdict(Counter)
        self.input_stack: Stack = ()
        self.failed_allocation: FailedAllocation | None = None
        self.capacity_bytes = 0
        self.communicators: list[Communicator] = []
        self.quiet: Quiet | None = None
        self.exit: Exit | None = None
        self._collectives, self._collective_bytes = Counter[str](), Counter[str]()
        self._histograms: dict[int, Histogram] = {
            _M.GRID_SIZE: Histogram(SIZES),
            _M.BLOCK_SIZE: Histogram(SIZES),
            _M.LAUNCH_DURATION: Histogram(DURATIONS),
        }
        self._waits: defaultdict[SyncKind, Histogram] = defaultdict(lambda: Histogram(DURATIONS))
        self._copies: defaultdict[Direction, Histogram] = defaultdict(lambda: Histogram(SIZES))
        self._failures: defaultdict[int, Counter[Failure]] = defaultdict(Counter)
        self._events: Counter[int] = Counter()
        self._sums: Counter[int] = Counter()

    def add_count(self, process: Process, key: abi.CountKey, increase: abi.Count) -> None:
        own = self.processes[process]
        self._events[key.metric] += increase.events
        self._sums[key.metric] += increase.sum
        match key.metric:
            case _M.GRID_SIZE | _M.BLOCK_SIZE | _M.LAUNCH_DURATION:
                self._histograms[key.metric].add(key.item, *increase)
            case _M.GRAPH_LAUNCHES if not key.variant:
                own.opaque_graph_launches += increase.events
            case _M.UNLISTED_LAUNCHES:
                own.launched[UNKNOWN_KERNEL] += increase.events
            case _M.SYNC_DURATION:
                self._waits[SyncKind[abi.SyncKind(key.variant).name]].add(key.item, *increase)
            case _M.COPY_SIZE:
                direction = Direction[abi.Direction(key.variant).name]
                self._copies[direction].add(key.item, *increase)
                own.copied[direction] += increase.sum
            case _M.COLLECTIVES:
                name = operation(FUNCTIONS[key.item].name)
                self._collectives[name] += increase.events
                self._collective_bytes[name] += increase.sum
            case _M.ERRORS | _M.FATAL_ERRORS:
                function, code = FUNCTIONS[key.item >> 16], key.item & 0xFFFF
                failure = function.error_name(code), function.name_in_errors
                self._failures[key.metric][failure] += increase.events

    def add_kernel(
        self, process: Process, name: str, key: abi.KernelKey, increase: abi.Count
    ) -> None:
        own = self.processes[process]
        if key.origin == abi.Origin.PUT_IN_GRAPH:
            own.captured.add(name)
            return
        (own.launched if key.origin == abi.Origin.LAUNCHED else own.in_graphs)[name] += (
            increase.events
        )
        if key.block_size:
            own.shapes[key.handle, key.block_size, key.grid_bucket] += increase.events
        if key.has_shape:
            self._histograms[_M.GRID_SIZE].add(key.grid_bucket, *increase)
            self._histograms[_M.BLOCK_SIZE].observe(key.block_size, increase.events)

    def add_site(self, site: CallSite, measure: int, increase: abi.Count) -> None:
        for name, amount in zip(_MEASURES[measure], increase, strict=True):
            if name:
                self.sites[name][site] += amount

    def build(
        self,
        duration_ns: int,
        contention: int | None,
        health: GpuHealth,
        steps: Callable[[Counter[str]], int],
    ) -> Activity:
        parts, grids = self.processes.values(), self._histograms[_M.GRID_SIZE]
        held = [part.held_bytes for part in parts if part.held_bytes is not None]
        kernels, graph_kernels = Counter[str](), Counter[str]()
        for part in parts:
            kernels.update(part.launched)
            graph_kernels.update(part.in_graphs)
        pids = {pid for process in self.processes for pid in (process.pid, process.kernel_pid)}
        return Activity(
            grid_sizes=grids,
            block_sizes=self._histograms[_M.BLOCK_SIZE],
            launch_durations=self._histograms[_M.LAUNCH_DURATION],
            kernel_launches=grids.count + self._events[_M.SHAPELESS_LAUNCHES],
            graph_launches=self._events[_M.GRAPH_LAUNCHES],
            estimated_launches=self._events[_M.ESTIMATED_LAUNCHES],
            estimated_waits=self._events[_M.ESTIMATED_WAITS],
            estimated_copies=self._events[_M.ESTIMATED_COPIES],
            kernels=kernels,
            graph_kernels=graph_kernels,
            callers=tuple(part.caller(process) for process, part in self.processes.items()),
            waits=dict(self._waits),
            oldest_wait=max(self.ongoing_waits, key=lambda wait: wait.blocked_ns, default=None),
            blocked_ns=sum(part.blocked_ns for part in parts),
            busy_ns=self.busy_ns
            + min(self._sums[_M.ESTIMATED_WAITS], max(duration_ns - self.busy_ns, 0)),
            copies=dict(self._copies),
            allocated_bytes=self._sums[_M.ALLOCATED],
            held_bytes=sum(held) if held else None,
            preexisting_bytes=self.preexisting_bytes,
            holds_unknown_bytes=self.holds_unknown_bytes,
            errors=self._failures[_M.ERRORS],
            fatal_errors=self._failures[_M.FATAL_ERRORS],
            contention=contention,
            steps=steps(kernels + graph_kernels),
            sites=dict(self.sites),
            input_stack=self.input_stack,
            failed_allocation=self.failed_allocation,
            capacity_bytes=self.capacity_bytes,
            collectives=self._collectives,
            collective_bytes=self._collective_bytes,
            communicators=tuple(self.communicators),
            quiet=self.quiet,
            exit=self.exit,
            xids=health.xids,
            clock_throttle=health.throttled,
            pending_ns=self._sums[_M.PENDING_TIME],
            sm_ns=round(1e9 * sum(health.sm_seconds.get(pid, 0) for pid in pids)),
        )
