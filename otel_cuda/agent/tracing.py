"""The probes, and the stages from their maps to snapshots and waits."""

import dataclasses
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

from otel_cuda.agent import sources, startup
from otel_cuda.agent.ceiling.governor import Governor
from otel_cuda.agent.ceiling.prices import Prices
from otel_cuda.agent.ceiling.sampling import Controls
from otel_cuda.agent.command import Command
from otel_cuda.agent.epochs import Epochs
from otel_cuda.agent.tracker import Tracker
from otel_cuda.bpf import abi, links
from otel_cuda.bpf.control import Control
from otel_cuda.bpf.readings import Reading, Readings
from otel_cuda.bpf.scope import Scope
from otel_cuda.bpf.stopwatch import measure_costs
from otel_cuda.collect.collector import Collector
from otel_cuda.collect.contention import workers
from otel_cuda.collect.pending import Pending, users_of
from otel_cuda.collect.waits import Waits
from otel_cuda.config.settings import Settings
from otel_cuda.identity.directory import Directory
from otel_cuda.identity.earlier import EarlierProcesses
from otel_cuda.identity.gpus.monitor import GpuMonitor
from otel_cuda.identity.placing import Placing
from otel_cuda.identity.stuck_threads import StuckThreads
from otel_cuda.identity.thread_sampler import ThreadSampler
from otel_cuda.identity.unopened import unopened_gpus
from otel_cuda.kube.index import PodIndex
from otel_cuda.libraries.cuda import blocking_symbols
from otel_cuda.libraries.table import LIBRARIES
from otel_cuda.model.snapshot import Snapshot
from otel_cuda.model.wait import SpanOutcomes, Wait

_NODE_CEILING_PERCENT = 2.0
_TRAINING = re.compile("backward|bwd|multi_tensor")
_SETTLING_TICK_SECONDS = 0.02
# Each keeps a workload in memory, and entries in the maps, until a reading finds it gone.
_MAX_NEW_PROCESSES = 512


