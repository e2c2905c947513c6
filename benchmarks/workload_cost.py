"""How much real frameworks are slowed, on the simulated driver.

One job runs throughout. Each way of watching it is attached in turn, and its pace is compared with
that just before and just after, with nothing attached.
"""

import contextlib
import dataclasses
import json
import operator
import os
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks import usage
from benchmarks.backend import Backend
from benchmarks.figures import Figure
from benchmarks.framework_job import SERVICE, TORCHRUN, FrameworkJob
from benchmarks.rig import Rig
from benchmarks.slowdown import slowdowns, step_seconds
from frameworks import runs
from frameworks.loopback import loopback_only
from otel_cuda.model import registry
from otel_cuda.sim.node import SimulatedNode

ROUNDS = int(os.environ.get("BENCHMARK_ROUNDS", "8"))
# Two readings: the first has the costs of the agent's start, and the next plan is made from those.
_SETTLE_SECONDS, _TOTALS_SECONDS = 10, 40
# Student's t for 95%, by the number of samples. Between these, it is a little too wide.
_T = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36, 10: 2.26, 16: 2.13}
_EXACT, _CEILING = "  by otel-cuda, exact", "  under the ceiling"


class _Case(NamedTuple):
    title: str
    workload: runs.Workload
    most_percent: float = 2.0
    is_host_bound: bool = False
    """Its pace follows the machine's, so it is measured against a yardstick."""
    seconds: float = 3


def _loop(name: str) -> runs.Workload:
    return runs.Workload("pytorch", f"loops.py {name}")


_VLLM = runs.WORKLOADS["vllm"]
# The model is so small that only a slow GPU holds it up, as a real one does a real model.
_VLLM_BOUND_BY_GPU = dataclasses.replace(
    _VLLM, variables={**_VLLM.variables, "CUDA_SIM_SPEED": "1"}
)
WORKLOADS = {
    "training": _Case("GPT-2 training", _loop("training")),
    "decoding": _Case("Eager decoding", _loop("decoding"), is_host_bound=True),
    "items": _Case("A loop of .item()", _loop("items"), is_host_bound=True),
    "polling": _Case("A polling loop", _loop("polling"), seconds=2),
    "ddp": _Case(
        "DDP, 4 ranks", runs.Workload("pytorch", f"{TORCHRUN} loops.py ddp", 4), 0.5, seconds=4
    ),
    "vllm": _Case("vLLM with graphs", _VLLM, 0.5, is_host_bound=True, seconds=4),
    "vllm-gpu": _Case("vLLM with graphs, on a slower GPU", _VLLM_BOUND_BY_GPU, 0.5, seconds=4),
}
Watcher = Callable[[], contextlib.AbstractContextManager[object]]


def _mean(title: str, percents: list[float], most: float | None = None) -> Figure:
    t = min(value for samples, value in _T.items() if samples <= len(percents))
    margin = t * statistics.stdev(percents) / len(percents) ** 0.5
    return Figure(title, statistics.mean(percents), "%", most, margin)


