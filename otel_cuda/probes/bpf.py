"""The bpf system call, for maps and programs once the object is loaded."""

import ctypes
import errno
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from otel_cuda import linux

PROGRAM_SOCKET_FILTER, PROGRAM_KPROBE, PROGRAM_RAW_TRACEPOINT = 1, 2, 17
RETURN_ZERO = struct.pack("<QQ", 0xB7, 0x95)
_BATCH = 1024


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


def call(command: Command, layout: str, *fields: int | linux.Buffer) -> tuple[int, bytes]:
    """Returns the result, and the attributes as the kernel left them. Buffers go by address."""
    attributes = _attributes(layout, *fields)
    return linux.syscall("bpf", command, attributes, len(attributes)), attributes.raw


def _attributes(layout: str, *fields: int | linux.Buffer) -> linux.Buffer:
    values = (f if isinstance(f, int) else ctypes.addressof(f) for f in fields)
    return linux.buffer(struct.pack("<" + layout, *values))


def load_program(kind: int, instructions: bytes, attach_type: int = 0) -> int:
    code, licence = linux.buffer(instructions), linux.buffer(b"GPL\0")
    fields = (kind, len(instructions) // 8, code, licence, attach_type)
    return call(Command.PROGRAM_LOAD, "IIQQ44xI", *fields)[0]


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


def run_program(program: int, argument: int = 0) -> int:
    """Run a raw tracepoint program once, as the calling thread."""
    context = linux.buffer(struct.pack("<Q", argument))
    _, attributes = call(Command.PROGRAM_RUN, "I36xI4xQ", program, len(context), context)
    return int.from_bytes(attributes[4:8], "little", signed=True)


@dataclass(frozen=True, slots=True)
class Map:
    fd: int
    kind: int
    key_size: int
    value_size: int
    capacity: int

    @classmethod
    def of(cls, fd: int) -> "Map":
        info = linux.buffer(20)
        call(Command.OBJECT_INFO, "IIQ", fd, len(info), info)
        return cls(fd, *struct.unpack("<I4xIII", info.raw))

    @classmethod
    def pinned(cls, path: Path) -> "Map":
        return cls.of(call(Command.OBJECT_GET, "Q8x", linux.buffer(os.fsencode(path) + b"\0"))[0])

    def get(self, key: bytes) -> bytes | None:
        value = linux.buffer(self.value_size)
        try:
            call(Command.MAP_LOOKUP, "I4xQQ", self.fd, self._key(key), value)
        except FileNotFoundError:
            return None
        return value.raw

    def set(self, key: bytes, value: bytes) -> bool:
        """False if the map is full."""
        assert len(value) == self.value_size
        try:
            call(Command.MAP_UPDATE, "I4xQQ", self.fd, self._key(key), linux.buffer(value))
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            return False
        return True

    def discard(self, key: bytes) -> None:
        try:
            call(Command.MAP_DELETE, "I4xQ", self.fd, self._key(key))
        except FileNotFoundError:
            return

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        """Every entry that exists throughout the walk, once."""
        keys, values = linux.buffer(_BATCH * self.key_size), linux.buffer(_BATCH * self.value_size)
        position = linux.buffer(8)
        resume_from: int | linux.Buffer = 0
        finished = False
        while not finished:
            attributes = _attributes("QQQQII", resume_from, position, keys, values, _BATCH, self.fd)
            try:
                linux.syscall("bpf", Command.MAP_LOOKUP_BATCH, attributes, len(attributes))
            except FileNotFoundError:
                finished = True
            (count,) = struct.unpack_from("<I", attributes, 32)
            yield from zip(
                _split(keys, self.key_size, count),
                _split(values, self.value_size, count),
                strict=True,
            )
            resume_from = position

    def _key(self, key: bytes) -> linux.Buffer:
        assert len(key) == self.key_size
        return linux.buffer(key)


def _split(buffer: linux.Buffer, size: int, count: int) -> list[bytes]:
    data = ctypes.string_at(buffer, size * count)
    return [data[at : at + size] for at in range(0, len(data), size)]


def u32(value: int) -> bytes:
    return value.to_bytes(4, "little")


def u64(value: int) -> bytes:
    return value.to_bytes(8, "little")