class Tracing:
    def __init__(
        self,
        settings: Settings,
        node: Mapping[str, str],
        pods: PodIndex | None,
        *,
        whole_node: bool,
        tells_cost: bool,
        period: float,
        root_ratio: float,
        child_ratio: float,
    ) -> None:
        self._settings = settings
        self._node, self._pods = node, pods if whole_node else None
        self._knows_pods = pods is not None
        self._programs = programs = startup.load_programs(
            settings, whole_node=whole_node, root_ratio=root_ratio, child_ratio=child_ratio
        )
        self.scope = Scope(programs, whole_node=whole_node)
        self.tracker = Tracker(programs, self.scope, sources.parent_inspector(settings))
        self.readings = readings = Readings(programs.maps)
        self._control = control = Control(programs, readings)
        gpus = sources.gpu_sources(settings)
        placing = Placing(control, pods, sources.pod_selection(settings))
        self.directory = directory = Directory(
            readings, control, node, placing, gpus, self.tracker.tell
        )
        stuck = StuckThreads(programs.registers(), blocking_symbols(programs.unprobed))
        self.earlier = EarlierProcesses(directory, gpus, stuck)
        self._governor = None
        # A command or process that the user names stays exact.
        usual_ceiling = _NODE_CEILING_PERCENT if whole_node else 0
        ceiling = usual_ceiling if settings.max_overhead is None else settings.max_overhead
        self._prices, placement = None, self.tracker.libraries.placement
        if ceiling or tells_cost:
            costs = measure_costs(programs, self.scope, readings, control)
            self._prices = Prices(costs, placement, directory)
        if ceiling and self._prices:
            # A hang that begins between two windows is found only in its thread's stack.
            controls = Controls(placement, readings, control)
            self._governor = Governor(
                ceiling, period, self._prices, controls, directory, samples_waits=stuck.can_look
            )
        self._probe_ns: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._pending = Pending(directory)
        self._epochs = Epochs(control, directory)
        self._collector = Collector(
            directory,
            self._pending,
            settings.blocking_copy_threshold,
            counts_sends=programs.counts_sends,
            has_launch_returns=programs.has_launch_returns,
        )
        self._waits = Waits(directory)
        self._monitor = GpuMonitor()
        self._sampler = ThreadSampler(readings.hints)
        self._known_at_reading = 0

    @property
    def is_crowded(self) -> bool:
        """Whether so many processes have begun that the next reading should not wait."""
        return len(self.directory.owners) > self._known_at_reading + _MAX_NEW_PROCESSES

    @property
    def attached(self) -> dict[str, int]:
        counts = Counter(file.role for file in self.tracker.libraries)
        return {library.role: counts[library] for library in LIBRARIES}

    def start(self, command: Command | None) -> None:
        self.scope.select_pids(self._settings.pids)
        for directory in self._settings.cgroups:
            self.scope.select_cgroup(directory)
        running = self.tracker.start(startup.files_known_ahead(self._settings, command))
        self.earlier.begin(running, may_look=not self._knows_pods)

    def stop(self) -> None:
        """Counting stops at once, so that the last metrics and spans tell of the same waits."""
        self._programs.stop_counting()
        self.tracker.stop()
        links.detach_soon([self._programs.tracepoints])

    def waits(self) -> Iterator[Wait]:
        """Takes in the kernel's notes too."""
        notes, records = self.readings.records()
        for note, _ in notes:
            if isinstance(note, abi.LaunchingNote):
                self.tracker.tell(note.pid, bool(note.healthy))
            elif isinstance(note, abi.CallbackNote | abi.QueryingNote):
                self.tracker.request(note)
        self.directory.apply(notes)
        self.directory.resolve({(record.process, record.device) for record in records})
        if process := self._pending.overflowing():
            self.directory.stop_holding(process)
        for released in self._pending.waits(records):
            yield from self._waits.of(released)

    def read(self, take_waits: Callable[[], None]) -> tuple[Reading, set[int]]:
        """The kernel's counts, with whose they are being found out, and the processes for which
        they are final. `take_waits` must go through `waits`."""
        self._control.free_memory(self.directory.take_destroyed_contexts())
        known = set(self.directory.owners)
        reading = self.readings.read()
        take_waits()
        reading = self.earlier.with_adopted(self.directory.with_graph_kernels(reading))
        self.directory.resolve(users_of(reading) | self._pending.users)
        return reading, known - reading.processes.keys()

    def keep_under_ceiling(self, take_waits: Callable[[], None]) -> None:
        if self._governor and self._governor.is_overspent():
            reading = self.read(take_waits)[0]
            self._add_costs(reading)
            self._governor.act_early(reading)

    def _add_costs(self, reading: Reading) -> None:
        for process, spent in self._prices.of(reading).items() if self._prices else ():
            self._probe_ns[process] += spent

    def stop_holding(self, reading: Reading, is_late: Callable[[], bool]) -> None:
        users = users_of(reading) | self._pending.users
        while any(self.directory.is_held(*user) for user in users) and not is_late():
            time.sleep(_SETTLING_TICK_SECONDS)
            self.directory.resolve(users)
        for process in list(self.directory.owners):
            self.directory.stop_holding(process)

    def snapshot(
        self,
        reading: Reading,
        exited: Collection[int],
        spans: Mapping[int, SpanOutcomes],
        sending: Collection[int],
    ) -> Snapshot:
        self._add_costs(reading)
        probe_ns, self._probe_ns = self._probe_ns, defaultdict(Counter)
        if self._governor:
            reading = self._governor.complete(reading)
        self.directory.resolve(users_of(reading))
        self.directory.describe_workloads()
        for pid, is_lost in self.directory.without_gpu(workers(reading)):
            self.tracker.want_getters(pid, is_lost)
        unprobed = self.earlier.unprobed(
            reading, self._governor.missing_waits if self._governor else ()
        )
        if self._governor:
            self._governor.spare({each.process.id for each in unprobed if each.stuck})
        snapshot, finished = self._collector.snapshot(
            reading,
            exited,
            unprobed,
            spans,
            sending,
            self._sampler.threads,
            self._monitor.take(),
            probe_ns,
        )
        self._monitor.want(self._settings.nvml and any(each.gpus for each in snapshot.workloads))
        if self._settings.call_sites:
            owners = self.directory.owners.items()
            visible = {id_: owner.processes[id_] for id_, owner in owners if not owner.muting}
            stuck = [(each[0].id, thread.tid) for each in unprobed for thread in each[2]]
            self._sampler.follow(reading, stuck, visible, _trainers(snapshot))
        if self._pods:
            selection = sources.pod_selection(self._settings)
            unopened = unopened_gpus(self._pods, selection, self.directory.workloads, self._node)
            snapshot = dataclasses.replace(snapshot, unopened=tuple(unopened))
        self._epochs.release_old(reading, self._pending.processes)
        self.directory.release(*finished)
        self._known_at_reading = len(self.directory.owners)
        return snapshot


def _trainers(snapshot: Snapshot) -> set[int]:
    activities = (activity for each in snapshot.workloads for activity in each.gpus.values())
    callers = (caller for activity in activities for caller in activity.callers)
    return {caller.pid for caller in callers if any(map(_TRAINING.search, caller.kernels))}
