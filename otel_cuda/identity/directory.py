"""The traced processes and the workloads they make up, kept current from the kernel's notes."""

import dataclasses
import functools
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from otel_cuda.bpf import abi
from otel_cuda.bpf.control import Control, DestroyedContext
from otel_cuda.bpf.notes import Note
from otel_cuda.bpf.readings import Reading, Readings
from otel_cuda.host.background import BackgroundQueries
from otel_cuda.host.clock import probe_clock_ns
from otel_cuda.identity.call_sites import CallSites
from otel_cuda.identity.communicators import Membership, membership
from otel_cuda.identity.gpus.locator import GpuLocator
from otel_cuda.identity.gpus.occupancies import share_occupancies
from otel_cuda.identity.gpus.sources import GpuSources
from otel_cuda.identity.graphs import Graphs
from otel_cuda.identity.jobs import job_attributes
from otel_cuda.identity.kernels import KernelNames
from otel_cuda.identity.native_sites import native_site
from otel_cuda.identity.placing import Placing
from otel_cuda.identity.process import Process, announced_process, unannounced_process
from otel_cuda.identity.resource import self_description, workload_resource
from otel_cuda.identity.titles import recover_variables
from otel_cuda.identity.workload import Workload
from otel_cuda.interpreters import process_context_attributes
from otel_cuda.libraries.demangle import Demangler
from otel_cuda.model.call_site import CallSite
from otel_cuda.model.caller import UNKNOWN_KERNEL
from otel_cuda.model.resource import Attributes
from otel_cuda.model.subject import Subject, subject_of

_READABLE_NAMES = 4096
_MAX_ORDINALS = 255


