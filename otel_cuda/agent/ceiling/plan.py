"""How much probing a process can bear. Costs are shares of its time."""

from collections.abc import Mapping
from typing import NamedTuple

# The rest is for the error of prices, and for moving probes in and out.
_SPENDABLE = 0.7
# Whatever the calls that cannot be sampled cost, the others still are.
_LEAST_SPENDABLE = 0.2
# Of the budget. Waits and copies stay exact up to the first. Past it, the costliest are sampled
# until the rest come to the second, and their windows get the third of what then remains.
_EXACT_UP_TO, _LEFT_EXACT, _FOR_WINDOWS = 0.5, 0.25, 0.65
# A wait that comes every few milliseconds finds all of its trap cold, and costs up to half again
# its price. So such waits must not take the whole budget, in windows either.
_MOST_CALL_DUTY = 0.5
# In a window that slows a process by less, a wrong price is no error of note.
_PACED_FROM = 0.06


class LaunchCost(NamedTuple):
    entry_ns: float
    full_ns: float


class Load(NamedTuple):
    launches: float
    """Per second."""
    frequent: Mapping[str, float]
    """What each of the other functions that can be sampled would cost if it were not."""
    fixed: float = 0.0


class Plan(NamedTuple):
    full_detail: bool
    launch_duty: float
    """The share of the time for which launches are probed."""
    sampled: Mapping[str, float]
    """The part of the load that is probed only in windows."""
    call_duty: float
    is_paced: bool = False
    """Those windows also probe launches, which show by how much a window slows the process."""
    least_call_duty: float = 0.0
    """Windows up to this cost no more than calls that stay exact, and they give spans."""


def plan_for(load: Load, cost: LaunchCost, ceiling: float, *, offers_detail: bool) -> Plan:
    """The most that fits in `ceiling`."""
    budget = max(ceiling * _SPENDABLE - load.fixed, ceiling * _LEAST_SPENDABLE)
    exact, sampled, call_duty, least_call_duty = dict(load.frequent), {}, 1.0, 0.0
    if sum(exact.values()) > budget * _EXACT_UP_TO:
        while sum(exact.values()) > budget * _LEFT_EXACT:
            costliest = max(exact, key=exact.__getitem__)
            sampled[costliest] = exact.pop(costliest)
    budget -= sum(exact.values())
    entries = load.launches * cost.entry_ns / 1e9
    is_paced = sum(sampled.values()) >= _PACED_FROM
    if sampled:
        in_windows = sum(sampled.values()) + entries * is_paced
        call_duty = min(budget * _FOR_WINDOWS / in_windows, _MOST_CALL_DUTY)
        least_call_duty = min(budget * _LEFT_EXACT / in_windows, call_duty)
        budget -= call_duty * in_windows
    # Whether a launch was blocked is judged by the work since the last wait.
    if offers_detail and not sampled and load.launches * cost.full_ns <= budget * 1e9:
        return Plan(True, 1.0, {}, 1.0)
    launch_duty = budget / max(entries, budget)
    return Plan(False, launch_duty, sampled, call_duty, is_paced, least_call_duty)
