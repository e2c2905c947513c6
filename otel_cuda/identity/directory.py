"""The traced processes and the workloads they make up, kept current from the kernel's notes."""

import dataclasses
import functools
import uuid
from collections.abc import Hashable, Iterable, Mapping

from otel_cuda.cuda.demangle import Demangler
from otel_cuda.discovery.parents import process_context_attributes
from otel_cuda.identity.gpus.locator import GpuLocator
from otel_cuda.identity.gpus.occupancies import share_occupancies
from otel_cuda.identity.gpus.sources import GpuSources
from otel_cuda.identity.graphs import Graphs
from otel_cuda.identity.kernels import KernelNames
from otel_cuda.identity.placing import Placing
from otel_cuda.identity.process import Process, announced_process, unannounced_process
from otel_cuda.identity.resource import Attributes, self_description, workload_resource
from otel_cuda.identity.titles import recover_variables
from otel_cuda.identity.workload import Workload
from otel_cuda.probe_clock import probe_clock_ns
from otel_cuda.probes import abi
from otel_cuda.probes.notes import Note
from otel_cuda.probes.readings import Reading, Readings
from otel_cuda.probes.tracker import Tracker

UNKNOWN_KERNEL = "unknown"
_READABLE_NAMES = 4096
_MAX_ORDINALS = 255


