"""The processes that had the driver loaded before it was probed. One that is stuck or idle makes
no call, so the kernel never announces it, and what any of them holds was allocated unseen."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from otel_cuda.discovery import processes
from otel_cuda.discovery.maps import mappings
from otel_cuda.identity.directory import Directory
from otel_cuda.identity.gpus.inventory import Inventory
from otel_cuda.identity.gpus.sources import GpuSources
from otel_cuda.identity.process import Process, unannounced_process
from otel_cuda.probe_clock import probe_clock_ns
from otel_cuda.probes import abi

_NVML_SECONDS = 60.0
# Making a context maps this file. Merely starting the driver does not.
_CONTEXT_FILE = b"/dev/nvidia-uvm"


@dataclass
class EarlierProcess:
    start_ticks: int
    process: Process | None = None
    """None until it has made a call, or is known to hold a GPU."""
    is_adopted: bool = False
    """It has made no call, so its id is not the kernel's."""
    has_context: bool = False
    """By its mappings, when the agent came."""
    listed: dict[str, int | None] | None = None
    """By `hw.id`: the bytes that NVML gives it there. None without NVML."""
    seen_when_listed: dict[str | None, int] | None = None
    """The part of those that the probes had seen allocated."""


class EarlierProcesses:
    def __init__(self, directory: Directory, sources: GpuSources) -> None:
        self._directory = directory
        self._sources = sources
        self.by_pid: dict[int, EarlierProcess] = {}
        self._inventory: Future[Inventory | None] | None = None
        self._next_inventory = 0.0

    def begin(self, start_ticks: Mapping[int, int]) -> None:
        for pid, ticks in start_ticks.items():
            self.by_pid[pid] = EarlierProcess(ticks, has_context=bool(mappings(pid, _CONTEXT_FILE)))
        self._ask_nvml()

    def refresh(self, is_in_driver: Callable[[int, int], bool]) -> dict[int, abi.ProcessStatus]:
        """Returns the adopted ones that still run, as the kernel would list them."""
        for pid, earlier in list(self.by_pid.items()):
            if processes.start_ticks(pid) != earlier.start_ticks or not processes.is_process(pid):
                del self.by_pid[pid]
        if not self.by_pid:
            return {}
        inventory = None
        if self._inventory and self._inventory.done():
            inventory, self._inventory = self._inventory.result(), None
        self._ask_nvml()
        owners = self._directory.owners
        known = (workload.processes[process] for process, workload in owners.items())
        # Of two for one pid, the later is the kernel's.
        newest = {(process.pid, process.start_ticks): process for process in known}
        adopted = {}
        for pid, earlier in list(self.by_pid.items()):
            process = newest.get((pid, earlier.start_ticks))
            if process is not earlier.process and earlier.process and not earlier.is_adopted:
                del self.by_pid[pid]  # It has become another program.
                continue
            if process is not earlier.process:
                earlier.process, earlier.is_adopted = process, False
            if inventory:
                kernel_pid = process.kernel_pid if process else pid
                earlier.listed, earlier.seen_when_listed = inventory.held_by(pid, kernel_pid), None
            holds_gpu = earlier.listed or earlier.has_context
            if not process and (holds_gpu or is_in_driver(pid, earlier.start_ticks)):
                earlier.process, earlier.is_adopted = self._adopt(pid), True
            if earlier.process:
                earlier.process.predates_probes = True
            if earlier.process and earlier.is_adopted:
                adopted[earlier.process.id] = abi.ProcessStatus(earlier.process.id, pid, 0, 0, 0)
        return adopted

    def _ask_nvml(self) -> None:
        if self.by_pid and not self._inventory and time.monotonic() >= self._next_inventory:
            self._next_inventory = time.monotonic() + _NVML_SECONDS
            self._inventory = self._sources.ask_nvml()

    def _adopt(self, pid: int) -> Process:
        now = probe_clock_ns()
        process = unannounced_process((now << abi.Limit.PID_BITS | pid) % 2**64, pid, now)
        self._directory.add(process)
        # Asking is what starts the search for its GPU.
        self._directory.is_held(process.id, 0)
        return process
