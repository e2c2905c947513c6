"""Says in each interval which of its launch figures are not exact."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from otel_cuda.identity.directory import Directory
from otel_cuda.identity.process import Process
from otel_cuda.identity.workload import Workload
from otel_cuda.signals.interval import Interval


@dataclass
class _Mark:
    unprobed_ns: Counter[Process] = field(default_factory=Counter)
    shed: bool = False
    estimated: Counter[tuple[Process, int]] = field(default_factory=Counter)


class Marks:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._marks: defaultdict[Workload, _Mark] = defaultdict(_Mark)

    def note(self, process: Process, unprobed_ns: int, *, shed: bool) -> None:
        mark = self._marks[self._directory.owners[process.id]]
        mark.shed |= shed
        mark.unprobed_ns[process] += unprobed_ns

    def note_estimate(self, process: Process, device: int, launches: int) -> None:
        self._marks[self._directory.owners[process.id]].estimated[process, device] += launches

    def apply(self, interval: Interval) -> None:
        for workload in interval.workloads:
            if mark := self._marks.pop(workload.workload, None):
                unprobed_ns = max(mark.unprobed_ns.values(), default=0)
                workload.launch_coverage = max(1 - unprobed_ns / workload.duration_ns, 0)
                workload.launch_detail_shed = mark.shed
                for (process, device), launches in mark.estimated.items():
                    gpu = self._directory.gpu(process, device)
                    workload.gpus[gpu].estimated_launches += launches
        # The counts of a held workload come in a later interval, and its mark waits with them.
        for unreported in list(self._marks):
            if unreported.silent or not unreported.processes:
                del self._marks[unreported]
