"""A network that has only loopback, so that no framework can call home or be called."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

_NETWORK_NAMESPACE = 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Holds for the calling thread, and the sockets, threads and processes that it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as before:
        if libc.unshare(_NETWORK_NAMESPACE):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "unshare")
        try:
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            yield
        finally:
            libc.setns(before.fileno(), _NETWORK_NAMESPACE)
