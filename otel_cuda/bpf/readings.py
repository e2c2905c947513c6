"""Reads what the kernel has counted since the last time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from otel_cuda.bpf import abi, open_waits, syscall
from otel_cuda.bpf.counters import Counters
from otel_cuda.bpf.notes import Note, decode_note
from otel_cuda.bpf.ring import Ring
from otel_cuda.bpf.slots import Slots
from otel_cuda.host.clock import probe_clock_ns

OF_COST = (
    abi.Metric.PROBED_CALLS,
    abi.Metric.TIMED_LAUNCHES,
    abi.Metric.TIMED_LOOKUPS,
    abi.Metric.PACE,
)
_NOT_CALLS = (
    abi.Metric.SENT,
    abi.Metric.EXIT,
    abi.Metric.UNPROBED_TIME,
    abi.Metric.ESTIMATED_LAUNCHES,
)


@dataclass(frozen=True)
class Reading:
    now_ns: int
    """On the monotonic clock."""
    processes: dict[int, abi.ProcessStatus]
    """Those alive before anything else was read. The counts of all others are final."""
    counts: list[tuple[abi.CountKey, abi.Count]]
    kernel_counts: list[tuple[abi.KernelKey, abi.Count]]
    busy_ns: dict[abi.OccupancyKey, int]
    """The whole time so far with at least one waiter."""
    counted_until_ns: dict[abi.OccupancyKey, int]
    """The end of the last wait in that time."""
    waiting: list[open_waits.OpenWait]
    threads: defaultdict[int, set[int]]
    """By process: those that have made a probed call since the last reading."""
    launched_graphs: list[tuple[abi.HandleKey, abi.Graph]]
    """Since the last reading."""
    losses: Counter[abi.Loss]
    map_fill: dict[str, float]
    launching_threads: Counter[int]
    """By process: those busy enough to have slots, which have launched since the last reading."""
    site_counts: list[tuple[abi.SiteKey, abi.Count]]
    python_threads: list[abi.ThreadStatus]
    communicators: dict[int, dict[int, abi.Communicator]]
    """By process and handle."""
    calls: list[tuple[abi.CountKey, abi.Count]]
    """The counts that tell what the probes cost."""

    @property
    def callers(self) -> set[int]:
        """The processes that have made a call."""
        calls = {key.process for key, _ in self.counts if key.metric not in _NOT_CALLS}
        return calls | {key.process for key, _ in self.kernel_counts}

    @property
    def all_counts(self) -> list[tuple[abi.CountKey | abi.KernelKey, abi.Count]]:
        return [*self.counts, *self.kernel_counts]


class Readings:
    def __init__(self, maps: Mapping[str, syscall.Map]) -> None:
        self._maps = maps
        self._waits, self._notes = Ring(maps["waits"]), Ring(maps["notes"])
        self.counts = Counters(maps["counts"], maps["count_slots"], abi.CountKey, abi.COUNT_KEY)
        self.kernels = Counters(
            maps["kernel_counts"], maps["kernel_slots"], abi.KernelKey, abi.KERNEL_KEY
        )
        self.sites = Counters(maps["site_counts"], None, abi.SiteKey, abi.SITE_KEY)
        self._thread_slots = Slots(maps["thread_slots"])
        self._losses: Counter[abi.Loss] = Counter()
        self._calls: dict[tuple[int, int], int] = {}
        self._graphs: set[int] = set()
        """The hashes of the entries at the last reading."""
        self.mode_changes: dict[int, int] = {}
        """By process: when its launch probes last changed."""

    @property
    def descriptors(self) -> list[int]:
        """Readable when records should not wait for the next tick."""
        return [self._waits.fd, self._notes.fd]

    def records(self) -> tuple[list[tuple[Note, bytes]], list[abi.WaitRecord]]:
        """New notes and waits. Every note that explains one of these waits is among them."""
        waits = map(abi.WAIT_RECORD.unpack, self._waits.take())
        return list(map(decode_note, self._notes.take())), list(map(abi.WaitRecord._make, waits))

    def processes(self) -> dict[int, abi.ProcessStatus]:
        values = (value for _, value in self._maps["processes"].items())
        statuses = (abi.ProcessStatus(*abi.PROCESS_STATUS.unpack_from(v)) for v in values)
        return {status.id: status for status in statuses}

    def read(self) -> Reading:
        processes = self.processes()
        # Finished waits are read before those in progress, so that none is seen as both.
        counts, kernel_counts = self.counts.increases(), self.kernels.increases()
        site_counts = self.sites.increases()
        now = probe_clock_ns()
        in_hash = list(self._maps["threads"].items())
        threads = _statuses((*self._thread_slots.items(), *in_hash))
        callbacks = (value for _, value in self._maps["callbacks"].items())
        waiting = [
            *open_waits.of_threads(threads, now, self.mode_changes),
            *(w for w in open_waits.of_callbacks(callbacks, now) if w.process in processes),
        ]
        tids: defaultdict[int, set[int]] = defaultdict(set)
        before = self._calls
        self._calls = {(t.process, t.tid): t.launches + t.other_calls for t in threads}
        for process, tid in (key for key, calls in self._calls.items() if calls != before.get(key)):
            tids[process].add(tid)
        busy, counted_until = {}, {}
        for raw, value in self._maps["occupancies"].items():
            key = abi.OccupancyKey._make(abi.OCCUPANCY_KEY.unpack(raw))
            busy[key], counted_until[key] = _busy_ns(value, now)
        graphs = self._launched_graphs()
        entries = {
            "processes": len(processes),
            "threads": len(in_hash),
            "counts": self.counts.in_map,
            "kernel_counts": self.kernels.in_map,
            "site_counts": self.sites.in_map,
            "occupancies": len(busy),
            "graphs": len(self._graphs),
            "allocations": sum(process.allocations for process in processes.values()),
        }
        fill = {name: used / self._maps[name].capacity for name, used in entries.items()}
        launching = Counter(process for process, _ in self.kernels.writers)
        return Reading(
            now,
            processes,
            [entry for entry in counts if entry[0].metric not in OF_COST],
            kernel_counts,
            busy,
            counted_until,
            waiting,
            tids,
            graphs,
            self._lost(),
            fill,
            launching,
            site_counts,
            [thread for thread in threads if thread.python_state],
            self._communicators(),
            [entry for entry in counts if entry[0].metric in OF_COST],
        )

    def hints(self, pid: int) -> abi.ParentHints | None:
        value = self._maps["parent_hints"].get(syscall.u32(pid))
        return abi.ParentHints._make(abi.PARENT_HINTS.unpack(value)) if value else None

    def probed_so_far(self) -> tuple[Counter[int], Counter[int]]:
        """By process: calls, and the time in timed programs. It is quick and rough, and takes
        nothing from the next reading."""
        calls, work_ns = Counter[int](), Counter[int]()
        for thread in _statuses(self._thread_slots.items()):
            calls[thread.process] += thread.launches + thread.other_calls
            work_ns[thread.process] += thread.work_ns
        return calls, work_ns

    def threads_of(self, process: int) -> list[abi.ThreadStatus]:
        own, every = (
            syscall.u64(process),
            (*self._thread_slots.items(), *self._maps["threads"].items()),
        )
        return _statuses(entry for entry in every if entry[1].startswith(own))

    def status(self, process: int) -> abi.ProcessStatus | None:
        """None once it has ended."""
        value = self._maps["processes"].get(syscall.u32(process % (1 << abi.Limit.PID_BITS)))
        found = abi.ProcessStatus(*abi.PROCESS_STATUS.unpack_from(value)) if value else None
        return found if found and found.id == process else None

    def _communicators(self) -> dict[int, dict[int, abi.Communicator]]:
        found: dict[int, dict[int, abi.Communicator]] = {}
        for key, value in self._maps["communicators"].items():
            process, handle = abi.HANDLE_KEY.unpack(key)
            found.setdefault(process, {})[handle] = abi.Communicator(
                *abi.COMMUNICATOR.unpack(value)
            )
        return found

    def _launched_graphs(self) -> list[tuple[abi.HandleKey, abi.Graph]]:
        before, self._graphs, launched = self._graphs, set(), []
        for entry in self._maps["graphs"].items():
            self._graphs.add(digest := hash(entry))
            if digest not in before and (graph := abi.Graph(*abi.GRAPH.unpack(entry[1]))).launches:
                launched.append((abi.HandleKey(*abi.HANDLE_KEY.unpack(entry[0])), graph))
        return launched

    def _lost(self) -> Counter[abi.Loss]:
        before, losses = self._losses, self._maps["losses"]
        self._losses = Counter(
            {
                what: int.from_bytes(losses.get(syscall.u32(what)) or b"", "little")
                for what in abi.Loss
            }
        )
        return self._losses - before


def _statuses(entries: Iterable[tuple[object, bytes]]) -> list[abi.ThreadStatus]:
    return [abi.ThreadStatus(*abi.THREAD_STATUS.unpack_from(value)) for _, value in entries]


def _busy_ns(value: bytes, now: int) -> tuple[int, int]:
    """And until when."""
    occupancy = abi.Occupancy(*abi.OCCUPANCY.unpack(value))
    if occupancy.waiters > 0:
        return now - occupancy.origin_ns, now
    return occupancy.busy_ns, occupancy.until_ns
