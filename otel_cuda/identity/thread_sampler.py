"""Looks at where Python threads are when they are not in the driver, or never leave it."""

import itertools
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field

from otel_cuda.bpf import abi
from otel_cuda.bpf.readings import Reading
from otel_cuda.host import processes
from otel_cuda.host.clock import probe_clock_ns
from otel_cuda.identity.process import Process
from otel_cuda.interpreters.frames import FrameReader, application_site
from otel_cuda.model.call_site import CallSite, Stack

_PERIOD_SECONDS = 0.2
# A thread that has not been found waiting for input in so many looks gets one look in so many.
_PATIENCE, _RARELY, _RARELY_IN_A_JOB = 15, 10, 3
_MAX_THREADS, _THREADS_AT_FULL_PACE = 64, 2
_LONG_WAIT_NS = 10**9
_LOADERS = re.compile(
    r"/(torch/utils/data|torchdata|datasets|webdataset|litdata|streaming|ray/data|grain"
    r"|nvidia/dali|tensorflow/python/data)/"
)
_NETWORK = re.compile(r"/python3\.\d+/(socket|ssl|http/client)\.py$")
_SAVING = re.compile(r"serialization\.py$|checkpoint|safetensors|importlib")


_Thread = tuple[int, int]
"""A process's id, and a tid."""


@dataclass(eq=False)
class Sampled:
    """What was seen of one thread since it was last taken."""

    process: Process
    tid: int
    state: int
    reader: FrameReader
    is_training: bool = False
    wants_input: bool = False
    stack: Stack = ()
    """The latest."""
    looked_ns: int = field(default_factory=probe_clock_ns)
    input_ns: Counter[CallSite] = field(default_factory=Counter)
    """Each look stands for the time since the one before."""
    input_stack: Stack = ()
    quiet_ticks: int = 0
    misses: int = 0


class ThreadSampler:
    """On a thread of its own, since reading a process can block."""

    def __init__(self, hints_of: Callable[[int], abi.ParentHints | None]) -> None:
        self._hints_of = hints_of
        self._threads: dict[_Thread, Sampled] = {}
        self._wanted = threading.Event()
        threading.Thread(target=self._run, name="sampler", daemon=True).start()

    @property
    def threads(self) -> list[Sampled]:
        return list(self._threads.values())

    def follow(
        self,
        reading: Reading,
        stuck: Iterable[_Thread],
        visible: Mapping[int, Process],
        trainers: Container[int],
    ) -> None:
        """Chooses the threads to look at until the next reading. `stuck` are those that block in a
        call that no probe saw, and `trainers` are pids."""
        long = (w for w in reading.waiting if w.until_ns - w.start_ns >= _LONG_WAIT_NS)
        chosen = dict.fromkeys([*stuck, *((wait.process, wait.tid) for wait in long)], False)
        states = {(each.process, each.tid): each.python_state for each in reading.python_threads}
        # The first thread of a busy process may lack input, or keep other ranks waiting.
        busy = {*reading.callers, *reading.communicators}
        busy |= {sampled.process.id for sampled in self._threads.values() if sampled.input_ns}
        firsts = {process: tid for process, tid in sorted(states, reverse=True) if process in busy}
        chosen |= dict.fromkeys(firsts.items(), True)
        followed = {}
        for thread, wants_input in itertools.islice(chosen.items(), _MAX_THREADS):
            if (process := visible.get(thread[0])) and (
                sampled := self._sampled(process, thread[1])
            ):
                sampled.state, sampled.wants_input = states.get(thread, sampled.state), wants_input
                sampled.is_training |= process.pid in trainers
                sampled.input_ns, followed[thread] = Counter(), sampled
        self._threads = followed
        (self._wanted.set if followed else self._wanted.clear)()

    def _sampled(self, process: Process, tid: int) -> Sampled | None:
        if known := self._threads.get((process.id, tid)):
            return known
        hints = self._hints_of(process.pid)
        return (
            Sampled(process, tid, 0, FrameReader(process.pid, hints))
            if hints and hints.python_minor
            else None
        )

    def _run(self) -> None:
        while self._wanted.wait():
            for sampled in list(self._threads.values()):
                sampled.quiet_ticks -= 1
                if sampled.quiet_ticks <= 0:
                    _look(sampled)
            # A fixed period could fall in step with the workload.
            crowding = max(len(self._threads) / _THREADS_AT_FULL_PACE, 1) ** 0.5
            time.sleep(_PERIOD_SECONDS * crowding * random.uniform(0.5, 1.5))


def _look(sampled: Sampled) -> None:
    before, sampled.looked_ns = sampled.looked_ns, probe_clock_ns()
    if not sampled.state:
        sampled.state = sampled.reader.state_of(next(iter(processes.lineage(sampled.tid, 1)), 0))
    sampled.stack = stack = sampled.reader.stack(sampled.state)
    if is_input := bool(stack) and sampled.wants_input and _waits_for_input(sampled, stack):
        sampled.input_ns = sampled.input_ns + Counter(
            {application_site(stack): sampled.looked_ns - before}
        )
        sampled.input_stack = stack
    sampled.misses = 0 if is_input else sampled.misses + 1
    rarely = _RARELY_IN_A_JOB if sampled.process.communicators else _RARELY
    sampled.quiet_ticks = rarely if sampled.misses > _PATIENCE or not sampled.wants_input else 0


def _waits_for_input(sampled: Sampled, stack: Stack) -> bool:
    files = [site.file or "" for site in stack]
    if any("-packages/" in file and _LOADERS.search(file) for file in files):
        return True
    # A server that waits for its next request lacks nothing.
    if not sampled.is_training or any(map(_SAVING.search, files)):
        return False
    status = processes.read_proc(sampled.process.pid, f"task/{sampled.tid}/stat")
    return status.rpartition(b")")[2].startswith(b" D") or bool(_NETWORK.search(files[0]))
