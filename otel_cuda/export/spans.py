"""Encodes waits as OTLP spans, in one batch per workload."""

import functools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from queue import SimpleQueue

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2 as otlp

from otel_cuda.cuda.functions import SyncKind
from otel_cuda.export.attributes import SCOPE, key_values, resource_message
from otel_cuda.export.sender import Outcome, Request
from otel_cuda.identity.resource import Attributes
from otel_cuda.identity.workload import Workload
from otel_cuda.probes import abi
from otel_cuda.signals.waits import Place, Wait

_SAMPLED = 1
_UNKNOWN_LAUNCHES = abi.Limit.UNKNOWN_LAUNCHES
_TEMPLATES = 4096


@functools.lru_cache(_TEMPLATES)
def _template(place: Place, pending_launches: int, pending_bytes: int, copy_bytes: int) -> bytes:
    """Everything of a span but its ids and times. A workload's loop repeats these."""
    amounts = {
        "cuda.pending.launches": pending_launches if pending_launches < _UNKNOWN_LAUNCHES else None,
        "cuda.pending.copy.bytes": pending_bytes,
        "cuda.memcpy.bytes": copy_bytes if place.kind is SyncKind.COPY else None,
    }
    span = otlp.Span()
    for key, amount in amounts.items():
        if amount is not None:
            span.attributes.add(key=key).value.int_value = min(amount, (1 << 63) - 1)
    return _place_template(place) + span.SerializeToString()


@functools.lru_cache(_TEMPLATES)
def _place_template(place: Place) -> bytes:
    attributes = {
        "cuda.sync.kind": place.kind,
        "cuda.stream.id": None if place.stream is None else hex(place.stream),
        "hw.id": place.gpu,
        "process.pid": place.pid or None,
        "thread.id": place.tid,
        "cuda.kernel.name": place.kernel,
        "cuda.memcpy.kind": place.direction,
        "cuda.parent.source": place.parent_source,
        "error.type": place.error,
    }
    span = otlp.Span(
        name=place.function,
        kind=otlp.Span.SPAN_KIND_INTERNAL,
        flags=_SAMPLED,
        attributes=key_values(attributes),
    )
    if place.error:
        span.status.code, span.status.message = otlp.Status.STATUS_CODE_ERROR, place.error
    return span.SerializeToString()


class _Batch:
    def __init__(self) -> None:
        self.opened = time.monotonic()
        self.request = ExportTraceServiceRequest()
        self.spans = self.request.resource_spans.add().scope_spans.add(scope=SCOPE).spans
        self.slowest: dict[tuple[str | None, SyncKind, int], Wait] = {}
        """For each series and each doubling of the duration: the candidates for exemplars."""


@dataclass
class Delivery:
    """What became of a workload's spans."""

    exported: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    exemplars: list[Wait] = field(default_factory=list)


class SpanBatches:
    def __init__(
        self,
        size: int,
        resource_of: Callable[[Workload], Attributes],
        send: Callable[[Request], None],
    ) -> None:
        self._size = size
        self._resource_of = resource_of
        self._send = send
        self._open: dict[Workload, _Batch] = {}
        self._in_flight: Counter[Workload] = Counter()
        self._outcomes: SimpleQueue[tuple[Workload, int, list[Wait], Outcome]] = SimpleQueue()

    def add(self, waits: Iterable[Wait]) -> None:
        for wait in waits:
            place, start, end, trace_id, span_id, parent_id, launches, pending, copied = wait
            batch = self._open.get(place.workload) or self._open.setdefault(
                place.workload, _Batch()
            )
            span = batch.spans.add()
            span.MergeFromString(_template(place, launches, pending, copied))
            span.trace_id, span.span_id, span.parent_span_id = trace_id, span_id, parent_id
            span.start_time_unix_nano, span.end_time_unix_nano = start, end
            key = (place.gpu, place.kind, (end - start).bit_length())
            rival = batch.slowest.get(key)
            if rival is None or end - start > rival.end_ns - rival.start_ns:
                batch.slowest[key] = wait
            if len(batch.spans) >= self._size:
                self._close(place.workload)

    def flush(self, opened_before: float) -> None:
        """Send the batches begun before this monotonic time, and those of ended workloads."""
        for workload, batch in list(self._open.items()):
            if batch.opened <= opened_before or not workload.processes:
                self._close(workload)

    def deliveries(self) -> tuple[dict[Workload, Delivery], set[Workload]]:
        """What has been settled since the last call, and whose spans are still on their way."""
        settled: defaultdict[Workload, Delivery] = defaultdict(Delivery)
        while not self._outcomes.empty():
            workload, count, exemplars, outcome = self._outcomes.get()
            self._in_flight[workload] -= 1
            delivery, lost = settled[workload], min(outcome.lost, count)
            delivery.exported += count - lost
            if lost:
                delivery.dropped["buffer_full" if outcome.no_room else "export_failed"] += lost
            else:
                delivery.exemplars += exemplars
        self._in_flight = +self._in_flight
        if any(not workload.processes for workload in settled):
            # The templates would keep an ended workload, and all its names, in memory.
            _template.cache_clear()
            _place_template.cache_clear()
        return settled, {*self._in_flight, *self._open}

    def _close(self, workload: Workload) -> None:
        batch = self._open.pop(workload)
        resource = resource_message(self._resource_of(workload))
        batch.request.resource_spans[0].resource.CopyFrom(resource)
        count, exemplars = len(batch.spans), list(batch.slowest.values())
        self._in_flight[workload] += 1
        self._send(
            Request(
                batch.request.SerializeToString(),
                count,
                lambda outcome: self._outcomes.put((workload, count, exemplars, outcome)),
                source=workload,
            )
        )
