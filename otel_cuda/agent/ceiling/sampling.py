"""Carries out the plan for one process, on threads of their own: moving probes blocks."""

import random
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Collection
from typing import NamedTuple

from otel_cuda.agent.ceiling.plan import Plan
from otel_cuda.agent.ceiling.spread import Spread
from otel_cuda.bpf import abi
from otel_cuda.bpf.control import Control
from otel_cuda.bpf.placement import LAUNCH_ENTRIES, LAUNCH_RETURNS, Placement, probe_name
from otel_cuda.bpf.readings import Readings
from otel_cuda.host.clock import probe_clock_ns
from otel_cuda.libraries.table import FUNCTIONS

_CYCLE_SECONDS = 0.3
# A window costs the agent about 2 ms, so with more sampled processes than this each has fewer.
# So has one with windows of both kinds.
_PROCESSES_AT_FULL_PACE = 2
_SHORTEST_WINDOW_SECONDS = 0.01
# Removing perf uprobes takes most of a second, in which they cost and count nothing.
_PERF_WINDOW_SECONDS = 0.5
_CHECK_SECONDS = 0.25
# Attaching may take a process's core, and a window must not see it slower for that.
_SETTLE_SECONDS = 0.003
# A graph is known only if every captured launch was seen, and a server captures many in a row.
_CAPTURE_SECONDS = 10.0
# A process that never stops capturing must not escape the ceiling by that.
_MOST_CAPTURE_SECONDS = 300.0
_MOST_EXTENSION = 4
# A call that is open for longer, and is no wait, has had its return missed.
_OPEN_CALL_SECONDS = 1.0


class Controls(NamedTuple):
    placement: Placement
    readings: Readings
    control: Control


class Exposure(NamedTuple):
    probed_ns: int
    unprobed_ns: int


class Sampler(ABC):
    def __init__(
        self,
        process: abi.ProcessStatus,
        plan: Plan,
        controls: Controls,
        since_ns: int,
        *,
        is_probed: bool | None,
    ) -> None:
        self.plan = plan
        self.crowd = 1
        """How many processes on the node are sampled."""
        self._process = process
        self._placement, self._readings, self._control = controls
        self._spread = Spread()
        self._ending = False
        self._capture_seconds_left = _MOST_CAPTURE_SECONDS
        self._capturing_until = time.monotonic() + _CAPTURE_SECONDS * bool(process.captures_begun)
        self._changes = deque([(since_ns, is_probed)])
        """From when it was probed or not. Time under None is no part of the estimate."""
        self._thread = threading.Thread(target=self._run, name="sampler", daemon=True)
        self._thread.start()

    def lift(self) -> None:
        self._ending = True

    def has_ended(self) -> bool:
        """Whether it has been lifted or its process has gone, and all its time is accounted for."""
        return not self._thread.is_alive() and len(self._changes) == 1

    def take_exposure(self, until_ns: int) -> Exposure:
        """Since the last call."""
        spent: Counter[bool | None] = Counter()
        since, probed = self._changes.popleft()
        while self._changes and self._changes[0][0] <= until_ns:
            spent[probed] += self._changes[0][0] - since
            since, probed = self._changes.popleft()
        spent[probed] += until_ns - since
        self._changes.appendleft((until_ns, probed))
        return Exposure(spent[True], spent[False])

    @abstractmethod
    def _cycle(self, plan: Plan) -> None: ...

    @abstractmethod
    def _restore(self) -> None: ...

    def _run(self) -> None:
        try:
            while not self._ending:
                self._cycle(self.plan)
        finally:
            self._restore()

    @property
    def _is_capturing(self) -> bool:
        return time.monotonic() < self._capturing_until

    def _window_seconds(self, duty: float) -> float:
        kinds = 2 if max(self.plan.launch_duty, self.plan.call_duty) < 1 else 1
        cycle = _CYCLE_SECONDS * max(self.crowd / _PROCESSES_AT_FULL_PACE, kinds)
        quick = max(duty * cycle, _SHORTEST_WINDOW_SECONDS)
        return quick if self._placement.come_off_at_once else _PERF_WINDOW_SECONDS

    def _rest(self, since: float, trapped_seconds: float, duty: float) -> None:
        # At random, so that a workload's own rhythm cannot fall in or out of every window.
        pause = trapped_seconds * (1 / duty - 1) * random.SystemRandom().uniform(0.5, 1.5)
        if not self._is_capturing:
            self._sleep(since + pause - time.monotonic())

    def _note(self, changed_ns: int, is_probed: bool | None) -> None:
        if self._readings.status(self._process.id):
            self._changes.append((changed_ns, is_probed))
        else:
            self._note_exit()

    def _sleep(self, seconds: float) -> None:
        """Less if a capture begins."""
        until = time.monotonic() + seconds
        while not self._ending and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, _CHECK_SECONDS))
            if not (status := self._readings.status(self._process.id)):
                self._note_exit()
            elif (
                status.captures_begun != self._process.captures_begun
                and self._capture_seconds_left > 0
            ):
                now = time.monotonic()
                self._capture_seconds_left -= (
                    now + _CAPTURE_SECONDS - max(self._capturing_until, now)
                )
                self._process, self._capturing_until = status, now + _CAPTURE_SECONDS
                return

    def _note_exit(self) -> None:
        self._ending = True
        self._changes.append((probe_clock_ns(), None))


