"""The unit of signal history. The agent, recordings and Prometheus all yield it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from otel_cuda.model.call_site import (
    SITE_METRICS,
    UNKNOWN_SITE,
    CallSite,
    FailedAllocation,
    Measure,
    Stack,
)
from otel_cuda.model.caller import Caller
from otel_cuda.model.job import Communicator, Exit, Quiet
from otel_cuda.model.snapshot import Activity, Failure, WorkloadSnapshot
from otel_cuda.model.subject import Subject
from otel_cuda.model.wait import Direction

Key = tuple[str, str | None]
"""A workload's instance and a GPU."""

Name = TypeVar("Name")

_KEPT_NAMES = 64
_SUMS = (
    *("seconds", "launches", "blocks", "waits", "waiting_seconds", "to_host_bytes"),
    *("to_host_copies", "to_device_bytes", "other_copied_bytes", "cpu_wait_seconds"),
    *(
        "throttled_seconds",
        "stored_bytes",
        "steps",
        "collectives",
        "sm_seconds",
        "pending_seconds",
        "probe_seconds",
    ),
)
_SUMS_BY_NAME = ("errors", "fatal_errors", "kernels", "xids")


class Stall(NamedTuple):
    """The oldest wait in progress."""

    seconds: float
    function: str
    kernel: str | None = None
    thread: int | None = None
    site: CallSite = UNKNOWN_SITE
    stack: Stack = ()


@dataclass(frozen=True, slots=True)
class Sample:
    """What one workload did with one GPU in the `seconds` up to `end`, a Unix time."""

    subject: Subject
    gpu: str | None
    end: float
    seconds: float
    launches: float = 0
    blocks: float = 0
    """Summed over the launches' grids."""
    waits: float = 0
    waiting_seconds: float = 0
    to_host_bytes: float = 0
    to_host_copies: float = 0
    to_device_bytes: float = 0
    other_copied_bytes: float = 0
    cpu_wait_seconds: float = 0
    throttled_seconds: float = 0
    contention: float = 0
    """0 where it is unknown."""
    held_bytes: float = 0
    holds_unknown_bytes: bool = False
    cpu_limit: float = 0
    """0 where there is none."""
    stall: Stall | None = None
    errors: Mapping[str, float] = field(default_factory=dict)
    kernels: Mapping[str, float] = field(default_factory=dict)
    fatal_errors: Mapping[Failure, float] = field(default_factory=dict)
    stored_bytes: float = 0
    sent_bytes: float | None = None
    """None in a history that has no such figure."""
    callers: Sequence[Caller] = ()
    steps: float = 0
    sites: Mapping[Measure, Mapping[CallSite, float]] = field(default_factory=dict)
    """Times are in seconds."""
    input_stack: Stack = ()
    failed_allocation: FailedAllocation | None = None
    capacity_bytes: float = 0
    collectives: float = 0
    communicators: tuple[Communicator, ...] = ()
    quiet: Quiet | None = None
    exit: Exit | None = None
    xids: Mapping[int, float] = field(default_factory=dict)
    clock_throttle: str | None = None
    sm_seconds: float = 0
    pending_seconds: float = 0
    probe_seconds: float = 0

    def at_sites(self, measure: Measure) -> Mapping[CallSite, float]:
        return self.sites.get(measure, {})

    @property
    def key(self) -> Key:
        return self.subject.instance, self.gpu

    @property
    def start(self) -> float:
        return self.end - self.seconds

    @property
    def demand(self) -> float:
        return self.launches / self.seconds

    @property
    def back_pressure(self) -> float:
        return min(self.waiting_seconds / self.seconds, 1.0)

    @property
    def to_host_rate(self) -> float:
        return self.to_host_bytes / self.seconds

    @property
    def to_device_rate(self) -> float:
        return self.to_device_bytes / self.seconds

    @property
    def error_count(self) -> float:
        return sum(self.errors.values())

    @property
    def cpu_denied(self) -> float:
        """Seconds without a CPU per second. Throttled threads also count as queued."""
        return max(self.cpu_wait_seconds, self.throttled_seconds) / self.seconds

    @property
    def gave_work(self) -> bool:
        copied = self.to_host_bytes or self.to_device_bytes or self.other_copied_bytes
        return bool(self.launches or copied)

    def per_launch(self, amount: float) -> float:
        return amount / self.launches if self.launches else 0.0


