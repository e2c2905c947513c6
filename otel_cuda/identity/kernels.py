"""What a process's kernel handles meant at each point in its life.

A framework can look up a hundred thousand long names and launch a few hundred, so they are kept
packed and compressed.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

_MAX_NAMES = 1 << 18
_MAX_BYTES = 16 << 20
_BLOCK_NAMES = 128
_NONE = -1
_PACKED = struct.Struct("<QQIIi")


class _Meaning(NamedTuple):
    handle: int
    owner: int
    since: int
    checksum: int
    previous: int
    """The number of the handle's meaning before this one."""


class KernelNames:
    """An epoch is a stretch in which the process unloaded no module."""

    def __init__(self) -> None:
        self._unloads: dict[int, list[int]] = {}
        self._asked: dict[int, bytes] = {}
        """The names that were wanted, by number."""
        self._oldest_epoch = 0
        self._clear()

    def add(self, handle: int, name: bytes, owner: int, epoch: int) -> None:
        checksum, number = zlib.crc32(name), self._number(handle, epoch)
        if number == _NONE and not name:
            return
        if number != _NONE and self._at(number)[1::2] == (owner, checksum):
            return
        if len(self) >= _MAX_NAMES or self._bytes >= _MAX_BYTES:
            self._make_room()
        self._append(_Meaning(handle, owner, epoch, checksum, _NONE), name)

    def add_alias(self, handle: int, kernel: int, epoch: int) -> None:
        number = self._number(kernel, epoch)
        owner = 0 if number == _NONE else self._at(number).owner
        self.add(handle, self.name(kernel, epoch) or b"", owner, epoch)

    def unload(self, owner: int, epoch: int) -> None:
        self._unloads.setdefault(owner, []).append(epoch)

    def name(self, handle: int, epoch: int) -> bytes | None:
        if (number := self._number(handle, epoch)) == _NONE:
            return None
        if number not in self._asked:
            self._asked[number] = self._block(number // _BLOCK_NAMES)[number % _BLOCK_NAMES]
            self._bytes += len(self._asked[number])
        return self._asked[number] or None

    def forget_before(self, epoch: int) -> None:
        self._oldest_epoch = epoch
        # Going through all the names must be paid for by enough that may have ended.
        if sum(map(len, self._unloads.values())) * _BLOCK_NAMES >= len(self):
            self._rebuild(unasked_from=0)

    def __len__(self) -> int:
        return len(self._meanings) // _PACKED.size

    def _clear(self) -> None:
        self._latest: dict[int, int] = {}
        self._meanings = bytearray()
        self._blocks: list[bytes] = []
        self._open_block: list[bytes] = []
        self._bytes = 0

    def _at(self, number: int) -> _Meaning:
        return _Meaning._make(_PACKED.unpack_from(self._meanings, number * _PACKED.size))

    def _number(self, handle: int, epoch: int) -> int:
        number = self._latest.get(handle, _NONE)
        while number != _NONE and (meaning := self._at(number)).since > epoch:
            number = meaning.previous
        return _NONE if number == _NONE or self._has_ended(meaning, epoch) else number

    def _has_ended(self, meaning: _Meaning, epoch: int) -> bool:
        return any(meaning.since < at <= epoch for at in self._unloads.get(meaning.owner, ()))

    def _append(self, meaning: _Meaning, name: bytes) -> None:
        previous, self._latest[meaning.handle] = self._latest.get(meaning.handle, _NONE), len(self)
        self._meanings += _PACKED.pack(*meaning[:4], previous)
        self._open_block.append(name)
        if len(self._open_block) == _BLOCK_NAMES:
            self._blocks.append(zlib.compress(b"\0".join(self._open_block), 1))
            self._bytes += len(self._blocks[-1])
            self._open_block = []

    def _block(self, index: int) -> list[bytes]:
        is_open = index == len(self._blocks)
        return self._open_block if is_open else zlib.decompress(self._blocks[index]).split(b"\0")

    def _make_room(self) -> None:
        """The older of the names that were never launched go first, and then all older ones."""
        self._rebuild(unasked_from=len(self) // 2)
        if len(self) > _MAX_NAMES * 3 // 4 or self._bytes > _MAX_BYTES * 3 // 4:
            self._asked = {}
            self._rebuild(unasked_from=len(self) // 2)

    def _rebuild(self, unasked_from: int) -> None:
        meanings, blocks, last, asked = self._meanings, self._blocks, self._open_block, self._asked

        def names() -> Iterator[bytes]:
            for block in blocks:
                yield from zlib.decompress(block).split(b"\0")
            yield from last

        self._clear()
        self._asked = {}
        every = map(_Meaning._make, _PACKED.iter_unpack(meanings))
        for number, (meaning, name) in enumerate(zip(every, names(), strict=True)):
            is_wanted = number >= unasked_from or number in asked
            if is_wanted and not self._has_ended(meaning, self._oldest_epoch):
                if number in asked:
                    self._asked[len(self)] = name
                    self._bytes += len(name)
                self._append(meaning, name)
            elif meaning.handle in self._latest:
                # An older meaning of the handle must not come back in its place.
                self._append(meaning._replace(owner=0, checksum=0), b"")
        self._unloads = {
            owner: later
            for owner, epochs in self._unloads.items()
            if (later := [at for at in epochs if at > self._oldest_epoch])
        }
