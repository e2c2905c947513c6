"""The signal history in a recording."""

from collections.abc import Callable, Iterator

from otel_cuda.errors import UserError
from otel_cuda.export.registry import FINDING_EVENT, HW_ID, KERNELS_EVENT
from otel_cuda.findings.finding import FindingType
from otel_cuda.replay import otlp_json
from otel_cuda.replay.frames import METRICS, Differences, Frame, Series, Value
from otel_cuda.replay.recorded_findings import RecordedFindings
from otel_cuda.replay.recording import Recording
from otel_cuda.signals.sample import Sample
from otel_cuda.signals.subject import Subject, subject_of

_BY_NAME = {metric.name: metric for metric in METRICS}
# A Collector may spread one export over several lines, and put other nodes' lines between them.
_STRAGGLER_SECONDS = 10.0
_MAX_CACHED_SERIES = 20_000

OnEvent = Callable[[Subject, otlp_json.LogRecord], None]


def recorded_moments(
    recording: Recording, reported: RecordedFindings | None = None
) -> Iterator[list[Sample]]:
    """`reported` is filled as they are taken."""
    reported = reported or RecordedFindings()
    moments = Differences().moments(recorded_frames(recording, reported.add))
    if first := next(moments, None):
        yield first
    elif not reported.findings:
        raise no_signals(recording)
    yield from moments


def recorded_frames(recording: Recording, on_event: OnEvent) -> Iterator[Frame]:
    return _Frames(on_event).of(recording)


def no_signals(recording: Recording) -> UserError:
    return UserError(
        f"{recording.name} holds no whole interval of gpu.cuda metrics. Record while a "
        "workload uses the GPU. In a Collector, put the file exporter in the metrics pipeline."
    )


class _Frames:
    def __init__(self, on_event: OnEvent) -> None:
        self._on_event = on_event
        self._pending: dict[tuple[float, str], Frame] = {}
        self._hung_threads: dict[str, dict[str | None, int]] = {}
        self._series: dict[tuple[str, bytes], Series] = {}

    def of(self, recording: Recording) -> Iterator[Frame]:
        for line in recording.lines(otlp_json.SignalsLine, skipped_start=b'{"resourceSpans"'):
            for logs in line.resource_logs:
                self._add_events(logs)
            if now := max(map(self._add_metrics, line.resource_metrics), default=0):
                ready = [key for key in self._pending if abs(now - key[0]) > _STRAGGLER_SECONDS]
                yield from map(self._take, sorted(ready))
        yield from map(self._take, sorted(self._pending))

    def _take(self, key: tuple[float, str]) -> Frame:
        frame = self._pending.pop(key)
        frame.hung_threads = self._hung_threads.get(frame.subject.instance, {})
        return frame

    def _add_events(self, logs: otlp_json.ResourceLogs) -> None:
        for record in (record for scope in logs.scope_logs for record in scope.log_records):
            event = otlp_json.attributes(record.attributes)
            if event.get("event.name") in (FINDING_EVENT, KERNELS_EVENT):
                self._on_event(subject_of(otlp_json.attributes(logs.resource.attributes)), record)
            thread, gpu = event.get("thread.id"), event.get(HW_ID)
            if event.get("finding.type") == FindingType.GPU_HANG and isinstance(thread, int):
                instance = subject_of(otlp_json.attributes(logs.resource.attributes)).instance
                self._hung_threads.setdefault(instance, {})[str(gpu) if gpu else None] = thread

    def _add_metrics(self, group: otlp_json.ResourceMetrics) -> float:
        """Returns the time of the group's last point, or 0 if it has none of ours."""
        frame, frame_ns = None, 0
        for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
            data = metric.sum or metric.gauge or metric.histogram or metric.exponential_histogram
            if not data or metric.name not in _BY_NAME:
                continue
            is_delta = data.is_delta
            for point in data.data_points:
                # JSON's integers have no limit, and floats cannot hold the largest.
                widest = abs(point.start_time_unix_nano) | abs(point.count) | abs(point.as_int)
                if widest >> 64 or not 0 < point.time_unix_nano < otlp_json.LATEST_NS:
                    continue
                if frame is None or point.time_unix_nano != frame_ns:
                    frame_ns = point.time_unix_nano
                    frame = self._frame(group.resource, frame_ns / 1e9)
                key = (metric.name, bytes(point.attributes))
                amount = point.as_int or point.as_double or point.sum
                frame.values[self._series.get(key) or self._new_series(key, point)] = Value(
                    amount, point.count, point.start_time_unix_nano / 1e9, is_delta
                )
        return frame.time if frame else 0

    def _frame(self, resource: otlp_json.Resource, time: float) -> Frame:
        subject = subject_of(otlp_json.attributes(resource.attributes))
        return self._pending.setdefault((time, subject.instance), Frame(subject, time))

    def _new_series(self, key: tuple[str, bytes], point: otlp_json.DataPoint) -> Series:
        if len(self._series) > _MAX_CACHED_SERIES:
            self._series.clear()
        metric, found = _BY_NAME[key[0]], otlp_json.attributes(point.attributes)
        labels = tuple(str(found[name]) if name in found else None for name in metric.attributes)
        return self._series.setdefault(key, (metric, labels))
