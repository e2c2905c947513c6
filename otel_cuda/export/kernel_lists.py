"""Tells each kernel's name once, as metrics name only the busiest and a policy needs them all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from otel_cuda.export import registry
from otel_cuda.export.events import log_request
from otel_cuda.identity.workload import Workload
from otel_cuda.signals.interval import WorkloadInterval

COUNT = "cuda.kernel.count"
CAPTURED = "cuda.graph.captured"
REQUESTED_GPU = "otel_cuda.gpu.requested"
MAX_NAMES = 16384
_NAMES_PER_EVENT = 512


@dataclass
class _Told:
    names: set[int] = field(default_factory=set)
    """As hashes, since a workload chooses how long its names are."""
    has_captured: bool = False
    has_begun: bool = False
    is_full: bool = False


class KernelLists:
    def __init__(self) -> None:
        self._told: dict[Workload, _Told] = {}

    def requests(self, intervals: Iterable[WorkloadInterval]) -> Iterator[bytes]:
        for interval in intervals:
            yield from self._news(interval, self._told.setdefault(interval.workload, _Told()))
            if interval.last:
                del self._told[interval.workload]

    def _news(self, interval: WorkloadInterval, told: _Told) -> Iterator[bytes]:
        callers = (c for activity in interval.gpus.values() for c in activity.callers.values())
        for caller in callers:
            if told.is_full or not (caller.launches or caller.captured):
                continue
            new = [name for name in caller.names if hash(name) not in told.names]
            has_captured = bool(caller.captured)
            if not new and told.has_begun and told.has_captured >= has_captured:
                continue
            # The count goes on past the limit, which tells a reader that names are missing.
            count, new = len(told.names) + len(new), new[: MAX_NAMES - len(told.names)]
            told.names.update(map(hash, new))
            told.has_begun, told.is_full = True, count > MAX_NAMES
            told.has_captured |= has_captured
            requested = interval.workload.requested_gpu
            attributes = {
                COUNT: count,
                CAPTURED: int(told.has_captured),
                REQUESTED_GPU: None if requested is None else int(requested),
            }
            time = (interval.start_ns + interval.duration_ns) / 1e9
            for at in range(0, len(new) or 1, _NAMES_PER_EVENT):
                names = "\n".join(new[at : at + _NAMES_PER_EVENT])
                yield log_request(
                    registry.KERNELS_EVENT, interval.resource, time, names, attributes
                )
