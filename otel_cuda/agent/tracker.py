"""Keeps the probes on whatever CUDA code the traced processes have mapped.

It has a thread of its own: reading a workload's files and closing probes can both block.
"""

import contextlib
import dataclasses
import logging
import os
import queue
import select
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from otel_cuda.bpf import abi, syscall
from otel_cuda.bpf.callbacks import CallbackLinks
from otel_cuda.bpf.libraries import ProbedFile, ProbedFiles
from otel_cuda.bpf.placement import User
from otel_cuda.bpf.programs import Programs
from otel_cuda.bpf.scope import Scope
from otel_cuda.host import processes
from otel_cuda.host.maps import Mapping, mappings, open_regular
from otel_cuda.host.new_code import NewCode
from otel_cuda.interpreters import ParentInspector
from otel_cuda.libraries.function import Family, Library
from otel_cuda.libraries.table import LIBRARIES, library_named
from otel_cuda.model.text import inert

log = logging.getLogger(__name__)

_LIBRARY_TEXT = b"libcuda"
_QUIET_SECONDS = 0.25
_BUSY_SECONDS = 0.04
_SWEEP_SECONDS = 5.0
_RESCAN_SECONDS = 5.0
_UNUSED_SECONDS = 600.0
# The getters slow a process down, so one that they tell nothing about is soon left alone.
_GETTER_SECONDS, _GETTER_ROUNDS = 15.0, 3
# A costly rate of queries is noticed in some 30 ms, which is about 1% of this.
_QUERY_REST_SECONDS = 3.0


@dataclass
class _Watched:
    """A process that has mapped a driver or runtime."""

    start_ticks: int | None
    files: dict[tuple[int, int], list[ProbedFile]] = field(default_factory=dict)
    """What is probed in each. A framework can have several libraries linked into one file."""
    healthy: bool = False
    is_python: bool = False
    warned: bool = False
    getters_until: float = 0.0
    getter_rounds: int = 0
    queries_rest_until: float = 0.0

    @property
    def libraries(self) -> list[ProbedFile]:
        return [library for probed in self.files.values() for library in probed]

    def spared(self, now: float) -> frozenset[Family]:
        """The probes that would tell nothing new of it, or cost too much just now."""
        reasons = {
            Family.CONTEXT_GETTER: self.getters_until <= now,
            Family.POLL: self.queries_rest_until > now,
            Family.RUNTIME_LAUNCH: self.healthy,
            Family.RUNTIME_WAIT: self.healthy and self.is_python,
        }
        return frozenset(family for family, holds in reasons.items() if holds)

    def want_getters(self, wanted: bool) -> None:
        now = time.monotonic()
        if not wanted:
            self.getters_until = 0.0
        elif self.getters_until < now and self.getter_rounds < _GETTER_ROUNDS:
            self.getters_until = now + _GETTER_SECONDS
            self.getter_rounds += 1


