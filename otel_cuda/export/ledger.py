"""Adds intervals up into the points that one consumer of metrics sees."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from otel_cuda.export import registry
from otel_cuda.export.kernel_series import OTHER, KernelSeries
from otel_cuda.export.registry import BY_KERNEL, Kind, Metric
from otel_cuda.identity.resource import Attributes
from otel_cuda.identity.workload import Workload
from otel_cuda.signals.histogram import Histogram
from otel_cuda.signals.interval import (
    Activity,
    OngoingWait,
    WorkloadInterval,
    back_pressure,
    demand,
)
from otel_cuda.signals.waits import Wait

Labels = tuple[str | None, ...]
"""The values of a metric's attributes, in their order. None leaves one out."""

_MAX_ERROR_SERIES = 128
# Younger waits are the ordinary ones, and would make a new series at every reading.
_LEAST_REPORTED_AGE_NS = 10**9


@dataclass(slots=True)
class Point:
    start_ns: int
    value: float = 0
    histogram: Histogram | None = None
    exemplars: list[Wait] = field(default_factory=list)
    """Slowest first."""


@dataclass(frozen=True, slots=True)
class Statement:
    """One resource's metrics at one time. Valid until its account next changes."""

    resource: Attributes
    end_ns: int
    points: dict[Metric, dict[Labels, Point]]

    def without_gauges(self) -> "Statement":
        """Except that of findings: a workload may have ended in the reading that opened one."""
        points = {
            metric: series
            for metric, series in self.points.items()
            if metric.kind is not Kind.GAUGE or metric is registry.FINDING_ACTIVE
        }
        return Statement(self.resource, self.end_ns, points)


class Account:
    """The series of one resource."""

    def __init__(self, resource: Attributes, start_ns: int, *, delta: bool) -> None:
        self._resource = resource
        self._delta = delta
        self._since_ns = start_ns
        self._points: dict[Metric, dict[Labels, Point]] = {}

    def series(self, metric: Metric) -> dict[Labels, Point]:
        return self._points.setdefault(metric, {})

    def add(self, metric: Metric, amount: int, *labels: str | None) -> None:
        self._point(metric, labels).value += amount

    def set(self, metric: Metric, value: float, *labels: str | None) -> None:
        self._point(metric, labels).value = value

    def observe(self, metric: Metric, histogram: Histogram, *labels: str | None) -> None:
        if histogram.counts:
            point = self._point(metric, labels)
            point.histogram = point.histogram or Histogram(histogram.axis)
            point.histogram.merge(histogram)

    def close_period(self, end_ns: int) -> Statement:
        statement = Statement(self._resource, end_ns, {m: s for m, s in self._points.items() if s})
        kept = {Kind.UP_DOWN_COUNTER} if self._delta else set(Kind) - {Kind.GAUGE}
        self._points = {metric: s for metric, s in self._points.items() if metric.kind in kept}
        self._since_ns = end_ns
        return statement

    def _point(self, metric: Metric, labels: Labels) -> Point:
        series = self.series(metric)
        return series.get(labels) or series.setdefault(labels, Point(self._since_ns))


