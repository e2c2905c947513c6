"""Gives each interval to the consumers of metrics."""

from collections.abc import Mapping

from otel_cuda.export.health import Health, HealthAccount
from otel_cuda.export.ledger import Ledger, Statement
from otel_cuda.export.metrics import MetricEncoder
from otel_cuda.export.outlets import Outlets
from otel_cuda.export.sender import Request
from otel_cuda.export.settings import ExportSettings, Signal
from otel_cuda.signals.interval import Interval


class OtlpPublisher:
    """Pushes every export interval, and as soon as a workload ends."""

    def __init__(
        self, outlets: Outlets, settings: ExportSettings, node: Mapping[str, str], kernels: int
    ) -> None:
        self._outlets = outlets
        self._delta = settings.delta
        self._ledger = Ledger(kernels, delta=settings.delta)
        self._health = HealthAccount(node, delta=settings.delta)
        self._encoder = MetricEncoder(delta=settings.delta, exponential=settings.exponential)

    def publish(self, interval: Interval, health: Health, *, export_due: bool) -> None:
        self._ledger.enter(interval.workloads)
        self._health.enter(interval, health)
        self._send(self._ledger.close_ended(interval.end_ns), snapshot=None)
        if export_due:
            statements = self._ledger.close_period(interval.end_ns)
            self._ledger.mark_read()
            statements.append(self._health.close_period(interval.end_ns))
            self._send(statements, snapshot=None if self._delta else interval.end_ns)

    def _send(self, statements: list[Statement], snapshot: int | None) -> None:
        for payload in self._encoder.requests(statements):
            self._outlets.send(Signal.METRICS, Request(payload, len(payload), snapshot=snapshot))


class ScrapePublisher:
    """Keeps the listener's metrics as fresh as the last interval."""

    def __init__(self, host: str, port: int, node: Mapping[str, str], kernels: int) -> None:
        from otel_cuda.export.listener import Listener

        self.listener = Listener(host, port)
        self._ledger = Ledger(kernels, delta=False)
        self._health = HealthAccount(node, delta=False)

    def publish(self, interval: Interval, health: Health) -> None:
        with self.listener.lock:
            if self.listener.was_scraped:
                self._ledger.mark_read()
            self._ledger.enter(interval.workloads)
            self._health.enter(interval, health)
            ended = self._ledger.close_ended(interval.end_ns)
            current = self._ledger.close_period(interval.end_ns)
            self.listener.publish([*current, self._health.close_period(interval.end_ns)], ended)
