"""Windows laid over made-up workloads, as a sampler lays them."""

import random
import statistics

import pytest

from otel_cuda.agent.ceiling.spread import Spread

CYCLE = 0.3


def steady(at):
    return at


def drifting(at):
    return at + at**2 / 600


def bursts(period, share):
    return lambda at: at // period * period * share + min(at % period, period * share)


def sampled(calls_until, affordable, seed, spread=None):
    """The error of a minute's total, and the share of it that was probed."""
    spread, chance = spread or Spread(), random.Random(seed)
    at = probed = seen = 0
    while at < 60:
        duty = spread.duty(affordable)
        seconds = max(duty * CYCLE, 0.01)
        calls = calls_until(at + seconds) - calls_until(at)
        spread.add(calls, seconds)
        probed, seen = probed + seconds, seen + calls
        at += seconds + seconds * (1 / duty - 1) * chance.uniform(0.5, 1.5)
    return seen / probed * at / calls_until(at) - 1, probed / at


@pytest.mark.parametrize("workload", [steady, drifting])
@pytest.mark.parametrize(("affordable", "duty"), [(0.5, 0.1), (0.1, 0.03), (0.01, 0.01)])
def test_a_steady_process_is_probed_less_than_it_could_bear(workload, affordable, duty):
    spread = Spread()
    assert spread.duty(affordable) == affordable
    sampled(workload, affordable, 0, spread)
    assert spread.duty(affordable) == pytest.approx(duty)


@pytest.mark.parametrize(("period", "share"), [(0.045, 0.8), (0.011, 0.3), (0.2, 0.5), (0.2, 0.9)])
def test_the_windows_suffice_for_totals_within_five_percent(period, share):
    errors = [sampled(bursts(period, share), 0.9, seed)[0] for seed in range(40)]
    assert statistics.quantiles(map(abs, errors), n=10)[-1] < 0.05


def test_one_that_turns_uneven_or_silent_gets_all_that_it_can_bear_again():
    for workload in bursts(1.3, 0.3), lambda _: 1:
        spread = Spread()
        sampled(steady, 0.2, 0, spread)
        sampled(workload, 0.2, 0, spread)
        assert spread.duty(0.2) == 0.2
