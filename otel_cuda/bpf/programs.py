"""The loaded probes: configures them, and attaches them to libraries."""

import bisect
import contextlib
import ctypes
import errno
import logging
import mmap
import os
import resource
import struct
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from otel_cuda.bpf import abi, canary, links, loading, requirements, syscall
from otel_cuda.bpf.links import Links, Place
from otel_cuda.bpf.registers import Registers
from otel_cuda.bpf.sites import Site
from otel_cuda.bpf.stubs import Stubs
from otel_cuda.host.clock import probe_clock_ns
from otel_cuda.host.maps import mappings
from otel_cuda.libraries.function import Family, Function, NodeForm
from otel_cuda.model.wait import Direction, SyncKind

log = logging.getLogger(__name__)

_TRACEPOINTS = {
    "on_exit": "sched_process_exit",
    "on_exec": "sched_process_exec",
    "on_fork": "sched_process_fork",
}


@dataclass(frozen=True)
class ProbeOptions:
    config: abi.Config
    duration_bounds: Sequence[int]
    size_bounds: Sequence[int]
    disabled: Collection[Family] = ()
    allow_multi_links: bool = True
    allow_return_probes: bool = True
    obi_contexts: syscall.Map | None = None
    loader: str = "auto"
    count_sends: bool = False


class Programs:
    def __init__(self, options: ProbeOptions) -> None:
        requirements.require(options.loader)
        _raise_limits()
        self.multi_links = options.allow_multi_links and links.has_multi_links()
        self._disabled = set(options.disabled)
        if Family.CONTEXT in self._disabled:
            self._disabled.add(Family.CONTEXT_GETTER)
        if Family.RUNTIME in self._disabled:
            self._disabled.add(Family.RUNTIME_WAIT)
        if options.config.launch_mode == abi.LaunchMode.COUNTS:
            self._disabled.add(Family.RUNTIME_LAUNCH)
        self.attach_cookies = loading.has_attach_cookies()
        loaded = loading.load(options.loader, self.multi_links, options.obi_contexts)
        self._programs, self.maps = loaded.programs, loaded.maps
        self._stubs = None
        if not self.attach_cookies:
            self._stubs = Stubs(self.maps["stub_cookie"], list(self._programs.values()))

        self._config = options.config
        first = syscall.u32(0)
        self._configure()
        self.maps[".data.durations"].set(first, _axis(options.duration_bounds))
        self.maps[".data.sizes"].set(first, _axis(options.size_bounds))
        self.run("adopt_namespace")

        self.tracepoints = Links(self.multi_links)
        for program, name in _TRACEPOINTS.items():
            self.tracepoints.add_tracepoint(self._programs[program], name)
        self.counts_sends = options.count_sends and self._attach_to_sends()
        self.return_probes = options.allow_return_probes and self._return_probes_are_safe()
        if not self.return_probes:
            self._configure(launch_mode=abi.LaunchMode.COUNTS)

    def attach(
        self, file: BinaryIO, sites: Iterable[Site], names: Iterable[str], pid: int, serial: int = 0
    ) -> Links:
        """Put each of these programs on all of the sites, or none of them and raise OSError."""
        places = [(site.offset, _cookie(site.function, serial)) for site in sites]
        return self._attach(file, names, places, pid)

    def names_for(self, family: Family) -> list[str]:
        """The return probe comes first, so that no call is seen to begin and never to end."""
        if family in self.unprobed:
            return []
        if family is Family.LAUNCH and not self.has_launch_returns:
            return ["launch_enter"]
        if family is Family.CAPTURE:
            return ["capture_return", "context_enter"]
        stem = Family.RUNTIME if family.startswith(Family.RUNTIME) else family
        return [name for name in (f"{stem}_return", f"{stem}_enter") if name in self._programs]

    def attach_callback(self, file: BinaryIO, offset: int, note: abi.CallbackNote) -> Links:
        """Probe a host callback in the one process that queued it. Raises OSError."""
        place = (offset, note.function << 1 | note.takes_stream)
        attached = self._attach(file, ["callback_run"], [place], note.pid)
        self.maps["callback_functions"].set(abi.HANDLE_KEY.pack(note.process, note.function), b"\1")
        return attached

    @property
    def unprobed(self) -> set[Family]:
        return self._disabled | (set() if self.return_probes else set(Family) - {Family.LAUNCH})

    def registers(self) -> Registers | None:
        """None before Linux 5.15, and without BTF."""
        program = self._programs.get("list_registers")
        return Registers(program, self.maps["inspected_pid"]) if program else None

    def run(self, name: str, *arguments: int) -> int:
        """One of the programs in bpf/queries.h."""
        return syscall.run_program(self._programs[name], *arguments)

    @property
    def has_launch_returns(self) -> bool:
        is_full = self._config.launch_mode == abi.LaunchMode.FULL
        return is_full and Family.LAUNCH not in self._disabled

    def time_launches(self, odds: int) -> None:
        self._configure(timed_launch_odds=odds)

    def stop_counting(self) -> None:
        """Takes effect at once, where removing the probes takes a while."""
        self._configure(stopped=True)

    def publish_change(self) -> int:
        """Make every thread look again at what it has copied from its process. Returns when, by
        the kernel: this thread may wait for the GIL on either side."""
        low_bits = self.run("publish_change")
        now = probe_clock_ns()
        return now - (now - low_bits) % 2**31

    def select_cgroup(self, directory: int) -> bool:
        """Trace a cgroup, given by a descriptor that stays open. False if there are too many."""
        return self.run("select_cgroup", directory) == 0

    def inode_of(self, file: BinaryIO) -> Hashable:
        """Equal for exactly those open files that would share their probes."""
        with mmap.mmap(file.fileno(), 1, flags=mmap.MAP_PRIVATE) as memory:
            address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
            query = self._programs.get("find_inode")
            # The query gives up if another thread is changing this process's mappings.
            while query and (code := syscall.run_program(query, address)) == -errno.EBUSY:
                os.sched_yield()
            if query and code == 0:
                return self.maps["answer"].get(syscall.u32(0))
            own = mappings(os.getpid(), b"%x-" % address)
            return next((m.device, m.inode) for m in own if m.start == address)

    def _configure(self, **changes: int) -> None:
        self._config = self._config._replace(**changes)
        self.maps[".data.config"].set(syscall.u32(0), abi.CONFIG.pack(*self._config))
        self.publish_change()

    def _attach(self, file: BinaryIO, names: Iterable[str], places: list[Place], pid: int) -> Links:
        attached = Links(self.multi_links)
        try:
            for name in names:
                program, on_return = self._programs[name], name.endswith("_return")
                entries = self._stubs.each(program, places) if self._stubs else [(program, places)]
                for entry, its_places in entries:
                    attached.add(entry, file, its_places, on_return=on_return, pid=pid)
        except OSError:
            links.detach([attached])
            raise
        return attached

    def _attach_to_sends(self) -> bool:
        """The tracepoint came with 6e6eda44b939, in Linux 6.3."""
        with contextlib.suppress(FileNotFoundError):
            self.tracepoints.add_tracepoint(self._programs["on_send"], "sock_send_length")
            return True
        return False

    def _return_probes_are_safe(self) -> bool:
        trial = Links(self.multi_links)
        program = self._programs["runtime_return"]
        safe = canary.survives_return_probe(requirements.CANARY, program, trial)
        links.detach_soon([trial])
        if not safe:
            log.warning(
                "Return probes kill processes that run under seccomp on this kernel, so only "
                "launches are counted. Update the kernel to get waits, copies and errors."
            )
        return safe