class Tracker:
    def __init__(self, programs: Programs, scope: Scope, inspector: ParentInspector) -> None:
        self.libraries = ProbedFiles(programs)
        self._scope = scope
        self._inspector = inspector
        self._hints = programs.maps["parent_hints"]
        self._new_code = NewCode()
        self._watched: dict[int, _Watched] = {}
        self._candidates: deque[Mapping] = deque()
        self._news: queue.SimpleQueue[tuple[int, bool | None]] = queue.SimpleQueue()
        self._getter_wishes: queue.SimpleQueue[tuple[int, bool]] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[abi.CallbackNote | abi.QueryingNote] = queue.SimpleQueue()
        self._callbacks = CallbackLinks(programs)
        self._running: list[int] = []
        """During a rescan: the processes that had a driver mapped when it began."""
        self._wakeup = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._stopping = False
        self._next_sweep = self._next_rescan = 0.0
        self._thread = threading.Thread(target=self._run, name="tracker", daemon=True)

    def start(self, known_files: Iterable[tuple[Path, Library]]) -> dict[int, int]:
        """Returns once these files, and the drivers of running processes, carry probes. The result
        is the start time of each of those processes."""
        self._rescan()
        earlier = {pid: w.start_ticks for pid, w in self._watched.items() if w.start_ticks}
        for path, role in known_files:
            try:
                with open_regular(path) as file:
                    named = not role.marker or library_named(path.name) is role
                    if library := self.libraries.ensure(file, str(path), role, named=named):
                        library.permanent = True
            except OSError as error:
                log.warning("Not tracing %s: %s.", inert(str(path)), error.strerror)
        self._thread.start()
        return earlier

    def stop(self) -> None:
        """Begin removing every probe."""
        self._stopping = True
        os.eventfd_write(self._wakeup, 1)

    def is_running(self) -> bool:
        return self._thread.is_alive()

    def tell(self, pid: int, healthy: bool | None = None) -> None:
        """A process has made its first call, or its launches have begun or ceased to work."""
        self._news.put((pid, healthy))
        os.eventfd_write(self._wakeup, 1)

    def want_getters(self, pid: int, wanted: bool) -> None:
        """Whether a process is working in a context whose device is not known."""
        self._getter_wishes.put((pid, wanted))
        os.eventfd_write(self._wakeup, 1)

    def request(self, note: abi.CallbackNote | abi.QueryingNote) -> None:
        """A process needs a probe on its callback, or a rest from those on its queries."""
        self._requests.put(note)
        os.eventfd_write(self._wakeup, 1)

    def _run(self) -> None:
        anything, urgent = select.poll(), select.poll()
        urgent.register(self._wakeup, select.POLLIN)
        for descriptor in (self._wakeup, *self._new_code.descriptors):
            anything.register(descriptor, select.POLLIN)
        while not self._stopping:
            try:
                self._step()
            except Exception:
                log.exception("Looking for CUDA libraries failed, and will be tried again.")
            # On a node that starts programs all the time, mappings are taken in batches.
            pause = self._new_code.pause_seconds
            if not self._candidates and not urgent.poll(pause * 1000):
                anything.poll((_QUIET_SECONDS - pause) * 1000)
        self.libraries.release_for_exit()
        self._new_code.close()

    def _step(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self._wakeup)
        now = time.monotonic()
        self._take_requests(now)
        if self.libraries.release_rewritten():
            self._new_code.overflowed = True
            for watched in self._watched.values():
                watched.files.clear()

        mapped: dict[int, list[Mapping]] = {}
        for mapping in self._new_code.take(set(self._watched), _LIBRARY_TEXT):
            mapped.setdefault(mapping.pid, []).append(mapping)
        health = {}
        while not self._news.empty():
            pid, healthy = self._news.get()
            if healthy is not None:
                health[pid] = healthy
            if healthy is None or pid not in self._watched:
                mapped.setdefault(pid, [])
        changed = self._scope.among(set(mapped))
        for pid in changed:
            # If the process has gone already, its library still serves the next one.
            self._examine(pid, mappings(pid) or mapped[pid])
        if changed:
            self._place_probes()
        # The first look for parents reads every library, which must not hold a driver up.
        for pid in changed:
            self._publish_hints(pid)
        for pid in health.keys() & self._watched.keys():
            self._watched[pid].healthy = bool(health[pid])

        if self._new_code.overflowed and now >= self._next_rescan:
            self._rescan()
        if now >= self._next_sweep:
            self._sweep(now)
        self._try_candidates(now + _BUSY_SECONDS)
        while not self._getter_wishes.empty():
            pid, wanted = self._getter_wishes.get()
            if pid in self._watched:
                self._watched[pid].want_getters(wanted)
        self._place_probes()

    def _take_requests(self, now: float) -> None:
        while not self._requests.empty():
            note = self._requests.get()
            watched = self._watch(note.pid)
            if isinstance(note, abi.CallbackNote):
                self._callbacks.add(note)
            else:
                watched.queries_rest_until = now + _QUERY_REST_SECONDS

    def _rescan(self) -> None:
        self._new_code.overflowed = False
        self._next_rescan = time.monotonic() + _RESCAN_SECONDS
        self._running = [pid for pid in self._scope.members() if mappings(pid, _LIBRARY_TEXT)]
        # These may be waiting already, and the first wait that is seen should have its parent.
        for pid in self._running:
            self._publish_hints(pid)
        for pid in self._running:
            self._examine(pid, mappings(pid))
        self._running = []
        self._place_probes()

    def _watch(self, pid: int) -> _Watched:
        started, watched = processes.start_ticks(pid), self._watched.get(pid)
        if watched is None or watched.start_ticks != started:
            watched = self._watched[pid] = _Watched(started)
        return watched

    def _examine(self, pid: int, mapped: list[Mapping]) -> None:
        code = {(m.device, m.inode): m for m in mapped if m.executable and m.inode}
        watched = self._watch(pid)
        watched.files = {key: probed for key, probed in watched.files.items() if key in code}
        for key in code.keys() - watched.files.keys():
            watched.files[key] = []
            if role := library_named(code[key].name):
                self._probe(code[key], role, named=True)
            else:
                self._candidates.append(code[key])

    def _publish_hints(self, pid: int) -> None:
        watched, inspection = self._watch(pid), self._inspector.inspect(pid)
        if inspection.warning and not watched.warned:
            watched.warned = True
            log.warning("%s", inert(inspection.warning, 1000))
        if not inspection.hints:
            return
        watched.is_python = bool(inspection.hints.python_minor)
        hints = abi.PARENT_HINTS.pack(*abi.ParentHints(**dataclasses.asdict(inspection.hints)))
        # Replacing an entry frees the old one, perhaps under a probe that is reading it.
        if self._hints.get(syscall.u32(pid)) != hints:
            self._hints.set(syscall.u32(pid), hints)
        # The kernel clears the entry at exit, which may have come just before it was set.
        if not processes.is_process(pid):
            self._hints.discard(syscall.u32(pid))

    def _try_candidates(self, until: float) -> None:
        """Any code in a CUDA process may have a library linked in."""
        while self._candidates and time.monotonic() < until:
            mapping = self._candidates.popleft()
            for role in (library for library in LIBRARIES if library.marker):
                self._probe(mapping, role, named=False)

    def _probe(self, mapping: Mapping, role: Library, *, named: bool) -> None:
        key, watched = (mapping.device, mapping.inode), self._watched.get(mapping.pid)
        try:
            with mapping.open() as file:
                library = self.libraries.ensure(
                    file, mapping.path, role, named=named, users=self._running or [mapping.pid]
                )
        except OSError as error:
            # A process that is exiting has no mappings left.
            if named and mapping in mappings(mapping.pid):
                log.warning("Not tracing %s: %s.", inert(mapping.path), error.strerror)
            return
        if library and watched and key in watched.files:
            watched.files[key].append(library)
            if self.libraries.placement.has_own(library, Family.CONTEXT_GETTER, mapping.pid):
                watched.want_getters(True)

    def _place_probes(self) -> None:
        now = time.monotonic()
        users: defaultdict[ProbedFile, dict[int, User]] = defaultdict(dict)
        for pid, watched in self._watched.items():
            user = User(watched.start_ticks, watched.spared(now))
            for library in watched.libraries:
                users[library][pid] = user
        for library in self.libraries:
            self.libraries.placement.set_users(library, users[library])

    def _sweep(self, now: float) -> None:
        """Let go of ended processes and unused files."""
        self._next_sweep = now + _SWEEP_SECONDS
        ended = [
            pid
            for pid, watched in self._watched.items()
            if watched.start_ticks is None or processes.start_ticks(pid) != watched.start_ticks
        ]
        for pid in ended:
            del self._watched[pid]
        self._callbacks.release(ended)
        for watched in self._watched.values():
            for library in watched.libraries:
                library.last_seen = now
        self.libraries.release_unused(now - _UNUSED_SECONDS)
