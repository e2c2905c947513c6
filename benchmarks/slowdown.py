"""By how much a job was slower in each watched stretch than in the unwatched ones around it."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.framework_job import Step

# Of the quickest tenth of yardsticks. A busy neighbour on the core makes them twice as long.
_QUIET_UP_TO = 1.25
# With less of a stretch in quiet, it is left out.
_LEAST_QUIET = 0.05


class _Pace(NamedTuple):
    step: float
    yardstick: float


def step_seconds(stretch: Sequence[Step]) -> float:
    return (stretch[-1].end - stretch[0].end) / (len(stretch) - 1)


def slowdowns(
    turns: list[str], stretches: list[list[Step]], *, is_host_bound: bool
) -> dict[str, list[float]]:
    """In percent, by whose turn it was. The first, last and every second stretch are unwatched."""
    if not is_host_bound:
        return _by_turn(turns, list(map(step_seconds, stretches)))
    every = _by_turn(turns, _against_yardsticks(stretches, math.inf))
    yardsticks = [step.yardstick for each in stretches[::2] for step in each]
    # One that is part of every step has met the same machine as the step, however busy.
    if all(yardsticks):
        return every
    limit = _QUIET_UP_TO * statistics.quantiles(filter(None, yardsticks), n=10)[0]
    quiet = _by_turn(turns, _against_yardsticks(stretches, limit))
    return every | {turn: each for turn, each in quiet.items() if 2 * len(each) > len(every[turn])}


def _by_turn(turns: list[str], times: Sequence[float | None]) -> dict[str, list[float]]:
    percents: dict[str, list[float]] = {turn: [] for turn in turns}
    for turn, before, watched, after in zip(
        turns, times[:-1:2], times[1::2], times[2::2], strict=True
    ):
        if watched and (around := [each for each in (before, after) if each]):
            percents[turn].append(100 * watched / statistics.fmean(around) - 100)
    return percents


def _against_yardsticks(stretches: list[list[Step]], limit: float) -> Sequence[float | None]:
    paces = [_quiet_pace(each, limit) for each in stretches]
    # How strongly a step follows its yardstick differs from machine to machine.
    of_steps, of_yardsticks = (
        [math.log(now / before) for before, now in itertools.pairwise(times)]
        for times in zip(*filter(None, paces[::2]), strict=True)
    )
    power = statistics.linear_regression(of_yardsticks, of_steps, proportional=True).slope
    return [pace and pace.step / pace.yardstick**power for pace in paces]


def _quiet_pace(stretch: list[Step], limit: float) -> _Pace | None:
    """Of the steps that have two quick yardsticks on either side. Their own time has no say."""
    marks = [at for at, step in enumerate(stretch) if step.yardstick]
    seconds, steps, yardsticks = 0.0, 0, []
    for four in zip(marks, marks[1:], marks[2:], marks[3:], strict=False):
        if max(near := [stretch[at].yardstick for at in four]) < limit:
            seconds += stretch[four[2]].end - stretch[four[1]].end
            steps += four[2] - four[1]
            yardsticks += near
    if steps < _LEAST_QUIET * len(stretch):
        return None
    return _Pace(seconds / steps, statistics.fmean(yardsticks))
