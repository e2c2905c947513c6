"""The files that carry probes, each exactly once."""

import logging
import os
import time
from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from otel_cuda.bpf import links
from otel_cuda.bpf.placement import Placement, User
from otel_cuda.bpf.programs import Programs
from otel_cuda.bpf.requirements import CANARY
from otel_cuda.bpf.sites import find_sites
from otel_cuda.host import processes
from otel_cuda.host.elf import ElfError
from otel_cuda.libraries.function import Library
from otel_cuda.model.text import inert

log = logging.getLogger(__name__)

_IN_USE_SECONDS = 15.0
_MAX_REMEMBERED = 8192


@dataclass(eq=False)
class ProbedFile:
    path: str
    role: Library
    file: BinaryIO
    version: tuple[int, int]
    last_seen: float = field(default_factory=time.monotonic)
    permanent: bool = False


def _version(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


class ProbedFiles:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self.placement = Placement(programs)
        self._attached: dict[Hashable, ProbedFile] = {}
        self._passed_over: OrderedDict[Hashable, None] = OrderedDict()
        self.failures = 0

    def __iter__(self) -> Iterator[ProbedFile]:
        return iter(list(self._attached.values()))

    def ensure(
        self, file: BinaryIO, path: str, role: Library, *, named: bool, users: Collection[int] = ()
    ) -> ProbedFile | None:
        """Probe a file unless it already is. A file that is not `named` as a driver or runtime
        is only a candidate, and is passed over in silence. `users` may be running it already."""
        status = os.fstat(file.fileno())
        verdict_key = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, role)
        if verdict_key in self._passed_over:
            return None
        try:
            if not status.st_size:
                raise ElfError("it is empty")
            inode = (self._programs.inode_of(file), role)
            library = self._attached.get(inode) or self._attach(
                file, inert(path), role, inode, users, for_everyone=named or not users
            )
        except (ElfError, OSError) as error:
            if named or isinstance(error, OSError):
                self.failures += 1
                reason = error.strerror if isinstance(error, OSError) else error
                log.warning("Not tracing %s: %s. Calls into it are not seen.", inert(path), reason)
            # A lack of room or descriptors can pass, so only the file's own faults are kept.
            if isinstance(error, ElfError):
                self._passed_over[verdict_key] = None
            if len(self._passed_over) > _MAX_REMEMBERED:
                self._passed_over.popitem(last=False)
            return None
        library.last_seen = time.monotonic()
        return library

    def release_rewritten(self) -> bool:
        """Probes left at their old offsets would corrupt a file that is overwritten in place."""
        rewritten = [lib for lib in self._attached.values() if _version(lib.file) != lib.version]
        self.release(rewritten)
        return bool(rewritten)

    def release_unused(self, since: float) -> None:
        """Probes pin a file and its mount. A driver that still exists keeps them, so that its next
        process is exact from the first call."""
        self.release(
            [
                library
                for library in self._attached.values()
                if library.last_seen < since
                and not library.permanent
                and (library.role.marker or not os.fstat(library.file.fileno()).st_nlink)
            ]
        )

    def release_for_exit(self) -> None:
        if self._attached and not self._programs.multi_links:
            every = [
                s for library in self._attached.values() for s in self.placement.remove(library)
            ]
            links.detach_after_exit(every, CANARY)
        self.release(list(self._attached.values()))

    def release(self, libraries: Collection[ProbedFile]) -> None:
        if not libraries:
            return
        self._attached = {key: lib for key, lib in self._attached.items() if lib not in libraries}
        links.detach(s for lib in libraries for s in self.placement.remove(lib))
        for library in libraries:
            library.file.close()
            log.debug("No longer tracing %s", library.path)

    def _attach(
        self,
        file: BinaryIO,
        path: str,
        role: Library,
        inode: Hashable,
        users: Collection[int],
        *,
        for_everyone: bool,
    ) -> ProbedFile:
        version, sites = _version(file), find_sites(file, role)
        if not sites:
            raise ElfError(f"it defines no CUDA {role} functions")
        self._make_room(role)
        library = ProbedFile(path, role, os.fdopen(os.dup(file.fileno()), "rb"), version)
        known = {pid: User(processes.start_ticks(pid)) for pid in users}
        try:
            self.placement.add(library, library.file, sites, known, for_everyone=for_everyone)
        except OSError:
            library.file.close()
            raise
        self._attached[inode] = library
        log.info("Tracing the %s %s (%d functions)", role, path, len(sites))
        return library

    def _make_room(self, role: Library) -> None:
        if sum(file.role is role for file in self) < role.most_files:
            return
        others = (lib for lib in self._attached.values() if lib.role is role and not lib.permanent)
        oldest = min(others, key=lambda library: library.last_seen, default=None)
        if oldest is None or oldest.last_seen > time.monotonic() - _IN_USE_SECONDS:
            raise OSError(0, f"{role.most_files} other {role} files are in use")
        self.release([oldest])
