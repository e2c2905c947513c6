"""What the probes cost a process: the traps, as timed at start, and the time in the programs."""

from collections import Counter, defaultdict

from otel_cuda.agent.ceiling.estimate import launches_in
from otel_cuda.bpf import abi
from otel_cuda.bpf.placement import LAUNCH_ENTRIES, Placement, probe_name
from otel_cuda.bpf.readings import Reading
from otel_cuda.bpf.stopwatch import LaunchCost, ProbeCosts
from otel_cuda.identity.directory import Directory
from otel_cuda.libraries.function import Family
from otel_cuda.libraries.table import FUNCTIONS


class Prices:
    def __init__(self, costs: ProbeCosts, placement: Placement, directory: Directory) -> None:
        self._costs, self._placement, self._directory = costs, placement, directory

    def of(self, reading: Reading) -> dict[int, Counter[str]]:
        """Nanoseconds, by process and family."""
        owners, launched = self._directory.owners, Counter[int]()
        spent: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for key, increase in reading.all_counts:
            launched[key.process] += launches_in(key, increase)
        for process in (+launched).keys() & owners.keys():
            each_ns = self.traps_ns(self._directory.process(process).pid, LAUNCH_ENTRIES)
            spent[process][Family.LAUNCH] = round(launched[process] * each_ns)
        for key, increase in reading.calls:
            if key.process in owners and key.item in FUNCTIONS:
                pid = self._directory.process(key.process).pid
                spent[key.process][FUNCTIONS[key.item].family] += round(
                    self.calls_ns(pid, key, increase)
                )
        return spent

    def calls_ns(self, pid: int, key: abi.CountKey, calls: abi.Count) -> float:
        return calls.events * self.traps_ns(pid, probe_name(FUNCTIONS[key.item])) + calls.sum

    def traps_ns(self, pid: int, name: str) -> float:
        """Of one call, as its probes now stand."""
        standing = self._placement.standing(pid, name)
        cost = self._costs.stepped if standing.is_stepped else self._costs.emulated
        crowd_ns = standing.is_crowded * standing.neighbours * self._costs.neighbour_ns
        return (cost.full_ns if standing.has_return else cost.entry_ns) + crowd_ns

    def launch(self, pid: int) -> LaunchCost:
        """With and without a return probe of its own."""
        standing = self._placement.standing(pid, LAUNCH_ENTRIES)
        cost = self._costs.stepped if standing.is_stepped else self._costs.emulated
        crowd_ns = standing.neighbours * self._costs.neighbour_ns
        entry_ns = (
            cost.full_ns if self._placement.others_have_launch_returns(pid) else cost.entry_ns
        )
        return LaunchCost(entry_ns + crowd_ns, cost.full_ns + crowd_ns * standing.is_crowded)
