"""Reads what the kernel has counted since the last time, and deletes what is finished."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from otel_cuda.probe_clock import probe_clock_ns
from otel_cuda.probes import abi, bpf, open_waits
from otel_cuda.probes.counters import Counters
from otel_cuda.probes.notes import Note, decode_note
from otel_cuda.probes.ring import Ring
from otel_cuda.probes.slots import Slots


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
    """By process: those that have made a probed call."""
    launched_graphs: list[tuple[abi.HandleKey, abi.Graph]]
    """Since the last reading."""
    losses: Counter[abi.Loss]
    map_fill: dict[str, float]
    launching_threads: Counter[int]
    """By process: those busy enough to have cells, which have launched since the last reading."""

    @property
    def all_counts(self) -> list[tuple[abi.CountKey | abi.KernelKey, abi.Count]]:
        return [*self.counts, *self.kernel_counts]


class Readings:
    def __init__(self, maps: Mapping[str, bpf.Map], publish_change: Callable[[], None]) -> None:
        self._maps = maps
        self._publish_change = publish_change
        self._waits, self._notes = Ring(maps["waits"]), Ring(maps["notes"])
        self._counts = Counters(maps["counts"], maps["count_cells"], abi.CountKey, abi.COUNT_KEY)
        self._kernels = Counters(
            maps["kernel_counts"], maps["kernel_cells"], abi.KernelKey, abi.KERNEL_KEY
        )
        self._seats = Slots(maps["seats"])
        self._losses: Counter[abi.Loss] = Counter()
        self._graphs: set[int] = set()
        """The hashes of the entries at the last reading."""
        self._mode_changes: dict[int, int] = {}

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
        counts, kernel_counts = self._counts.increases(), self._kernels.increases()
        now = probe_clock_ns()
        unseated = list(self._maps["threads"].items())
        threads = [
            abi.ThreadStatus(*abi.THREAD_STATUS.unpack_from(value))
            for _, value in (*self._seats.items(), *unseated)
        ]
        callbacks = (value for _, value in self._maps["callbacks"].items())
        waiting = [
            *open_waits.of_threads(threads, now, self._mode_changes),
            *(w for w in open_waits.of_callbacks(callbacks, now) if w.process in processes),
        ]
        tids: defaultdict[int, set[int]] = defaultdict(set)
        for thread in threads:
            tids[thread.process].add(thread.tid)
        busy, counted_until = {}, {}
        for raw, value in self._maps["occupancies"].items():
            key = abi.OccupancyKey._make(abi.OCCUPANCY_KEY.unpack(raw))
            busy[key], counted_until[key] = _busy_ns(value, now)
        graphs = self._launched_graphs()
        entries = {
            "processes": len(processes),
            "threads": len(unseated),
            "counts": self._counts.in_map,
            "kernel_counts": self._kernels.in_map,
            "occupancies": len(busy),
            "graphs": len(self._graphs),
            "allocations": sum(process.allocations for process in processes.values()),
        }
        fill = {name: used / self._maps[name].capacity for name, used in entries.items()}
        launching = Counter(process for process, _ in self._kernels.writers)
        return Reading(
            now,
            processes,
            counts,
            kernel_counts,
            busy,
            counted_until,
            waiting,
            tids,
            graphs,
            self._lost(),
            fill,
            launching,
        )

    def launches_so_far(self) -> Counter[int]:
        """By process: a quick and rough count, which takes nothing from the next reading."""
        return self._kernels.events_in_cells()

    def status(self, process: int) -> abi.ProcessStatus | None:
        """None once it has ended."""
        value = self._maps["processes"].get(bpf.u32(process % (1 << abi.Limit.PID_BITS)))
        found = abi.ProcessStatus(*abi.PROCESS_STATUS.unpack_from(value)) if value else None
        return found if found and found.id == process else None

    def set_launch_mode(self, process: int, mode: abi.LaunchMode | None) -> int:
        """None is the node's own. Returns when it took effect, on the monotonic clock."""
        if mode is None:
            self._maps["launch_modes"].discard(bpf.u64(process))
        else:
            self._maps["launch_modes"].set(bpf.u64(process), bytes([mode]))
        # Read afterwards, the clock would be late by however long another thread held the GIL.
        now = probe_clock_ns()
        self._publish_change()
        self._mode_changes[process] = probe_clock_ns()
        return now

    def join_group(self, process: int, group: int) -> None:
        self._maps["groups"].set(bpf.u64(process), bpf.u64(group))

    def share_occupancy(self, own: abi.OccupancyKey, shared: abi.OccupancyKey) -> None:
        self._maps["shared_keys"].set(abi.OCCUPANCY_KEY.pack(*own), abi.OCCUPANCY_KEY.pack(*shared))

    def mute(self, processes: Iterable[int], muted: bool, *, spanless: bool = False) -> None:
        """Of a muted process the kernel keeps only whether it gives each device work. A spanless
        one is counted as usual."""
        muting = abi.Muting.ALL if muted else abi.Muting.SPANS if spanless else abi.Muting.NONE
        for key in map(bpf.u64, processes):
            if muting:
                self._maps["muted"].set(key, bytes([muting]))
            else:
                self._maps["muted"].discard(key)
        self._publish_change()

    def forget_processes(self, processes: Collection[int]) -> None:
        """Call once their final counts have been read."""
        if processes:
            self.forget_counts(processes)
            names = ["groups", "shared_keys", "muted", "graphs", "callbacks"]
            self._delete_by_prefix(names, set(map(bpf.u64, processes)))
        for process in processes:
            self._mode_changes.pop(process, None)

    def forget_counts(self, processes: Collection[int]) -> None:
        if not processes:
            return
        # Every one of these keys starts with the process.
        ids = set(map(bpf.u64, processes))
        for counters in (self._counts, self._kernels):
            counters.delete(key for key in counters.previous if key[:8] in ids)
        self._delete_by_prefix(["allocations"], ids)

    def forget_groups(self, groups: Collection[int]) -> None:
        if groups:
            self._delete_by_prefix(["occupancies", "budgets"], set(map(bpf.u64, groups)))

    def forget_epochs(self, oldest_needed: Mapping[int, int]) -> None:
        """Delete these processes' kernel counts from before an epoch."""
        if oldest_needed:
            keys = ((raw, self._kernels.decode(raw)) for raw in self._kernels.previous)
            self._kernels.delete(r for r, k in keys if k.epoch < oldest_needed.get(k.process, 0))

    def _launched_graphs(self) -> list[tuple[abi.HandleKey, abi.Graph]]:
        before, self._graphs, launched = self._graphs, set(), []
        for entry in self._maps["graphs"].items():
            self._graphs.add(digest := hash(entry))
            if digest not in before and (graph := abi.Graph(*abi.GRAPH.unpack(entry[1]))).launches:
                launched.append((abi.HandleKey(*abi.HANDLE_KEY.unpack(entry[0])), graph))
        return launched

    def _delete_by_prefix(self, names: Iterable[str], ids: Collection[bytes]) -> None:
        for name in names:
            for key, _ in self._maps[name].items():
                if key[:8] in ids:
                    self._maps[name].discard(key)

    def _lost(self) -> Counter[abi.Loss]:
        before, losses = self._losses, self._maps["losses"]
        self._losses = Counter(
            {what: int.from_bytes(losses.get(bpf.u32(what)) or b"", "little") for what in abi.Loss}
        )
        return self._losses - before


def _busy_ns(value: bytes, now: int) -> tuple[int, int]:
    """And until when."""
    occupancy = abi.Occupancy(*abi.OCCUPANCY.unpack(value))
    if occupancy.waiters > 0:
        return now - occupancy.origin_ns, now
    return occupancy.busy_ns, occupancy.until_ns
