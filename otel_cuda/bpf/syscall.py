"""The bpf system call, for maps and programs once the object is loaded."""

import ctypes
import errno
import os
import struct
from collections.abc import Iterator
from ctypes import addressof
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from otel_cuda.bpf.attributes import (
    MapBatch,
    MapElement,
    MapInfo,
    ObjectGet,
    ObjectInfo,
    ProgramLoad,
    ProgramRun,
)
from otel_cuda.host import linux

PROGRAM_SOCKET_FILTER, PROGRAM_KPROBE, PROGRAM_RAW_TRACEPOINT = 1, 2, 17
RETURN_ZERO = struct.pack("<QQ", 0xB7, 0x95)
# A larger buffer would be mapped, and faulted in, at every walk.
_BATCH_BYTES = 32 * 1024
# A batch must hold a hash map's fullest bucket.
_LEAST_BATCH = 32


class Command(IntEnum):
    MAP_CREATE = 0
    MAP_LOOKUP = 1
    MAP_UPDATE = 2
    MAP_DELETE = 3
    PROGRAM_LOAD = 5
    OBJECT_GET = 7
    PROGRAM_RUN = 10
    OBJECT_INFO = 15
    RAW_TRACEPOINT_OPEN = 17
    MAP_LOOKUP_BATCH = 24
    LINK_CREATE = 28
    ITERATOR_CREATE = 33


def call(command: Command, attributes: ctypes.Structure) -> int:
    """The caller keeps alive the memory whose addresses the attributes hold."""
    return linux.syscall("bpf", command, addressof(attributes), ctypes.sizeof(attributes))


def load_program(kind: int, instructions: bytes, attach_type: int = 0) -> int:
    code, licence = linux.buffer(instructions), linux.buffer(b"GPL\0")
    load = ProgramLoad(kind, len(code) // 8, addressof(code), addressof(licence))
    load.attach_type = attach_type
    return call(Command.PROGRAM_LOAD, load)


def has_helper(kind: int, helper: int) -> bool:
    """The verifier finds an unknown helper invalid, and denies a known one its empty arguments.

    libbpf's test of this says yes whenever the kernel refuses to load anything at all.
    """
    return _objection(kind, struct.pack("<II", 0x85, helper) + RETURN_ZERO) in (0, errno.EACCES)


def is_permitted() -> bool:
    """Whether this process gets as far as being told that an empty program is no program."""
    return _objection(PROGRAM_KPROBE, b"") != errno.EPERM


def _objection(kind: int, instructions: bytes) -> int | None:
    try:
        os.close(load_program(kind, instructions))
    except OSError as error:
        return error.errno
    return 0


def run_program(program: int, *arguments: int) -> int:
    """Run a raw tracepoint program once, as the calling thread."""
    context = (ctypes.c_uint64 * max(len(arguments), 1))(*arguments)
    run = ProgramRun(program, context_size=ctypes.sizeof(context), context=addressof(context))
    call(Command.PROGRAM_RUN, run)
    return int(run.result)


@dataclass(frozen=True, slots=True)
class Map:
    fd: int
    kind: int
    key_size: int
    value_size: int
    capacity: int

    @classmethod
    def of(cls, fd: int) -> "Map":
        info = MapInfo()
        call(Command.OBJECT_INFO, ObjectInfo(fd, ctypes.sizeof(info), addressof(info)))
        return cls(fd, info.kind, info.key_size, info.value_size, info.capacity)

    @classmethod
    def pinned(cls, path: Path) -> "Map":
        name = linux.buffer(os.fsencode(path) + b"\0")
        return cls.of(call(Command.OBJECT_GET, ObjectGet(addressof(name))))

    def get(self, key: bytes) -> bytes | None:
        value = linux.buffer(self.value_size)
        try:
            self._element(Command.MAP_LOOKUP, key, value)
        except FileNotFoundError:
            return None
        return value.raw

    def set(self, key: bytes, value: bytes) -> bool:
        """False if the map is full."""
        assert len(value) == self.value_size
        try:
            self._element(Command.MAP_UPDATE, key, linux.buffer(value))
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            return False
        return True

    def discard(self, key: bytes) -> None:
        try:
            self._element(Command.MAP_DELETE, key)
        except FileNotFoundError:
            return

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        """Every entry that exists throughout the walk, once."""
        count = max(_BATCH_BYTES // (self.key_size + self.value_size), _LEAST_BATCH)
        keys, values = linux.buffer(count * self.key_size), linux.buffer(count * self.value_size)
        position = linux.buffer(8)
        batch = MapBatch(None, *map(addressof, (position, keys, values)), map=self.fd)
        finished = False
        while not finished:
            batch.count = count
            try:
                call(Command.MAP_LOOKUP_BATCH, batch)
            except FileNotFoundError:
                finished = True
            yield from zip(
                _split(keys, self.key_size, batch.count),
                _split(values, self.value_size, batch.count),
                strict=True,
            )
            batch.resume_from = batch.position

    def _element(self, command: Command, key: bytes, value: linux.Buffer | None = None) -> None:
        assert len(key) == self.key_size
        held = linux.buffer(key)
        call(command, MapElement(self.fd, addressof(held), addressof(value) if value else None))


def _split(buffer: linux.Buffer, size: int, count: int) -> list[bytes]:
    data = ctypes.string_at(buffer, size * count)
    return [data[at : at + size] for at in range(0, len(data), size)]


def u32(value: int) -> bytes:
    return value.to_bytes(4, "little")


def u64(value: int) -> bytes:
    return value.to_bytes(8, "little")
