"""Keeps counts and waits back until it is known whose they are, so that no series is split."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic

from otel_cuda.identity.directory import Directory
from otel_cuda.probes import abi
from otel_cuda.probes.counters import SUM_WRAP, Key
from otel_cuda.probes.open_waits import OpenWait
from otel_cuda.probes.readings import Reading
from otel_cuda.signals.counts import NOT_OF_A_DEVICE

_MAX_WAIT_BYTES = 4 << 20


def _is_held(directory: Directory, key: abi.CountKey | abi.KernelKey) -> bool:
    of_device = not (isinstance(key, abi.CountKey) and key.metric in NOT_OF_A_DEVICE)
    return directory.is_held(key.process, key.device if of_device else None)


class _HeldCounts(Generic[Key]):
    """Bounded by the kernel's map, whose keys these are."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self.held: dict[Key, abi.Count] = {}

    def would_hold(self, increases: Iterable[tuple[Key, abi.Count]]) -> bool:
        # No short cut: asking is also what starts each search.
        return sum(_is_held(self._directory, key) for key in self.held | dict(increases)) > 0

    def released(self, increases: Iterable[tuple[Key, abi.Count]]) -> list[tuple[Key, abi.Count]]:
        merged, self.held = self.held, {}
        for key, increase in increases:
            if before := merged.get(key):
                total = (before.sum + increase.sum) % SUM_WRAP
                increase = abi.Count(before.events + increase.events, total)
            merged[key] = increase
        released = []
        for key, increase in merged.items():
            if _is_held(self._directory, key):
                self.held[key] = increase
            elif not self._directory.owners[key.process].silent:
                released.append((key, increase))
        return released


class Holdback:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._counts = _HeldCounts[abi.CountKey](directory)
        self._kernels = _HeldCounts[abi.KernelKey](directory)
        self._waits: defaultdict[tuple[int, int], bytearray] = defaultdict(bytearray)
        """By process and device. Packed, they take a fifth of the memory."""

    @property
    def processes(self) -> set[int]:
        """Those of which something is held."""
        counted = {key.process for key in self._counts.held}
        counted |= {key.process for key in self._kernels.held}
        return counted | {process for process, _ in self._waits}

    def would_hold(self, reading: Reading) -> bool:
        counts, kernels = reading.counts, reading.kernel_counts
        waits = sum(self._directory.is_held(t.process, t.device) for t in self._known(reading))
        return self._counts.would_hold(counts) | self._kernels.would_hold(kernels) | (waits > 0)

    def reading(self, reading: Reading) -> Reading:
        """Without what must wait or is excluded, and with what has waited long enough."""
        directory = self._directory
        waiting = [
            thread
            for thread in self._known(reading)
            if not directory.is_held(thread.process, thread.device)
            and not directory.owners[thread.process].silent
        ]
        return dataclasses.replace(
            reading,
            counts=self._counts.released(reading.counts),
            kernel_counts=self._kernels.released(reading.kernel_counts),
            waiting=waiting,
        )

    def waits(self, records: list[abi.WaitRecord]) -> Iterator[list[abi.WaitRecord]]:
        """The same for waits, in batches."""
        directory = self._directory
        if sum(map(len, self._waits.values())) > _MAX_WAIT_BYTES:
            directory.stop_holding(max(self._waits, key=lambda key: len(self._waits[key]))[0])
        for key in [key for key in self._waits if not directory.is_held(*key)]:
            packed = self._waits.pop(key)
            if not directory.owners[key[0]].silent:
                step = 1024 * abi.WAIT_RECORD.size
                for at in range(0, len(packed), step):
                    unpacked = abi.WAIT_RECORD.iter_unpack(packed[at : at + step])
                    yield list(map(abi.WaitRecord._make, unpacked))

        sources = {(record.process, record.device) for record in records}
        held = {key for key in sources if directory.is_held(*key)}
        stopped = held | {key for key in sources if directory.owners[key[0]].silent}
        if not stopped:
            yield records
            return
        for record in records:
            if (key := (record.process, record.device)) in held:
                self._waits[key] += abi.WAIT_RECORD.pack(*record)
        yield [record for record in records if (record.process, record.device) not in stopped]

    def _known(self, reading: Reading) -> Iterator[OpenWait]:
        return (thread for thread in reading.waiting if thread.process in self._directory.owners)
