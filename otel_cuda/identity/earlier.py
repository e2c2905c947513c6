"""The processes that had the driver loaded before it was probed. One that is stuck or idle makes
no call, so the kernel never announces it, and what any of them holds was allocated unseen."""

import time
from collections import defaultdict
from collections.abc import Container, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import NamedTuple

from otel_cuda.bpf import abi
from otel_cuda.bpf.readings import Reading
from otel_cuda.host import processes
from otel_cuda.host.clock import probe_clock_ns
from otel_cuda.host.maps import mappings
from otel_cuda.identity.directory import Directory
from otel_cuda.identity.gpus.inventory import Inventory
from otel_cuda.identity.gpus.sources import GpuSources
from otel_cuda.identity.process import Process, unannounced_process
from otel_cuda.identity.stuck_threads import StuckThread, StuckThreads

_NVML_SECONDS = 60.0
_ADOPTING_SECONDS = 5.0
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


class Unprobed(NamedTuple):
    """What is known of a process beyond what the probes have seen."""

    process: Process
    earlier: EarlierProcess | None
    stuck: list[StuckThread]
    gpu: str | None
    """Its only one. A stack does not say which GPU its thread is waiting for."""


class EarlierProcesses:
    def __init__(self, directory: Directory, sources: GpuSources, stuck: StuckThreads) -> None:
        self._stuck = stuck
        self._adopting_until = 0.0
        self._directory = directory
        self._sources = sources
        self.by_pid: dict[int, EarlierProcess] = {}
        self._inventory: Future[Inventory | None] | None = None
        self._next_inventory = 0.0

    def begin(self, start_ticks: Mapping[int, int], *, may_look: bool) -> None:
        """Where a pod may have opted out, no stack is looked at before its pod is known."""
        self._adopting_until = time.monotonic() + _ADOPTING_SECONDS
        for pid, ticks in start_ticks.items():
            self.by_pid[pid] = EarlierProcess(ticks, has_context=bool(mappings(pid, _CONTEXT_FILE)))
            if may_look:
                self._stuck.look(pid, ticks, probe_clock_ns())
        self._ask_nvml()

    @property
    def is_adopting(self) -> bool:
        return bool(self.by_pid) and time.monotonic() < self._adopting_until

    def adopt(self) -> None:
        """At first this is worth doing between readings, so that the next one has their GPUs."""
        if self.is_adopting:
            self._refresh()

    def with_adopted(self, reading: Reading) -> Reading:
        return replace(reading, processes=reading.processes | self._refresh())

    def unprobed(self, reading: Reading, sampled: Container[int]) -> list[Unprobed]:
        """Call it at every reading. It also has the stacks looked at of silent processes, and of
        those whose waits are `sampled`."""
        waiting: defaultdict[int, set[int]] = defaultdict(set)
        for wait in reading.waiting:
            if not wait.is_over:
                waiting[wait.process].add(wait.tid)
        running = {(pid, each.start_ticks) for pid, each in self.by_pid.items()}
        callers, found = reading.callers, []
        for process in map(self._directory.process, reading.processes):
            running.add((process.pid, process.start_ticks))
            workload, earlier = self._directory.owners[process.id], self.by_pid.get(process.pid)
            earlier = earlier if earlier and earlier.process is process else None
            is_silent = process.id not in callers and not waiting[process.id]
            heard = waiting[process.id] | reading.threads[process.id]
            stuck = []
            if (process.gpus or earlier) and workload.subject and not workload.muting:
                stuck = [
                    *self._stuck.of(
                        process,
                        reading.now_ns,
                        heard,
                        is_silent=is_silent,
                        is_sampled=process.id in sampled,
                    )
                ]
            gpus = {*process.gpus.values(), *((earlier and earlier.listed) or ())}
            if stuck or earlier:
                found.append(
                    Unprobed(process, earlier, stuck, gpus.pop() if len(gpus) == 1 else None)
                )
        self._stuck.keep_only(running)
        return found

    def _refresh(self) -> dict[int, abi.ProcessStatus]:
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
            if not process and (holds_gpu or self._stuck.has_found(pid, earlier.start_ticks)):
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
        self._directory.resolve([(process.id, 0)])
        return process
