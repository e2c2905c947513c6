"""How long a workload was kept from the CPU."""

from pathlib import Path

from otel_cuda.discovery import cgroups, processes
from otel_cuda.identity.workload import Workload


class HostCpu:
    """Increases since the last call. What a workload suffered before it was seen is left out."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._waits: dict[int, dict[int, int]] = {}
        self._cgroups: list[Path] = []
        self._throttled: dict[Path, int] = {}

    def run_queue_wait_ns(self) -> int:
        before = self._waits
        self._waits = {
            process.id: processes.run_queue_waits(process.pid)
            for process in self._workload.processes.values()
            # Another process may have been given its id since the last reading.
            if process.is_running()
        }
        return sum(
            max(waited - before[process].get(tid, 0), 0)
            for process in self._waits.keys() & before.keys()
            for tid, waited in self._waits[process].items()
        )

    def limit(self) -> float | None:
        """The tightest, in CPUs. Call it after `throttled_ns`, which finds the cgroups."""
        return min(filter(None, map(cgroups.cpu_limit, self._cgroups)), default=None)

    def throttled_ns(self) -> int | None:
        """In the cgroup that was held back most. None if the workload's cannot be seen."""
        if not self._cgroups:
            running = (p for p in self._workload.processes.values() if p.is_running())
            own = next((cgroups.cpu_directory(p.pid) for p in running), None)
            self._cgroups = cgroups.with_parents(own) if own else []
        before, totals = self._throttled, {c: cgroups.throttled_ns(c) for c in self._cgroups}
        self._throttled = {cgroup: ns for cgroup, ns in totals.items() if ns is not None}
        increases = (max(ns - before.get(c, ns), 0) for c, ns in self._throttled.items())
        return max(increases, default=None)
