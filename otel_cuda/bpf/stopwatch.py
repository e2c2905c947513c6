"""Measures what the launch probes add to a call on this node."""

import logging
import os
import statistics
import subprocess
from typing import NamedTuple

from otel_cuda.bpf import links, requirements
from otel_cuda.bpf.control import Control
from otel_cuda.bpf.programs import Programs
from otel_cuda.bpf.readings import Readings
from otel_cuda.bpf.scope import Scope
from otel_cuda.bpf.sites import Site
from otel_cuda.host.elf import Elf
from otel_cuda.libraries.cuda import DRIVER
from otel_cuda.libraries.table import functions_of
from otel_cuda.model.errors import UserError

log = logging.getLogger(__name__)

_PROGRAM = requirements.NATIVE / "stopwatch"
_PROBED = ("emulated_entry", "emulated_both", "stepped_entry", "stepped_both", "crowded_both")
_CROWD = 3


class LaunchCost(NamedTuple):
    entry_ns: float
    full_ns: float


class ProbeCosts(NamedTuple):
    emulated: LaunchCost
    stepped: LaunchCost
    """By what the kernel does with the instruction under the probe."""
    neighbour_ns: float
    """For each other process with probes of its own: at every trap the kernel passes them over."""


def measure_costs(
    programs: Programs, scope: Scope, readings: Readings, control: Control
) -> ProbeCosts:
    """Call it before any driver is probed: it discards all that the kernel has counted."""
    with scope.selecting_new_children():
        child = subprocess.Popen(_PROGRAM, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    attached: list[links.Links] = []
    with child, _PROGRAM.open("rb") as file:
        elf = Elf(file)
        for name, symbol in elf.symbols(_PROBED).items():
            offset = elf.code_offset(symbol.address)
            assert offset is not None
            site = Site(functions_of(DRIVER)["cuLaunchKernel"], offset)
            pids = [child.pid, *[os.getpid()] * _CROWD * name.startswith("crowded")]
            names = ["launch_return"] * (name.endswith("both") and programs.return_probes)
            attached += (programs.attach(file, [site], [*names, "launch_enter"], p) for p in pids)
        output, _ = child.communicate()
    links.detach_soon(attached)
    readings.records()
    reading = readings.read()
    control.forget_processes({key.process for key, _ in reading.all_counts})
    if child.returncode:
        raise UserError(
            f"The process that times the probes ended with status {child.returncode}. "
            "Run `otel-cuda doctor`, or set --max-overhead 0."
        )
    rounds = [list(map(float, line.split())) for line in output.splitlines()]
    added = [statistics.median(r[i] - r[0] for r in rounds) for i in range(1, len(_PROBED) + 1)]
    emulated, stepped = LaunchCost(*added[:2]), LaunchCost(*added[2:4])
    costs = ProbeCosts(emulated, stepped, max(added[4] - emulated.full_ns, 0) / _CROWD)
    log.debug("Probes add to a launch: %s", costs)
    return costs
