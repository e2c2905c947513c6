"""System calls that Python's standard library does not wrap."""

import ctypes
import functools
import os
import platform
import struct

_NUMBERS = {
    "x86_64": {"bpf": 321, "perf_event_open": 298, "process_vm_readv": 310},
    "aarch64": {"bpf": 280, "perf_event_open": 241, "process_vm_readv": 270},
}
MACHINES = tuple(_NUMBERS)

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

# perf_event_attr: type, size, config, three unused words, flags, watermark, config1, config2.
_PERF_ATTRIBUTES = struct.Struct("<IIQ24xQI4xQQ")
_PERF_FLAG_FD_CLOEXEC = 8
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE_BLOCK_BYTES = 64 << 10

Buffer = ctypes.Array[ctypes.c_char]


def buffer(content: bytes | int) -> Buffer:
    """Memory for the kernel to read or fill, of exactly this content or size."""
    if isinstance(content, int):
        return _buffer_type(content)()
    return _buffer_type(len(content)).from_buffer_copy(content)


@functools.lru_cache(256)
def _buffer_type(size: int) -> type[Buffer]:
    """ctypes makes a class for each size, and makes it again after every garbage collection."""
    return ctypes.c_char * size


def syscall(name: str, *arguments: int | Buffer) -> int:
    words = (ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)
    result: int = _libc.syscall(ctypes.c_long(_NUMBERS[platform.machine()][name]), *words)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def keep_one_heap() -> None:
    """By default glibc gives threads heaps of their own, and puts ever larger blocks in them.
    Buffers that outlive their neighbours then make each heap grow."""
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)


def release_free_memory() -> None:
    """glibc keeps freed pages that lie below any in use."""
    getattr(_libc, "malloc_trim", int)(0)


def perf_event_open(
    kind: int,
    config: int,
    *,
    pid: int,
    cpu: int,
    flags: int = 0,
    watermark: int = 0,
    config1: int = 0,
    config2: int = 0,
) -> int:
    size = _PERF_ATTRIBUTES.size
    attributes = _PERF_ATTRIBUTES.pack(kind, size, config, flags, watermark, config1, config2)
    return syscall("perf_event_open", buffer(attributes), pid, cpu, -1, _PERF_FLAG_FD_CLOEXEC)
