"""What the probes cost a process: their traps, and the time in their programs.

A trap was timed at start with warm caches and with cold ones. How cold a process leaves them shows
in how long the launch program takes in it, beside look-ups that only follow the processor's speed.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from otel_cuda.agent.ceiling.estimate import launches_in
from otel_cuda.agent.ceiling.plan import LaunchCost
from otel_cuda.bpf import abi
from otel_cuda.bpf.placement import LAUNCH_ENTRIES, Placement, Standing, probe_name
from otel_cuda.bpf.readings import Reading
from otel_cuda.bpf.stopwatch import Cost, ProbeCosts
from otel_cuda.identity.directory import Directory
from otel_cuda.libraries.function import Family
from otel_cuda.libraries.table import FUNCTIONS

_COLDEST = 1.5
_ALWAYS_BELIEVED = 2
# A busy neighbour on the core slows a warm program by up to this, beyond what look-ups show.
_SURELY_COLD = 1.3
_REMEMBERED_TIMINGS = 200


def trap_ns(cost: Cost, slowness: float) -> float:
    """Where the launch program takes `slowness` times as long as with warm caches."""
    warm, cold = cost.warm, cost.cold
    coldness = (slowness - 1) / max(cold.program_ns / max(warm.program_ns, 1) - 1, 0.5)
    between = min(max(coldness, 0), _COLDEST) * max(cold.added_ns - warm.added_ns, 0)
    # On some processors the stopwatch's chill costs a trap twice what a framework's does. Once a
    # trap has doubled, it was not seen to slow by more than its program.
    return min(warm.added_ns + between, warm.added_ns * max(slowness, _ALWAYS_BELIEVED))


@dataclass
class _Ratio:
    """Of the latest timings in a process, to that on the stopwatch."""

    mean: float = 1.0
    timings: int = 0

    def add(self, timed: abi.Count, stopwatch_ns: float) -> None:
        if timed.sum and stopwatch_ns:
            seen = timed.sum / timed.events / stopwatch_ns
            self.mean += (seen - self.mean) * timed.events / (self.timings + timed.events)
            self.timings = min(self.timings + timed.events, _REMEMBERED_TIMINGS)


@dataclass
class _Slowness:
    program: _Ratio = field(default_factory=_Ratio)
    processor: _Ratio = field(default_factory=_Ratio)


class Prices:
    def __init__(self, costs: ProbeCosts, placement: Placement, directory: Directory) -> None:
        self._costs, self._placement, self._directory = costs, placement, directory
        self._slowness: dict[int, _Slowness] = {}
        """By pid."""

    def of(self, reading: Reading) -> dict[int, Counter[str]]:
        """Nanoseconds, by process and family. Call it with every reading."""
        owners, launched = self._directory.owners, Counter[int]()
        pids = {process: owner.processes[process].pid for process, owner in owners.items()}
        self._slowness = {pid: self._slowness.get(pid) or _Slowness() for pid in pids.values()}
        calls = [(key, increase) for key, increase in reading.calls if key.process in pids]
        for key, timed in calls:
            slowness = self._slowness[pids[key.process]]
            warm = (self._costs.full if key.variant else self._costs.entry).warm
            if key.metric == abi.Metric.TIMED_LAUNCHES:
                slowness.program.add(timed, warm.program_ns)
            elif key.metric == abi.Metric.TIMED_LOOKUPS:
                slowness.processor.add(timed, warm.lookups_ns)
            elif key.metric == abi.Metric.PACE and key.variant:
                launched[key.process] += timed.events
        for entry in reading.all_counts:
            launched[entry[0].process] += launches_in(*entry)
        spent: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for process in (+launched).keys() & pids.keys():
            each_ns = self.traps_ns(pids[process], LAUNCH_ENTRIES)
            spent[process][Family.LAUNCH] = round(launched[process] * each_ns)
        for key, increase in calls:
            if key.metric == abi.Metric.PROBED_CALLS:
                ns = self.calls_ns(pids[key.process], key, increase)
                spent[key.process][FUNCTIONS[key.item].family] += round(ns)
        return spent

    def calls_ns(self, pid: int, key: abi.CountKey, calls: abi.Count) -> float:
        return calls.events * self.traps_ns(pid, probe_name(FUNCTIONS[key.item])) + calls.sum

    def traps_ns(self, pid: int, name: str) -> float:
        """Of one call, as its probes now stand."""
        return self._price(pid, self._placement.standing(pid, name))

    def launch(self, pid: int) -> LaunchCost:
        """Without a return probe of its own, and with one."""
        now = self._placement.standing(pid, LAUNCH_ENTRIES)
        meets_one = self._placement.others_have_launch_returns(pid)
        without = now._replace(has_return=False, meets_return=meets_one, is_crowded=True)
        return LaunchCost(
            self._price(pid, without), self._price(pid, now._replace(has_return=True))
        )

    def _price(self, pid: int, standing: Standing) -> float:
        cost = self._costs.full if standing.has_return else self._costs.entry
        slowness = self._slowness.get(pid) or _Slowness()
        crowd_ns = standing.is_crowded * standing.neighbours * self._costs.neighbour_ns
        beyond_processor = slowness.program.mean / slowness.processor.mean
        # Estimates are scaled by the price of an entry, so a doubt must not raise it.
        is_doubtful = not standing.has_return and beyond_processor < _SURELY_COLD
        traps_ns = trap_ns(cost, 1 if is_doubtful else beyond_processor)
        if standing.meets_return and not standing.has_return:
            traps_ns *= self._costs.meeting_return
        traps_ns += standing.is_stepped * cost.stepping_ns + crowd_ns
        return traps_ns * slowness.processor.mean
