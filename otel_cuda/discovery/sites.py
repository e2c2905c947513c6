"""The places to probe in a driver or runtime file."""

import platform
import re
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import BinaryIO

from otel_cuda.cuda.functions import DRIVER_FUNCTIONS, RUNTIME_FUNCTIONS, Function
from otel_cuda.discovery.elf import Elf, ElfError
from otel_cuda.discovery.prologue import PROLOGUE_BYTES, is_stepped, probe_position

_DRIVER_NAME = re.compile(r"libcuda(-[0-9a-f]+)?\.so(\.\d+)*")
_RUNTIME_NAME = re.compile(r"libcudart(-[0-9a-f]+)?\.so(\.\d+)*")


class Role(StrEnum):
    DRIVER = auto()
    RUNTIME = auto()


@dataclass(frozen=True, slots=True)
class Site:
    function: Function
    offset: int
    """In the file."""
    stepped: bool = False


def role_by_name(name: str) -> Role | None:
    if _DRIVER_NAME.fullmatch(name):
        return Role.DRIVER
    return Role.RUNTIME if _RUNTIME_NAME.fullmatch(name) else None


def find_sites(file: BinaryIO, role: Role) -> list[Site]:
    """Raises ElfError for a file that cannot be probed safely."""
    elf = Elf(file)
    if role is Role.DRIVER:
        functions, symbols = DRIVER_FUNCTIONS, elf.symbols(DRIVER_FUNCTIONS, exported_only=True)
    # Any file may have the runtime linked in, and looking for one name is far quicker.
    elif elf.symbols(["cudaLaunchKernel"]):
        functions, symbols = RUNTIME_FUNCTIONS, elf.symbols(RUNTIME_FUNCTIONS)
    else:
        return []

    # The toolkit's link-time stub has every name at one address: no call could be told apart.
    sharers = Counter(symbol.address for symbol in symbols.values())
    sites = []
    for name, symbol in symbols.items():
        if not symbol.is_function or sharers[symbol.address] > 1:
            continue
        offset = elf.code_offset(symbol.address)
        if offset is None:
            raise ElfError(f"its symbol {name} lies outside its code")
        code = elf.read(offset, min(PROLOGUE_BYTES, symbol.size))
        position = probe_position(code, platform.machine())
        stepped = is_stepped(code[position:], platform.machine())
        sites.append(Site(functions[name], offset + position, stepped))
    return sites
