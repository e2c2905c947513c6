"""How the agent's cost follows the size of the node. It exports by gRPC."""

import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import usage
from benchmarks.figures import Figure
from benchmarks.node import Node, finish
from benchmarks.rig import Rig

BYSTANDERS = 2000
FEW, MANY = 10, 100
STEPS_PER_SECOND = 5
SECONDS = 30
DEFAULT_EXPORT_SECONDS = 60
_SETTLING_SECONDS = 12


class _Cost(NamedTuple):
    series: int
    cpu_percent: float
    resident_mib: float


def _settled_cost(node: Node, agent: int) -> _Cost:
    time.sleep(_SETTLING_SECONDS)
    cpu = usage.cpu_percent(agent, SECONDS)
    return _Cost(node.backend.series(), cpu, usage.resident_mib(agent))


def idle(rig: Rig) -> Iterator[Figure]:
    with Node() as node:
        crowd = f"for i in $(seq {BYSTANDERS}); do sleep 3600 & done; echo; read _"
        bystanders = node.start(["sh", "-c", crowd], {})
        assert bystanders.stdout
        bystanders.stdout.readline()
        for export_seconds, target in ((DEFAULT_EXPORT_SECONDS, 0.2), (5, None)):
            agent = node.start_agent(export_seconds)
            time.sleep(_SETTLING_SECONDS)
            cpu = usage.cpu_percent(agent, DEFAULT_EXPORT_SECONDS)
            maps = usage.bpf_maps_mib(agent)
            node.stop_agent()
            name = f"Idle among {BYSTANDERS:,} processes, exporting every {export_seconds} s"
            yield Figure(name, cpu, "% core", target)
    yield Figure("BPF maps", maps, "MiB", 32)


def scale(rig: Rig) -> Iterator[Figure]:
    with Node() as node:
        agent, costs = node.start_agent(), {}
        jobs = [node.start_job("job", 0, STEPS_PER_SECOND)]
        for count in (1, FEW, MANY):
            jobs += [node.start_job("job", 0, STEPS_PER_SECOND) for _ in range(count - len(jobs))]
            costs[count] = _settled_cost(node, agent)
        for job in jobs:
            finish(job)
        node.stop_agent()
        launches = sum(tally.kernel_launches for tally in node.gpus.tallies())
        if node.backend.total("job", "gpu.cuda.kernel.launch.calls") != launches:
            sys.exit("The agent did not count every launch.")

    one, few, many = costs.values()
    for count, cost in ((FEW, few), (MANY, many)):
        added = cost.series - one.series
        cpu_us = (cost.cpu_percent - one.cpu_percent) * 1e4 / added
        yield Figure(f"{count} workloads, {cost.series:,} series: CPU", cost.cpu_percent, "% core")
        yield Figure("  for each series beyond the first workload's", cpu_us, "µs/s")
        yield Figure("  resident memory", cost.resident_mib, "MiB")
        kib = (cost.resident_mib - one.resident_mib) * 1024 / added
        yield Figure("  for each series beyond the first workload's", kib, "KiB")
    most = round(many.series / few.series, 1)
    yield Figure(f"From {FEW} to {MANY}: CPU", many.cpu_percent / few.cpu_percent, "times", most)
    yield Figure("  resident memory", many.resident_mib / few.resident_mib, "times", most)