class WorkloadAccount(Account):
    def __init__(self, first: WorkloadInterval, kernel_limit: int, *, delta: bool) -> None:
        super().__init__(first.resource, first.start_ns, delta=delta)
        self.ended = False
        self._kernel_series = {metric: KernelSeries(kernel_limit) for metric in BY_KERNEL}
        self._duration_ns = 0
        self._unprobed_ns = 0.0
        self._detail_shed = False
        self._launches: Counter[str | None] = Counter()
        self._busy_ns: Counter[str | None] = Counter()
        self._kernels: dict[Metric, Counter[tuple[str | None, str]]] = defaultdict(Counter)
        self._exemplars: dict[tuple[Labels, int], Wait] = {}
        self._oldest_waits: dict[str | None, OngoingWait] = {}
        self._findings: dict[Labels, int] = {}
        self._unread: set[Labels] = set()
        """Findings that have opened since a consumer last took the gauge."""

    def enter(self, interval: WorkloadInterval) -> None:
        found: list[Labels] = list(interval.security_findings)
        found += [(gpu, *each) for gpu, busy in interval.gpus.items() for each in busy.findings]
        self._unread.update(labels for labels in found if not self._findings.get(labels))
        self._findings = dict.fromkeys(self._findings, 0) | dict.fromkeys(found, 1)
        self.ended = interval.last
        self._duration_ns += interval.duration_ns
        for point in self.series(registry.MEMORY_USAGE).values():
            point.value = 0
        if interval.findings_only:
            return
        self._unprobed_ns += interval.duration_ns * (1 - interval.launch_coverage)
        self._detail_shed |= interval.launch_detail_shed
        for gpu, activity in interval.gpus.items():
            self._enter_activity(gpu, activity)
        for reason, count in interval.dropped_spans.items():
            self.add(registry.SPANS_DROPPED, count, reason)
        for labels, count in interval.parent_lookups.items():
            self.add(registry.PARENT_LOOKUPS, count, *labels)
        if interval.exported_spans:
            self.add(registry.SPANS_EXPORTED, interval.exported_spans)
        self.add(registry.CPU_WAIT_TIME, interval.cpu_wait_ns)
        if interval.throttled_ns is not None:
            self.add(registry.CPU_THROTTLED_TIME, interval.throttled_ns)
        if interval.cpu_limit:
            self.set(registry.CPU_LIMIT, interval.cpu_limit)
        for wait in interval.exemplars:
            key = ((wait.place.gpu, wait.place.kind), wait.duration_ns.bit_length())
            if wait.duration_ns >= self._exemplars.get(key, wait).duration_ns:
                self._exemplars[key] = wait

    def mark_read(self) -> None:
        self._unread.clear()

    def close_period(self, end_ns: int) -> Statement:
        for gpu, launches in self._launches.items():
            self.set(registry.DEMAND, demand(launches, self._duration_ns), gpu)
            share = back_pressure(self._busy_ns[gpu], self._duration_ns)
            self.set(registry.BACK_PRESSURE, share, gpu)
            coverage = 1 - self._unprobed_ns / self._duration_ns
            self.set(
                registry.LAUNCH_COVERAGE, coverage, gpu, "counts" if self._detail_shed else "full"
            )
        for gpu, wait in self._oldest_waits.items():
            self.set(registry.OLDEST_WAIT, wait.blocked_ns, gpu, wait.function, wait.kernel)
        self._oldest_waits.clear()
        for labels, active in self._findings.items():
            self.set(registry.FINDING_ACTIVE, active or int(labels in self._unread), *labels)
        for metric in BY_KERNEL:
            self._close_kernels(metric)
        self._close_exemplars()
        self._duration_ns, self._unprobed_ns, self._detail_shed = 0, 0.0, False
        self._launches.clear()
        self._busy_ns.clear()
        return super().close_period(end_ns)

    def _enter_activity(self, gpu: str | None, activity: Activity) -> None:
        self._launches[gpu] += activity.launches
        self._busy_ns[gpu] += activity.busy_ns
        for metric, kernels in zip(
            BY_KERNEL, (activity.kernels, activity.graph_kernels), strict=True
        ):
            self._kernels[metric].update({(gpu, name): count for name, count in kernels.items()})
        self.add(registry.LAUNCH_CALLS, activity.kernel_launches, gpu)
        self.add(registry.BLOCKED_TIME, activity.blocked_ns, gpu)
        self.add(registry.BACK_PRESSURE_TIME, activity.busy_ns, gpu)
        wait = activity.oldest_wait
        if wait and wait.blocked_ns >= _LEAST_REPORTED_AGE_NS:
            before = self._oldest_waits.get(gpu, wait)
            self._oldest_waits[gpu] = wait if wait.blocked_ns >= before.blocked_ns else before
        self.observe(registry.GRID_SIZE, activity.grid_sizes, gpu)
        self.observe(registry.BLOCK_SIZE, activity.block_sizes, gpu)
        self.observe(registry.LAUNCH_DURATION, activity.launch_durations, gpu)
        if activity.graph_launches:
            self.add(registry.GRAPH_LAUNCH_CALLS, activity.graph_launches, gpu)
        if activity.estimated_launches:
            self.add(registry.ESTIMATED_LAUNCHES, activity.estimated_launches, gpu)
        for kind, durations in activity.waits.items():
            self.observe(registry.SYNC_DURATION, durations, gpu, kind)
        for direction, sizes in activity.copies.items():
            self.observe(registry.COPIES, sizes, gpu, direction)
        if activity.allocated_bytes:
            self.add(registry.ALLOCATIONS, activity.allocated_bytes, gpu)
        if activity.held_bytes is not None:
            self.set(registry.MEMORY_USAGE, activity.held_bytes, gpu)
        if activity.preexisting_bytes is not None:
            self.set(registry.PREEXISTING_MEMORY, activity.preexisting_bytes, gpu)
        if activity.contention is not None:
            point = self._point(registry.CONTENTION, (gpu,))
            point.value = max(point.value, activity.contention)
        errors = self.series(registry.ERRORS)
        for (error, function), count in activity.errors.items():
            has_room = (gpu, error, function) in errors or len(errors) < _MAX_ERROR_SERIES
            self.add(registry.ERRORS, count, gpu, error if has_room else "_OTHER", function)

    def _close_kernels(self, metric: Metric) -> None:
        kernels = self._kernels.pop(metric, Counter())
        launches: Counter[str] = Counter()
        for (_, name), count in kernels.items():
            launches[name] += count
        chosen = self._kernel_series[metric].choose(launches) | {OTHER}
        series = self.series(metric)
        for labels in [labels for labels in series if labels[1] not in chosen]:
            del series[labels]
        for (gpu, name), count in kernels.items():
            self.add(metric, count, gpu, name if name in chosen else OTHER)

    def _close_exemplars(self) -> None:
        series = self.series(registry.SYNC_DURATION)
        for point in series.values():
            point.exemplars = []
        slowest_first = sorted(self._exemplars.items(), key=lambda item: -item[1].duration_ns)
        for (labels, _), wait in slowest_first:
            if labels in series:
                series[labels].exemplars.append(wait)
        self._exemplars.clear()


class Ledger:
    def __init__(self, kernel_limit: int, *, delta: bool) -> None:
        self._kernel_limit = kernel_limit
        self._delta = delta
        self._accounts: dict[Workload, WorkloadAccount] = {}

    def enter(self, intervals: Iterable[WorkloadInterval]) -> None:
        for interval in intervals:
            if interval.workload not in self._accounts:
                account = WorkloadAccount(interval, self._kernel_limit, delta=self._delta)
                self._accounts[interval.workload] = account
            self._accounts[interval.workload].enter(interval)

    def close_period(self, end_ns: int) -> list[Statement]:
        return [account.close_period(end_ns) for account in self._accounts.values()]

    def mark_read(self) -> None:
        """Until then, a finding shows as active even if it has resolved."""
        for account in self._accounts.values():
            account.mark_read()

    def close_ended(self, end_ns: int) -> list[Statement]:
        """The last statements of the workloads that have ended."""
        ended = [workload for workload, account in self._accounts.items() if account.ended]
        return [self._accounts.pop(workload).close_period(end_ns) for workload in ended]
