"""What a running process takes of the node."""

import ctypes
import re
import time
from pathlib import Path


def cpu_ns(pid: int) -> int:
    """With all its threads, and none of its children."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime_ns(clock.value)


def cpu_percent(pid: int, seconds: float) -> float:
    """Of one core, over the coming seconds."""
    before, began = cpu_ns(pid), time.monotonic_ns()
    time.sleep(seconds)
    return 100 * (cpu_ns(pid) - before) / (time.monotonic_ns() - began)


def resident_mib(pid: int) -> float:
    return _status(pid, "VmRSS") / 1024


def peak_mib(pid: int) -> float:
    return _status(pid, "VmHWM") / 1024


def private_mib(pid: int) -> float:
    """What it has allocated, without the pages of files, which the kernel drops and reads again."""
    return (_status(pid, "RssAnon") + _status(pid, "VmSwap")) / 1024


def threads(pid: int) -> int:
    return _status(pid, "Threads")


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def bpf_maps_mib(pid: int) -> float:
    """As the kernel accounts for the maps that the process has open."""
    by_id = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            fields = dict(re.findall(r"(\w+):\s+(\d+)", path.read_text()))
        except FileNotFoundError:
            continue
        if "map_id" in fields:
            by_id[fields["map_id"]] = int(fields["memlock"])
    return sum(by_id.values()) / 2**20


def _status(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0])