def _raise_limits() -> None:
    # Before Linux 5.11 maps count as locked memory. Each perf uprobe takes a descriptor.
    for limit in (resource.RLIMIT_MEMLOCK, resource.RLIMIT_NOFILE):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)


def _axis(bounds: Sequence[int]) -> bytes:
    unreachable = [(1 << 63) - 1] * (abi.Limit.BOUNDS - len(bounds))
    buckets = (bisect.bisect_left(bounds, value) for value in range(abi.Limit.SMALL_VALUES))
    return struct.pack(f"<{abi.Limit.BOUNDS}Q", *bounds, *unreachable) + bytes(buckets)


def _cookie(function: Function, serial: int) -> int:
    kind = serial
    if isinstance(function.kind, SyncKind):
        kind = abi.SyncKind[function.kind.name]
    elif isinstance(function.kind, Direction):
        kind = abi.Direction[function.kind.name]
    elif isinstance(function.kind, NodeForm):
        kind = abi.NodeForm[function.kind.name]
    site = abi.Site(
        function=function.id,
        action=abi.Action[function.action.name],
        kind=kind,
        subject=function.position("subject"),
        object=function.position("object"),
        size=function.position("size"),
        stream=function.position("stream"),
    )
    return int.from_bytes(abi.SITE.pack(*site), "little")
