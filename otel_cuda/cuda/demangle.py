"""Turns C++ kernel names into readable ones.

A workload chooses these names, and a short one can expand without end. So libstdc++ reads them
in a child process that has no privileges and little time or memory.
"""

import contextlib
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

from otel_cuda.text import inert

MAX_NAME_LENGTH = 1024
_ANSWER_SECONDS = 2.0
_REST_SECONDS = 60.0
_LENGTH = re.compile(rb"L?([1-9]\d{0,3})")


class Demangler:
    def __init__(self) -> None:
        self._worker: subprocess.Popen[bytes] | None = None
        self._failures = 0
        self._resting_until = 0.0

    def readable(self, name: bytes) -> str:
        if name.startswith(b"_Z") and b"\n" not in name:
            name = self._ask(name) or _qualified_name(name) or name
        return inert(name, MAX_NAME_LENGTH)

    def close(self) -> None:
        """End the child. The next name starts another."""
        if worker := self._worker:
            self._worker = None
            with contextlib.suppress(OSError), worker:
                worker.kill()

    def _ask(self, name: bytes) -> bytes:
        if time.monotonic() < self._resting_until:
            return b""
        with contextlib.suppress(OSError):
            self._worker = worker = self._worker or _start_worker()
            assert worker.stdin and worker.stdout
            worker.stdin.write(name + b"\n")
            answered = select.poll()
            answered.register(worker.stdout, select.POLLIN)
            if answered.poll(_ANSWER_SECONDS * 1000):
                # An answer is one write, shorter than a pipe's atomic size.
                answer = os.read(worker.stdout.fileno(), select.PIPE_BUF)
                if answer.endswith(b"\n"):
                    return answer[:-1]
        self.close()
        # A stream of such names must not keep the agent busy.
        self._failures += 1
        if self._failures % 3 == 0:
            self._resting_until = time.monotonic() + _REST_SECONDS
        return b""


def _start_worker() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", Path(__file__).with_name("demangle_worker.py")],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
        start_new_session=True,
    )


def _qualified_name(name: bytes) -> bytes:
    """The leading `outer::inner` of a name that is cut short or that libstdc++ cannot read."""
    nested = name.startswith(b"_ZN")
    at = 3 if nested else 2
    parts: list[bytes] = []
    while (length := _LENGTH.match(name, at)) and (nested or not parts):
        at = length.end() + int(length[1])
        part = name[length.end() : at]
        # As libstdc++ writes it, or the kernel would no longer match its allow-list.
        parts.append(b"(anonymous namespace)" if part.startswith(b"_GLOBAL__N") else part)
    return b"::".join(parts) + b"(...)" if parts else b""
