"""Reads an array whose slots threads take for themselves, as bpf/slots.h describes."""

import itertools
import mmap
from collections.abc import Iterator

from otel_cuda.bpf import abi
from otel_cuda.bpf.syscall import Map

_WORD_BYTES = 4
_OWNER_WORD = abi.Claim._fields.index("owner")


class Slots:
    def __init__(self, array: Map) -> None:
        self.capacity = array.capacity
        self._size = array.value_size
        self._memory = mmap.mmap(array.fd, array.capacity * array.value_size)
        self._words = memoryview(self._memory).cast("I")
        self._owners = self._words[_OWNER_WORD :: self._size // _WORD_BYTES]

    def items(self) -> Iterator[tuple[int, bytes]]:
        """The index of each slot that has an owner, and what follows its claim."""
        for index in itertools.compress(itertools.count(), self._owners.tolist()):
            start = index * self._size
            yield index, self._memory[start + abi.CLAIM.size : start + self._size]

    def owner(self, index: int) -> int:
        return self._owners[index]

    def free(self, index: int) -> None:
        """For a slot to which its owner will write no more."""
        self._owners[index] = 0
        self._words[index * self._size // _WORD_BYTES] = 0
