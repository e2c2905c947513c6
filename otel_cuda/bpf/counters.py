"""The kernel's counters, which only grow, read as their increases."""

from collections.abc import Iterable
from struct import Struct
from typing import Generic, TypeVar

from otel_cuda.bpf import abi, syscall
from otel_cuda.bpf.slots import Slots

Key = TypeVar("Key", abi.CountKey, abi.KernelKey, abi.SiteKey)
SUM_WRAP = 1 << 64  # The kernel's sums are unsigned, and wrap.
_ZERO = bytes(abi.COUNT.size)


class Counters(Generic[Key]):
    """A key can be in the map, and in the slots of several threads."""

    def __init__(
        self, counters: syscall.Map, slots: syscall.Map | None, key_type: type[Key], layout: Struct
    ) -> None:
        self._map = counters
        self._slots = Slots(slots) if slots else None
        self.in_map = 0
        self.writers: set[tuple[int, int]] = set()
        """The processes and threads whose slots were among the last increases."""
        self._key_type: type[Key] = key_type
        self._layout = layout
        self.previous: dict[bytes, bytes] = {}
        """By the key, which for a slot is followed by its index."""

    def increases(self) -> list[tuple[Key, abi.Count]]:
        current, changed = dict(self._map.items()), []
        self.in_map, self.writers, size = len(current), set(), self._layout.size
        for place, slot in self._slots.items() if self._slots else ():
            current[slot[:size] + syscall.u32(place)] = slot[size : size + abi.COUNT.size]
        for key, value in current.items():
            if value != (before := self.previous.get(key, _ZERO)):
                count, total = abi.COUNT.unpack(value)
                count_before, total_before = abi.COUNT.unpack(before)
                increase = abi.Count(count - count_before, (total - total_before) % SUM_WRAP)
                changed.append((self.decode(key), increase))
                if self._slots and (index := key[size:]):
                    owner = self._slots.owner(int.from_bytes(index, "little"))
                    self.writers.add((changed[-1][0].process, owner))
        self.previous = current
        return changed

    def decode(self, key: bytes) -> Key:
        return self._key_type(*self._layout.unpack_from(key))

    def delete(self, keys: Iterable[bytes]) -> None:
        for key in list(keys):
            if self._slots and (index := key[self._layout.size :]):
                self._slots.free(int.from_bytes(index, "little"))
            else:
                self._map.discard(key)
            del self.previous[key]
