"""How far a process's windows disagree, and so how much of its time an estimate needs."""

import itertools
from collections import deque

# The standard error that is aimed at, in a total over this long.
_ERROR, _SECONDS = 0.01, 60
_LEAST_WINDOWS, _REMEMBERED_WINDOWS = 12, 48
# Of the duty that the ceiling affords, so that a higher ceiling still buys more spans.
_LEAST_USED = 0.2
# Windows have a least length, so with less they would be too few for one reading.
_LEAST_DUTY = 0.03


class Spread:
    def __init__(self) -> None:
        self._windows: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED_WINDOWS)

    def add(self, activity: float, seconds: float) -> None:
        """`activity` is anything in proportion to the calls in one window."""
        self._windows.append((activity, seconds))

    def duty(self, affordable: float) -> float:
        return min(affordable, max(self._needed(), affordable * _LEAST_USED, _LEAST_DUTY))

    def _needed(self) -> float:
        activity = sum(each for each, _ in self._windows)
        if len(self._windows) < _LEAST_WINDOWS or not activity:
            return 1
        rate = activity / sum(seconds for _, seconds in self._windows)
        # Each is compared with the next: windows follow a slow drift, so that is no error.
        differences = [
            (a / a_seconds - b / b_seconds) ** 2 / (1 / a_seconds + 1 / b_seconds)
            for (a, a_seconds), (b, b_seconds) in itertools.pairwise(self._windows)
        ]
        # The relative variance of a total is this, times (1 - duty) / (duty * seconds).
        dispersion = sum(differences) / len(differences) / rate**2
        return dispersion / (dispersion + _SECONDS * _ERROR**2)
