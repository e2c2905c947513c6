from types import SimpleNamespace

import pytest

from otel_cuda.agent.ceiling.prices import Prices, trap_ns
from otel_cuda.bpf import abi
from otel_cuda.bpf.placement import Standing
from otel_cuda.bpf.stopwatch import Cost, ProbeCosts, Timing

WARM = Timing(added_ns=800, program_ns=80, lookups_ns=40)
GENTLE, HARSH = Cost(WARM, Timing(1600, 240, 40), 0), Cost(WARM, Timing(4200, 240, 40), 0)


def test_a_trap_is_priced_between_its_warm_and_its_cold_time():
    assert [trap_ns(GENTLE, slowness) for slowness in (1, 2, 3)] == [800, 1200, 1600]


def test_a_trap_that_has_doubled_slows_by_no_more_than_its_program():
    prices = [trap_ns(HARSH, slowness) for slowness in (1.25, 1.75, 3)]
    assert prices == [1225, 1600, 2400]


def test_a_very_slow_program_says_little_more_of_the_trap():
    assert trap_ns(GENTLE, 50) == 2000


@pytest.mark.parametrize(
    ("program_ns", "lookups_ns", "price_ns"),
    [(110, 40, 1437.5), (96, 40, 800), (110, 55, 1100), (56, 28, 560)],
    ids=["cold caches", "in doubt", "a slower processor", "one that was slow at the start"],
)
def test_a_slow_processor_is_not_taken_for_cold_caches(program_ns, lookups_ns, price_ns):
    directory = SimpleNamespace(owners={7: SimpleNamespace(processes={7: SimpleNamespace(pid=1)})})
    placement = SimpleNamespace(standing=lambda pid, name: Standing(has_return=False))
    prices = Prices(ProbeCosts(HARSH, HARSH, 0, 1), placement, directory)
    timed = {abi.Metric.TIMED_LAUNCHES: program_ns, abi.Metric.TIMED_LOOKUPS: lookups_ns}
    calls = [(abi.CountKey(7, 0, m, 0, 0, 0), abi.Count(10, 10 * ns)) for m, ns in timed.items()]
    prices.of(SimpleNamespace(calls=calls, all_counts=[]))
    assert prices.traps_ns(1, "launch_enter") == pytest.approx(price_ns)


def test_timings_are_compared_at_one_speed_of_the_processor():
    assert Timing(1500, 150, 60).at_speed_of(WARM) == pytest.approx((1000, 100, 40))
    assert Timing(1500, 0, 0).at_speed_of(WARM).added_ns == 1500


@pytest.mark.parametrize(("others_have_returns", "entry_ns"), [(False, 900), (True, 1300)])
def test_a_neighbours_return_probe_costs_its_trap_and_not_its_program(
    others_have_returns, entry_ns
):
    full = Cost(Timing(1600, 160, 40), Timing(3200, 480, 40), 0)
    costs = ProbeCosts(GENTLE, full, neighbour_ns=50, meeting_return=1.5)
    placement = SimpleNamespace(
        standing=lambda pid, name: Standing(has_return=True, neighbours=2, meets_return=True),
        others_have_launch_returns=lambda pid: others_have_returns,
    )
    assert Prices(costs, placement, directory=None).launch(1) == (entry_ns, 1600)
