import pytest

from otel_cuda.agent.ceiling.estimate import CallEstimator, Calls, LaunchEstimator
from otel_cuda.agent.ceiling.plan import LaunchCost, Load, plan_for
from otel_cuda.agent.ceiling.sampling import Exposure
from otel_cuda.bpf import abi

COST = LaunchCost(entry_ns=500, full_ns=1000)
SECOND = 10**9


@pytest.mark.parametrize(
    ("load", "full_detail", "duty"),
    [
        (Load(0, {}), True, 1),
        (Load(13_000, {}), True, 1),
        (Load(15_000, {}), False, 1),
        (Load(100_000, {}), False, 0.28),
        (Load(100_000, {"wait": 0.004}), False, 0.2),
        (Load(100_000, {}, fixed=1), False, 0.08),
    ],
)
def test_detail_goes_first_and_then_time(load, full_detail, duty):
    plan = plan_for(load, COST, 0.02, offers_detail=True)
    assert (plan.full_detail, plan.launch_duty) == (full_detail, pytest.approx(duty))
    assert not plan.sampled


def test_only_the_costliest_other_calls_are_sampled_and_all_fits():
    load = Load(30_000, {"wait": 0.3, "copy": 0.2, "rare": 0.001}, fixed=0.002)
    plan = plan_for(load, COST, 0.02, offers_detail=True)
    assert plan.sampled.keys() == {"wait", "copy"}
    spent = 0.003 + 0.5 * plan.call_duty + 30_000 * 500e-9 * (plan.launch_duty + plan.call_duty)
    assert spent == pytest.approx(0.014)


def test_windows_that_slow_a_process_little_need_no_probes_on_its_launches():
    plan = plan_for(Load(30_000, {"copy": 0.04}), COST, 0.02, offers_detail=True)
    assert not plan.is_paced
    assert 0.04 * plan.call_duty + 30_000 * 500e-9 * plan.launch_duty == pytest.approx(0.014)


def test_waits_that_would_just_fit_are_sampled_and_keep_many_spans():
    plan = plan_for(Load(25_000, {"wait": 0.004, "copy": 0.0045}), COST, 0.02, offers_detail=True)
    assert plan.sampled.keys() == {"wait", "copy"}
    assert (plan.least_call_duty, plan.call_duty) == pytest.approx((0.41, 0.5), abs=0.01)


def waits(number, ns, mark=0):
    key = abi.CountKey(1, ns.bit_length(), abi.Metric.SYNC_DURATION, mark, 1, 0)
    return key, abi.Count(number, number * ns)


def seen(*counts):
    calls = Calls()
    for entry in counts:
        calls.add(*entry)
    return calls


def test_one_long_wait_in_a_window_stands_only_for_itself_and_many_never_for_more_than_the_time():
    short, long = waits(100, 1000, abi.Mark.SAMPLED), waits(1, SECOND, 0xC0)
    estimator, unseen = CallEstimator(), []
    for _ in range(6):
        found = estimator.unseen(seen(short, long), Exposure(SECOND // 10, 4 * SECOND), 0, 0)
        assert found[0] == waits(4000, 1000)
        unseen.append(sum(count.sum for _, count in found[1:]) / SECOND)
    assert unseen == pytest.approx([0, 0, 4, 4, 4, 4], abs=1)


@pytest.mark.parametrize(
    ("launches", "expected"), [(0, 1250), (60, 1250), (700, 1428), (100, 1666), (1000, 1111)]
)
def test_launches_in_a_window_correct_its_price_within_bounds(launches, expected):
    pace = abi.CountKey(1, 0, abi.Metric.PACE, 1, 0, 0), abi.Count(launches, 0)
    calls = seen(waits(1000, 1000, abi.Mark.SAMPLED), pace)
    ((_, unseen),) = CallEstimator().unseen(
        calls, Exposure(SECOND, SECOND), SECOND / 5, 1000 + launches
    )
    assert unseen.events == expected


@pytest.mark.parametrize(("seen_later", "expected"), [(200, 2000), (400, 416)])
def test_calls_that_go_with_launches_are_scaled_by_them_without_bounds(seen_later, expected):
    estimator = CallEstimator()
    for number, launches in ((1000, 1000), (seen_later, 200)):
        pace = abi.CountKey(1, 0, abi.Metric.PACE, 1, 0, 0), abi.Count(launches, 0)
        calls = seen(waits(number, 1000, abi.Mark.SAMPLED), pace)
        exposure = Exposure(SECOND, SECOND)
        ((_, unseen),) = estimator.unseen(calls, exposure, SECOND / 50, 2000 + launches)
    assert unseen.events == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(("launches", "expected"), [(1500, 1500), (9000, 2000), (0, 1000)])
def test_a_reading_with_no_window_follows_its_launches(launches, expected):
    estimator, pace = CallEstimator(), abi.CountKey(1, 0, abi.Metric.PACE, 1, 0, 0)
    calls = seen(waits(1000, 1000, abi.Mark.SAMPLED), (pace, abi.Count(1000, 0)))
    estimator.unseen(calls, Exposure(SECOND, 0), 0, 1000)
    assert estimator.unseen(Calls(), Exposure(0, SECOND), 0, launches) == [waits(expected, 1000)]


def calls_of(waiting_ns=0, **launches_by_handle):
    calls = seen(waits(1, waiting_ns)) if waiting_ns else Calls()
    for handle, launches in launches_by_handle.items():
        key = abi.KernelKey(1, ord(handle), 0, 32, 5, True, 1, 0, False)
        calls.add(key, abi.Count(launches, 7 * launches))
    return calls


@pytest.mark.parametrize(("waiting_ns", "expected"), [(0, 1_000_000), (SECOND, 900_000)])
def test_launches_are_faster_unprobed_unless_the_gpu_sets_the_pace(waiting_ns, expected):
    estimator = LaunchEstimator()
    estimator.observe(calls_of(waiting_ns, a=100_000), Exposure(SECOND, 9 * SECOND), SECOND / 10)
    ((_, unseen),) = estimator.unseen(9 * SECOND, 0)
    assert unseen == pytest.approx((expected, 7 * expected), rel=1e-5)


def test_a_sample_serves_until_the_next_and_rare_kernels_add_up():
    estimator = LaunchEstimator()
    estimator.observe(calls_of(a=1000, b=1), Exposure(SECOND, 0), 0)
    totals = dict.fromkeys("ab", 0)
    for _ in range(16):
        estimator.observe(Calls(), Exposure(0, SECOND // 4), 0)
        for key, unseen in estimator.unseen(SECOND // 4, 0):
            totals[chr(key.handle)] += unseen.events
    assert totals == {"a": 4000, "b": 4}


def estimates_by_second(waits_by_second):
    """Only the first second has a window."""
    estimator, estimates = LaunchEstimator(), []
    estimator.observe(calls_of(a=1000), Exposure(SECOND, 0), 0)
    for number in waits_by_second:
        estimator.observe(seen(waits(number, 1000)), Exposure(0, SECOND), 0)
        estimates.append(sum(unseen.events for _, unseen in estimator.unseen(SECOND, 0)))
        assert estimator.launches_per_second == estimates[-1]
    return estimates


def test_launches_are_taken_to_stop_and_resume_with_steady_waits():
    assert estimates_by_second([50, 50, 0, 0, 50]) == [1000, 1000, 0, 0, 1000]


@pytest.mark.parametrize("waits", [[0, 0, 500, 0, 0], [1, 1, 1, 0, 0], [90, 0, 0, 90, 0]])
def test_a_gap_between_rare_waits_is_no_stop(waits):
    assert estimates_by_second(waits) == [1000] * 5
