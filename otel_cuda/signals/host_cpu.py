"""How long a workload was kept from the CPU."""

from pathlib import Path

from otel_cuda.discovery import cgroups, processes
from otel_cuda.identity.workload import Workload


class HostCpu:
    """Increases since the last call. What a workload suffered before it was seen is left out."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._waits: dict[int, dict[int, int]] = {}
        self._cgroup: Path | None = None
        self._throttled: int | None = None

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
        """In CPUs. Call it after `throttled_ns`, which finds the cgroup."""
        return cgroups.cpu_limit(self._cgroup) if self._cgroup else None

    def throttled_ns(self) -> int | None:
        """None if the workload's cgroup cannot be seen."""
        if self._cgroup is None:
            running = (p for p in self._workload.processes.values() if p.is_running())
            self._cgroup = next((cgroups.cpu_directory(p.pid) for p in running), None)
        total = cgroups.throttled_ns(self._cgroup) if self._cgroup else None
        if total is None:
            return None
        before, self._throttled = self._throttled, total
        return 0 if before is None else max(total - before, 0)
