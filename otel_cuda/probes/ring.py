"""Reads a BPF ring buffer in batches."""

import mmap
import threading

from otel_cuda.probes.bpf import Map

_BUSY = 1 << 31
_LENGTH = (1 << 30) - 1  # The bit between marks a record that was discarded.
_HEADER_BYTES = 8


class Ring:
    def __init__(self, ring: Map) -> None:
        self.fd = ring.fd
        self._size = ring.capacity
        page = mmap.PAGESIZE
        self._consumer = memoryview(mmap.mmap(ring.fd, page)).cast("Q")
        # The kernel offers the data twice in a row. Mapping it once halves the resident memory.
        shared = memoryview(mmap.mmap(ring.fd, page + self._size, prot=mmap.PROT_READ, offset=page))
        self._producer = shared[:page].cast("Q")
        self._data = shared[page:]
        self._words = self._data.cast("I")
        self._fence = threading.Lock()
        self._walked = 0
        self._unfinished: list[int] = []

    def take(self) -> list[bytes]:
        """Every record that is complete, oldest first.

        A thread can lose the CPU while it writes one. Those behind it are not kept waiting.
        """
        start, end = self._consumer[0], self._producer[0]
        self._order_accesses()
        places: list[tuple[int, int]] = []
        unfinished: list[int] = []
        for position in self._unfinished:
            self._walk(position, position + 1, places, unfinished)
        self._walked = self._walk(max(self._walked, start), end, places, unfinished)
        self._order_accesses()
        offset, length = start % self._size, self._walked - start
        data = bytes(self._data[offset : offset + length])
        data += self._data[: length - len(data)]
        self._order_accesses()
        self._unfinished = unfinished
        self._consumer[0] = unfinished[0] if unfinished else self._walked
        return [data[first - start : last - start] for first, last in places]

    def _walk(
        self, position: int, end: int, places: list[tuple[int, int]], unfinished: list[int]
    ) -> int:
        words, mask = self._words, self._size - 1
        while position < end:
            header = words[(position & mask) >> 2]
            first, length = position + _HEADER_BYTES, header & _LENGTH
            if header == length:
                places.append((first, first + length))
            elif header & _BUSY:
                unfinished.append(position)
            position = (first + length + 7) & ~7
        return position

    def _order_accesses(self) -> None:
        # arm64 reorders memory accesses, and a lock is the only barrier that Python has.
        for _ in range(2):
            with self._fence:
                pass
