"""Adds to each interval the processes, memory and waits that no probe has seen."""

import dataclasses
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from otel_cuda.identity.directory import Directory
from otel_cuda.identity.earlier import EarlierProcess, EarlierProcesses
from otel_cuda.identity.process import Process
from otel_cuda.probe_clock import probe_clock_ns
from otel_cuda.probes.readings import Reading
from otel_cuda.signals.interval import OngoingWait, WorkloadInterval
from otel_cuda.signals.unprobed_waits import UnprobedWait, UnprobedWaits

_ADOPTING_SECONDS = 5.0


class Unprobed:
    def __init__(
        self, directory: Directory, earlier: EarlierProcesses, waits: UnprobedWaits
    ) -> None:
        self._directory = directory
        self._earlier = earlier
        self._waits = waits
        self._adopting_until = 0.0

    def begin(self, start_ticks: Mapping[int, int], *, may_look: bool) -> None:
        """Given the processes that are older than the probes. Where a pod may have opted out, no
        stack is looked at before its pod is known."""
        self._earlier.begin(start_ticks)
        self._adopting_until = time.monotonic() + _ADOPTING_SECONDS
        for pid, ticks in start_ticks.items() if may_look else ():
            self._waits.look(pid, ticks, probe_clock_ns())

    @property
    def is_adopting(self) -> bool:
        return bool(self._earlier.by_pid) and time.monotonic() < self._adopting_until

    def adopt(self) -> None:
        """At first this is worth doing between readings, so that the next one has their GPUs."""
        if self.is_adopting:
            self._earlier.refresh(self._waits.has_found)

    def with_processes(self, reading: Reading) -> Reading:
        adopted = self._earlier.refresh(self._waits.has_found)
        return dataclasses.replace(reading, processes=reading.processes | adopted)

    def complete(self, intervals: Iterable[WorkloadInterval], reading: Reading) -> None:
        active = {key.process for key, _ in reading.all_counts}
        waiting: defaultdict[int, set[int]] = defaultdict(set)
        for wait in reading.waiting:
            if not wait.is_over:
                waiting[wait.process].add(wait.tid)
        running = {(pid, each.start_ticks) for pid, each in self._earlier.by_pid.items()}
        for current in intervals:
            workload = current.workload
            for process in workload.processes.values():
                running.add((process.pid, process.start_ticks))
                earlier = self._earlier.by_pid.get(process.pid)
                if process.id not in reading.processes:
                    continue
                earlier = earlier if earlier and earlier.process is process else None
                is_silent = process.id not in active and not waiting[process.id]
                heard = waiting[process.id] if is_silent else reading.threads[process.id]
                waits = []
                if (process.gpus or earlier) and not (workload.opted_out or workload.excluded):
                    waits = [
                        *self._waits.of(process, reading.now_ns, is_silent=is_silent, heard=heard)
                    ]
                # A stack does not say which GPU its thread is waiting for.
                gpus = {*process.gpus.values(), *((earlier and earlier.listed) or ())}
                gpu = gpus.pop() if len(gpus) == 1 else None
                if waits and not self._directory.is_held(process.id, None if process.gpus else 0):
                    _add_waits(current, gpu, process, waits, reading.now_ns)
                if earlier:
                    _add_memory(
                        current, process, earlier, has_unplaced_wait=bool(waits) and not gpu
                    )
        self._waits.keep_only(running)


def _add_waits(
    current: WorkloadInterval,
    gpu: str | None,
    process: Process,
    waits: list[UnprobedWait],
    now: int,
) -> None:
    activity = current.gpus[gpu]
    for wait in waits:
        blocked = now - wait.since_ns
        activity.ongoing_waits.append(
            OngoingWait(wait.function, process.pid, wait.tid, None, blocked)
        )
        activity.blocked_ns += min(blocked, current.duration_ns)
        activity.busy_ns = max(activity.busy_ns, min(blocked, current.duration_ns))


def _add_memory(
    current: WorkloadInterval, process: Process, earlier: EarlierProcess, *, has_unplaced_wait: bool
) -> None:
    callers = ((gpu, activity.callers.get(process.id)) for gpu, activity in current.gpus.items())
    seen = {gpu: caller.held_bytes for gpu, caller in callers if caller}
    listed = earlier.listed
    if listed is None or None in listed.values():
        own = [process.gpus[0]] if earlier.is_adopted and 0 in process.gpus else seen
        for gpu in listed or own:
            current.gpus[gpu].holds_unknown_bytes = True
        return
    if earlier.seen_when_listed is None:
        earlier.seen_when_listed = seen
    # Work on an unknown GPU must not leave the known ones looking idle.
    is_unplaced = has_unplaced_wait or None in seen
    unseen: Counter[str | None] = Counter()
    for gpu, size in listed.items():
        unseen[None if is_unplaced else gpu] += (size or 0) - earlier.seen_when_listed.get(gpu, 0)
    if None in unseen:
        unseen[None] -= earlier.seen_when_listed.get(None, 0)
    for place, size in unseen.items():
        activity = current.gpus[place]
        activity.preexisting_bytes = (activity.preexisting_bytes or 0) + max(size, 0)