class LaunchSampler(Sampler):
    """Launches lose their return probes, and if need be have entry probes only in windows."""

    def __init__(
        self, process: abi.ProcessStatus, plan: Plan, controls: Controls, since_ns: int
    ) -> None:
        self._lacking: Collection[str] = ()
        super().__init__(process, plan, controls, since_ns, is_probed=True)

    def _cycle(self, plan: Plan) -> None:
        if plan.launch_duty < 1 and not self._is_capturing:
            self._sample_once(self._spread.duty(plan.launch_duty))
            return
        # The kernel stops awaiting returns before their probe goes, and counts again only once
        # the entry probe is back.
        if not self._lacking:
            self._set_mode(abi.LaunchMode.COUNTS)
            self._leave_out(LAUNCH_RETURNS)
        elif LAUNCH_ENTRIES in self._lacking:
            self._leave_out(LAUNCH_RETURNS)
            self._set_mode(abi.LaunchMode.COUNTS)
        self._sleep(_CHECK_SECONDS)

    def _sample_once(self, duty: float) -> None:
        if LAUNCH_ENTRIES not in self._lacking:
            self._set_mode(abi.LaunchMode.PAUSED)
            self._leave_out(LAUNCH_RETURNS, LAUNCH_ENTRIES)
        before, began, opened_ns = self._launches(), time.monotonic(), None
        if self._placement.open_window(self._process.pid, [LAUNCH_ENTRIES]):
            time.sleep(_SETTLE_SECONDS)
            opened_ns = self._set_mode(abi.LaunchMode.SAMPLED)
        self._sleep(self._window_seconds(duty))
        closed_ns, ended = self._set_mode(abi.LaunchMode.PAUSED), time.monotonic()
        self._placement.close_window(self._process.pid, [LAUNCH_ENTRIES])
        ended = ended if self._placement.come_off_at_once else time.monotonic()
        if opened_ns:
            self._spread.add((self._launches() - before).total(), (closed_ns - opened_ns) / 1e9)
        self._rest(ended, ended - began, duty)

    def _launches(self) -> Counter[int]:
        return Counter({t.tid: t.launches for t in self._readings.threads_of(self._process.id)})

    def _restore(self) -> None:
        self._leave_out()
        self._set_mode(None)

    def _leave_out(self, *names: str) -> None:
        self._lacking = names
        self._placement.leave_out(self._process.pid, names, among=(LAUNCH_ENTRIES, LAUNCH_RETURNS))

    def _set_mode(self, mode: abi.LaunchMode | None) -> int:
        changed_ns = self._control.set_launch_mode(self._process.id, mode)
        self._note(changed_ns, mode is not abi.LaunchMode.PAUSED)
        return changed_ns


