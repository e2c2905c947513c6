"""From the points that a workload exported at one time to samples."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cuda.cuda.functions import Direction
from otel_cuda.export import registry
from otel_cuda.export.registry import BY_KERNEL, Kind, Metric
from otel_cuda.signals.sample import Sample, Stall
from otel_cuda.signals.subject import Subject

METRICS = (
    registry.LAUNCH_CALLS,
    registry.GRAPH_LAUNCH_CALLS,
    *BY_KERNEL,
    registry.ESTIMATED_LAUNCHES,
    registry.GRID_SIZE,
    registry.SYNC_DURATION,
    registry.OLDEST_WAIT,
    registry.BACK_PRESSURE_TIME,
    registry.COPIES,
    registry.MEMORY_USAGE,
    registry.PREEXISTING_MEMORY,
    registry.ERRORS,
    registry.DEMAND,
    registry.BACK_PRESSURE,
    registry.CONTENTION,
    registry.CPU_WAIT_TIME,
    registry.CPU_THROTTLED_TIME,
    registry.CPU_LIMIT,
)
"""Those that samples are made from."""

_LEVELS = {metric for metric in METRICS if metric.kind in (Kind.GAUGE, Kind.UP_DOWN_COUNTER)}
# First totals that cover more than this are a life before the history began, not one interval.
_LONGEST_FIRST_SECONDS = 130.0
_FORGOTTEN_SECONDS = 3600.0
_MAX_VALUE = 1e30

Series = tuple[Metric, tuple[str | None, ...]]
"""A metric, and the values of its attributes in their order."""


class Value(NamedTuple):
    amount: float
    """A histogram's is its sum."""
    observations: float = 0
    start: float = 0
    """0 where it is unknown."""
    is_delta: bool = False


@dataclass(slots=True)
class Frame:
    subject: Subject
    time: float
    values: dict[Series, Value] = field(default_factory=dict)
    hung_threads: dict[str | None, int] = field(default_factory=dict)
    """By GPU. Only events carry thread ids."""


class Differences:
    """Keeps each workload's previous frame, to turn totals into increases."""

    def __init__(self) -> None:
        self._previous: dict[str, Frame] = {}
        self._swept = 0.0

    def moments(self, frames: Iterable[Frame]) -> Iterator[list[Sample]]:
        """The samples of frames that are in order of time, grouped as the rules take them."""
        samples: list[Sample] = []
        for frame in frames:
            if samples and frame.time != samples[0].end:
                yield samples
                samples = []
            samples += self._samples(frame)
            if abs(frame.time - self._swept) > _FORGOTTEN_SECONDS:
                self._swept, oldest = frame.time, frame.time - _FORGOTTEN_SECONDS
                self._previous = {k: f for k, f in self._previous.items() if f.time > oldest}
        if samples:
            yield samples

    def _samples(self, frame: Frame) -> list[Sample]:
        previous = self._previous.get(frame.subject.instance)
        if previous and (frame.time <= previous.time or _is_repeat(frame, previous)):
            return []
        self._previous[frame.subject.instance] = frame
        counters = [v for (metric, _), v in frame.values.items() if metric not in _LEVELS]
        began = min((value.start for value in counters), default=0)
        is_delta = any(value.is_delta for value in counters)
        if not previous and not (
            began and (is_delta or frame.time - began <= _LONGEST_FIRST_SECONDS)
        ):
            return []
        seconds = frame.time - max(began, previous.time if previous else 0)
        return _filled(frame, previous.values if previous else {}, seconds) if seconds > 0 else []


def _is_repeat(frame: Frame, previous: Frame) -> bool:
    """A scrape can come before the next reading, or after the workload has ended."""
    if all(metric is not registry.DEMAND for metric, _ in frame.values):
        return all(previous.values.get(series) == value for series, value in frame.values.items())
    signals = (registry.DEMAND, registry.BACK_PRESSURE)
    return frame.values == previous.values and any(
        value.amount for (metric, _), value in frame.values.items() if metric in signals
    )


def _filled(frame: Frame, before: dict[Series, Value], seconds: float) -> list[Sample]:
    by_gpu: dict[str | None, Sample] = {}
    of_workload: dict[Metric, float] = {}
    errors: dict[str | None, dict[str, float]] = {}
    kernels: dict[str | None, dict[str, float]] = {}
    for series, (amount, observations, start, is_delta) in frame.values.items():
        metric, labels = series
        if not 0 <= amount < _MAX_VALUE or not math.isfinite(observations):
            continue
        earlier = None if is_delta or metric in _LEVELS else before.get(series)
        # A total that has fallen, or has a new start, began again from zero.
        if earlier and earlier.start == start and earlier.amount <= amount:
            amount, observations = amount - earlier.amount, observations - earlier.observations
        if not labels:
            of_workload[metric] = amount
            continue
        gpu = labels[0]
        if gpu not in by_gpu:
            errors[gpu], kernels[gpu] = {}, {}
            by_gpu[gpu] = Sample(
                frame.subject, gpu, frame.time, seconds, errors=errors[gpu], kernels=kernels[gpu]
            )
        if amount and metric in (*BY_KERNEL, registry.ERRORS):
            counts, name = (errors if metric is registry.ERRORS else kernels)[gpu], labels[1]
            counts[name or "unknown"] = counts.get(name or "unknown", 0) + amount
        elif metric is registry.OLDEST_WAIT:
            thread = frame.hung_threads.get(gpu)
            by_gpu[gpu].stall = Stall(amount, labels[1] or "a CUDA call", labels[2], thread)
        else:
            _enter(by_gpu[gpu], series, amount, observations)
    for sample in by_gpu.values():
        sample.cpu_wait_seconds = of_workload.get(registry.CPU_WAIT_TIME, 0)
        sample.throttled_seconds = of_workload.get(registry.CPU_THROTTLED_TIME, 0)
        sample.cpu_limit = of_workload.get(registry.CPU_LIMIT, 0)
    return list(by_gpu.values())


def _enter(sample: Sample, series: Series, amount: float, observations: float) -> None:
    match series:
        case registry.LAUNCH_CALLS | registry.GRAPH_LAUNCH_CALLS, _:
            sample.launches += amount
        case registry.GRID_SIZE, _:
            sample.blocks += amount
        case registry.SYNC_DURATION, _:
            sample.waits += observations
        case registry.BACK_PRESSURE_TIME, _:
            sample.waiting_seconds += amount
        case registry.COPIES, (_, Direction.DEVICE_TO_HOST):
            sample.to_host_bytes, sample.to_host_copies = amount, observations
        case registry.COPIES, (_, Direction.HOST_TO_DEVICE):
            sample.to_device_bytes = amount
        case registry.COPIES, _:
            sample.other_copied_bytes += amount
        case registry.MEMORY_USAGE | registry.PREEXISTING_MEMORY, _:
            sample.held_bytes += amount
        case registry.CONTENTION, _:
            sample.contention = amount
