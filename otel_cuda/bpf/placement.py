"""Which processes each probe is in.

A probe on a file cannot leave one process out. While one must be, the probe on the file gives way
to a probe for each of the others.
"""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from otel_cuda.bpf import links
from otel_cuda.bpf.links import EVERY_PROCESS, Links
from otel_cuda.bpf.programs import Programs
from otel_cuda.bpf.sites import Site
from otel_cuda.host.clock import probe_clock_ns
from otel_cuda.libraries.function import FREQUENT, Family, Function

log = logging.getLogger(__name__)

LAUNCH_ENTRIES, LAUNCH_RETURNS = "launch_enter", "launch_return"
_SERIALS = 256
# Every process must have these. The others go to so many of the newest processes.
_COUNTING = (Family.LAUNCH, Family.WAIT, Family.COPY, Family.CAPTURE_JOIN)
_MOST_PROCESSES = 64


def probe_name(function: Function) -> str:
    """Functions of one name have probes that come and go together. Launches have two names."""
    return function.name if function.family in FREQUENT else function.family


class User(NamedTuple):
    start_ticks: int | None
    spared: frozenset[Family] = frozenset()


@dataclass
class _Probe:
    family: Family
    sites: Sequence[Site]
    programs: Sequence[str]
    placed: dict[int, Links] = field(default_factory=dict)
    windows: dict[int, Links] = field(default_factory=dict)
    serial: int = 0
    """Tells the probe for everyone from those that replace it, so a launch is counted once."""

    def links_in(self, pid: int) -> list[Links]:
        found = self.placed.get(EVERY_PROCESS), self.placed.get(pid), self.windows.get(pid)
        return [each for each in found if each]


@dataclass
class _File:
    file: BinaryIO
    probes: dict[str, _Probe]
    for_everyone: bool
    users: Mapping[int, User]
    probed_since_ns: dict[int, int]


class Standing(NamedTuple):
    """What decides the cost of a probe to one process."""

    is_stepped: bool = False
    has_return: bool = False
    neighbours: int = 0
    is_crowded: bool = False
    """The neighbours have probes of their own, which the kernel passes over at every trap."""
    meets_return: bool = False
    """The kernel traps a return in every process whose entry it traps, if any has a probe there."""


