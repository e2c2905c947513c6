"""Turns each reading into a snapshot. It asks nothing of identity, and changes nothing there."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from otel_cuda.bpf import abi
from otel_cuda.bpf.readings import Reading
from otel_cuda.collect.back_pressure import BackPressure
from otel_cuda.collect.clock import IntervalClock
from otel_cuda.collect.contention import Contention
from otel_cuda.collect.pending import Pending
from otel_cuda.collect.workload import WorkloadCollector
from otel_cuda.host.clock import probe_clock_ns
from otel_cuda.identity.directory import Directory
from otel_cuda.identity.earlier import Unprobed
from otel_cuda.identity.gpus.monitor import GpuHealth
from otel_cuda.identity.thread_sampler import Sampled
from otel_cuda.identity.workload import Workload
from otel_cuda.model.snapshot import Snapshot
from otel_cuda.model.wait import SpanOutcomes


class Finished(NamedTuple):
    """What a snapshot is the last to speak of."""

    processes: list[int]
    series: list[Workload]
    workloads: list[Workload]


class Collector:
    def __init__(
        self,
        directory: Directory,
        pending: Pending,
        blocking_ns: int,
        *,
        counts_sends: bool,
        has_launch_returns: bool,
    ) -> None:
        self._directory = directory
        self._pending = pending
        self._blocking_ns = blocking_ns
        self._counts_sends = counts_sends
        self._has_launch_returns = has_launch_returns
        self._contention = Contention(directory)
        self._back_pressure = BackPressure(directory)
        self._clock = IntervalClock()
        self._previous_ns = probe_clock_ns()
        self._workloads: dict[Workload, WorkloadCollector] = {}

    def snapshot(
        self,
        whole: Reading,
        exited: Collection[int],
        unprobed: list[Unprobed],
        spans: Mapping[int, SpanOutcomes],
        sending: Collection[int],
        sampled: list[Sampled],
        health: Mapping[str, GpuHealth],
        probe_ns: Mapping[int, Counter[str]],
    ) -> tuple[Snapshot, Finished]:
        """The counts of `exited` processes are final. Workloads that are still `sending` spans
        stay open for the count of those that fail."""
        directory, reading = self._directory, self._pending.reading(whole)
        self._contention.count(whole, reading)
        held = self._pending.processes
        ended = {p for p in exited if p not in held and directory.owners[p].held_until is None}
        due = dict(self._due(reading, held))
        self._add(reading, due, ended, unprobed, sampled)
        for process in probe_ns.keys() & directory.owners.keys():
            self._workloads[directory.owners[process]].probe_ns += probe_ns[process]
        offset, stepped_back = self._clock.offset_ns(reading.now_ns)
        settled = [w for w in directory.workloads if w.id not in sending]
        gone = dict.fromkeys(w for w in settled if w.processes.keys() <= ended)
        over = {*gone, *(w for w in settled if w.muting is abi.Muting.ALL)}
        restarting = {w for w in due if stepped_back or w.outdated}
        parts = tuple(
            collector.take(
                reading.now_ns,
                offset,
                spans.get(workload.id, SpanOutcomes()),
                functools.partial(self._contention.met_by, workload),
                health,
                has_ended=workload in over,
                restarts_series=workload in restarting,
                lacks_launch_detail=not self._has_launch_returns,
            )
            for workload, collector in due.items()
        )
        self._previous_ns = reading.now_ns
        self._workloads = {w: c for w, c in self._workloads.items() if w not in gone}
        losses = Counter({what.name.lower(): lost for what, lost in reading.losses.items()})
        snapshot = Snapshot(reading.now_ns + offset, parts, losses, reading.map_fill)
        return snapshot, Finished([*ended], [*(due.keys() & over | restarting)], [*gone])

    def _due(
        self, reading: Reading, held: set[int]
    ) -> Iterator[tuple[Workload, WorkloadCollector]]:
        """The workloads that are in this snapshot. A first one waits while all its counts do."""
        released = reading.callers | {thread.process for thread in reading.waiting}
        for workload in self._directory.workloads:
            if workload.silent or workload not in self._workloads:
                since = reading.now_ns if workload.silent else workload.first.first_call_ns
                fresh = WorkloadCollector(workload, since, counts_sends=self._counts_sends)
                self._workloads[workload] = fresh
            collector = self._workloads[workload]
            all_held = held & workload.processes.keys() and released.isdisjoint(workload.processes)
            if workload.subject and (collector.has_begun or not all_held):
                # Its notes can arrive after the reading, which then holds nothing of it.
                if collector.since_ns >= reading.now_ns:
                    collector.since_ns = self._previous_ns
                yield workload, collector

    def _add(
        self,
        reading: Reading,
        due: Mapping[Workload, WorkloadCollector],
        ended: Collection[int],
        unprobed: list[Unprobed],
        sampled: list[Sampled],
    ) -> None:
        directory = self._directory

        def owner(process: int) -> WorkloadCollector:
            return self._workloads[directory.owners[process]]

        for key, increase in reading.counts:
            owner(key.process).add_count(directory.process(key.process), key, increase)
        for kernel, increase in reading.kernel_counts:
            process = directory.process(kernel.process)
            name = directory.kernel_name(process, kernel.handle, kernel.epoch)
            owner(process.id).add_kernel(process, name, kernel, increase)
        for site, increase in reading.site_counts:
            owner(site.process).add_site(directory.process(site.process), site, increase)
        for thread in sampled:
            if thread.process.id in directory.owners:
                owner(thread.process.id).add_input(thread)
        for wait in reading.waiting:
            if wait.until_ns - wait.start_ns >= (self._blocking_ns if wait.is_only_if_slow else 1):
                process = directory.process(wait.process)
                last = wait.kernel and directory.kernel_name(
                    process, wait.kernel, wait.kernel_epoch
                )
                own = (s for s in sampled if (s.process, s.tid) == (process, wait.tid))
                stack = next((s.stack for s in own if s.looked_ns > wait.start_ns), ())
                owner(process.id).add_open_wait(process, wait, last or None, stack)
        for caller, entries in reading.communicators.items():
            if caller in directory.owners and (ranked := due.get(directory.owners[caller])):
                stack = next((s.stack for s in sampled if s.process.id == caller), ())
                ranked.add_communicators(
                    directory.process(caller),
                    entries,
                    reading.now_ns,
                    () if caller in ended else stack,
                )
        for collector in due.values():
            collector.add_levels(ended)
        for workload, gpu, busy_ns in self._back_pressure.increases(reading, due):
            due[workload].gpus[gpu].busy_ns += busy_ns
        for process, earlier, stuck, gpu in unprobed:
            if not (found := due.get(directory.owners[process.id])):
                continue
            if not directory.is_held(process.id, None if process.gpus else 0):
                stacks = {s.tid: s.stack for s in sampled if s.process is process}
                found.add_stuck_threads(process, gpu, stuck, stacks, reading.now_ns)
            if earlier:
                found.add_earlier_memory(
                    process, earlier, has_unplaced_wait=bool(stuck) and not gpu
                )
