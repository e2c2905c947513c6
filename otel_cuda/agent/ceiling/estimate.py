"""Estimates the calls that a process made while it had no probes, from those that were seen."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median_low

from otel_cuda.agent.ceiling.sampling import Exposure
from otel_cuda.bpf import abi

# A shorter sample is passed over for the one before it.
_LEAST_SAMPLE_NS = 5_000_000
# A process that waits for the GPU this much has time to spare, which hides the launch probes' cost.
_SPARE_SHARE = 0.1
# A shorter wait is mostly its own probes.
_LEAST_SPARE_WAIT_NS = 50_000
_GREATEST_SLOWDOWN = 0.9
_PACE_READINGS = 6
_MISSED_CALLS = 10
# Few long waits or large copies fall in windows, and one alone must not stand for fifty.
_LARGE_READINGS, _LEAST_LARGE = 6, 3
_LEAST_PACE, _MOST_MISPRICED = 100, 2
# Calls go with launches if two readings have as many for each launch, to within this.
_SAME_MIX = 0.1

_M = abi.Metric
_LAUNCHES = (_M.GRID_SIZE, _M.SHAPELESS_LAUNCHES, _M.GRAPH_LAUNCHES, _M.MUTED_WORK)
_OF_LAUNCHES = (*_LAUNCHES, _M.BLOCK_SIZE, _M.UNLISTED_LAUNCHES)
_MARKS = abi.Mark.SAMPLED | abi.Mark.LARGE

Key = abi.CountKey | abi.KernelKey | abi.SiteKey
Counts = list[tuple[Key, abi.Count]]


def launches_in(key: Key, count: abi.Count) -> int:
    """Each launch is in exactly one of the entries for which this is not 0."""
    if isinstance(key, abi.CountKey):
        return count.events * (key.metric in _LAUNCHES)
    return count.events * (isinstance(key, abi.KernelKey) and key.has_shape)


def total(counts: Counts, *metrics: abi.Metric) -> abi.Count:
    found = [n for key, n in counts if isinstance(key, abi.CountKey) and key.metric in metrics]
    return abi.Count(sum(n.events for n in found), sum(n.sum for n in found))


@dataclass
class Calls:
    """What one process was seen to do between two readings. Its keys have no marks."""

    every: Counts = field(default_factory=list)
    of_launches: Counts = field(default_factory=list)
    sampled: Counts = field(default_factory=list)
    large: Counts = field(default_factory=list)
    launches: int = 0

    def add(self, key: Key, increase: abi.Count) -> None:
        mark, is_of_launches = 0, False
        if isinstance(key, abi.CountKey):
            is_of_launches = key.metric in _OF_LAUNCHES
            if mark := key.variant & _MARKS:
                key = key._replace(variant=key.variant ^ mark)
        elif isinstance(key, abi.KernelKey):
            is_of_launches = True
        elif mark := key.measure & _MARKS:
            key = key._replace(measure=key.measure ^ mark)
        self.every.append((key, increase))
        if mark:
            (self.large if mark & abi.Mark.LARGE else self.sampled).append((key, increase))
        elif is_of_launches:
            self.of_launches.append((key, increase))
            self.launches += launches_in(key, increase)


class _Samples:
    """The latest that were seen, each with how long it would have taken with no probes."""

    def __init__(self, kept: int = 1) -> None:
        self._samples: deque[tuple[Counts, float]] = deque(maxlen=kept)
        self._owed: dict[Key, float] = {}
        """Fractions of a call, kept so that rare ones add up."""

    @property
    def counts(self) -> Counts:
        return [entry for counts, _ in self._samples for entry in counts]

    @property
    def ns(self) -> float:
        return sum(ns for _, ns in self._samples) or 1.0

    def add(self, counts: Counts, probed_ns: int, probes_ns: float) -> None:
        if probed_ns >= _LEAST_SAMPLE_NS:
            ns = max(probed_ns - probes_ns, probed_ns * (1 - _GREATEST_SLOWDOWN))
            self._samples.append((list(counts), ns))

    def scaled_to(self, ns: float) -> Counts:
        estimates, scale = [], ns / self.ns
        owed: dict[Key, float] = {}
        for key, seen in (entry for entry in self.counts if entry[1].events):
            due = owed.pop(key, 0) + self._owed.pop(key, 0)
            events, owed[key] = divmod(due + seen.events * scale, 1)
            if whole := int(events):
                estimates.append((key, abi.Count(whole, seen.sum * whole // seen.events)))
        self._owed = owed
        return estimates

    def keep_only(self, epoch: int | None) -> None:
        """The names of unloaded kernels are soon forgotten."""
        for counts, _ in self._samples:
            counts[:] = [entry for entry in counts if getattr(entry[0], "epoch", epoch) == epoch]


class _Pulse:
    """Waits and copies tell of a stop long before a window on the launches may."""

    def __init__(self) -> None:
        self._rates: deque[float] = deque(maxlen=_PACE_READINGS)
        self._pace = self._silent_ns = 0.0

    @property
    def has_stopped(self) -> bool:
        return self._pace * self._silent_ns >= _MISSED_CALLS

    def add(self, others: int, launches: int, ns: int) -> None:
        self._rates.append(others / max(ns, 1))
        if others or launches:
            self._pace, self._silent_ns = median_low(self._rates), 0
        else:
            self._silent_ns += ns


class LaunchEstimator:
    def __init__(self) -> None:
        self._pulse, self._samples = _Pulse(), _Samples()

    @property
    def launches_per_second(self) -> float:
        """With no probes."""
        launches = sum(launches_in(*entry) for entry in self._samples.counts)
        return 0 if self._pulse.has_stopped else launches * 1e9 / self._samples.ns

    def observe(
        self,
        calls: Calls,
        exposure: Exposure,
        probes_ns: float,
        unseen: Sequence[tuple[Key, abi.Count]] = (),
    ) -> None:
        """`probes_ns` is the time that each launching thread spent in probes."""
        every = [*calls.every, *unseen]
        others = total(every, _M.COPY_SIZE, _M.SYNC_DURATION).events
        self._pulse.add(others, calls.launches, sum(exposure))
        long = [(key, n) for key, n in every if n.sum >= n.events * _LEAST_SPARE_WAIT_NS]
        waiting = total(long, _M.SYNC_DURATION).sum / max(sum(exposure), 1)
        # The sample from before a stop is kept for when the work resumes.
        if not self._pulse.has_stopped:
            felt_ns = probes_ns * (1 - min(waiting / _SPARE_SHARE, 1))
            self._samples.add(calls.of_launches, exposure.probed_ns, felt_ns)

    def unseen(self, unprobed_ns: int, epoch: int | None) -> Counts:
        estimates = self._samples.scaled_to(0 if self._pulse.has_stopped else unprobed_ns)
        self._samples.keep_only(epoch)
        return estimates


class CallEstimator:
    """A window may slow a process by half, so an error in the probes' price would be one in every
    total. The launches in it correct the price: their own windows slow the process far less.
    Where calls go with launches, these also correct a window in which the process lost its core."""

    def __init__(self) -> None:
        self._usual, self._large = _Samples(), _Samples(_LARGE_READINGS)
        self._mix, self._pace = math.nan, 0
        """Of the latest windows: calls for each launch, and launches."""

    @property
    def has_large_calls(self) -> bool:
        return any(count.events for _, count in self._large.counts)

    def foreseen(self, unprobed_ns: int) -> Counts:
        """Roughly, from earlier windows."""
        return [
            (key, abi.Count(*(round(each * unprobed_ns / samples.ns) for each in count)))
            for samples in (self._usual, self._large)
            for key, count in samples.counts
        ]

    def unseen(self, calls: Calls, exposure: Exposure, probes_ns: float, launches: int) -> Counts:
        """`launches` are all of the reading's, estimated ones too."""
        (probed_ns, unprobed_ns), inside = exposure, total(calls.every, _M.PACE).events
        if min(inside, launches - inside) >= _LEAST_PACE:
            slowed_ns = probed_ns - unprobed_ns * inside / (launches - inside)
            bounded_ns = min(
                max(slowed_ns, probes_ns / _MOST_MISPRICED), probes_ns * _MOST_MISPRICED
            )
            before = self._mix
            self._mix = total(calls.sampled, _M.COPY_SIZE, _M.SYNC_DURATION).events / inside
            is_steady = math.isclose(self._mix, before, rel_tol=_SAME_MIX)
            probes_ns = slowed_ns if is_steady else bounded_ns
        self._usual.add(calls.sampled, probed_ns, probes_ns)
        self._large.add(calls.large, probed_ns, probes_ns)
        usual_ns: float = unprobed_ns
        if probed_ns >= _LEAST_SAMPLE_NS:
            self._pace = inside
        elif min(self._pace, launches) >= _LEAST_PACE:
            # With no window of its own, a reading still has launches to show its pace.
            paced_ns = self._usual.ns * launches / self._pace
            usual_ns = min(max(paced_ns, unprobed_ns / 2), unprobed_ns * 2)
        estimates, large = self._usual.scaled_to(usual_ns), self._large.counts
        if estimates and total(large, _M.SYNC_DURATION, _M.COPY_SIZE).events >= _LEAST_LARGE:
            # By chance, the waits that began in windows can add up to more than all the time.
            excess = max(total(large, _M.SYNC_DURATION).sum / self._large.ns, 1)
            estimates += self._large.scaled_to(unprobed_ns / excess)
        return estimates


def markers(process: int, estimates: Counts) -> Iterator[tuple[Key, abi.Count]]:
    """The counts that say how much of a reading is estimated."""
    for device in {key.device for key, _ in estimates}:
        own = [entry for entry in estimates if entry[0].device == device]
        waits = total(own, _M.SYNC_DURATION)
        for metric, variant, count in (
            (_M.ESTIMATED_LAUNCHES, 0, abi.Count(sum(launches_in(*entry) for entry in own), 0)),
            (_M.ESTIMATED_COPIES, 0, total(own, _M.COPY_SIZE)),
            (_M.ESTIMATED_WAITS, 0, waits),
            (_M.DROPPED_SPANS, abi.DropReason.UNSAMPLED, waits),
        ):
            if count.events:
                yield abi.CountKey(process, 0, metric, variant, device, 0), count
