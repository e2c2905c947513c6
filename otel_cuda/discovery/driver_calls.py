"""Finds which of the driver's functions a thread is inside, from its stack."""

import contextlib
import re
import zlib
from collections.abc import Collection
from typing import NamedTuple

from otel_cuda.discovery.call_frames import CallFrames, Frame
from otel_cuda.discovery.elf import Elf
from otel_cuda.discovery.maps import Mapping, mappings, read_memory
from otel_cuda.discovery.sites import Role, role_by_name

# What the driver itself calls while it waits.
_SYSTEM_LIBRARY = re.compile(r"\[vdso\]|lib(c|pthread|rt)[-.].*|ld-musl-.*")
_MAX_FRAMES = 48
_CALLER_BYTES = 256


class DriverCall(NamedTuple):
    symbol: str
    stack: int
    caller_checksum: int
    """With `stack`, tells one long call from many that only look the same."""


class DriverCalls:
    """Of one process, while its libraries stay where they are."""

    def __init__(self, pid: int, symbols: Collection[str]) -> None:
        self._pid = pid
        self._symbols = symbols
        self._mappings = [
            m for m in mappings(pid) if _is_driver(m) or _SYSTEM_LIBRARY.match(m.name)
        ]
        self._tables: dict[Mapping, CallFrames] = {}
        self._exports: dict[int, str] = {}

    def inside(self, frame: Frame) -> DriverCall | None:
        """None also if the stack has changed under the walk, or its tables are of no use."""
        with contextlib.suppress(Exception):
            for _ in range(_MAX_FRAMES):
                if not (tables := self._tables_at(frame.instruction)):
                    return None
                function, frame = tables.step(frame)
                if symbol := self._exports.get(function):
                    above = read_memory(self._pid, frame.stack, _CALLER_BYTES)
                    return DriverCall(symbol, frame.stack, zlib.crc32(above))
        return None

    def _tables_at(self, address: int) -> CallFrames | None:
        code = next((m for m in self._mappings if m.start <= address < m.end), None)
        if code and code not in self._tables:
            starts = (m for m in self._mappings if m.path == code.path and not m.offset)
            base = max(m.start for m in starts if m.start <= code.start)
            self._tables[code] = tables = CallFrames(self._pid, base)
            if _is_driver(code):
                with code.open() as file:
                    found = Elf(file).symbols(self._symbols, exported_only=True)
                self._exports |= {tables.bias + s.address: name for name, s in found.items()}
        return self._tables[code] if code else None


def _is_driver(mapping: Mapping) -> bool:
    return role_by_name(mapping.name) is Role.DRIVER
