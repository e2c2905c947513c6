"""Whether the pod's memory limit, which covers the debug container too, has room for it.

At the limit the kernel may well kill the workload, the biggest process there. The pod's cgroup
cannot be seen from inside. But its limit is the sum of its containers', so what the target leaves
of its own is free in the pod as well.
"""

import os
from pathlib import Path
from typing import NamedTuple

from otel_cuda import units
from otel_cuda.debug import membership

TRACER_BYTES = 112 << 20
MARGIN_BYTES = 96 << 20

# The files of the limit and the usage, and the prefix in memory.stat, under cgroup v2 and v1.
_VERSIONS = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


class MemoryCgroup(NamedTuple):
    descriptor: int
    """Unlike a path through /proc, it outlasts the process by which it was found."""
    limit_file: str
    usage_file: str
    prefix: str

    def limit(self) -> float:
        return float(self._read(self.limit_file).replace("max", "inf"))

    def held(self) -> int:
        """Its usage less its page cache, which the kernel takes back before it kills."""
        stat = dict(line.split() for line in self._read("memory.stat").splitlines())
        cache = sum(int(stat[f"{self.prefix}{age}_file"]) for age in ("active", "inactive"))
        return int(self._read(self.usage_file)) - cache

    def _read(self, name: str) -> str:
        with os.fdopen(os.open(name, os.O_RDONLY, dir_fd=self.descriptor)) as file:
            return file.read()


def open_memory_cgroup(folder: Path) -> MemoryCgroup | None:
    for version in _VERSIONS:
        if (folder / version[0]).is_file():
            return MemoryCgroup(os.open(folder, os.O_RDONLY | os.O_DIRECTORY), *version)
    return None


def memory_cgroup_of(pid: int) -> MemoryCgroup | None:
    return next(filter(None, map(open_memory_cgroup, membership.cgroups_holding(pid))), None)


def shortage(target: MemoryCgroup | None, own: MemoryCgroup | None, tracers: int) -> str | None:
    """Why it is not safe to trace now. `tracers` counts the pod's debug containers, with this."""
    unreadable = "The container's use of its memory limit cannot be read. It may have ended."
    if target is None or own is None:
        return unreadable
    try:
        free = max(target.limit() - target.held(), 0)
        needed = max(own.held(), TRACER_BYTES) + (tracers - 1) * TRACER_BYTES + MARGIN_BYTES
    except (OSError, ValueError, KeyError):
        return unreadable
    if free >= needed:
        return None
    return (
        f"The container has {units.byte_size(free)} of its memory limit left, and tracing needs "
        f"{units.byte_size(needed)}."
    )
