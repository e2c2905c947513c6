"""A launch-bound workload under --max-overhead: how much it is slowed, and what is reported."""

import statistics
import sys
import time
from collections.abc import Iterator

from benchmarks.call_cost import added_ns
from benchmarks.figures import Figure
from benchmarks.rig import Caller, Rig
from benchmarks.usage import cpu_ns
from otel_cuda.model import registry
from otel_cuda.sim.demo.receiver import Receiver

CEILING_PERCENT = 2
WORK_NS = 10_000
_CALLS_PER_SECOND = 10**9 // WORK_NS
_EXPORT_SECONDS = 5
_REACTION_SECONDS, _STEADY_SECONDS, _BARE_SECONDS = 10, 40, 5


def _ns_per_launch(caller: Caller, seconds: int) -> float:
    return caller.nanoseconds_per_call("launch", seconds * _CALLS_PER_SECOND, work_ns=WORK_NS)


def _governed(rig: Rig, title: str, neighbours: int, multi_links: bool) -> Iterator[Figure]:
    driver = rig.driver()
    caller, *idle = (rig.untraced(driver) for _ in range(1 + neighbours))
    bare = [_ns_per_launch(caller, _BARE_SECONDS)]
    with Receiver() as receiver:
        variables = receiver.environment | {
            "OTEL_METRIC_EXPORT_INTERVAL": str(1000 * _EXPORT_SECONDS),
            "OTEL_CUDA_MAX_OVERHEAD": str(CEILING_PERCENT),
            "OTEL_CUDA_MULTI_LINKS": str(multi_links),
        }
        agent = rig.agent_on(caller.process.pid, variables, *(n.process.pid for n in idle))
        at_first = _ns_per_launch(caller, _REACTION_SECONDS)
        began, cpu_before = time.time_ns(), cpu_ns(agent.pid)
        slowed = _ns_per_launch(caller, _STEADY_SECONDS)
        ended, cpu = time.time_ns(), cpu_ns(agent.pid) - cpu_before
        agent.terminate()
        agent.communicate()
    bare.append(_ns_per_launch(rig.untraced(rig.driver()), _BARE_SECONDS))

    def steady(metric: registry.Metric) -> list[float]:
        points = receiver.telemetry.history(metric.name, {"process.pid": caller.process.pid})
        first = began + _EXPORT_SECONDS * 10**9
        return [point.value for point in points if first < point.data.time_unix_nano < ended]

    errors = [100 * (demand * slowed / 1e9 - 1) for demand in steady(registry.DEMAND)]
    yield Figure(f"{title}: slowed in its first 10 s by", 100 * (at_first / min(bare) - 1), "%")
    yield Figure("  and in the next 40 s by", 100 * (slowed / min(bare) - 1), "%", CEILING_PERCENT)
    yield Figure("  probed for", 100 * statistics.mean(steady(registry.LAUNCH_COVERAGE)), "%")
    yield Figure("  error of the mean demand", abs(statistics.mean(errors)), "%", 5)
    yield Figure("  error of the worst 5 s", max(map(abs, errors)), "%", 5)
    yield Figure("  the agent's CPU", 100 * cpu / (ended - began), "% of a core")


def neighbours(rig: Rig) -> Iterator[Figure]:
    """What a launch costs a slow process, before and after a fast one is sampled beside it."""
    for processes in (2, 8):
        driver = rig.driver()
        slow, fast, *idle = (rig.untraced(driver) for _ in range(processes))
        bare, callers = rig.untraced(rig.driver()), {"floor": rig.on_the_floor(), "slow": slow}
        variables = {"OTEL_SDK_DISABLED": "true", "OTEL_CUDA_MAX_OVERHEAD": str(CEILING_PERCENT)}
        agent = rig.agent_on(slow.process.pid, variables, *(c.process.pid for c in (fast, *idle)))
        ratios = []
        for _ in ("before", "after"):
            # With pauses, or it would pass the ceiling itself.
            added = added_ns(callers, bare, "launch", rounds=100, pause_seconds=0.1)
            ratios.append(added["slow"] / added["floor"])
            _ns_per_launch(fast, 2)
        agent.terminate()
        if f"Process {slow.process.pid} " in agent.communicate()[1]:
            sys.exit("The neighbour was sampled too.")
        yield Figure(
            f"A launch beside a sampled process, of {processes}",
            ratios[1] / ratios[0],
            "x before",
            1.05,
        )


def ceiling(rig: Rig) -> Iterator[Figure]:
    yield from _governed(rig, "A launch every 10 µs", neighbours=0, multi_links=True)
    yield from _governed(rig, "Beside 7 processes", neighbours=7, multi_links=True)
    yield from _governed(rig, "With perf uprobes", neighbours=0, multi_links=False)
