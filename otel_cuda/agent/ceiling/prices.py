"""What the probes cost a process: their traps, and the time in their programs.

A trap was timed at start with warm caches and with cold ones. Where a process lies between the two
shows in how long the launch program takes in it.
"""

from collections import Counter, defaultdict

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
_REMEMBERED_LAUNCHES = 200


class Prices:
    def __init__(self, costs: ProbeCosts, placement: Placement, directory: Directory) -> None:
        self._costs, self._placement, self._directory = costs, placement, directory
        self._coldness: dict[int, tuple[float, int]] = {}
        """By pid: 0 for warm and 1 for cold, and how many timed launches that rests on."""

    def of(self, reading: Reading) -> dict[int, Counter[str]]:
        """Nanoseconds, by process and family. Call it with every reading."""
        owners, launched = self._directory.owners, Counter[int]()
        pids = {process: owner.processes[process].pid for process, owner in owners.items()}
        self._coldness = {p: self._coldness[p] for p in self._coldness.keys() & pids.values()}
        calls = [(key, increase) for key, increase in reading.calls if key.process in pids]
        for key, timed in calls:
            if key.metric == abi.Metric.TIMED_LAUNCHES and timed.events:
                self._learn(
                    pids[key.process], self._costs.full if key.variant else self._costs.entry, timed
                )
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
        without = now._replace(has_return=meets_one, is_crowded=True)
        return LaunchCost(
            self._price(pid, without), self._price(pid, now._replace(has_return=True))
        )

    def _price(self, pid: int, standing: Standing) -> float:
        warm, cold, stepping_ns = self._costs.full if standing.has_return else self._costs.entry
        cold_ns = self._coldness.get(pid, (0, 0))[0] * max(cold.added_ns - warm.added_ns, 0)
        crowd_ns = standing.is_crowded * standing.neighbours * self._costs.neighbour_ns
        return warm.added_ns + cold_ns + standing.is_stepped * stepping_ns + crowd_ns

    def _learn(self, pid: int, cost: Cost, timed: abi.Count) -> None:
        warm_ns, cold_ns = cost.warm.program_ns, cost.cold.program_ns
        seen = (timed.sum / timed.events - warm_ns) / max(cold_ns - warm_ns, warm_ns / 2, 1)
        before, weight = self._coldness.get(pid, (0, 0))
        mean = before + (min(max(seen, 0), _COLDEST) - before) * timed.events / (
            weight + timed.events
        )
        self._coldness[pid] = mean, min(weight + timed.events, _REMEMBERED_LAUNCHES)
