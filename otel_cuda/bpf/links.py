"""Attaches programs to places in a file, and detaches them."""

import ctypes
import errno
import fcntl
import functools
import os
import subprocess
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from otel_cuda.bpf import syscall
from otel_cuda.bpf.attributes import MultiUprobeLink, PerfLink, RawTracepoint
from otel_cuda.host import linux

ATTACH_PERF_EVENT, ATTACH_UPROBE_MULTI = 41, 48
EVERY_PROCESS = 0
UPROBE_SOURCE = Path("/sys/bus/event_source/devices/uprobe")
_RETURN_PROBE = 1
_PERF_EVENT_IOC_SET_BPF = 0x40042408
_CLOSERS = 64
_standing_closers = ThreadPoolExecutor(16, "closer")

Place = tuple[int, int]
"""A file offset, and the cookie that the program gets there."""


def has_multi_links() -> bool:
    """Whether the kernel has them, and a link for one process covers all of its threads.

    Such a kernel objects that the root folder is no file, but objects first to a negative process
    id: 46ba0e49b642 ("bpf: fix multi-uprobe PID filtering logic") made both changes.
    """
    try:
        program = syscall.load_program(
            syscall.PROGRAM_KPROBE, syscall.RETURN_ZERO, ATTACH_UPROBE_MULTI
        )
    except OSError:
        return False

    def objection(pid: int) -> int | None:
        try:
            os.close(_multi_link(program, linux.buffer(b"/\0"), [(0, 0)], 0, pid))
        except OSError as error:
            return error.errno
        return None

    try:
        return (objection(EVERY_PROCESS), objection(-1)) == (errno.EBADF, errno.EINVAL)
    finally:
        os.close(program)


class Links:
    """A set of probes that come off together. The kernel also removes them if the agent dies."""

    def __init__(self, multi: bool, attach_type: int = ATTACH_UPROBE_MULTI) -> None:
        self._multi, self._attach_type = multi, attach_type
        self.descriptors: list[int] = []

    def add(
        self,
        program: int,
        file: BinaryIO,
        places: Sequence[Place],
        *,
        on_return: bool,
        pid: int = EVERY_PROCESS,
    ) -> None:
        """Cookies other than 0 need a kernel that has them."""
        path = linux.buffer(f"/proc/self/fd/{file.fileno()}\0".encode())
        flags = _RETURN_PROBE if on_return else 0
        if self._multi:
            self.descriptors.append(
                _multi_link(program, path, places, flags, pid, self._attach_type)
            )
            return
        for offset, cookie in places:
            # A program on a uprobe runs on every CPU, whichever one its event names.
            event = linux.perf_event_open(
                _uprobe_event_type(),
                flags,
                pid=pid or -1,
                cpu=-1 if pid else 0,
                config1=ctypes.addressof(path),
                config2=offset,
            )
            try:
                self.descriptors.append(_bind(program, event, cookie))
            finally:
                os.close(event)

    def add_tracepoint(self, program: int, name: str) -> None:
        text = linux.buffer(name.encode() + b"\0")
        point = RawTracepoint(ctypes.addressof(text), program)
        self.descriptors.append(syscall.call(syscall.Command.RAW_TRACEPOINT_OPEN, point))


def detach(sets: Iterable[Links]) -> None:
    """Closing a probe waits out a kernel grace period, so many are closed at once."""
    descriptors = _take_descriptors(sets)
    closers = [
        threading.Thread(target=_close_all, args=[descriptors[first::_CLOSERS]], daemon=True)
        for first in range(1, min(_CLOSERS, len(descriptors)))
    ]
    for closer in closers:
        closer.start()
    _close_all(descriptors[::_CLOSERS])
    for closer in closers:
        closer.join()


def detach_few(sets: Iterable[Links]) -> None:
    """For those that come off several times a second: starting threads would cost the most."""
    descriptors = _take_descriptors(sets)
    others = _standing_closers.map(os.close, descriptors[1:])
    _close_all(descriptors[:1])
    list(others)


def detach_soon(sets: Sequence[Links]) -> None:
    """Without waiting, for programs that do no harm if they are attached again meanwhile."""
    if sets:
        threading.Thread(target=detach, args=[sets], daemon=True).start()


def detach_after_exit(sets: Iterable[Links], holder: Path) -> None:
    """For perf uprobes, which the kernel removes one at a time and at about 60 ms each.

    `holder` is a program that exits when its input closes. It keeps the probes until this process
    has gone, and so does the waiting in its place.
    """
    descriptors = _take_descriptors(sets)
    ends_with_us, _ = os.pipe()
    quiet = subprocess.DEVNULL
    subprocess.Popen(
        holder,
        stdin=ends_with_us,
        stdout=quiet,
        stderr=quiet,
        pass_fds=descriptors,
        start_new_session=True,
    )
    _close_all(descriptors)


def _multi_link(
    program: int,
    path: linux.Buffer,
    places: Sequence[Place],
    flags: int,
    pid: int,
    attach_type: int = ATTACH_UPROBE_MULTI,
) -> int:
    words = ctypes.c_uint64 * len(places)
    offsets, cookies = (words(*column) for column in zip(*places, strict=True))
    link = MultiUprobeLink(program, attach_type=attach_type, count=len(places), pid=pid)
    link.path = ctypes.addressof(path)
    link.offsets, link.cookies = ctypes.addressof(offsets), ctypes.addressof(cookies)
    link.uprobe_flags = flags
    return syscall.call(syscall.Command.LINK_CREATE, link)


def _bind(program: int, event: int, cookie: int) -> int:
    """A new descriptor, which keeps the program on the event."""
    if cookie:
        perf_link = PerfLink(program, event, ATTACH_PERF_EVENT, cookie=cookie)
        return syscall.call(syscall.Command.LINK_CREATE, perf_link)
    fcntl.ioctl(event, _PERF_EVENT_IOC_SET_BPF, program)
    return os.dup(event)


def _take_descriptors(sets: Iterable[Links]) -> list[int]:
    descriptors: list[int] = []
    for links in sets:
        descriptors += reversed(links.descriptors)
        links.descriptors = []
    return descriptors


def _close_all(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


@functools.cache
def _uprobe_event_type() -> int:
    return int((UPROBE_SOURCE / "type").read_text())