class Placement:
    """Any thread may call it."""

    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self.has_launch_returns = programs.has_launch_returns
        self.come_off_at_once = programs.multi_links
        """Closing a link then only waits for the kernel's readers, after the traps have gone."""
        self._lock = threading.Lock()
        self._files: dict[Hashable, _File] = {}
        self._left_out: dict[int, frozenset[str]] = {}
        self._windows = Counter[tuple[int, str]]()
        """Those on one probe may overlap."""

    def add(
        self,
        key: Hashable,
        file: BinaryIO,
        sites: Iterable[Site],
        users: Mapping[int, User],
        *,
        for_everyone: bool,
    ) -> None:
        """Probe a file, or raise OSError. It is not `for_everyone` if it is a program: those get
        overwritten and run in an instant, and probes would land inside the new one's code."""
        probes = dict(self._probes_at(sites))
        added = _File(file, probes, for_everyone, users, dict.fromkeys(users, 0))
        try:
            for probe in added.probes.values():
                if for_everyone and probe.family is not Family.CONTEXT_GETTER:
                    probe.placed[EVERY_PROCESS] = self._attach(added, probe, EVERY_PROCESS)
                else:
                    self._place(added, probe, set(users))
        except OSError:
            links.detach(_links_of(added))
            raise
        with self._lock:
            self._files[key] = added

    def remove(self, key: Hashable) -> list[Links]:
        """The caller detaches these, and may then close the file."""
        with self._lock:
            removed = self._files.pop(key, None)
        return _links_of(removed) if removed else []

    def set_users(self, key: Hashable, users: Mapping[int, User]) -> None:
        with self._lock:
            file = self._files.get(key)
            if not file or file.users == users:
                return
            # A probe stays with the process, and not with the next one to have its id.
            gone = {
                pid
                for pid, user in file.users.items()
                if pid not in users or users[pid].start_ticks != user.start_ticks
            }
            probes = file.probes.values()
            spare = [each.placed.pop(pid) for each in probes for pid in gone & each.placed.keys()]
            kept = {pid: at for pid, at in file.probed_since_ns.items() if pid not in gone}
            launches = file.probes.get(LAUNCH_ENTRIES)
            was_for_everyone = not launches or EVERY_PROCESS in launches.placed
            file.users = users
            spare += self._arrange(file)
            since = 0 if was_for_everyone else probe_clock_ns()
            file.probed_since_ns = dict.fromkeys(users, since) | kept
        links.detach_soon(spare)

    def leave_out(self, pid: int, names: Collection[str], *, among: Collection[str]) -> None:
        """Of the probes `among`, the process is to lack these. Returns once it does."""
        with self._lock:
            self._left_out[pid] = (
                self._left_out.get(pid, frozenset()).difference(among).union(names)
            )
            if not self._left_out[pid]:
                del self._left_out[pid]
            spare = [each for file in self._files.values() for each in self._arrange(file)]
        links.detach(spare)

    def open_window(self, pid: int, names: Collection[str]) -> bool:
        """Give a process these probes for now. False if it has none still."""
        with self._lock:
            self._windows.update((pid, name) for name in names)
            found = [
                (file, probe)
                for file, probe in self._probes_of(pid, names)
                if probe.family not in file.users[pid].spared
            ]
            for file, probe in found:
                if not probe.links_in(pid):
                    probe.windows[pid] = self._try_attach(file, probe, pid)
            return any(each.descriptors for _, probe in found for each in probe.links_in(pid))

    def close_window(self, pid: int, names: Collection[str]) -> None:
        with self._lock:
            self._windows -= Counter((pid, name) for name in names)
            closed = [name for name in names if (pid, name) not in self._windows]
            probes = (file.probes.get(name) for file in self._files.values() for name in closed)
            spare = [probe.windows.pop(pid) for probe in probes if probe and pid in probe.windows]
        links.detach_few(spare)

    def has_own(self, key: Hashable, name: str, pid: int) -> bool:
        probe = self._files[key].probes.get(name)
        return bool(probe and pid in probe.placed)

    def standing(self, pid: int, name: str) -> Standing:
        for file, probe in self._probes_of(pid, [name]):
            standing = Standing(
                is_stepped=any(site.stepped for site in probe.sites),
                neighbours=len(file.users) - 1,
                is_crowded=EVERY_PROCESS not in probe.placed,
            )
            if name != LAUNCH_ENTRIES:
                return standing._replace(has_return=len(probe.programs) > 1)
            if not (returns := file.probes.get(LAUNCH_RETURNS)):
                return standing
            return standing._replace(
                has_return=pid in returns.placed or EVERY_PROCESS in returns.placed,
                is_crowded=EVERY_PROCESS not in returns.placed,
                meets_return=bool(returns.placed),
            )
        return Standing(has_return=name != LAUNCH_ENTRIES or self.has_launch_returns)

    def others_have_launch_returns(self, pid: int) -> bool:
        files = (file for file, _ in self._probes_of(pid, [LAUNCH_RETURNS]))
        others = (user for file in files for user in file.users if user != pid)
        return any(LAUNCH_RETURNS not in self._left_out.get(user, ()) for user in others)

    def probed_since_ns(self, pid: int) -> int | None:
        """Of its launches. 0 if that is from its start, and None if it may have had no probe."""
        files = (file for file, _ in self._probes_of(pid, [LAUNCH_ENTRIES]))
        if since := [file.probed_since_ns.get(pid, 0) for file in files]:
            return max(since)
        return None if any(LAUNCH_ENTRIES in each for each in list(self._left_out.values())) else 0

    def _probes_of(self, pid: int, names: Collection[str]) -> Iterator[tuple[_File, _Probe]]:
        for file in list(self._files.values()):
            if pid in file.users:
                yield from ((file, file.probes[name]) for name in names if name in file.probes)

    def _probes_at(self, sites: Iterable[Site]) -> Iterator[tuple[str, _Probe]]:
        """What explains a call comes before what counts it."""
        order, by_name = list(Family), defaultdict(list)
        for site in sorted(sites, key=lambda site: -order.index(site.function.family)):
            by_name[site.function.family, probe_name(site.function)].append(site)
        for (family, name), found in by_name.items():
            programs = self._programs.names_for(family)
            if family is Family.LAUNCH:
                yield from ((program, _Probe(family, found, [program])) for program in programs)
            elif programs:
                yield name, _Probe(family, found, programs)

    def _arrange(self, file: _File) -> list[Links]:
        """Attach what is missing. Returns what is no longer wanted."""
        spared = {Family.CONTEXT_GETTER}.union(*{user.spared for user in file.users.values()})
        left_out = {pid: names for pid, names in self._left_out.items() if pid in file.users}
        lacking, spare = set[str]().union(*left_out.values()), []
        for name, probe in file.probes.items():
            wanted = {EVERY_PROCESS}
            if not file.for_everyone or probe.family in spared or name in lacking:
                users = (p for p, user in file.users.items() if probe.family not in user.spared)
                wanted = {pid for pid in users if name not in left_out.get(pid, ())}
            if name == LAUNCH_ENTRIES and (EVERY_PROCESS in wanted) != (
                EVERY_PROCESS in probe.placed
            ):
                probe.serial = (probe.serial + 1) % _SERIALS
            spare += self._place(file, probe, wanted)
        return spare

    def _place(self, file: _File, probe: _Probe, wanted: set[int]) -> list[Links]:
        if probe.family not in _COUNTING:
            wanted = set(sorted(wanted)[-_MOST_PROCESSES:])
        for pid in wanted - probe.placed.keys():
            attached = probe.windows.pop(pid, None) or self._try_attach(file, probe, pid)
            if pid == EVERY_PROCESS and not attached.descriptors:
                return []
            probe.placed[pid] = attached
        return [probe.placed.pop(pid) for pid in probe.placed.keys() - wanted]

    def _try_attach(self, file: _File, probe: _Probe, pid: int) -> Links:
        try:
            return self._attach(file, probe, pid)
        except OSError as error:
            matters = probe.family in _COUNTING and not isinstance(error, ProcessLookupError)
            level = logging.WARNING if matters else logging.DEBUG
            log.log(level, "Process %d has no %s probes: %s.", pid, probe.family, error.strerror)
            return Links(self._programs.multi_links)

    def _attach(self, file: _File, probe: _Probe, pid: int) -> Links:
        return self._programs.attach(file.file, probe.sites, probe.programs, pid, probe.serial)


def _links_of(file: _File) -> list[Links]:
    probes = file.probes.values()
    return [each for p in probes for each in (*p.placed.values(), *p.windows.values())]
