"""Half an hour of load and churn. Fails unless the agent stays flat and its counts are exact.

Steady jobs turn over their threads, modules and memory, while short ones come and go. Every two
minutes the backend is down for a while, one steady job is replaced, and so is a driver file. Beside
them, PyTorch jobs start one after another, and end by themselves or are killed.
"""

import contextlib
import itertools
import shutil
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import usage
from benchmarks.figures import Figure
from benchmarks.framework_job import SERVICE, TORCHRUN, FrameworkJob
from benchmarks.node import Node, finish
from frameworks.loopback import loopback_only
from frameworks.runs import Workload
from otel_cuda.bpf import requirements
from otel_cuda.model.errors import UserError
from otel_cuda.sim.node import BUILT_LIBRARY, SimulatedNode

MINUTES = 30
STEADY_JOBS, STEPS_PER_SECOND = 4, 50
SHORT_JOBS_PER_SECOND, SHORT_STEPS = 3, 3
ROUND_SECONDS, OUTAGE_SECONDS = 120, 20
_FRAMEWORKS = (
    Workload("pytorch", "loops.py items 10"),
    Workload("pytorch", f"{TORCHRUN} loops.py ddp_with_graphs", gpus=2),
    Workload("pytorch", "loops.py training"),
    Workload("pytorch", "loops.py decoding 10"),
)
_SERVICE, _AGENT = "job", "otel-cuda"
_WAITS = "gpu.cuda.sync.duration"


class _Usage(NamedTuple):
    resident_mib: float
    private_mib: float
    descriptors: float
    threads: float
    map_fill: float


