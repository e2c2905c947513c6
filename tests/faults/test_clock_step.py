"""The wall clock steps. This sets the machine's clock, so it runs only in tools/vm.py's guest."""

import contextlib
import os
import time
from pathlib import Path

import pytest

from tests.faults.figures import BLOCKED, LAUNCHES, WAITS, wait_for_exports
from tests.harness.processes import PATIENCE, wait_until
from tests.harness.programs import resume, script

pytestmark = pytest.mark.skipif(
    not os.environ.get("TEST_IN_GUEST")
    or "otel_cuda_guest" not in Path("/proc/cmdline").read_text().split(),
    reason="it steps the wall clock, which only a guest may do",
)

DAY = 86_400
# For each line, a wait in which the test steps the clock. It prints when the wait ended.
JOB = f"""
    gpu = Gpu()
    while sys.stdin.readline():
        gpu.work(gpu.kernel("step"), {0.5 * PATIENCE})
        gpu.synchronize()
        print(time.time_ns(), flush=True)
"""


def step(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


@contextlib.contextmanager
def clock_put_back():
    offset = time.time() - time.monotonic()
    try:
        yield
    finally:
        step(offset + time.monotonic() - time.time())


def test_steps_change_no_count_or_duration(run_agent, node, telemetry):
    env = node.environment | {"OTEL_METRIC_EXPORT_INTERVAL": "1000"}
    agent, endings, steps = run_agent("--", *script(JOB), env=env), [], (DAY, -2 * DAY)
    with clock_put_back():
        for seconds in steps:
            blocked = telemetry.total(BLOCKED)
            resume(agent.process)
            wait_until(lambda before=blocked: telemetry.total(BLOCKED) > before, "the wait")
            step(seconds)
            endings.append(int(agent.process.stdout.readline()))
            wait_until(lambda: len(telemetry.spans) == len(endings), "its span")
            wait_for_exports(telemetry)
            for metric in (LAUNCHES, "otel_cuda.workloads"):
                assert (
                    abs(telemetry.history(metric)[-1].data.time_unix_nano - time.time_ns()) < 6e10
                )
        agent.finish()

    assert telemetry.total(LAUNCHES) == telemetry.count(WAITS) == len(steps)
    durations = [span.duration_ns / 1e9 for span in telemetry.spans]
    assert all(0.4 * PATIENCE < duration < 60 for duration in durations)
    assert telemetry.total(WAITS) == pytest.approx(sum(durations))
    assert telemetry.total(BLOCKED) == pytest.approx(sum(durations))
    # A span is on the clock that the application reads when the wait ends.
    for span, ending in zip(telemetry.spans, endings, strict=True):
        assert abs(span.end_ns - ending) < 5e9
    assert all(p.data.start_time_unix_nano <= p.data.time_unix_nano for p in telemetry.points)
    assert all(0 <= point.value <= 1 for point in telemetry.history("gpu.cuda.backpressure"))
    assert telemetry.events == []
    assert agent.messages == []
