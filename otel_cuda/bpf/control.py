"""What the agent tells the probes, and deleting from the maps what is finished."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from otel_cuda.bpf import abi
from otel_cuda.bpf.programs import Programs
from otel_cuda.bpf.readings import Readings
from otel_cuda.bpf.syscall import u64
from otel_cuda.host.clock import probe_clock_ns


class DestroyedContext(NamedTuple):
    handle: int
    device: int
    time_ns: int


class Control:
    def __init__(self, programs: Programs, readings: Readings) -> None:
        self._programs = programs
        self._maps = programs.maps
        self._readings = readings

    def set_launch_mode(self, process: int, mode: abi.LaunchMode | None) -> int:
        """None is the node's own. Returns when it took effect, on the monotonic clock."""
        changed_ns = self._publish("launch_modes", process, mode or 0)
        self._readings.mode_changes[process] = probe_clock_ns()
        return changed_ns

    def set_window(self, process: int, window: abi.Window) -> int:
        """Returns when it took effect."""
        return self._publish("windows", process, window)

    def sample_functions(self, process: int, prices_ns: Mapping[int, float]) -> None:
        """These, by their ids, are to be counted only while the process's window is open."""
        self._delete(["sampled_functions"], [process])
        for function, ns in prices_ns.items():
            self._maps["sampled_functions"].set(
                abi.HANDLE_KEY.pack(process, function), u64(round(ns))
            )

    def _publish(self, name: str, process: int, value: int) -> int:
        if value:
            self._maps[name].set(u64(process), bytes([value]))
        else:
            self._maps[name].discard(u64(process))
        return self._programs.publish_change()

    def join_group(self, process: int, group: int) -> None:
        self._maps["groups"].set(u64(process), u64(group))

    def share_occupancy(self, own: abi.OccupancyKey, shared: abi.OccupancyKey) -> None:
        self._maps["shared_keys"].set(abi.OCCUPANCY_KEY.pack(*own), abi.OCCUPANCY_KEY.pack(*shared))

    def mute(self, processes: Iterable[int], muting: abi.Muting) -> None:
        for key in map(u64, processes):
            if muting:
                self._maps["muted"].set(key, bytes([muting]))
            else:
                self._maps["muted"].discard(key)
        self._programs.publish_change()

    def free_memory(self, destroyed: Mapping[int, Sequence[DestroyedContext]]) -> None:
        """Destroying a context frees its allocations without a call for each. By process."""
        for key, value in self._maps["allocations"].items() if destroyed else ():
            process, handle = abi.HANDLE_KEY.unpack(key)
            made = abi.Allocation._make(abi.ALLOCATION.unpack(value))
            for context in destroyed.get(process, ()) if made.is_in_context else ():
                if (
                    made.context == context.handle
                    if made.context
                    else made.device == context.device
                ):
                    self._programs.run("free_allocation", process, handle, context.time_ns)

    def renew_epoch(self, process: int) -> None:
        """Give a process a fresh share of the map of kernels."""
        self._programs.run("renew_epoch", process)

    def forget_processes(self, processes: Collection[int]) -> None:
        """Call once their final counts have been read."""
        self.forget_counts(processes)
        self._delete(
            ["groups", "shared_keys", "muted", "graphs", "callbacks", "communicators"], processes
        )
        for process in processes:
            self._readings.mode_changes.pop(process, None)

    def forget_counts(self, processes: Collection[int]) -> None:
        if ids := set(map(u64, processes)):
            for counters in (self._readings.counts, self._readings.kernels, self._readings.sites):
                counters.delete(key for key in counters.previous if key[:8] in ids)
        self._delete(["allocations"], processes)

    def forget_groups(self, groups: Collection[int]) -> None:
        self._delete(["occupancies", "budgets"], groups)

    def forget_epochs(self, oldest_needed: Mapping[int, int]) -> None:
        """Delete these processes' kernel counts from before an epoch."""
        if oldest_needed:
            kernels = self._readings.kernels
            keys = ((raw, kernels.decode(raw)) for raw in kernels.previous)
            kernels.delete(r for r, k in keys if k.epoch < oldest_needed.get(k.process, 0))

    def _delete(self, names: Iterable[str], processes: Collection[int]) -> None:
        """Every key in these maps starts with the process."""
        ids = set(map(u64, processes))
        for name in names if ids else ():
            for key, _ in self._maps[name].items():
                if key[:8] in ids:
                    self._maps[name].discard(key)
