"""Turns each reading of the kernel's maps into an interval, and releases what has ended."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from otel_cuda.cuda.functions import FUNCTIONS
from otel_cuda.identity.directory import Directory
from otel_cuda.identity.process import Process
from otel_cuda.identity.workload import Workload
from otel_cuda.probe_clock import probe_clock_ns
from otel_cuda.probes import abi
from otel_cuda.probes.readings import Reading, Readings
from otel_cuda.signals.caller import Caller
from otel_cuda.signals.clock import IntervalClock
from otel_cuda.signals.contention import Contention, workers
from otel_cuda.signals.counts import (
    NOT_OF_A_DEVICE,
    DeviceTotals,
    add_device_count,
    add_workload_count,
)
from otel_cuda.signals.epochs import Epochs
from otel_cuda.signals.holdback import Holdback
from otel_cuda.signals.host_cpu import HostCpu
from otel_cuda.signals.interval import Activity, Interval, OngoingWait, WorkloadInterval
from otel_cuda.signals.unprobed import Unprobed


@dataclass
class _WorkloadState:
    cpu: HostCpu
    since_ns: int
    """The start of its next interval."""
    begun: bool = False
    forgotten: bool = False
    groups: set[int] = field(default_factory=set)
    """The ids under which the kernel has kept its back pressure."""


class Collector:
    def __init__(
        self,
        readings: Readings,
        directory: Directory,
        holdback: Holdback,
        epochs: Epochs,
        unprobed: Unprobed,
        blocking_copy_ns: int,
    ) -> None:
        self._readings = readings
        self._directory = directory
        self._holdback = holdback
        self._contention = Contention(directory)
        self._blocking_copy_ns = blocking_copy_ns
        self._clock = IntervalClock()
        self._previous_ns = probe_clock_ns()
        self._states: dict[Workload, _WorkloadState] = {}
        self._totals: dict[Process, defaultdict[int, DeviceTotals]] = {}
        self._busy_ns: dict[abi.OccupancyKey, int] = {}
        self._epochs = epochs
        self._unprobed = unprobed
        self._current: dict[Workload, WorkloadInterval] = {}

    def interval(
        self, reading: Reading, ended: Collection[int], unfinished: Collection[Workload]
    ) -> Interval:
        """`ended` are processes whose counts are final. `unfinished` workloads still have spans
        on their way, and so stay open for the count of those that fail."""
        counted = {key.process for key, _ in reading.all_counts}
        for process in counted.union(reading.processes):
            self._directory.process(process)
        whole, reading = reading, self._holdback.reading(reading)
        self._contention.count(whole, reading)
        self._directory.seek_contexts(workers(whole))
        held, owners = self._holdback.processes, self._directory.owners
        ended = [p for p in ended if p not in held and owners[p].held_until is None]
        offset, stepped_back = self._clock.offset_ns(reading.now_ns)
        self._current = {w: self._begin(w, reading, offset) for w in self._due(reading, held)}

        self._add_counts(reading)
        self._add_ongoing_waits(reading)
        self._add_levels(ended)
        self._add_back_pressure(reading)
        self._unprobed.complete(self._current.values(), whole)
        self._add_contention()
        for workload, interval in self._current.items():
            cpu = self._states[workload].cpu
            interval.cpu_wait_ns = cpu.run_queue_wait_ns()
            interval.throttled_ns = cpu.throttled_ns()
            interval.cpu_limit = cpu.limit()
            workload.outdated |= stepped_back
        self._directory.rest()
        self._release(reading, ended, unfinished)

        self._previous_ns = reading.now_ns
        losses = Counter({what.name.lower(): lost for what, lost in reading.losses.items()})
        workloads = list(self._current.values())
        return Interval(reading.now_ns + offset, workloads, losses, reading.map_fill)

    def _due(self, reading: Reading, held: set[int]) -> Iterator[Workload]:
        """The workloads that get an interval. A first one waits while all its counts do."""
        released = {key.process for key, _ in reading.all_counts}
        released |= {thread.process for thread in reading.waiting}
        for workload in self._directory.workloads:
            if workload not in self._states:
                start = workload.first.first_call_ns
                self._states[workload] = _WorkloadState(HostCpu(workload), start)
            state = self._states[workload]
            state.groups.update(workload.processes)
            all_held = held & workload.processes.keys() and released.isdisjoint(workload.processes)
            if workload.silent:
                state.since_ns, state.cpu = reading.now_ns, HostCpu(workload)
            elif workload.held_until is None and (state.begun or not all_held):
                yield workload

    def _begin(self, workload: Workload, reading: Reading, offset: int) -> WorkloadInterval:
        state = self._states[workload]
        # Its notes can arrive after the reading, which then holds nothing of it.
        start = state.since_ns if state.since_ns < reading.now_ns else self._previous_ns
        state.since_ns, state.begun = reading.now_ns, True
        resource = self._directory.resource(workload)
        return WorkloadInterval(workload, resource, start + offset, max(reading.now_ns - start, 1))

    def _activity(self, process: Process, device: int) -> Activity:
        interval = self._current[self._directory.owners[process.id]]
        return interval.gpus[self._directory.gpu(process, device)]

    @staticmethod
    def _caller(activity: Activity, process: Process) -> Caller:
        if not (caller := activity.callers.get(process.id)):
            caller = activity.callers[process.id] = Caller(process.pid, process.executable)
        return caller

    def _device_totals(self, process: Process, device: int) -> DeviceTotals:
        return self._totals.setdefault(process, defaultdict(DeviceTotals))[device]

    def _add_counts(self, reading: Reading) -> None:
        for key, increase in reading.counts:
            process = self._directory.process(key.process)
            if key.metric in NOT_OF_A_DEVICE:
                interval = self._current[self._directory.owners[process.id]]
                add_workload_count(interval, key, increase.events)
            elif key.metric != abi.Metric.MUTED_WORK:
                totals = self._device_totals(process, key.device)
                activity = self._activity(process, key.device)
                add_device_count(activity, totals, key, increase)
                self._caller(activity, process).add_count(key, increase)
        for kernel, increase in reading.kernel_counts:
            process = self._directory.process(kernel.process)
            name = self._directory.kernel_name(process, kernel.handle, kernel.epoch)
            activity = self._activity(process, kernel.device)
            # Having totals is what keeps a device in every later interval.
            self._device_totals(process, kernel.device)
            caller = self._caller(activity, process)
            if kernel.origin == abi.Origin.PUT_IN_GRAPH:
                caller.captured.add(name)
                continue
            is_launch = kernel.origin == abi.Origin.LAUNCHED
            (activity.kernels if is_launch else activity.graph_kernels)[name] += increase.events
            caller.add_launches(name, kernel, increase.events)
            if kernel.has_shape:
                activity.grid_sizes.add(kernel.grid_bucket, *increase)
                activity.block_sizes.observe(kernel.block_size, increase.events)

    def _add_ongoing_waits(self, reading: Reading) -> None:
        for wait in reading.waiting:
            blocked = wait.until_ns - wait.start_ns
            if blocked < (self._blocking_copy_ns if wait.is_only_if_slow else 1):
                continue
            process = self._directory.process(wait.process)
            self._device_totals(process, wait.device).ongoing_ns += blocked
            if wait.is_over:
                continue
            kernel = None
            if wait.kernel:
                kernel = self._directory.kernel_name(process, wait.kernel, wait.kernel_epoch)
            function = FUNCTIONS[wait.function].name
            ongoing = OngoingWait(function, process.pid, wait.tid, kernel, blocked)
            self._activity(process, wait.device).ongoing_waits.append(ongoing)

    def _add_levels(self, ended: Collection[int]) -> None:
        for process, devices in self._totals.items():
            if self._directory.owners[process.id] not in self._current:
                continue
            for device, totals in devices.items():
                activity = self._activity(process, device)
                # A wait that ends during the reading is briefly in neither figure.
                blocked = max(totals.finished_ns + totals.ongoing_ns, totals.reported_ns)
                activity.blocked_ns += blocked - totals.reported_ns
                self._caller(activity, process).blocked_ns += blocked - totals.reported_ns
                totals.reported_ns, totals.ongoing_ns = blocked, 0
                if totals.held_bytes is not None:
                    held = 0 if process.id in ended else totals.held_bytes
                    activity.held_bytes = (activity.held_bytes or 0) + held
                    self._caller(activity, process).held_bytes += held

    def _add_contention(self) -> None:
        for workload, interval in self._current.items():
            for gpu, activity in interval.gpus.items():
                activity.contention = self._contention.met_by(workload, gpu) if gpu else None

    def _busy_so_far(self, reading: Reading) -> dict[abi.OccupancyKey, int]:
        """With what the kernel will add for the waits in progress."""
        busy = dict(reading.busy_ns)
        for wait in (wait for wait in reading.waiting if not wait.is_in_occupancy):
            own = abi.OccupancyKey(wait.process, wait.device)
            key = self._directory.process(wait.process).occupancies.get(wait.device, own)
            since = max(wait.start_ns, reading.counted_until_ns.get(key, 0))
            total = reading.busy_ns.get(key, 0) + reading.now_ns - since
            busy[key] = max(busy.get(key, 0), total)
        return busy

    def _add_back_pressure(self, reading: Reading) -> None:
        owners = {group: w for w, state in self._states.items() for group in state.groups}
        for key, total in self._busy_so_far(reading).items():
            before = self._busy_ns.get(key, 0)
            if total <= before or not (workload := owners.get(key.process)):
                continue
            if process := workload.processes.get(key.process):
                if self._directory.is_held(process.id, key.device):
                    continue
                gpu = self._directory.gpu(process, key.device)
            else:
                gpu = next((g for g, shared in workload.occupancies.items() if shared == key), None)
            if workload in self._current:
                self._current[workload].gpus[gpu].busy_ns += total - before
            if workload in self._current or workload.silent:
                self._busy_ns[key] = total

    def _release(
        self, reading: Reading, ended: Collection[int], unfinished: Collection[Workload]
    ) -> None:
        self._epochs.release_old(reading, self._holdback.processes)
        groups = set()
        for process in ended:
            workload = self._directory.owners[process]
            self._totals.pop(workload.processes[process], None)
            self._directory.remove_process(process)
            is_shared = any(key.process == process for key in workload.occupancies.values())
            if process != workload.first.id and not is_shared:
                self._states[workload].groups.discard(process)
                groups.add(process)
        for workload in self._directory.workloads:
            interval, settled = self._current.get(workload), workload not in unfinished
            if not workload.processes and settled:
                groups |= self._states.pop(workload).groups
                self._directory.remove_workload(workload)
                if interval:
                    interval.last = True
            elif interval and (settled if workload.excluded else workload.outdated):
                interval.last = True
                self._directory.forget_resource(workload)
            if workload in self._states:
                self._forget_if_silent(workload)
        self._readings.forget_processes(ended)
        self._readings.forget_groups(groups)
        self._busy_ns = {key: ns for key, ns in self._busy_ns.items() if key.process not in groups}

    def _forget_if_silent(self, workload: Workload) -> None:
        state = self._states[workload]
        if workload.silent and not state.forgotten:
            self._readings.forget_counts(workload.processes)
            for process in workload.processes.values():
                self._totals.pop(process, None)
        state.forgotten = workload.silent
