"""Tells a job that trains, and so has reason to copy its whole state out."""

from collections.abc import Iterable

from otel_cuda.findings.security.kernel_names import purpose_of
from otel_cuda.findings.security.outflow import TRICKLE_RATE, Work

_INPUT_FACTOR = 10
_LEAST_WAITING = 0.5


class Training:
    def __init__(self) -> None:
        self._is_named = False
        self._fed_seconds = self._seconds = 0.0

    @property
    def is_likely(self) -> bool:
        """By its kernels' names, or as it is busy, takes input and returns next to nothing."""
        return self._is_named or self._fed_seconds > self._seconds / 2

    def add_kernels(self, names: Iterable[str]) -> None:
        self._is_named = self._is_named or any(purpose_of(name).trains for name in names)

    def add_usual_work(self, work: Work, waiting_seconds: float, to_host_bytes: float) -> None:
        trickle = TRICKLE_RATE * work.seconds
        is_fed = work.to_device_bytes > _INPUT_FACTOR * trickle and to_host_bytes < trickle
        self._seconds += work.seconds
        if is_fed and waiting_seconds >= _LEAST_WAITING * work.seconds:
            self._fed_seconds += work.seconds