def combined(samples: Sequence[Sample]) -> Sample:
    """Consecutive samples as one. Levels are the last one's, and contention is the mean."""
    last = samples[-1]
    if len(samples) == 1:
        return last
    sums: dict[str, Any] = {name: sum(getattr(s, name) for s in samples) for name in _SUMS}
    sums |= {name: _sum_by_name([getattr(s, name) for s in samples]) for name in _SUMS_BY_NAME}
    return replace(
        last,
        **sums,
        contention=sum(s.contention * s.seconds for s in samples) / sums["seconds"],
        sent_bytes=None if last.sent_bytes is None else sum(s.sent_bytes or 0 for s in samples),
        callers=(),
        sites={
            measure: last.at_sites(measure)
            if measure is Measure.HELD
            else _sum_by_name([s.at_sites(measure) for s in samples])
            for measure in {measure for s in samples for measure in s.sites}
        },
        input_stack=next((s.input_stack for s in reversed(samples) if s.input_stack), ()),
        failed_allocation=next(
            filter(None, (s.failed_allocation for s in reversed(samples))), None
        ),
        capacity_bytes=max(s.capacity_bytes for s in samples),
    )


def joined(first: Sample, second: Sample) -> Sample:
    """The same for two short ones, keeping each process's part."""
    callers = {caller.pid: caller for caller in first.callers}
    for caller in second.callers:
        callers[caller.pid] = callers[caller.pid] + caller if caller.pid in callers else caller
    return replace(combined([first, second]), callers=tuple(callers.values()))


def largest(counts: Mapping[Name, float], limit: int) -> list[tuple[Name, float]]:
    return sorted(counts.items(), key=lambda item: -item[1])[:limit]


def _sum_by_name(parts: Sequence[Mapping[Name, float]]) -> Mapping[Name, float]:
    total = dict(parts[0])
    for part in parts[1:]:
        for name, count in part.items():
            total[name] = total.get(name, 0) + count
    return dict(largest(total, _KEPT_NAMES)) if len(total) > 2 * _KEPT_NAMES else total


def samples_of(workload: WorkloadSnapshot) -> Iterator[Sample]:
    host = workload.host
    for gpu, activity in workload.gpus.items():
        copied = Counter({direction: sizes.total for direction, sizes in activity.copies.items()})
        to_host = activity.copies.get(Direction.DEVICE_TO_HOST)
        errors: Counter[str] = Counter()
        for (error, _), count in activity.errors.items():
            errors[error] += count
        yield Sample(
            workload.subject,
            gpu,
            end=workload.end_ns / 1e9,
            seconds=workload.duration_ns / 1e9,
            launches=activity.launches,
            blocks=activity.grid_sizes.total,
            waits=sum(durations.count for durations in activity.waits.values()),
            waiting_seconds=activity.busy_ns / 1e9,
            to_host_bytes=copied.pop(Direction.DEVICE_TO_HOST, 0),
            to_host_copies=to_host.count if to_host else 0,
            to_device_bytes=copied.pop(Direction.HOST_TO_DEVICE, 0),
            other_copied_bytes=copied.total(),
            cpu_wait_seconds=host.cpu_wait_ns / 1e9,
            throttled_seconds=(host.throttled_ns or 0) / 1e9,
            contention=activity.contention or 0,
            held_bytes=(activity.held_bytes or 0) + (activity.preexisting_bytes or 0),
            holds_unknown_bytes=activity.holds_unknown_bytes,
            cpu_limit=host.cpu_limit or 0,
            stall=_stall(activity),
            errors=errors,
            kernels=activity.kernels + activity.graph_kernels,
            fatal_errors=activity.fatal_errors,
            stored_bytes=host.stored_bytes,
            sent_bytes=host.sent_bytes,
            callers=activity.callers,
            steps=activity.steps,
            sites={
                measure: {site: SITE_METRICS[measure].exported(n) for site, n in amounts.items()}
                for measure, amounts in activity.sites.items()
            },
            input_stack=activity.input_stack,
            failed_allocation=activity.failed_allocation,
            capacity_bytes=activity.capacity_bytes,
            collectives=activity.collectives.total(),
            communicators=activity.communicators,
            quiet=activity.quiet,
            exit=activity.exit,
            xids=activity.xids,
            clock_throttle=activity.clock_throttle,
            pending_seconds=activity.pending_ns / 1e9,
            probe_seconds=workload.probe_ns.total() / 1e9,
            sm_seconds=activity.sm_ns / 1e9,
        )


def _stall(activity: Activity) -> Stall | None:
    if not (wait := activity.oldest_wait):
        return None
    return Stall(wait.blocked_ns / 1e9, wait.function, wait.kernel, wait.tid, wait.site, wait.stack)
