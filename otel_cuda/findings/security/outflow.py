"""What a workload usually copies to the host, for the work that it does."""

from collections import deque
from typing import NamedTuple

TRICKLE_RATE = 1e3
"""Bytes a second that are no more than a loss or a counter."""
_YOUNG_SLOTS = 12
_LEAST_SLOTS = 2
_SLOT_SECONDS = 120.0
_SLOTS = 90
_QUANTILE = 0.75


class Work(NamedTuple):
    """The measures that honest output grows with."""

    seconds: float = 0
    launches: float = 0
    blocks: float = 0
    to_device_bytes: float = 0

    def plus(self, other: "Work") -> "Work":
        return Work._make(map(sum, zip(self, other, strict=True)))


class UsualOutflow:
    """Over the last three hours of work. It is one workload's own, so no other can teach it."""

    def __init__(self) -> None:
        self.bytes_per: Work | None = None
        self.input_rate = self.learned_seconds = 0.0
        self._slots: deque[tuple[Work, float]] = deque(maxlen=_SLOTS)
        self._work, self._to_host_bytes = Work(), 0.0

    def expected(self, work: Work) -> float:
        """By whichever measure explains the most, as traffic and batch sizes change apart."""
        ratios = self.bytes_per or Work()
        return max(ratio * amount for ratio, amount in zip(ratios, work, strict=True))

    def learn(self, work: Work, to_host_bytes: float) -> None:
        self.learned_seconds += work.seconds
        self._work, self._to_host_bytes = self._work.plus(work), self._to_host_bytes + to_host_bytes
        if len(self._slots) >= _YOUNG_SLOTS and self._work.seconds < _SLOT_SECONDS:
            return
        self._slots.append((self._work, self._to_host_bytes))
        self._work, self._to_host_bytes = Work(), 0.0
        if len(self._slots) >= _LEAST_SLOTS:
            ratios = ([out / each if each else 0 for each in work] for work, out in self._slots)
            self.bytes_per = Work._make(_high(list(each)) for each in zip(*ratios, strict=True))
            self.input_rate = _high([w.to_device_bytes / w.seconds for w, _ in self._slots])


def _high(values: list[float]) -> float:
    """Rounds down, so that one early checkpoint among few values is not taken as usual."""
    return sorted(values)[int(_QUANTILE * (len(values) - 1))]