class Directory:
    def __init__(
        self,
        readings: Readings,
        control: Control,
        node: Mapping[str, str],
        placing: Placing,
        gpu_sources: GpuSources,
        on_new_pid: Callable[[int], None],
    ) -> None:
        self._control = control
        self._readings = readings
        self._node = node
        self._on_new_pid = on_new_pid
        self._locator = GpuLocator(gpu_sources, self._on_gpu_settled)
        self._placing = placing
        self._demangler = Demangler()
        self._readable = functools.lru_cache(_READABLE_NAMES)(self._demangler.readable)
        self._symbols = BackgroundQueries[CallSite | None]("symbols")
        self._communicators = BackgroundQueries[Membership | None]("communicators")
        self._naming: set[Process] = set()
        self._texts: dict[int, list[tuple[int, bytes]]] = {}
        self._workloads: dict[Hashable, Workload] = {}
        self.owners: dict[int, Workload] = {}
        """By process id."""
        self.groups: dict[int, Workload] = {}
        """By each id under which the kernel may keep a workload's budget or back pressure."""
        self._silenced: set[Workload] = set()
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
                case abi.GraphNote():
                    self.process(note.process).graphs.apply(note)
                case abi.SiteNote():
                    self._apply_site(note, text)
                case abi.StackNote():
                    self.process(note.process).sites.add_stack(note, text)
                case abi.NoMemoryNote():
                    process = self.process(note.process)
                    process.no_memory, process.free_bytes = note, None
                case abi.CommunicatorNote():
                    process = self.process(note.process)
                    ask = functools.partial(membership, process.pid, note.handle, note.instruction)
                    asked = self._communicators.submit(ask, (note.process, note.handle))
                    process.communicators[note.handle] = bool(note.saw_its_start), asked
                case abi.CapacityNote():
                    process = self.process(note.process)
                    process.capacities[note.device] = note.total
                    process.free_bytes = note.free if note.has_free else process.free_bytes
                case abi.ContextNote():
                    process = self.process(note.process)
                    process.contexts.apply(note, saw_every_retain=not process.predates_probes)
        # The search begins before the first count is read, while the process still runs.
        for process, ordinal in devices:
            if ordinal in process.ordinals:
                self._locator.locate(self.owners[process.id], process, ordinal + 1)

    def resolve(self, users: Iterable[tuple[int, int | None]]) -> None:
        """Take in what the other threads have learned, and begin to find out whatever is not known
        of these processes and their devices."""
        for caller, device in users:
            process = self.process(caller)
            if device is not None:
                self._locator.locate(self.owners[caller], process, device)
        for workload in self._workloads.values():
            self._placing.update(workload)
        self._locator.refresh()
        for process in list(self._naming):
            self.revision += process.sites.take_names()
            if not process.sites.naming:
                self._naming.remove(process)

    def is_held(self, process: int, device: int | None) -> bool:
        """Whether a short wait may yet tell more of whose these calls are."""
        workload = self.owners[process]
        is_pending = device is not None and device not in workload.processes[process].gpus
        return is_pending or workload.held_until is not None

    def stop_holding(self, process: int) -> None:
        workload = self.owners[process]
        workload.held_until = None
        self._placing.update(workload)
        self._locator.stop_waiting(workload.processes[process])

    def without_gpu(self, workers: Iterable[tuple[int, int]]) -> Iterator[tuple[int, bool]]:
        """Of the processes and devices that have just had work: the pids whose work went to an
        unknown GPU, and once more, with False, those whose work no longer does."""
        lost: dict[Process, bool] = {}
        for process, device in workers:
            worker, is_excluded = (
                self.process(process),
                self.owners[process].muting is abi.Muting.ALL,
            )
            is_lost = not device and not worker.gpus.get(0) and not is_excluded
            lost[worker] = is_lost or lost.get(worker, False)
        for worker, is_lost in lost.items():
            if is_lost or worker.wants_getters:
                worker.wants_getters = is_lost
                yield worker.pid, is_lost

    def take_destroyed_contexts(self) -> dict[int, list[DestroyedContext]]:
        destroyed = {}
        for process in self.owners:
            if (contexts := self.process(process).contexts).destroyed:
                destroyed[process], contexts.destroyed = contexts.destroyed, []
        return destroyed

    def process(self, process: int) -> Process:
        if process not in self.owners:
            status = self._readings.processes().get(process)
            self._texts.pop(process, None)
            pid = status.pid if status else 0
            self.add(unannounced_process(process, pid, probe_clock_ns()))
        return self.owners[process].processes[process]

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

    def describe_workloads(self) -> None:
        for workload in self._workloads.values():
            if workload.held_until is None and not workload.silent:
                self._subject(workload)

    def resource(self, workload: int) -> Attributes:
        return self._subject(self.groups[workload]).resource

    def workloads_ended_by(self, exited: set[int]) -> set[int]:
        return {w.id for w in self._workloads.values() if w.processes.keys() <= exited}

    def release(self, ended: list[int], series: list[Workload], workloads: list[Workload]) -> None:
        """Forget the processes, series and workloads that a snapshot was the last to speak of."""
        self._demangler.close()
        self.revision += bool(ended)
        over = set(workloads)
        groups = {group for group, owner in self.groups.items() if owner in over}
        for process in ended:
            workload = self.owners.pop(process)
            self._locator.forget(gone := workload.processes.pop(process))
            # A workload's first process is kept for as long as the workload is.
            gone.kernels, gone.graphs, gone.sites = KernelNames(), Graphs(), CallSites()
            if process not in (
                workload.id,
                *(key.process for key in workload.occupancies.values()),
            ):
                groups.add(process)
        for workload in series:
            workload.subject, workload.outdated = None, False
        for workload in workloads:
            del self._workloads[workload.key]
        for group in groups:
            del self.groups[group]
        silenced, self._silenced = self._silenced, {w for w in self.workloads if w.silent}
        self._control.forget_counts([p for w in self._silenced - silenced for p in w.processes])
        self._control.forget_processes(ended)
        self._control.forget_groups(groups)

    def _subject(self, workload: Workload) -> Subject:
        if workload.subject is None:
            # An SDK may have started, and published its name, since the first CUDA call.
            self._read_process_context(workload)
            first, placement = workload.first, workload.placement
            described = self_description(first, workload.published)
            workload.subject = subject_of(
                workload_resource(first, self._node, described, placement),
                requested_gpu=placement.pod.requested_gpu if placement else None,
                # Outside pods, the cgroup tells users' sessions and jobs apart.
                tenant=placement.pod.namespace if placement else tuple(first.cgroup_paths),
                opted_out=workload.muting is abi.Muting.SPANS,
            )
        return workload.subject

    def add(self, process: Process) -> None:
        container = process.container_id
        if process.is_running():
            recover_variables(process)
        place = (container or "")[:12] or self._node["host.name"]
        process.job = job_attributes(process.variables, process.cgroup_paths, process.uid, place)
        # Ranks that share a container stay apart.
        in_container = container, process.job.get("gpu.job.id"), process.job.get("gpu.job.rank")
        key = in_container if container else (process.pid, process.start_ticks, process.executable)
        if workload := self._workloads.get(key):
            self._control.join_group(process.id, workload.id)
        else:
            workload = self._workloads[key] = Workload(key, process)
            self._placing.hold(workload)
        workload.processes[process.id] = process
        self.owners[process.id] = self.groups[process.id] = workload
        if workload.muting:
            self._control.mute([process.id], workload.muting)
        self._placing.update(workload)
        if process.pid:
            self._on_new_pid(process.pid)
        if workload.first is process:
            self._read_process_context(workload)

    def _apply_site(self, note: abi.SiteNote, texts: bytes) -> None:
        process = self.process(note.process)
        if note.address:
            question = functools.partial(native_site, process.pid, note.address)
            process.sites.naming[note.id] = self._symbols.submit(question, note.id)
            self._naming.add(process)
        else:
            process.sites.add_python(note, texts)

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
        share_occupancies(workload, process, self._control)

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
