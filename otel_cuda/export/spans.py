"""Encodes waits as OTLP spans."""

import functools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from queue import SimpleQueue

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2 as otlp

from otel_cuda.config.export import Signal
from otel_cuda.export.attributes import SCOPE, key_values, resource_message
from otel_cuda.export.exporters import Exporters
from otel_cuda.export.sender import Outcome, Request
from otel_cuda.model import registry
from otel_cuda.model.call_site import stack_text
from otel_cuda.model.resource import Attributes
from otel_cuda.model.wait import Call, SpanOutcomes, SyncKind, Wait

_SAMPLED = 1
_TEMPLATES = 4096


@functools.lru_cache(_TEMPLATES)
def _template(
    call: Call, pending_launches: int | None, pending_bytes: int | None, copy_bytes: int
) -> bytes:
    """Everything of a span but its ids and times. A workload's loop repeats these."""
    return (
        _call_template(call)
        + _attribute("cuda.pending.launches", pending_launches)
        + _attribute("cuda.pending.copy.bytes", pending_bytes)
        + _attribute("cuda.memcpy.bytes", copy_bytes if call.kind is SyncKind.COPY else None)
    )


@functools.lru_cache(_TEMPLATES)
def _attribute(key: str, value: str | int | None) -> bytes:
    return otlp.Span(attributes=key_values({key: value})).SerializeToString()


@functools.lru_cache(_TEMPLATES)
def _call_template(call: Call) -> bytes:
    attributes = {
        "cuda.sync.kind": call.kind,
        "cuda.stream.id": None if call.stream is None else hex(call.stream),
        "hw.id": call.gpu,
        "process.pid": call.pid or None,
        "thread.id": call.tid,
        "cuda.kernel.name": call.kernel,
        "cuda.memcpy.kind": call.direction,
        "cuda.parent.source": call.parent_source,
        "error.type": call.error,
        **call.site.attributes,
        registry.STACK: stack_text(call.stack) or None,
        registry.LINEAGE: call.lineage,
    }
    span = otlp.Span(
        name=call.function,
        kind=otlp.Span.SPAN_KIND_INTERNAL,
        flags=_SAMPLED,
        attributes=key_values(attributes),
    )
    if call.error:
        span.status.code, span.status.message = otlp.Status.STATUS_CODE_ERROR, call.error
    return span.SerializeToString()


class _Batch:
    """One workload's spans."""

    def __init__(self, workload: int) -> None:
        self.workload = workload
        self.opened = time.monotonic()
        self.request = ExportTraceServiceRequest()
        self.spans = self.request.resource_spans.add().scope_spans.add(scope=SCOPE).spans
        self.slowest: dict[tuple[str | None, SyncKind, int], Wait] = {}
        """For each series and each doubling of the duration: the candidates for exemplars."""


class SpanBatches:
    def __init__(
        self, size: int, resource_of: Callable[[int], Attributes], exporters: Exporters
    ) -> None:
        self._size = size
        self._resource_of = resource_of
        self._exporters = exporters
        self._open: dict[int, _Batch] = {}
        self._in_flight: Counter[int] = Counter()
        self._settled: SimpleQueue[tuple[dict[int, SpanOutcomes], Outcome]] = SimpleQueue()

    def add(self, waits: Iterable[Wait]) -> None:
        for wait in waits:
            call, start, end, trace_id, span_id, parent_id, *amounts = wait[:9]
            link, number, collective, pending_ns = wait[9:]
            if not (batch := self._open.get(call.workload)):
                batch = self._open[call.workload] = _Batch(call.workload)
            span = batch.spans.add()
            span.MergeFromString(_template(call, *amounts))
            span.trace_id, span.span_id, span.parent_span_id = trace_id, span_id, parent_id
            span.start_time_unix_nano, span.end_time_unix_nano = start, end
            if number:
                span.attributes.add(key=registry.WAIT_NUMBER).value.int_value = number
            if collective:
                span.MergeFromString(
                    _attribute("nccl.operation", collective[0])
                    + _attribute("nccl.sequence", collective[1] or None)
                )
            if pending_ns:
                span.attributes.add(key="cuda.pending.time").value.double_value = pending_ns / 1e9
            if link:
                span.links.add(trace_id=link[:16], span_id=link[16:])
            key = (call.gpu, call.kind, (end - start).bit_length())
            rival = batch.slowest.get(key)
            if rival is None or end - start > rival.end_ns - rival.start_ns:
                batch.slowest[key] = wait
            if len(batch.spans) >= self._size:
                self._send([batch])

    def flush(self, opened_before: float, ended: Collection[int] = ()) -> None:
        """Send the batches begun before this monotonic time, and those of these workloads."""
        due = [b for b in self._open.values() if b.opened <= opened_before or b.workload in ended]
        together: list[_Batch] = []
        size = 0
        for batch in due:
            if size + len(batch.spans) > self._size:
                self._send(together)
                together, size = [], 0
            together.append(batch)
            size += len(batch.spans)
        if together:
            self._send(together)
        if ended:
            _template.cache_clear()
            _call_template.cache_clear()

    def outcomes(self) -> tuple[dict[int, SpanOutcomes], set[int]]:
        """By workload: what has been settled since the last call, and whose spans have not."""
        settled: defaultdict[int, SpanOutcomes] = defaultdict(SpanOutcomes)
        while not self._settled.empty():
            parts, outcome = self._settled.get()
            reason, left = "buffer_full" if outcome.no_room else "export_failed", outcome.lost
            for workload, sent in parts.items():
                self._in_flight[workload] -= 1
                # A backend does not say whose spans it rejected.
                lost = min(left, sent.exported)
                left -= lost
                short = SpanOutcomes(sent.exported - lost, +Counter({reason: lost}))
                settled[workload] += short if outcome.lost else sent
        self._in_flight = +self._in_flight
        return settled, {*self._in_flight, *self._open}

    def _send(self, batches: list[_Batch]) -> None:
        for batch in batches:
            del self._open[batch.workload]
            resource = resource_message(self._resource_of(batch.workload))
            batch.request.resource_spans[0].resource.CopyFrom(resource)
        parts = {
            b.workload: SpanOutcomes(len(b.spans), exemplars=tuple(b.slowest.values()))
            for b in batches
        }
        self._in_flight.update(parts.keys())
        # Serialized messages merge when they are joined.
        request = Request(
            b"".join(batch.request.SerializeToString() for batch in batches),
            sum(part.exported for part in parts.values()),
            lambda outcome: self._settled.put((parts, outcome)),
            sources=parts.keys(),
        )
        self._exporters.send(Signal.TRACES, request)