def workload_cost(name: str, rig: Rig) -> Iterator[Figure]:
    case, backend = WORKLOADS[name], Backend()
    node, summary = SimulatedNode(rig.folder / "node", case.workload.gpus), rig.folder / "summary"
    told: list[float] = []
    sampled: defaultdict[str, list[float]] = defaultdict(list)

    def start_agent(chosen: dict[str, str]) -> subprocess.Popen[str]:
        backend.forget()
        own = node.environment | {"OTEL_CUDA_NVML": "true"}
        return rig.agent_on(job.process.pid, variables | own | chosen)

    def counted() -> list[float]:
        launches = registry.LAUNCH_CALLS, registry.GRAPH_LAUNCH_CALLS
        metrics = registry.PROBE_TIME, registry.ESTIMATED_LAUNCHES, *launches
        return [backend.total(SERVICE, metric.name) for metric in metrics]

    @contextlib.contextmanager
    def exact() -> Iterator[None]:
        agent = start_agent({"OTEL_CUDA_SUMMARY": str(summary)})
        time.sleep(2)
        yield
        agent.terminate()
        agent.communicate()
        share = json.loads(summary.read_text())["workloads"][0]["tracing_share"]
        told.append(100 * share / (1 - share))
        families.update(backend.by_label(SERVICE, registry.PROBE_TIME.name))

    @contextlib.contextmanager
    def under_the_ceiling() -> Iterator[None]:
        agent = start_agent({"OTEL_CUDA_MAX_OVERHEAD": "2"})
        settled = time.monotonic() + _SETTLE_SECONDS
        time.sleep(_SETTLE_SECONDS + 1)
        before, began, cpu_ns = counted(), time.monotonic(), usage.cpu_ns(agent.pid)
        yield
        ended, cpu_ns = time.monotonic(), usage.cpu_ns(agent.pid) - cpu_ns
        agent.terminate()
        agent.communicate()
        priced, estimated, *launches = map(operator.sub, counted(), before)
        for title, share in {
            "its probes, by its own prices": priced / (ended - settled) / case.workload.gpus,
            "launches that it probed": 1 - estimated / sum(launches),
            "its CPU, of one core": cpu_ns / 1e9 / (ended - began),
        }.items():
            sampled[f"    {title}"].append(100 * share)

    watchers: dict[str, Watcher] = {
        f"{case.title}: slowed by empty probes": lambda: rig.empty_probes(node.library),
        "  by bpftrace, counting the same calls": lambda: rig.bpftrace(node.library),
        _EXACT: exact,
        _CEILING: under_the_ceiling,
    }
    # The ceiling leaves the least to measure, so it has two turns in a round.
    turns = [*watchers, _CEILING] * ROUNDS
    families: dict[object, float] = {}
    with (
        loopback_only(),
        backend.serving() as variables,
        FrameworkJob(case.workload, node, rig.folder) as job,
    ):
        job.warm_up()
        stretches = [job.steps(case.seconds)]
        for title in turns:
            with watchers[title]():
                stretches.append(job.steps(case.seconds * (2 if title == _CEILING else 1)))
            stretches.append(job.steps(case.seconds))
    percents = slowdowns(turns, stretches, is_host_bound=case.is_host_bound)
    for title, each in (percents | sampled).items():
        yield _mean(title, each, case.most_percent if title == _CEILING else None)
    yield _mean("  what the summary's figure comes to, exact", told)
    if case.is_host_bound:
        error = 100 * abs(statistics.mean(told) / statistics.mean(percents[_EXACT]) - 1)
        yield Figure("    off by", error, "%", 25)
    for family, seconds in sorted(families.items(), key=lambda item: -item[1]):
        if (percent := 100 * seconds / sum(families.values())) >= 1:
            yield Figure(f"    {family}", percent, "% of it")
    usual = statistics.median(map(step_seconds, stretches[::2]))
    yield Figure("  a step, with nothing attached", usual * 1e6, "µs")


def totals(rig: Rig) -> Iterator[Figure]:
    """Whole runs under the ceiling, beside the simulated driver's own count."""
    # The last shows what a ceiling of 0.5% would do to vLLM's.
    for name, ceiling in (("decoding", "2"), ("items", "2"), ("vllm", "2"), ("vllm", "0.5")):
        node, backend = SimulatedNode(rig.folder / f"{name}-{ceiling}", 1), Backend()
        kind = "event" if name == "vllm" else "stream"
        chosen = {"OTEL_CUDA_MAX_OVERHEAD": ceiling, "OTEL_CUDA_LIBRARIES": str(node.library)}
        # The driver writes its count at exit, and only the server turns a signal into one.
        workload = _VLLM if name == "vllm" else _loop(f"{name} {_TOTALS_SECONDS}")
        with loopback_only(), backend.serving() as variables:
            with FrameworkJob(workload, node, rig.folder) as job:
                agent = rig.agent_on(job.process.pid, variables | chosen)
                job.warm_up()
                if workload.requests:
                    time.sleep(_TOTALS_SECONDS)
                else:
                    job.process.wait()
            agent.communicate()
        tally = max(node.tallies(), key=lambda each: each.kernel_launches)
        waits = tally.calls[f"cu{kind.title()}Synchronize"]
        compared = {
            "launches": (registry.LAUNCH_CALLS, registry.ESTIMATED_LAUNCHES, tally.kernel_launches),
            "waits": (registry.SYNC_DURATION, registry.ESTIMATED_WAITS, waits),
            "copies": (registry.COPIES, registry.ESTIMATED_COPIES, sum(tally.copies.values())),
        }
        for what, (metric, estimated, truth) in compared.items():
            counted = backend.total(SERVICE, metric.name, kind if what == "waits" else None)
            share = backend.total(SERVICE, estimated.name) / counted
            side = "over" if counted > truth else "under"
            title = f"{name} at {ceiling}%: {what}, {share:.0%} estimated, {side} by"
            yield Figure(title, 100 * abs(counted / truth - 1), "%", 5 if ceiling == "2" else None)
