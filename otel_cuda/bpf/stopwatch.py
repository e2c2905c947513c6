"""Measures what probes add to a call on this node."""

import contextlib
import logging
import os
import statistics
import subprocess
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from otel_cuda.bpf import abi, links, requirements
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
_TIMED = (abi.Metric.TIMED_LAUNCHES, abi.Metric.TIMED_LOOKUPS)
# Primes, so as not to fall in step with a loop.
_ODDS_WHILE_MEASURING, _ODDS = 5, 61


class Timing(NamedTuple):
    added_ns: float
    program_ns: float
    """The launch program's own time, which the kernel also takes in real workloads."""
    lookups_ns: float
    """Fixed work, timed likewise. A processor's speed changes with its clock and its neighbours."""

    def at_speed_of(self, other: "Timing") -> "Timing":
        scale = other.lookups_ns / self.lookups_ns if other.lookups_ns and self.lookups_ns else 1
        return Timing(*(ns * scale for ns in self))


class Cost(NamedTuple):
    warm: Timing
    cold: Timing
    """Where the workload has evicted the kernel's code and data since the last call."""
    stepping_ns: float
    """More, if the kernel single-steps the instruction under the probe."""


class ProbeCosts(NamedTuple):
    """All are at one speed of the processor."""

    entry: Cost
    full: Cost
    neighbour_ns: float
    """For each other process with probes of its own: at every trap the kernel passes them over."""
    meeting_return: float
    """How many times `entry` a launch costs when another process has a probe on its return."""


def measure_costs(
    programs: Programs, scope: Scope, readings: Readings, control: Control
) -> ProbeCosts:
    """Call it before any driver is probed: it discards all that the kernel has counted."""
    processes: set[int] = set()
    timings: list[Timing] = []

    def timing(name: str, *, is_cold: bool = False) -> Timing:
        assert child.stdin and child.stdout
        print(_PROBED.index(name), int(is_cold), file=child.stdin, flush=True)
        rounds = list(map(float, child.stdout.readline().split()))
        if not rounds:
            raise UserError(
                f"The process that times the probes ended with status {child.wait()}. "
                "Run `otel-cuda doctor`, or set --max-overhead 0."
            )
        timed = readings.read().calls
        processes.update(key.process for key, _ in timed)
        own = (_mean_ns(timed, metric) for metric in _TIMED)
        timings.append(Timing(max(statistics.median(rounds), 1), *own))
        return timings[-1].at_speed_of(timings[0])

    def cost(kind: str) -> Cost:
        # The first launches make entries in the maps.
        stepped, warm = timing(f"stepped_{kind}"), timing(f"emulated_{kind}")
        cold = timing(f"emulated_{kind}", is_cold=True)
        return Cost(warm, cold, max(stepped.added_ns - warm.added_ns, 0))

    programs.time_launches(_ODDS_WHILE_MEASURING)
    with _probed_child(programs, scope) as child:
        full = cost("both")
        crowd_ns = max(timing("crowded_both").added_ns - full.warm.added_ns, 0)
        for process in processes:
            control.set_launch_mode(process, abi.LaunchMode.COUNTS)
        entry = cost("entry")
        meeting = timing("emulated_both").added_ns / entry.warm.added_ns
        costs = ProbeCosts(entry, full, crowd_ns / _CROWD, max(meeting, 1))
    programs.time_launches(_ODDS)
    readings.records()
    processes.update(key.process for key, _ in readings.read().all_counts)
    for process in processes:
        control.set_launch_mode(process, None)
    control.forget_processes(processes)
    log.debug("Probes add to a launch: %s", costs)
    return costs


def _mean_ns(counts: Iterable[tuple[abi.CountKey, abi.Count]], metric: abi.Metric) -> float:
    found = [count for key, count in counts if key.metric == metric]
    return sum(each.sum for each in found) / (sum(each.events for each in found) or 1)


@contextlib.contextmanager
def _probed_child(programs: Programs, scope: Scope) -> Iterator[subprocess.Popen[str]]:
    with scope.selecting_new_children():
        child = subprocess.Popen(_PROGRAM, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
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
        yield child
    links.detach_soon(attached)
