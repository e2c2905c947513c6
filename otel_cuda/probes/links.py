"""Attaches programs to places in a file, and detaches them."""

import array
import ctypes
import errno
import fcntl
import functools
import os
import subprocess
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from otel_cuda import linux
from otel_cuda.probes import bpf

ATTACH_PERF_EVENT, ATTACH_UPROBE_MULTI = 41, 48
EVERY_PROCESS = 0
UPROBE_SOURCE = Path("/sys/bus/event_source/devices/uprobe")
_RETURN_PROBE = 1
_PERF_EVENT_IOC_SET_BPF = 0x40042408
_MINUS_ONE = 0xFFFFFFFF
_CLOSERS = 64
_MULTI_LINK = "I4xI4xQQ8xQIII4x"

Place = tuple[int, int]
"""A file offset, and the cookie that the program gets there."""


def has_multi_links() -> bool:
    """Whether the kernel has them, and a link for one process covers all of its threads.

    Such a kernel objects that the root folder is no file, but objects first to a negative process
    id: 46ba0e49b642 ("bpf: fix multi-uprobe PID filtering logic") made both changes.
    """
    try:
        program = bpf.load_program(bpf.PROGRAM_KPROBE, bpf.RETURN_ZERO, ATTACH_UPROBE_MULTI)
    except OSError:
        return False

    def objection(pid: int) -> int | None:
        link = (program, ATTACH_UPROBE_MULTI, linux.buffer(b"/\0"), linux.buffer(8), 0, 1, 0, pid)
        try:
            os.close(bpf.call(bpf.Command.LINK_CREATE, _MULTI_LINK, *link)[0])
        except OSError as error:
            return error.errno
        return None

    try:
        return (objection(EVERY_PROCESS), objection(_MINUS_ONE)) == (errno.EBADF, errno.EINVAL)
    finally:
        os.close(program)


class Links:
    """A set of probes that come off together. The kernel also removes them if the agent dies."""

    def __init__(self, multi: bool) -> None:
        self._multi = multi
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
            offsets, cookies = (_words(column) for column in zip(*places, strict=True))
            link = (program, ATTACH_UPROBE_MULTI, path, offsets, cookies, len(places), flags, pid)
            self.descriptors.append(bpf.call(bpf.Command.LINK_CREATE, _MULTI_LINK, *link)[0])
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
        self.descriptors.append(bpf.call(bpf.Command.RAW_TRACEPOINT_OPEN, "QI", text, program)[0])


def detach(sets: Iterable[Links]) -> None:
    """Closing a probe waits out a kernel grace period, so many are closed at once."""
    descriptors = _take_descriptors(sets)
    closers = [
        threading.Thread(target=_close_all, args=[descriptors[first::_CLOSERS]], daemon=True)
        for first in range(min(_CLOSERS, len(descriptors)))
    ]
    for closer in closers:
        closer.start()
    for closer in closers:
        closer.join()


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


def _bind(program: int, event: int, cookie: int) -> int:
    """A new descriptor, which keeps the program on the event."""
    if cookie:
        perf_link = (program, event, ATTACH_PERF_EVENT, cookie)
        return bpf.call(bpf.Command.LINK_CREATE, "III4xQ", *perf_link)[0]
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


def _words(values: Iterable[int]) -> linux.Buffer:
    return linux.buffer(array.array("Q", values).tobytes())


@functools.cache
def _uprobe_event_type() -> int:
    return int((UPROBE_SOURCE / "type").read_text())
