"""A traced process."""

import functools
import os
import time
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field

from otel_cuda.bpf import abi
from otel_cuda.host import cgroups, processes
from otel_cuda.host.clock import clock_offset_ns
from otel_cuda.identity import jobs
from otel_cuda.identity.call_sites import CallSites
from otel_cuda.identity.communicators import Membership
from otel_cuda.identity.contexts import Contexts
from otel_cuda.identity.graphs import Graphs
from otel_cuda.identity.kernels import KernelNames
from otel_cuda.model.text import inert

# The same as in bpf/identity.h.
_VARIABLES = (
    b"OTEL_SERVICE_NAME",
    b"OTEL_RESOURCE_ATTRIBUTES",
    b"CUDA_VISIBLE_DEVICES",
    b"NVIDIA_VISIBLE_DEVICES",
    *map(str.encode, jobs.VARIABLES),
)
_MAX_LINEAGE = 5
_TICK_NS = 1_000_000_000 // os.sysconf("SC_CLK_TCK")


@dataclass(eq=False)
class Process:
    id: int
    pid: int
    """In the agent's PID namespace. 0 if the process was gone before anything was learned."""
    start_ticks: int
    first_call_ns: int
    uid: int | None
    executable: str
    variables: dict[str, str]
    cgroup_paths: list[str]
    kernels: KernelNames = field(default_factory=KernelNames)
    graphs: Graphs = field(default_factory=Graphs)
    contexts: Contexts = field(default_factory=Contexts)
    sites: CallSites = field(default_factory=CallSites)
    communicators: dict[int, tuple[bool, Future[Membership | None] | None]] = field(
        default_factory=dict
    )
    """By handle: whether it was seen from its start, and what it turns out to be."""
    job: dict[str, str | int] = field(default_factory=dict)
    capacities: dict[int, int] = field(default_factory=dict)
    """Bytes of memory, by device number."""
    no_memory: abi.NoMemoryNote | None = None
    """Its last failed allocation."""
    free_bytes: int | None = None
    """What it was told was free, after that."""
    uuids: dict[int, str] = field(default_factory=dict)
    """By ordinal, as the driver told the process: with no GPU- or MIG- before them."""
    whole_gpu_uuids: dict[int, str] = field(default_factory=dict)
    """The same from the older call, which gives a MIG instance's GPU."""
    ordinals: set[int] = field(default_factory=set)
    """Those on which it is known to have made a context."""
    gpus: dict[int, str | None] = field(default_factory=dict)
    """The settled `hw.id` of each device number from the kernel."""
    occupancies: dict[int, abi.OccupancyKey] = field(default_factory=dict)
    """By device: the key under which the kernel keeps its back pressure."""
    wants_getters: bool = True
    predates_probes: bool = False
    root_waits: int = field(default_factory=lambda: time.time_ns() // 1000)
    """Numbers its spans without a parent. A restart of the agent shows as a gap."""

    @property
    def kernel_pid(self) -> int:
        """In the initial PID namespace."""
        return self.id % (1 << abi.Limit.PID_BITS)

    @property
    def container_id(self) -> str | None:
        return cgroups.container_id(self.cgroup_paths)

    @functools.cached_property
    def pod_cgroups(self) -> list[cgroups.PodCgroup]:
        return cgroups.pod_cgroups(self.cgroup_paths)

    @functools.cached_property
    def lineage(self) -> str | None:
        ids = processes.lineage(self.pid, _MAX_LINEAGE)
        return ",".join(map(str, ids)) if ids and self.is_running() else None

    def is_running(self) -> bool:
        """Whether /proc still describes this process under its pid."""
        return processes.start_ticks(self.pid) == self.start_ticks


def announced_process(
    note: abi.ProcessNote, executable: bytes, texts: Iterable[tuple[int, bytes]]
) -> Process:
    """`texts` are the kinds and contents of the text notes that came before `note`."""
    variables, paths = [], []
    for kind, text in texts:
        if kind == abi.NoteKind.VARIABLE:
            variables.append(text)
        else:
            paths.append("/".join(reversed(os.fsdecode(text).split("/"))))
    start_ticks = (note.start_boottime_ns + clock_offset_ns("boottime")) // _TICK_NS
    # Some notes may not have fitted in the ring. By now the pid may be another process's.
    if not (note.environment_read and paths) and processes.start_ticks(note.pid) == start_ticks:
        variables += [] if note.environment_read else processes.variables(note.pid, _VARIABLES)
        paths = paths or list(cgroups.paths_by_controllers(note.pid).values())
    return Process(
        note.process,
        note.pid,
        start_ticks,
        note.first_call_ns,
        note.uid,
        inert(executable),
        _parse(variables),
        paths,
    )


def unannounced_process(process: int, pid: int, now_ns: int) -> Process:
    """From /proc, for a process that has made no call, or whose notes did not fit in the ring."""
    return Process(
        process,
        pid,
        processes.start_ticks(pid) or 0,
        now_ns,
        processes.owner(pid),
        inert(processes.executable_name(pid)),
        _parse(processes.variables(pid, _VARIABLES)),
        list(cgroups.paths_by_controllers(pid).values()),
    )


def _parse(entries: list[bytes]) -> dict[str, str]:
    # As with getenv, the first of two entries wins.
    pairs = (os.fsdecode(entry).partition("=") for entry in reversed(entries))
    return {name: value for name, _, value in pairs}
