import contextlib
import ctypes
import os
import struct
from pathlib import Path

import pytest

from tests.harness.processes import Started

INITIAL_PID_NAMESPACE = 0xEFFFFFFC
LRU_HASH = 9


class ObiMap:
    """A map like OBI's, pinned in a BPF file system that only a process of the test's has."""

    def __init__(self, holder, mount):
        self.path = f"/proc/{holder.pid}/root{mount}/traces_ctx_v1"
        self._libbpf = ctypes.CDLL("libbpf.so.1")
        self.descriptor = self._libbpf.bpf_map_create(LRU_HASH, None, 8, 24, 1 << 14, None)
        assert self._libbpf.bpf_obj_pin(self.descriptor, self.path.encode()) == 0

    def set(self, pid, thread, ids):
        key = struct.pack("<II", thread, pid)
        assert self._libbpf.bpf_map_update_elem(self.descriptor, key, bytes.fromhex(ids), 0) == 0


@contextlib.contextmanager
def obi_map(mount):
    if Path("/proc/self/ns/pid").stat().st_ino != INITIAL_PID_NAMESPACE:
        pytest.skip("OBI's keys are the kernel's process ids, which this PID namespace hides")
    with Started() as start:
        mounting = 'mount -t bpf bpf "$0" && echo && read _'
        holder = start(["unshare", "-m", "sh", "-c", mounting, mount])
        assert holder.stdout.readline()
        pinned = ObiMap(holder, mount)
        yield pinned
        os.close(pinned.descriptor)
