"""Adds snapshots up into the points that one consumer of metrics sees."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable

from otel_cuda.export.busiest import Busiest
from otel_cuda.export.series import Labels, ResourcePoints, ResourceSeries
from otel_cuda.model import registry
from otel_cuda.model.call_site import OTHER_SITES, SITE_METRICS
from otel_cuda.model.caller import OTHER
from otel_cuda.model.finding import Finding
from otel_cuda.model.registry import BY_KERNEL, Metric
from otel_cuda.model.snapshot import Activity, OngoingWait, Snapshot, WorkloadSnapshot
from otel_cuda.model.wait import Wait

_MAX_ERROR_SERIES = 128
# Younger waits are the ordinary ones, and would make a new series at every reading.
_LEAST_REPORTED_AGE_NS = 10**9


class WorkloadSeries(ResourceSeries):
    def __init__(
        self, first: WorkloadSnapshot, kernel_limit: int, site_limit: int, *, delta: bool
    ) -> None:
        super().__init__(first.subject.resource, first.start_ns, delta=delta)
        self._busiest = {metric: Busiest(kernel_limit) for metric in BY_KERNEL}
        self._busiest |= {metric: Busiest(site_limit) for metric in SITE_METRICS.values()}
        self._duration_ns = 0
        self._unprobed_ns = 0.0
        self._detail_shed = False
        self._launches: Counter[str | None] = Counter()
        self._busy_ns: Counter[str | None] = Counter()
        self._named: dict[Metric, Counter[Labels]] = defaultdict(Counter)
        """By GPU and kernel or line, until the busiest are chosen."""
        self._exemplars: dict[tuple[Labels, int], Wait] = {}
        self._oldest_waits: dict[str | None, OngoingWait] = {}
        self._findings: dict[Labels, int] = {}
        self._unread: set[Labels] = set()
        """Findings that have opened since a consumer last took the gauge."""

    def add_findings(self, active: Iterable[Finding]) -> None:
        found: list[Labels] = [(each.gpu, each.type, each.confidence) for each in active]
        self._unread.update(labels for labels in found if not self._findings.get(labels))
        self._findings = dict.fromkeys(self._findings, 0) | dict.fromkeys(found, 1)
        for point in self.series(registry.MEMORY_USAGE).values():
            point.value = 0

    def add_signals(self, workload: WorkloadSnapshot, *, exemplars: bool) -> None:
        host, spans = workload.host, workload.spans
        self._duration_ns += workload.duration_ns
        self._unprobed_ns += workload.duration_ns * (1 - workload.launch_coverage)
        self._detail_shed |= workload.launch_detail_shed
        self._named.pop(registry.SITE_HELD, None)
        self.series(registry.QUIET_TIME).clear()
        for gpu, activity in workload.gpus.items():
            self._add_activity(gpu, activity)
        for reason, count in spans.dropped.items():
            self.add(registry.SPANS_DROPPED, count, reason)
        for labels, count in workload.parent_lookups.items():
            self.add(registry.PARENT_LOOKUPS, count, *labels)
        if spans.exported:
            self.add(registry.SPANS_EXPORTED, spans.exported)
        self.add(registry.CPU_WAIT_TIME, host.cpu_wait_ns)
        for family, ns in workload.probe_ns.items():
            self.add(registry.PROBE_TIME, ns, family)
        self.add(registry.SENT, host.sent_bytes)
        self.add(registry.STORED, host.stored_bytes)
        if host.throttled_ns is not None:
            self.add(registry.CPU_THROTTLED_TIME, host.throttled_ns)
        if host.cpu_limit:
            self.set(registry.CPU_LIMIT, host.cpu_limit)
        for wait in spans.exemplars if exemplars else ():
            key = ((wait.call.gpu, wait.call.kind), wait.duration_ns.bit_length())
            if wait.duration_ns >= self._exemplars.get(key, wait).duration_ns:
                self._exemplars[key] = wait

    def mark_read(self) -> None:
        self._unread.clear()

    def collect(self, end_ns: int) -> ResourcePoints:
        for gpu, launches in self._launches.items():
            self.set(registry.DEMAND, launches * 1e9 / self._duration_ns, gpu)
            share = min(self._busy_ns[gpu] / self._duration_ns, 1.0)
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
        for metric in self._busiest:
            self._close_busiest(metric)
        self._close_exemplars()
        self._duration_ns, self._unprobed_ns, self._detail_shed = 0, 0.0, False
        self._launches.clear()
        self._busy_ns.clear()
        return super().collect(end_ns)

    def _add_activity(self, gpu: str | None, activity: Activity) -> None:
        self._launches[gpu] += activity.launches
        self._busy_ns[gpu] += activity.busy_ns
        for metric, kernels in zip(
            BY_KERNEL, (activity.kernels, activity.graph_kernels), strict=True
        ):
            self._named[metric].update({(gpu, name): count for name, count in kernels.items()})
        for measure, amounts in activity.sites.items():
            self._named[SITE_METRICS[measure]].update(
                {(gpu, *site): n for site, n in amounts.items()}
            )
        self._add_job(gpu, activity)
        if activity.pending_ns:
            self.add(registry.PENDING_TIME, activity.pending_ns, gpu)
        if activity.sm_ns:
            self.add(registry.SM_TIME, activity.sm_ns, gpu)
        for xid, count in activity.xids.items():
            self.add(registry.XIDS, count, gpu, xid)
        if activity.clock_throttle:
            self.set(registry.CLOCK_THROTTLE, 1, gpu, activity.clock_throttle)
        if activity.steps:
            self.add(registry.STEPS, activity.steps, gpu)
        if activity.capacity_bytes:
            self.set(registry.MEMORY_LIMIT, activity.capacity_bytes, gpu)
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
        for metric, estimated in (
            (registry.ESTIMATED_LAUNCHES, activity.estimated_launches),
            (registry.ESTIMATED_WAITS, activity.estimated_waits),
            (registry.ESTIMATED_COPIES, activity.estimated_copies),
        ):
            if estimated:
                self.add(metric, estimated, gpu)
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
        for failure, count in activity.fatal_errors.items():
            has_room = len(self.series(registry.FATAL_ERRORS)) < _MAX_ERROR_SERIES
            self.add(
                registry.FATAL_ERRORS, count, gpu, *(failure if has_room else ("_OTHER", None))
            )

    def _add_job(self, gpu: str | None, activity: Activity) -> None:
        for name, count in activity.collectives.items():
            self.add(registry.COLLECTIVE_CALLS, count, gpu, name)
            self.add(registry.COLLECTIVE_SIZE, activity.collective_bytes[name], gpu, name)
        for each in activity.communicators:
            origin = "start" if each.is_from_start else "attach"
            self.set(registry.SEQUENCE, each.sequence, gpu, each.id, each.ranks, origin)
            if quiet := activity.quiet:
                self.set(
                    registry.QUIET_TIME,
                    quiet.seconds * 1e9,
                    gpu,
                    each.id,
                    " ".join(each.recent),
                    *quiet.site,
                )
        if activity.exit:
            self.set(registry.EXIT_TIME, activity.exit.time * 1e9, gpu, activity.exit.status)

    def _close_busiest(self, metric: Metric) -> None:
        amounts, totals = +self._named.pop(metric, Counter()), Counter[Labels]()
        for labels, amount in amounts.items():
            totals[labels[1:]] += amount
        other = (OTHER,) if metric in BY_KERNEL else OTHER_SITES
        chosen = self._busiest[metric].choose(totals) | {other}
        series = self.series(metric)
        for labels in [labels for labels in series if labels[1:] not in chosen]:
            del series[labels]
        for labels, amount in amounts.items():
            self.add(metric, amount, labels[0], *(labels[1:] if labels[1:] in chosen else other))

    def _close_exemplars(self) -> None:
        series = self.series(registry.SYNC_DURATION)
        for point in series.values():
            point.exemplars = []
        slowest_first = sorted(self._exemplars.items(), key=lambda item: -item[1].duration_ns)
        for (labels, _), wait in slowest_first:
            if labels in series:
                series[labels].exemplars.append(wait)
        self._exemplars.clear()


class Aggregator:
    """The series of every workload. One that has ended or opted out has them only for as long as
    it has findings."""

    def __init__(
        self, kernel_limit: int, site_limit: int = 20, *, delta: bool, exemplars: bool = True
    ) -> None:
        self._new = functools.partial(
            WorkloadSeries, kernel_limit=kernel_limit, site_limit=site_limit, delta=delta
        )
        self._exemplars = exemplars
        self._series: dict[str, WorkloadSeries] = {}

    def add(self, snapshot: Snapshot, active: Iterable[Finding]) -> list[ResourcePoints]:
        """Returns the last points of the series that have ended."""
        findings: defaultdict[str, list[Finding]] = defaultdict(list)
        for finding in active:
            findings[finding.subject.instance].append(finding)
        present = {workload.subject.instance: workload for workload in snapshot.workloads}
        ended = []
        for instance in {**self._series, **present}:
            workload, series = present.get(instance), self._series.pop(instance, None)
            found = findings[instance]
            # A container can call CUDA again, as another service.
            if workload and series and series.resource != workload.subject.resource:
                series.add_findings([])
                ended.append(series.collect(snapshot.end_ns))
                series = None
            shown = workload if workload and not workload.subject.opted_out else None
            if not series and workload and (shown or found):
                series = self._new(workload)
            if not series:
                continue
            series.add_findings(found)
            if shown:
                series.add_signals(shown, exemplars=self._exemplars)
            has_more = (shown and not shown.has_ended) or any(f.is_open for f in found)
            if has_more and not (workload and workload.restarts_series):
                self._series[instance] = series
            else:
                ended.append(series.collect(snapshot.end_ns))
        return ended

    def collect(self, end_ns: int) -> list[ResourcePoints]:
        return [series.collect(end_ns) for series in self._series.values()]

    def mark_read(self) -> None:
        """Until then, a finding shows as active even if it has resolved."""
        for series in self._series.values():
            series.mark_read()
