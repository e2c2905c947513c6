from types import SimpleNamespace

import pytest

from otel_cuda.agent.ceiling.prices import Prices, trap_ns
from otel_cuda.bpf.placement import Standing
from otel_cuda.bpf.stopwatch import Cost, ProbeCosts, Timing

WARM = Timing(added_ns=800, program_ns=80)
GENTLE, HARSH = Cost(WARM, Timing(1600, 240), 0), Cost(WARM, Timing(4200, 240), 0)


def test_a_trap_is_priced_between_its_warm_and_its_cold_time():
    assert [trap_ns(GENTLE, slowness) for slowness in (1, 2, 3)] == [800, 1200, 1600]


def test_a_trap_slows_by_no_more_than_its_program():
    assert trap_ns(HARSH, 3) == 2400


def test_a_very_slow_program_says_little_more_of_the_trap():
    assert trap_ns(GENTLE, 50) == 2000


def test_a_host_that_was_slow_at_the_start_does_not_set_the_price():
    assert trap_ns(HARSH, 0.7) == pytest.approx(560)
    assert trap_ns(HARSH, 0.1) == pytest.approx(480)


def test_timings_are_compared_at_one_pace_of_the_host():
    assert Timing(added_ns=1500, program_ns=120).added_at_pace_of(WARM) == pytest.approx(1000)
    assert Timing(added_ns=1500, program_ns=0).added_at_pace_of(WARM) == 1500


@pytest.mark.parametrize(("others_have_returns", "entry_ns"), [(False, 900), (True, 1300)])
def test_a_neighbours_return_probe_costs_its_trap_and_not_its_program(
    others_have_returns, entry_ns
):
    full = Cost(Timing(1600, 160), Timing(3200, 480), 0)
    costs = ProbeCosts(GENTLE, full, neighbour_ns=50, meeting_return=1.5)
    placement = SimpleNamespace(
        standing=lambda pid, name: Standing(has_return=True, neighbours=2, meets_return=True),
        others_have_launch_returns=lambda pid: others_have_returns,
    )
    assert Prices(costs, placement, directory=None).launch(1) == (entry_ns, 1600)
