"""Waits that no probe saw begin: those older than the agent, and those in a call that has no
return probe or is sampled. They are found in the stacks of threads that have fallen silent."""

import time
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cuda.bpf import abi
from otel_cuda.bpf.registers import Registers
from otel_cuda.host.background import BackgroundQueries
from otel_cuda.host.call_frames import Frame
from otel_cuda.host.stacks import DriverCall, Stacks
from otel_cuda.identity.process import Process

_SECOND_NS = 10**9
_REST_NS = 60 * _SECOND_NS
# A thread that often waits for long can be missed by some windows in a row.
_DOUBT_NS = 10 * _SECOND_NS
# The stack of a thread that spins can change under a walk.
_TRIES, _PAUSE_SECONDS = 8, 0.005

Calls = dict[int, DriverCall]
"""By thread."""


class StuckThread(NamedTuple):
    tid: int
    function: str
    since_ns: int
    """When it was first seen. It may be far older."""


@dataclass
class _Watch:
    looked_ns: int | None = None
    look: Future[Calls | None] | None = None
    found: dict[int, tuple[DriverCall, int]] = field(default_factory=dict)
    has_lost_one: bool = False
    """The last look may only have failed, so another follows at once."""


class StuckThreads:
    def __init__(self, registers: Registers | None, symbols: Collection[str]) -> None:
        """`symbols` are those in which a silent process's thread can only be blocked."""
        self._registers = registers
        self.can_look = registers is not None
        self._symbols = symbols
        self._queries = BackgroundQueries[Calls]("stacks")
        self._watches: dict[tuple[int, int], _Watch] = {}

    def of(
        self,
        process: Process,
        now_ns: int,
        heard: Collection[int],
        *,
        is_silent: bool,
        is_sampled: bool,
    ) -> Iterator[StuckThread]:
        """Call it at every reading. `heard` threads are accounted for by the probes."""
        watch = self._watches.setdefault((process.pid, process.start_ticks), _Watch())
        if watch.look and watch.look.done():
            calls, watch.look, before = watch.look.result() or {}, None, watch.found
            assert watch.looked_ns is not None
            watch.has_lost_one = bool(before.keys() - calls.keys())
            watch.found = {
                tid: before[tid] if before.get(tid, [None])[0] == call else (call, watch.looked_ns)
                for tid, call in calls.items()
            }
        watch.found = {tid: found for tid, found in watch.found.items() if tid not in heard}
        if watch.looked_ns is None:
            is_due = is_silent or is_sampled or process.predates_probes
        else:
            rest_ns = _DOUBT_NS if is_silent and is_sampled else _REST_NS
            rest_ns = _SECOND_NS if watch.found or watch.has_lost_one else rest_ns
            is_suspect = bool(watch.found) or is_silent or is_sampled
            is_due = is_suspect and now_ns - watch.looked_ns >= rest_ns
        for tid, (call, since_ns) in watch.found.items():
            if not is_sampled or is_silent or now_ns - since_ns >= _DOUBT_NS:
                yield StuckThread(tid, call.symbol.partition("_")[0], since_ns)
        if is_due and not watch.look:
            self.look(process.pid, process.start_ticks, now_ns)

    def look(self, pid: int, start_ticks: int, now_ns: int) -> None:
        """The next reading has the answer."""
        watch = self._watches.setdefault((pid, start_ticks), _Watch())
        expected = set(watch.found)
        watch.looked_ns = now_ns
        watch.look = self._queries.submit(lambda: self._calls(pid, expected), pid)

    def has_found(self, pid: int, start_ticks: int) -> bool:
        watch = self._watches.get((pid, start_ticks))
        return bool(watch and watch.look and watch.look.done() and watch.look.result())

    def keep_only(self, processes: Collection[tuple[int, int]]) -> None:
        self._watches = {key: watch for key, watch in self._watches.items() if key in processes}

    def _calls(self, pid: int, expected: set[int]) -> Calls:
        if not self._registers:
            return {}
        stacks = Stacks(pid)
        calls: Calls = {}
        walked: set[abi.ThreadRegisters] = set()
        for _ in range(_TRIES):
            moved = [t for t in self._registers.of(pid) if t not in walked and t.tid not in calls]
            walked.update(moved)
            for thread in moved:
                if call := stacks.driver_call(Frame(*thread[:4]), self._symbols):
                    calls[thread.tid] = call
            if expected and expected <= calls.keys():
                break
            time.sleep(_PAUSE_SECONDS)
        return calls
