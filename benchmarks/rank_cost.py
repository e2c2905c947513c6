"""What a node's agent takes while eight ranks train."""

import time
from collections.abc import Iterator

from benchmarks import usage
from benchmarks.figures import Figure
from benchmarks.framework_job import SERVICE, TORCHRUN, FrameworkJob
from benchmarks.node import Node
from benchmarks.rig import Rig
from frameworks import runs
from frameworks.loopback import loopback_only
from otel_cuda.host.processes import with_descendants
from otel_cuda.model import registry

_RANKS, _SETTLE_SECONDS, _SECONDS = 8, 30, 60
_DEFAULT_EXPORT_SECONDS = 60


def rank_cost(_rig: Rig) -> Iterator[Figure]:
    workload = runs.Workload("pytorch", f"{TORCHRUN} loops.py ddp_with_graphs", _RANKS)
    with loopback_only(), Node(_RANKS) as node:
        agent = node.start_agent(_DEFAULT_EXPORT_SECONDS, with_nvml=True)
        with FrameworkJob(workload, node.gpus, node.folder, node.inside) as job:
            job.warm_up()
            time.sleep(_SETTLE_SECONDS)
            cpu, peak = usage.cpu_percent(agent, _SECONDS), usage.peak_mib(agent)
            helpers = sum(map(usage.private_mib, with_descendants([agent]) - {agent}))
            maps = usage.bpf_maps_mib(agent)
            node.stop_agent()
    yield Figure(f"{_RANKS} ranks of GPT-2: the agent's CPU", cpu, "% core", 3)
    yield Figure("  its peak resident memory, with its helpers' own", peak + helpers, "MiB", 100)
    yield Figure("  the BPF maps", maps, "MiB")
    for metric in (registry.LAUNCH_CALLS, registry.GRAPH_KERNELS, registry.COLLECTIVE_CALLS):
        yield Figure(f"  {metric.name}", node.backend.total(SERVICE, metric.name), "")
    yield Figure("  spans", node.backend.spans[SERVICE], "")
