"""What is kept of one workload from each snapshot to the next, and the building of its part."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from otel_cuda.bpf import abi
from otel_cuda.bpf.counters import SUM_WRAP
from otel_cuda.bpf.open_waits import OpenWait
from otel_cuda.collect.activity import ActivityBuilder
from otel_cuda.collect.clock import wall_offset_ns
from otel_cuda.collect.collectives import communicators_of
from otel_cuda.collect.host_usage import HostMeter
from otel_cuda.collect.steps import StepCounter
from otel_cuda.identity.earlier import EarlierProcess
from otel_cuda.identity.gpus.monitor import GpuHealth
from otel_cuda.identity.process import Process
from otel_cuda.identity.stuck_threads import StuckThread
from otel_cuda.identity.thread_sampler import Sampled
from otel_cuda.identity.workload import Workload
from otel_cuda.interpreters.frames import application_site
from otel_cuda.libraries.table import FUNCTIONS
from otel_cuda.model.call_site import (
    CallSite,
    FailedAllocation,
    Measure,
    Stack,
)
from otel_cuda.model.job import QUIET_SECONDS, Exit, Quiet
from otel_cuda.model.snapshot import OngoingWait, WorkloadSnapshot
from otel_cuda.model.wait import SpanOutcomes

NOT_OF_A_DEVICE = (
    abi.Metric.DROPPED_SPANS,
    abi.Metric.PARENT_LOOKUPS,
    abi.Metric.SENT,
    abi.Metric.EXIT,
    abi.Metric.UNPROBED_TIME,
)


@dataclass
class _Levels:
    """Of one process on one device. They cannot be had from increases alone."""

    held_bytes: int | None = None
    finished_ns: int = 0
    ongoing_ns: int = 0
    reported_ns: int = 0
    held_by_site: Counter[int] = field(default_factory=Counter)
    failure: abi.NoMemoryNote | None = None
    held_at_failure: Counter[CallSite] = field(default_factory=Counter)


class WorkloadCollector:
    def __init__(self, workload: Workload, since_ns: int, *, counts_sends: bool) -> None:
        self.since_ns = since_ns
        """The start of its next snapshot."""
        self.has_begun = False
        self._workload = workload
        self._host = HostMeter(workload, counts_sends=counts_sends)
        self._levels: defaultdict[tuple[Process, int], _Levels] = defaultdict(_Levels)
        self._steps: defaultdict[str | None, StepCounter] = defaultdict(StepCounter)
        self._exits: dict[Process, Exit] = {}
        self._clear()

    def _clear(self) -> None:
        self.gpus: defaultdict[str | None, ActivityBuilder] = defaultdict(ActivityBuilder)
        self._dropped: Counter[str] = Counter()
        self._lookups: Counter[tuple[str, str]] = Counter()
        self._unprobed_ns: Counter[Process] = Counter()
        self._sent_bytes = 0
        self.probe_ns: Counter[str] = Counter()
        self._detail_shed = False

    def add_count(self, process: Process, key: abi.CountKey, increase: abi.Count) -> None:
        match key.metric:
            case abi.Metric.DROPPED_SPANS:
                self._dropped[abi.DropReason(key.variant).name.lower()] += increase.events
            case abi.Metric.PARENT_LOOKUPS:
                outcome, source = abi.LookupOutcome(key.variant), abi.ParentSource(key.item)
                self._lookups[outcome.name.lower(), source.name.lower()] += increase.events
            case abi.Metric.SENT:
                self._sent_bytes += increase.sum
            case abi.Metric.EXIT:
                status = 128 + (key.item & 0x7F) if key.item & 0x7F else key.item >> 8
                self._exits[process] = Exit(status, (increase.sum + wall_offset_ns()) / 1e9)
            case abi.Metric.UNPROBED_TIME:
                self._unprobed_ns[process] += increase.sum
                self._detail_shed |= bool(key.variant)
            case abi.Metric.HELD:
                levels = self._levels[process, key.device]
                levels.held_bytes = ((levels.held_bytes or 0) + increase.sum) % SUM_WRAP
            case abi.Metric.SYNC_DURATION | abi.Metric.UNFINISHED_WAITS:
                self._levels[process, key.device].finished_ns += increase.sum
        if key.metric not in (*NOT_OF_A_DEVICE, abi.Metric.MUTED_WORK):
            self._on(process, key.device).add_count(process, key, increase)

    def add_kernel(
        self, process: Process, name: str, key: abi.KernelKey, increase: abi.Count
    ) -> None:
        self._on(process, key.device).add_kernel(process, name, key, increase)

    def add_site(self, process: Process, key: abi.SiteKey, increase: abi.Count) -> None:
        self._on(process, key.device).add_site(process.sites.site(key.site), key.measure, increase)
        sign = (key.measure == abi.Measure.ALLOCATED) - (key.measure == abi.Measure.FREED)
        if sign:
            self._levels[process, key.device].held_by_site[key.site] += sign * increase.sum

    def add_input(self, sampled: Sampled) -> None:
        """To each GPU that its process uses."""
        for process, device in self._levels:
            if process is sampled.process and sampled.input_ns:
                activity = self._on(process, device)
                activity.sites[Measure.INPUT_TIME] |= sampled.input_ns
                activity.input_stack = sampled.input_stack

    def add_communicators(
        self, process: Process, entries: dict[int, abi.Communicator], now_ns: int, stack: Stack
    ) -> None:
        seconds = (now_ns - max(entry.used_ns for entry in entries.values())) / 1e9
        ending = self._exits.get(process)
        quiet = (
            Quiet(seconds, application_site(stack), stack)
            if seconds >= QUIET_SECONDS or ending
            else None
        )
        for device, communicator in communicators_of(
            process, entries.items(), with_recent=bool(quiet)
        ):
            if device in process.gpus:
                activity = self._on(process, device)
                activity.communicators.append(communicator)
                activity.quiet, activity.exit = quiet, ending

    def add_open_wait(
        self, process: Process, wait: OpenWait, kernel: str | None, stack: Stack
    ) -> None:
        blocked = wait.until_ns - wait.start_ns
        self._levels[process, wait.device].ongoing_ns += blocked
        if not wait.is_over:
            site = process.sites.site(wait.site) if wait.site else application_site(stack)
            ongoing = OngoingWait(
                FUNCTIONS[wait.function].name, process.pid, wait.tid, kernel, blocked, site, stack
            )
            self._on(process, wait.device).ongoing_waits.append(ongoing)

    def add_levels(self, ended: Collection[int]) -> None:
        self._exits = {p: ending for p, ending in self._exits.items() if p.id not in ended}
        for (process, device), levels in list(self._levels.items()):
            own = self._on(process, device).processes[process]
            # A wait that ends during the reading is briefly in neither figure.
            blocked = max(levels.finished_ns + levels.ongoing_ns, levels.reported_ns)
            own.blocked_ns += blocked - levels.reported_ns
            if levels.held_bytes is not None:
                held = 0 if process.id in ended else levels.held_bytes
                own.held_bytes = (own.held_bytes or 0) + held
            self._add_memory(process, device, levels, has_ended=process.id in ended)
            is_unused = not (levels.held_bytes or levels.ongoing_ns)
            if process.id in ended or (is_unused and process.contexts.has_left(device)):
                del self._levels[process, device]
            levels.reported_ns, levels.ongoing_ns = blocked, 0

    def _add_memory(
        self, process: Process, device: int, levels: _Levels, *, has_ended: bool
    ) -> None:
        activity, by_site = self._on(process, device), Counter[CallSite]()
        for site, size in levels.held_by_site.items():
            by_site[process.sites.site(site)] += size
        if by_site and not has_ended:
            activity.sites[Measure.HELD] += by_site
        activity.capacity_bytes = process.capacities.get(device, activity.capacity_bytes)
        if (note := process.no_memory) and note.device == device:
            # What it frees as it dies is no part of the story.
            if note is not levels.failure:
                levels.failure, levels.held_at_failure = note, +by_site
            where = process.sites.site(note.site), process.sites.stack(note.stack)
            held = note.held if note.held < SUM_WRAP // 2 else 0
            activity.failed_allocation = FailedAllocation(
                note.size, *where, held, levels.held_at_failure, process.free_bytes
            )

    def add_stuck_threads(
        self,
        process: Process,
        gpu: str | None,
        threads: Iterable[StuckThread],
        stacks: Mapping[int, Stack],
        now_ns: int,
    ) -> None:
        for thread in threads:
            activity, age = self.gpus[gpu], now_ns - thread.since_ns
            blocked = min(age, now_ns - self.since_ns)
            where = application_site(stack := stacks.get(thread.tid, ())), stack
            activity.ongoing_waits.append(
                OngoingWait(thread.function, process.pid, thread.tid, None, age, *where)
            )
            activity.processes[process].blocked_ns += blocked
            activity.busy_ns = max(activity.busy_ns, blocked)

    def add_earlier_memory(
        self, process: Process, earlier: EarlierProcess, *, has_unplaced_wait: bool
    ) -> None:
        parts = ((gpu, activity.processes.get(process)) for gpu, activity in self.gpus.items())
        seen = {gpu: part.held_bytes or 0 for gpu, part in parts if part}
        listed = earlier.listed
        if listed is None or None in listed.values():
            own = [process.gpus[0]] if earlier.is_adopted and 0 in process.gpus else seen
            for gpu in listed or own:
                self.gpus[gpu].holds_unknown_bytes = True
            return
        if earlier.seen_when_listed is None:
            earlier.seen_when_listed = seen
        # Work on an unknown GPU must not leave the known ones looking idle.
        is_unplaced = has_unplaced_wait or None in seen
        unseen: Counter[str | None] = Counter()
        for gpu, size in listed.items():
            unseen[None if is_unplaced else gpu] += (size or 0) - earlier.seen_when_listed.get(
                gpu, 0
            )
        if None in unseen:
            unseen[None] -= earlier.seen_when_listed.get(None, 0)
        for place, size in unseen.items():
            activity = self.gpus[place]
            activity.preexisting_bytes = (activity.preexisting_bytes or 0) + max(size, 0)

    def take(
        self,
        now_ns: int,
        offset_ns: int,
        spans: SpanOutcomes,
        contention: Callable[[str], int],
        health: Mapping[str, GpuHealth],
        *,
        has_ended: bool,
        restarts_series: bool,
        lacks_launch_detail: bool,
    ) -> WorkloadSnapshot:
        assert self._workload.subject
        duration = max(now_ns - self.since_ns, 1)
        gpus = {
            gpu: built.build(
                duration,
                contention(gpu) if gpu else None,
                health.get(gpu or "") or GpuHealth(),
                functools.partial(self._steps[gpu].steps, seconds=duration / 1e9),
            )
            for gpu, built in self.gpus.items()
        }
        snapshot = WorkloadSnapshot(
            self._workload.subject,
            now_ns + offset_ns - duration,
            duration,
            gpus,
            self._host.usage(self._sent_bytes),
            spans + SpanOutcomes(dropped=self._dropped),
            self._lookups,
            max(1 - max(self._unprobed_ns.values(), default=0) / duration, 0),
            self._detail_shed or lacks_launch_detail,
            self.probe_ns,
            has_ended,
            restarts_series,
        )
        self.since_ns, self.has_begun = now_ns, True
        self._clear()
        return snapshot

    def _on(self, process: Process, device: int) -> ActivityBuilder:
        # Having levels is what keeps a device in every later snapshot.
        self._levels[process, device]
        return self.gpus[process.gpus.get(device)]
