"""Keeps counts and waits back until it is known whose they are, so that no series is split."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from typing import Generic

from otel_cuda.bpf import abi
from otel_cuda.bpf.counters import SUM_WRAP, Key
from otel_cuda.bpf.readings import Reading
from otel_cuda.collect.workload import NOT_OF_A_DEVICE
from otel_cuda.identity.directory import Directory

_MAX_WAIT_BYTES = 4 << 20


User = tuple[int, int | None]
"""A process, and a device unless the count is of none."""


def users_of(reading: Reading) -> set[User]:
    users = {_user(key) for key, _ in reading.counts}
    users |= {(key.process, key.device) for key, _ in reading.kernel_counts}
    users |= {(key.process, key.device) for key, _ in reading.site_counts}
    users |= {(wait.process, wait.device) for wait in reading.waiting}
    return users | {(process, None) for process in reading.processes}


def _user(key: abi.CountKey | abi.KernelKey | abi.SiteKey) -> User:
    is_of_none = isinstance(key, abi.CountKey) and key.metric in NOT_OF_A_DEVICE
    return key.process, None if is_of_none else key.device


class _HeldCounts(Generic[Key]):
    """Bounded by the kernel's map, whose keys these are."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self.held: dict[Key, abi.Count] = {}

    def released(self, increases: list[tuple[Key, abi.Count]]) -> list[tuple[Key, abi.Count]]:
        directory, users = self._directory, {(key.process, key.device) for key, _ in increases}
        if not self.held and not any(
            directory.is_held(*user) or directory.owners[user[0]].silent for user in users
        ):
            return increases
        merged, self.held = self.held, {}
        for key, increase in increases:
            if before := merged.get(key):
                total = (before.sum + increase.sum) % SUM_WRAP
                increase = abi.Count(before.events + increase.events, total)
            merged[key] = increase
        released = []
        for key, increase in merged.items():
            if directory.is_held(*_user(key)):
                self.held[key] = increase
            elif not directory.owners[key.process].silent:
                released.append((key, increase))
        return released


class Pending:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._counts = _HeldCounts[abi.CountKey](directory)
        self._kernels = _HeldCounts[abi.KernelKey](directory)
        self._sites = _HeldCounts[abi.SiteKey](directory)
        self._waits: defaultdict[tuple[int, int], bytearray] = defaultdict(bytearray)
        """By process and device. Packed, they take a fifth of the memory."""

    @property
    def users(self) -> set[User]:
        """Those of which something is held."""
        users = {*map(_user, self._counts.held), *map(_user, self._kernels.held)}
        return {*users, *map(_user, self._sites.held), *self._waits}

    @property
    def processes(self) -> set[int]:
        return {process for process, _ in self.users}

    def overflowing(self) -> int | None:
        """The process that should wait no longer, if too much is held."""
        if sum(map(len, self._waits.values())) <= _MAX_WAIT_BYTES:
            return None
        return max(self._waits, key=lambda key: len(self._waits[key]))[0]

    def reading(self, reading: Reading) -> Reading:
        """Without what must wait or is excluded, and with what has waited long enough."""
        directory = self._directory
        waiting = [
            thread
            for thread in reading.waiting
            if not directory.is_held(thread.process, thread.device)
            and not directory.owners[thread.process].silent
        ]
        return dataclasses.replace(
            reading,
            counts=self._counts.released(reading.counts),
            kernel_counts=self._kernels.released(reading.kernel_counts),
            site_counts=self._sites.released(reading.site_counts),
            waiting=waiting,
        )

    def waits(self, records: list[abi.WaitRecord]) -> Iterator[list[abi.WaitRecord]]:
        """The same for waits, in batches."""
        directory = self._directory
        for key in [key for key in self._waits if not directory.is_held(*key)]:
            packed = self._waits.pop(key)
            if not directory.owners[key[0]].muting:
                step = 1024 * abi.WAIT_RECORD.size
                for at in range(0, len(packed), step):
                    unpacked = abi.WAIT_RECORD.iter_unpack(packed[at : at + step])
                    yield list(map(abi.WaitRecord._make, unpacked))

        sources = {(record.process, record.device) for record in records}
        held = {key for key in sources if directory.is_held(*key)}
        stopped = held | {key for key in sources if directory.owners[key[0]].muting}
        if not stopped:
            yield records
            return
        for record in records:
            if (key := (record.process, record.device)) in held:
                self._waits[key] += abi.WAIT_RECORD.pack(*record)
        yield [record for record in records if (record.process, record.device) not in stopped]
