"""Runs the benchmarks, and fails if a target is missed."""

import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.agent_cost import agent_cost
from benchmarks.call_cost import call_cost, session_cost, thread_scaling
from benchmarks.ceiling import ceiling, neighbours
from benchmarks.correlate_cost import correlate_cost
from benchmarks.diagnose_cost import diagnose_cost
from benchmarks.figures import Figure
from benchmarks.job_cost import job_cost
from benchmarks.line_cost import line_cost
from benchmarks.rank_cost import rank_cost
from benchmarks.reaction import reaction
from benchmarks.rig import DRIVER_VERSION, Rig
from benchmarks.scale import idle, scale
from benchmarks.sdk_cost import sdk_cost
from benchmarks.workload_cost import WORKLOADS, totals, workload_cost
from otel_cuda.bpf import requirements
from otel_cuda.model.errors import UserError

BENCHMARKS: dict[str, Callable[[Rig], Iterator[Figure]]] = {
    "calls": call_cost,
    "threads": thread_scaling,
    "sessions": session_cost,
    "ceiling": ceiling,
    "neighbours": neighbours,
    "agent": agent_cost,
    "idle": idle,
    "scale": scale,
    "reaction": reaction,
    "diagnose": diagnose_cost,
    "lines": line_cost,
    "sdk": sdk_cost,
    "correlate": correlate_cost,
    "job": job_cost,
    **{name: functools.partial(workload_cost, name) for name in WORKLOADS},
    "totals": totals,
    "ranks": rank_cost,
}


def main(names: list[str]) -> int:
    if not set(names) <= BENCHMARKS.keys():
        raise UserError(f"Choose among: {', '.join(BENCHMARKS)}.")
    requirements.require()
    model = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    print(
        f"libcuda {DRIVER_VERSION}, Linux {platform.release()}, {platform.machine()}, "
        f"{os.cpu_count()} CPUs ({model}), Python {platform.python_version()}\n"
    )
    missed = False
    for name in names or BENCHMARKS:
        with Rig() as rig:
            for figure in BENCHMARKS[name](rig):
                print(figure, flush=True)
                missed |= figure.missed
    return missed


try:
    sys.exit(main(sys.argv[1:]))
except UserError as error:
    sys.exit(str(error))