class Directory:
    def __init__(
        self,
        readings: Readings,
        node: Mapping[str, str],
        tracker: Tracker,
        placing: Placing,
        gpu_sources: GpuSources,
    ) -> None:
        self._readings = readings
        self._node = node
        self._tracker = tracker
        self._locator = GpuLocator(gpu_sources, self._on_gpu_settled)
        self._placing = placing
        self._demangler = Demangler()
        self._readable = functools.lru_cache(_READABLE_NAMES)(self._demangler.readable)
        self._texts: dict[int, list[tuple[int, bytes]]] = {}
        self._workloads: dict[Hashable, Workload] = {}
        self.owners: dict[int, Workload] = {}
        """By process id."""
        self.revision = 0
        """Moves whenever a handle or a device may have changed its meaning."""

    @property
    def workloads(self) -> list[Workload]:
        return list(self._workloads.values())

    def apply(self, notes: Iterable[tuple[Note, bytes]]) -> None:
        devices = set()
        for note, text in notes:
            self.revision += 1
            match note:
                case abi.TextNote():
                    self._texts.setdefault(note.process, []).append((note.kind, text))
                case abi.ProcessNote():
                    texts = self._texts.pop(note.process, [])
                    if note.process not in self.owners:
                        self.add(announced_process(note, text, texts))
                case abi.NameNote():
                    self._apply_name(note, text)
                case abi.GpuNote():
                    devices.add(self._apply_gpu(note))
                case abi.LaunchingNote():
                    self._tracker.tell(note.pid, bool(note.healthy))
                case abi.GraphNote():
                    self.process(note.process).graphs.apply(note)
                case abi.CallbackNote() | abi.QueryingNote():
                    self._tracker.request(note)
        # The search begins before the first count is read, while the process still runs.
        for process, ordinal in devices:
            if ordinal in process.ordinals:
                self._locator.is_pending(self.owners[process.id], process, ordinal + 1)

    def refresh(self) -> None:
        """Take in what the other threads have learned."""
        for workload in self._workloads.values():
            self._placing.update(workload)
        self._locator.refresh()

    def is_held(self, process: int, device: int | None) -> bool:
        """Whether a short wait may yet tell more of whose these calls are."""
        caller, workload = self.process(process), self.owners[process]
        is_pending = device is not None and self._locator.is_pending(workload, caller, device)
        return is_pending or workload.held_until is not None

    def stop_holding(self, process: int) -> None:
        workload = self.owners[process]
        workload.held_until = None
        self._placing.update(workload)
        self._locator.stop_waiting(workload.processes[process])

    def seek_contexts(self, workers: Iterable[tuple[int, int]]) -> None:
        """Given the processes and devices that have just had work, keep the context getters
        probed in those processes whose work went to an unknown GPU, and in no others."""
        lost: dict[Process, bool] = {}
        for process, device in workers:
            worker = self.process(process)
            is_lost = not device and not worker.gpus.get(0) and not self.owners[process].excluded
            lost[worker] = is_lost or lost.get(worker, False)
        for worker, is_lost in lost.items():
            if is_lost or worker.wants_getters:
                worker.wants_getters = is_lost
                self._tracker.want_getters(worker.pid, is_lost)

    def process(self, process: int) -> Process:
        if process not in self.owners:
            status = self._readings.processes().get(process)
            self._texts.pop(process, None)
            pid = status.pid if status else 0
            self.add(unannounced_process(process, pid, probe_clock_ns()))
        return self.owners[process].processes[process]

    def gpu(self, process: Process, device: int) -> str | None:
        """The `hw.id` of a device number from the kernel."""
        return process.gpus.get(device)

    def kernel_name(self, process: Process, handle: int, epoch: int) -> str:
        name = process.kernels.name(handle, epoch)
        return self._readable(name) if name else UNKNOWN_KERNEL

    def with_graph_kernels(self, reading: Reading) -> Reading:
        """Call it once the notes up to the reading have been applied."""
        for process, status in reading.processes.items():
            self.process(process).graphs.advance(status.epoch)
        for (process, handle), graph in reading.launched_graphs:
            graphs = self.process(process).graphs
            graphs.count_launches(handle, graph.serial, graph.launches, graph.device)
        counts = [c for p in list(self.owners) for c in self.process(p).graphs.take_counts(p)]
        return dataclasses.replace(reading, kernel_counts=reading.kernel_counts + counts)

    def resource(self, workload: Workload) -> Attributes:
        """Fixed at the first export, so that no series is split."""
        if workload.resource is None:
            # An SDK may have started, and published its name, since the first CUDA call.
            self._read_process_context(workload)
            first = workload.first
            described = self_description(first, workload.published)
            workload.resource = workload_resource(first, self._node, described, workload.placement)
        return workload.resource

    def forget_resource(self, workload: Workload) -> None:
        """Its series have been closed. Any later ones start from what is known by then."""
        workload.resource, workload.outdated = None, False

    def rest(self) -> None:
        """Let go of what is needed only while new names arrive."""
        self._demangler.close()

    def remove_process(self, process: int) -> None:
        self.revision += 1
        ended = self.owners.pop(process).processes.pop(process)
        self._locator.forget(ended)
        # A workload is kept for its findings, and its first process with it.
        ended.kernels, ended.graphs = KernelNames(), Graphs()

    def remove_workload(self, workload: Workload) -> None:
        del self._workloads[workload.key]

    def add(self, process: Process) -> None:
        key = process.container_id or (process.pid, process.start_ticks, process.executable)
        if workload := self._workloads.get(key):
            self._readings.join_group(process.id, workload.first.id)
        else:
            workload = self._workloads[key] = Workload(key, process)
            self._placing.hold(workload)
        workload.processes[process.id] = process
        self.owners[process.id] = workload
        if workload.excluded or workload.opted_out:
            self._readings.mute([process.id], workload.excluded, spanless=workload.opted_out)
        self._placing.update(workload)
        if process.pid:
            self._tracker.tell(process.pid, None)
        if workload.first is process:
            self._read_process_context(workload)

    def _apply_gpu(self, note: abi.GpuNote) -> tuple[Process, int]:
        process = self.process(note.process)
        if note.kind == abi.NoteKind.CONTEXT:
            process.ordinals.add(note.ordinal)
        elif note.ordinal < _MAX_ORDINALS:
            told = process.uuids if note.kind == abi.NoteKind.GPU else process.whole_gpu_uuids
            told[note.ordinal] = str(uuid.UUID(bytes=note.uuid))
            self._locator.reconsider(process, note.ordinal + 1)
        return process, note.ordinal

    def _on_gpu_settled(self, workload: Workload, process: Process) -> None:
        self.revision += 1
        share_occupancies(workload, process, self._readings)

    def _read_process_context(self, workload: Workload) -> None:
        if workload.first.is_running():
            recover_variables(workload.first)
            workload.published |= process_context_attributes(workload.first.pid)

    def _apply_name(self, note: abi.NameNote, text: bytes) -> None:
        kernels = self.process(note.process).kernels
        if note.kind == abi.NoteKind.NAME:
            kernels.add(note.handle, text, note.owner, note.epoch)
        elif note.kind == abi.NoteKind.ALIAS:
            kernels.add_alias(note.handle, note.owner, note.epoch)
        else:
            kernels.unload(note.owner, note.epoch)
