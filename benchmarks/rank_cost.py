"""What the agent itself takes of a node on which eight ranks train."""

import time
from collections.abc import Iterator

from benchmarks import usage
from benchmarks.backend import Backend
from benchmarks.figures import Figure
from benchmarks.framework_job import SERVICE, TORCHRUN, FrameworkJob
from benchmarks.rig import Rig
from frameworks import runs
from frameworks.loopback import loopback_only
from otel_cuda.model import registry
from otel_cuda.sim.node import SimulatedNode

_RANKS, _SETTLE_SECONDS, _SECONDS = 8, 20, 60


def rank_cost(rig: Rig) -> Iterator[Figure]:
    node, backend = SimulatedNode(rig.folder / "node", _RANKS), Backend()
    workload = runs.Workload("pytorch", f"{TORCHRUN} loops.py ddp_with_graphs", _RANKS)
    with (
        loopback_only(),
        backend.serving() as variables,
        FrameworkJob(workload, node, rig.folder) as job,
    ):
        del variables["OTEL_METRIC_EXPORT_INTERVAL"]
        as_on_a_node = {"OTEL_CUDA_MAX_OVERHEAD": "2", "OTEL_CUDA_NVML": "true"}
        agent = rig.agent_on(job.process.pid, variables | node.environment | as_on_a_node)
        job.warm_up()
        time.sleep(_SETTLE_SECONDS)
        cpu, peak = usage.cpu_percent(agent.pid, _SECONDS), usage.peak_mib(agent.pid)
        helpers = usage.children(agent.pid)
        private = sum(map(usage.private_mib, helpers))
        maps = usage.bpf_maps_mib(agent.pid)
        agent.terminate()
        agent.communicate()
    yield Figure(f"{_RANKS} ranks of GPT-2: the agent's CPU", cpu, "% core", 3)
    yield Figure("  its peak resident memory", peak, "MiB", 100)
    yield Figure(f"  the private memory of its {len(helpers)} helpers", private, "MiB")
    yield Figure("  the BPF maps", maps, "MiB")
    for metric in (registry.LAUNCH_CALLS, registry.GRAPH_KERNELS, registry.COLLECTIVE_CALLS):
        yield Figure(f"  {metric.name}", backend.total(SERVICE, metric.name), "")
    yield Figure("  spans", backend.spans[SERVICE], "")
