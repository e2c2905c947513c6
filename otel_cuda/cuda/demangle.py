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
import zlib
from pathlib import Path

from otel_cuda.text import inert

MAX_NAME_LENGTH = 1024
_ANSWER_SECONDS = 2.0
_REST_SECONDS = 60.0
_LENGTH = re.compile(rb"L?([1-9]\d{0,3})")
# Digits are also in literals, substitutions and parameters' numbers.
_TOKEN = re.compile(rb"L(?:[a-z]|S\w{0,3}?_)n?\d+E|[ST][0-9A-Z]{0,3}_|([1-9]\d{0,3})(?=[A-Za-z_])")


class Demangler:
    def __init__(self) -> None:
        self._worker: subprocess.Popen[bytes] | None = None
        self._failures = 0
        self._resting_until = 0.0

    def readable(self, name: bytes) -> str:
        """One that cannot be given whole ends in a digest, so that no two come out the same."""
        text, is_whole = name, True
        if name.startswith(b"_Z") and b"\n" not in name and not (text := self._ask(name)):
            text, is_whole = _outline(name) or name, False
        whole = inert(text, MAX_NAME_LENGTH + 1)
        if len(whole) <= MAX_NAME_LENGTH and (is_whole or text == name):
            return whole
        digest = f" #{zlib.crc32(name):08x}"
        return inert(whole, MAX_NAME_LENGTH - len(digest)) + digest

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


def _outline(name: bytes) -> bytes:
    """`outer::inner<names, in, its, arguments>(...)`. libstdc++ reads no name over 1,024 bytes."""
    nested = name.startswith(b"_ZN")
    at = 3 if nested else 2
    parts: list[bytes] = []
    while (length := _LENGTH.match(name, at)) and (nested or not parts):
        at = length.end() + int(length[1])
        part = name[length.end() : at]
        # As libstdc++ writes it, or the kernel would no longer match its allow-list.
        parts.append(b"(anonymous namespace)" if part.startswith(b"_GLOBAL__N") else part)
    names: dict[bytes, None] = {}
    while token := _TOKEN.search(name, at):
        at = token.end() + int(token[1] or 0)
        if (word := name[token.end() : at]).decode("latin-1").isidentifier() and len(word) > 2:
            names[word] = None
    listed = b", ".join(word for word in names if not word.startswith(b"_GLOBAL__N"))
    return b"::".join(parts) + (b"<%s>" % listed if listed else b"") + b"(...)" if parts else b""
