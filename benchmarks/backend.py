"""An OTLP/gRPC backend that keeps only totals."""

import contextlib
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import grpc
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from tools.grpc_receiver import grpc_receiver


class _Point(NamedTuple):
    amount: float
    sum: float = 0


class Backend:
    def __init__(self) -> None:
        self.is_down = False
        self.spans: Counter[str] = Counter()
        """By service."""
        self._latest: dict[tuple[str, str], dict[tuple[object, ...], _Point]] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def serving(self) -> Iterator[dict[str, str]]:
        """Yields the variables with which an agent exports to it every 5 seconds."""
        with grpc_receiver(self._receive) as port:
            yield {
                "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
                "OTEL_METRIC_EXPORT_INTERVAL": "5000",
            }

    def total(self, service: str, metric: str, label: str | None = None) -> float:
        """Of a histogram, the count."""
        return sum(point.amount for point in self._points(service, metric, label))

    def histogram_sum(self, service: str, metric: str) -> float:
        return sum(point.sum for point in self._points(service, metric))

    def by_label(self, service: str, metric: str) -> dict[object, float]:
        """Of a metric that has one attribute."""
        totals: defaultdict[object, float] = defaultdict(float)
        with self._lock:
            for key, point in self._latest.get((service, metric), {}).items():
                totals[key[-1]] += point.amount
        return totals

    def forget(self) -> None:
        with self._lock:
            self._latest.clear()

    def series(self) -> int:
        with self._lock:
            return sum(map(len, self._latest.values()))

    def _points(self, service: str, metric: str, label: str | None = None) -> list[_Point]:
        with self._lock:
            points = self._latest.get((service, metric), {}).items()
            return [point for key, point in points if label is None or label in key]

    def _receive(self, signal: str, body: bytes, context: grpc.ServicerContext) -> bytes:
        if self.is_down:
            context.abort(grpc.StatusCode.UNAVAILABLE, "a planned outage")
        with self._lock:
            if signal == "traces":
                for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                    count = sum(len(scope.spans) for scope in group.scope_spans)
                    self.spans[_attribute(group.resource, "service.name")] += count
            elif signal == "metrics":
                self._add_metrics(ExportMetricsServiceRequest.FromString(body))
        return b""

    def _add_metrics(self, request: ExportMetricsServiceRequest) -> None:
        for group in request.resource_metrics:
            service = _attribute(group.resource, "service.name")
            instance = _attribute(group.resource, "service.instance.id")
            for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
                latest = self._latest.setdefault((service, metric.name), {})
                for point in getattr(metric, metric.WhichOneof("data") or "gauge").data_points:
                    labels = (label.value.string_value for label in point.attributes)
                    latest[instance, point.start_time_unix_nano, *labels] = (
                        _Point(point.count, point.sum)
                        if hasattr(point, "count")
                        else _Point(point.as_int or point.as_double)
                    )


def _attribute(resource: Resource, key: str) -> str:
    return next(pair.value.string_value for pair in resource.attributes if pair.key == key)