class CallSampler(Sampler):
    """Frequent waits and copies have their probes only in windows, and lose no detail in those."""

    def __init__(
        self,
        process: abi.ProcessStatus,
        plan: Plan,
        controls: Controls,
        since_ns: int,
        traps_ns: Callable[[int, str], float],
    ) -> None:
        self.threads = 1.0
        """How many shared the cost of the last window."""
        self.has_large_calls = False
        """Few of those fall in windows, so it needs all the time that the ceiling affords."""
        self._traps_ns = traps_ns
        self._names: set[str] = set()
        self._functions: Collection[int] = ()
        super().__init__(process, plan, controls, since_ns, is_probed=None)

    @property
    def is_paced(self) -> bool:
        return self.plan.is_paced and self._placement.come_off_at_once

    def _cycle(self, plan: Plan) -> None:
        if self._is_capturing:
            self._restore()
            self._sleep(_CHECK_SECONDS)
            return
        if not self._names >= plan.sampled.keys():
            self._leave_out(self._names | plan.sampled.keys())
        least = plan.call_duty if self.has_large_calls else plan.least_call_duty
        duty = max(self._spread.duty(plan.call_duty), least)
        before, seconds = self._spent(), self._window_seconds(duty)
        names = self._names.union([LAUNCH_ENTRIES] * self.is_paced)
        if self._placement.open_window(self._process.pid, names):
            self._keep_open(seconds)
        self._close()
        closed = time.monotonic()
        self._placement.close_window(self._process.pid, names)
        # Probes also cost while they come and go, and while they await a return.
        spent = max((self._spent() - before).values(), default=0) / 1e9
        self._rest(closed, max(spent / sum(plan.sampled.values()), seconds), duty)

    def _keep_open(self, seconds: float) -> None:
        """For that much of the process's own time, or its busiest phases would count for less."""
        before, spent, lasted = self._spent(), Counter[int](), 0.0
        opened_ns = self._control.set_window(self._process.id, abi.Window.OPEN)
        self._note(opened_ns, True)
        while not self._ending:
            lasted = (probe_clock_ns() - opened_ns) / 1e9
            left = seconds + max(spent.values(), default=0) / 1e9 - lasted
            if left < seconds / 10 or lasted > _MOST_EXTENSION * seconds:
                break
            self._sleep(left)
            spent = self._spent() - before
        if lasted:
            self._spread.add(spent.total(), lasted)
        self.threads = spent.total() / max(spent.values()) if spent else 1

    def _close(self) -> None:
        """Returns once no wait is open that needs one of the sampled probes to end."""
        self._note(self._control.set_window(self._process.id, abi.Window.CLOSED), False)
        began, pause = time.monotonic(), 0.0002
        while not self._ending and any(
            thread.open_call in self._functions
            and (thread.waiting or time.monotonic() - began < _OPEN_CALL_SECONDS)
            for thread in self._readings.threads_of(self._process.id)
        ):
            time.sleep(pause := min(2 * pause, _CHECK_SECONDS))

    def _leave_out(self, names: set[str]) -> None:
        pid = self._process.pid
        named = {id_: probe_name(function) for id_, function in FUNCTIONS.items()}
        prices = {id_: self._traps_ns(pid, name) for id_, name in named.items() if name in names}
        self._names, self._functions = names, prices.keys()
        self._control.sample_functions(self._process.id, prices)
        self._close()
        if not self._ending:
            self._placement.leave_out(pid, names, among=names)

    def _restore(self) -> None:
        if self._names:
            self._placement.leave_out(self._process.pid, (), among=self._names)
            self._note(self._control.set_window(self._process.id, abi.Window.NONE), None)
            self._control.sample_functions(self._process.id, {})
            self._names = set()

    def _spent(self) -> Counter[int]:
        return Counter({t.tid: t.sampled_ns for t in self._readings.threads_of(self._process.id)})
