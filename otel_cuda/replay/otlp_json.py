"""The parts of OTLP's JSON that are read back. The decoder skips all the rest at little cost."""

import functools
import math

import msgspec
from msgspec import Raw, field

from otel_cuda.text import inert

Attributes = dict[str, str | int]

LATEST_NS = 1 << 63
_NO_ATTRIBUTES = Raw(b"[]")
_CACHED_LISTS = 8192
_MAX_CACHED_BYTES = 4096


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class AnyValue(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None


class KeyValue(_Message):
    key: str = ""
    value: AnyValue = field(default_factory=AnyValue)


class Resource(_Message):
    attributes: Raw = _NO_ATTRIBUTES


class DataPoint(_Message):
    attributes: Raw = _NO_ATTRIBUTES
    start_time_unix_nano: int = 0
    time_unix_nano: int = 0
    as_int: int = 0
    as_double: float = 0
    sum: float = 0
    count: int = 0


class Data(_Message):
    data_points: list[DataPoint] = []
    aggregation_temporality: int | str = 0

    @property
    def is_delta(self) -> bool:
        return self.aggregation_temporality in (1, "AGGREGATION_TEMPORALITY_DELTA")


class Metric(_Message):
    name: str = ""
    gauge: Data | None = None
    sum: Data | None = None
    histogram: Data | None = None
    exponential_histogram: Data | None = None


class ScopeMetrics(_Message):
    metrics: list[Metric] = []


class ResourceMetrics(_Message):
    resource: Resource = field(default_factory=Resource)
    scope_metrics: list[ScopeMetrics] = []


class LogRecord(_Message):
    attributes: Raw = _NO_ATTRIBUTES
    time_unix_nano: int = 0
    body: AnyValue | None = None

    @property
    def text(self) -> str:
        """Not yet inert."""
        return (self.body and self.body.string_value) or ""

    @property
    def time(self) -> float:
        return self.time_unix_nano / 1e9 if 0 < self.time_unix_nano < LATEST_NS else 0


class ScopeLogs(_Message):
    log_records: list[LogRecord] = []


class ResourceLogs(_Message):
    resource: Resource = field(default_factory=Resource)
    scope_logs: list[ScopeLogs] = []


class Status(_Message):
    code: int | str = 0


class Span(_Message):
    name: str = ""
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    attributes: Raw = _NO_ATTRIBUTES
    status: Status = field(default_factory=Status)


class Scope(_Message):
    name: str = ""


class ScopeSpans(_Message):
    scope: Scope = field(default_factory=Scope)
    spans: list[Span] = []


class ResourceSpans(_Message):
    resource: Resource = field(default_factory=Resource)
    scope_spans: list[ScopeSpans] = []


class SignalsLine(_Message):
    """A line of a recording, for a reader that has no use for spans."""

    resource_metrics: list[ResourceMetrics] = []
    resource_logs: list[ResourceLogs] = []


class SpansLine(_Message):
    resource_spans: list[ResourceSpans] = []


_key_values = msgspec.json.Decoder(list[KeyValue] | None, strict=False)


def attributes(raw: Raw) -> Attributes:
    """Those that are text or whole numbers, made inert. The result is shared: do not change it."""
    return (_cached if len(raw) <= _MAX_CACHED_BYTES else _decoded)(bytes(raw))


def figures(raw: Raw) -> dict[str, str | float]:
    """The same, with fractions too."""
    pairs = ((inert(pair.key), pair.value.double_value) for pair in _pairs(bytes(raw)))
    fractions = {key: value for key, value in pairs if value is not None and math.isfinite(value)}
    return {**attributes(raw), **fractions}


def _pairs(raw: bytes) -> list[KeyValue]:
    try:
        return _key_values.decode(raw.decode(errors="replace")) or []
    except msgspec.DecodeError:
        return []


def _decoded(raw: bytes) -> Attributes:
    found: Attributes = {}
    for pair in _pairs(raw):
        if pair.value.string_value is not None:
            found[inert(pair.key)] = inert(pair.value.string_value)
        elif pair.value.int_value is not None:
            found[inert(pair.key)] = pair.value.int_value
    return found


_cached = functools.lru_cache(_CACHED_LISTS)(_decoded)