class _Soak:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._their_gpus = SimulatedNode(node.folder / "frameworks", 2)
        self._agent = node.start_agent()
        self._steady = deque(self._steady_job() for _ in range(STEADY_JOBS))
        self._framework = contextlib.ExitStack()
        self._frameworks = itertools.cycle(_FRAMEWORKS)
        self._began = time.monotonic()
        self._usages: list[_Usage] = []

    def run(self, seconds: int) -> Iterator[Figure]:
        cpu_before = usage.cpu_ns(self._agent)
        for second in range(seconds):
            self._second(second)
            if second % 60 == 59:
                latest = _typical(self._usages[-60:])
                print(
                    f"minute {second // 60 + 1:2}: {latest.resident_mib:.1f} MiB resident, "
                    f"{latest.private_mib:.1f} private, "
                    f"{latest.descriptors:.0f} descriptors, {latest.threads:.0f} threads",
                    flush=True,
                )
        cpu = (usage.cpu_ns(self._agent) - cpu_before) / (time.monotonic() - self._began) / 1e7
        self._framework.close()
        for job in self._steady:
            finish(job)
        self._node.stop_agent()
        yield Figure("Agent: CPU", cpu, "% core")
        yield from self._flatness()
        yield from self._exactness()

    def _steady_job(self) -> subprocess.Popen[bytes]:
        return self._node.start_job(_SERVICE, 0, STEPS_PER_SECOND)

    def _second(self, second: int) -> None:
        node, in_round = self._node, second % ROUND_SECONDS
        node.backend.is_down = 0 <= in_round - ROUND_SECONDS // 4 < OUTAGE_SECONDS
        if in_round == 0:
            finish(self._steady.popleft())
            self._steady.append(self._steady_job())
            self._use_a_new_driver()
        if in_round % (ROUND_SECONDS // 2) == 0:
            self._replace_framework()
        for job in [
            node.start_job(_SERVICE, SHORT_STEPS, 100) for _ in range(SHORT_JOBS_PER_SECOND)
        ]:
            finish(job)
        time.sleep(max(self._began + second + 1 - time.monotonic(), 0))
        agent, fill = self._agent, node.backend.total(_AGENT, "otel_cuda.map.fill")
        self._usages.append(
            _Usage(
                usage.resident_mib(agent),
                usage.private_mib(agent),
                usage.descriptors(agent),
                usage.threads(agent),
                fill,
            )
        )

    def _replace_framework(self) -> None:
        self._framework.close()
        job = FrameworkJob(
            next(self._frameworks), self._their_gpus, self._node.folder, self._node.inside
        )
        self._framework.enter_context(job)

    def _use_a_new_driver(self) -> None:
        """Its first calls come before its probes, so its job is left out of the counts."""
        folder = self._node.folder / "replaced"
        folder.mkdir(exist_ok=True)
        (folder / BUILT_LIBRARY.name).unlink(missing_ok=True)
        shutil.copy(BUILT_LIBRARY, folder)
        variables = {"LD_LIBRARY_PATH": str(folder), "OTEL_SERVICE_NAME": "on-a-new-driver"}
        finish(self._node.start([self._node.job, "10", "20"], variables))

    def _flatness(self) -> Iterator[Figure]:
        # The first third is a warm-up, in which deleted drivers are not yet due to be let go.
        third = len(self._usages) // 3
        middle, last = _typical(self._usages[third:-third]), _typical(self._usages[-third:])
        growth = _Usage(*(after - before for before, after in zip(middle, last, strict=True)))
        peak = max(each.resident_mib for each in self._usages)
        since = "  more than in the middle third"
        yield Figure("Resident memory: peak", peak, "MiB")
        yield Figure("Resident memory in the last third", last.resident_mib, "MiB")
        yield Figure(since, growth.resident_mib, "MiB")
        yield Figure("Private memory in the last third", last.private_mib, "MiB")
        yield Figure(since, growth.private_mib, "MiB", 1)
        yield Figure("Descriptors in the last third", last.descriptors, "")
        yield Figure(since, growth.descriptors, "", 0)
        yield Figure("Threads in the last third", last.threads, "")
        yield Figure(since, growth.threads, "", 0)
        yield Figure("Sum of the maps' fill in the last third", last.map_fill * 100, "%")
        yield Figure(since, growth.map_fill * 100, "%", 1)

    def _exactness(self) -> Iterator[Figure]:
        backend, tallies = self._node.backend, self._node.gpus.tallies()
        copies = sum(sum(tally.copies.values()) for tally in tallies)
        synchronized = sum(tally.calls["cuStreamSynchronize"] for tally in tallies)
        truths = {
            ("gpu.cuda.kernel.launch.calls", None): sum(each.kernel_launches for each in tallies),
            ("gpu.cuda.memory.allocations", None): sum(each.allocated_bytes for each in tallies),
            ("gpu.cuda.memory.copies", None): copies,
            (_WAITS, "copy"): copies,
            (_WAITS, "stream"): synchronized,
        }
        yield Figure("Processes", len(tallies), "")
        for (metric, kind), truth in truths.items():
            error = abs(backend.total(_SERVICE, metric, kind) - truth)
            name = f"{kind} waits" if kind else metric
            yield Figure(f"{name}: off from {truth:,} by", error, "", 0)
        # Only the clock makes these waits, so the driver has no count of them.
        slow = sum(backend.total(_SERVICE, _WAITS, kind) for kind in ("launch", "memory"))
        yield Figure("Launches and frees that were slow enough to be waits", slow, "")
        spans, dropped = backend.spans[_SERVICE], backend.total(_SERVICE, "otel_cuda.spans.dropped")
        error = abs(spans + dropped - copies - synchronized - slow)
        yield Figure(f"{spans:,} spans and {dropped:,} dropped: off by", error, "", 0)
        yield Figure(
            "PyTorch's launches", backend.total(SERVICE, "gpu.cuda.kernel.launch.calls"), ""
        )
        yield Figure("otel_cuda.losses", backend.total(_AGENT, "otel_cuda.losses"), "", 0)


def _typical(usages: list[_Usage]) -> _Usage:
    return _Usage(*map(statistics.median, zip(*usages, strict=True)))


def main(arguments: list[str]) -> int:
    minutes = arguments[0] if arguments else str(MINUTES)
    if len(arguments) > 1 or not minutes.isdecimal() or not int(minutes):
        raise UserError(f"Give whole minutes. It takes {MINUTES} for the agent to show flat.")
    requirements.require()
    with loopback_only(), Node() as node:
        figures = list(_Soak(node).run(int(minutes) * 60))
    print(*figures, sep="\n")
    return any(figure.missed for figure in figures)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except UserError as error:
        sys.exit(str(error))
