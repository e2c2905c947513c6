"""A limit on a whole HTTP reply. urllib3's is on each read, which a trickle never passes."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

_current = threading.local()


class _Watched(HTTPConnection):
    def getresponse(self) -> Any:
        _current.sockets.append(self.sock)
        return super().getresponse()


class _WatchedTls(_Watched, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Watched


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _WatchedTls


POOLS = {"http": _Pool, "https": _TlsPool}
"""For a pool manager whose requests are all made inside `deadline`."""


@contextlib.contextmanager
def deadline(seconds: float | None) -> Iterator[None]:
    """Raises TimeoutError if the block was cut short."""
    sockets: list[socket.socket] = []
    _current.sockets, has_passed = sockets, threading.Event()

    def cut() -> None:
        has_passed.set()
        for each in sockets:
            with contextlib.suppress(OSError, TypeError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    timer = threading.Timer(seconds or 0, cut)
    timer.daemon = True
    if seconds:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if has_passed.is_set():
            raise TimeoutError(f"no whole answer in {seconds:g} s")
