"""The unit of signal history. The agent, recordings and Prometheus all yield it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cuda.cuda.functions import Direction
from otel_cuda.signals.interval import Activity, WorkloadInterval
from otel_cuda.signals.subject import Subject

Key = tuple[str, str | None]
"""A workload's instance and a GPU."""

_KEPT_NAMES = 64


class Stall(NamedTuple):
    """The oldest wait in progress."""

    seconds: float
    function: str
    kernel: str | None = None
    thread: int | None = None


@dataclass(slots=True)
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
    whole = Sample(last.subject, last.gpu, last.end, 0)
    whole.held_bytes, whole.cpu_limit, whole.stall = last.held_bytes, last.cpu_limit, last.stall
    whole.holds_unknown_bytes = last.holds_unknown_bytes
    for sample in samples:
        whole.seconds += sample.seconds
        whole.launches += sample.launches
        whole.blocks += sample.blocks
        whole.waits += sample.waits
        whole.waiting_seconds += sample.waiting_seconds
        whole.to_host_bytes += sample.to_host_bytes
        whole.to_host_copies += sample.to_host_copies
        whole.to_device_bytes += sample.to_device_bytes
        whole.other_copied_bytes += sample.other_copied_bytes
        whole.cpu_wait_seconds += sample.cpu_wait_seconds
        whole.throttled_seconds += sample.throttled_seconds
        whole.contention += sample.contention * sample.seconds
        whole.errors = _sum_by_name(whole.errors, sample.errors)
        whole.kernels = _sum_by_name(whole.kernels, sample.kernels)
    whole.contention /= whole.seconds
    return whole


def largest(counts: Mapping[str, float], limit: int) -> list[tuple[str, float]]:
    return sorted(counts.items(), key=lambda item: -item[1])[:limit]


def _sum_by_name(first: Mapping[str, float], second: Mapping[str, float]) -> Mapping[str, float]:
    if not first or not second:
        return first or second
    total = dict(first)
    for name, count in second.items():
        total[name] = total.get(name, 0) + count
    return dict(largest(total, _KEPT_NAMES)) if len(total) > 2 * _KEPT_NAMES else total


def samples_of(interval: WorkloadInterval, subject: Subject) -> Iterator[Sample]:
    for gpu, activity in interval.gpus.items():
        copied = Counter({direction: sizes.total for direction, sizes in activity.copies.items()})
        to_host = activity.copies.get(Direction.DEVICE_TO_HOST)
        errors: Counter[str] = Counter()
        for (error, _), count in activity.errors.items():
            errors[error] += count
        yield Sample(
            subject,
            gpu,
            end=(interval.start_ns + interval.duration_ns) / 1e9,
            seconds=interval.duration_ns / 1e9,
            launches=activity.launches,
            blocks=activity.grid_sizes.total,
            waits=sum(durations.count for durations in activity.waits.values()),
            waiting_seconds=activity.busy_ns / 1e9,
            to_host_bytes=copied.pop(Direction.DEVICE_TO_HOST, 0),
            to_host_copies=to_host.count if to_host else 0,
            to_device_bytes=copied.pop(Direction.HOST_TO_DEVICE, 0),
            other_copied_bytes=copied.total(),
            cpu_wait_seconds=interval.cpu_wait_ns / 1e9,
            throttled_seconds=(interval.throttled_ns or 0) / 1e9,
            contention=activity.contention or 0,
            held_bytes=(activity.held_bytes or 0) + (activity.preexisting_bytes or 0),
            holds_unknown_bytes=activity.holds_unknown_bytes,
            cpu_limit=interval.cpu_limit or 0,
            stall=_stall(activity),
            errors=errors,
            kernels=activity.kernels + activity.graph_kernels,
        )


def _stall(activity: Activity) -> Stall | None:
    wait = activity.oldest_wait
    return Stall(wait.blocked_ns / 1e9, wait.function, wait.kernel, wait.tid) if wait else None
