"""Cuts an OTLP request in two, for a receiver that refuses its size."""

from typing import Any

from google.protobuf.message import Message

# Outermost first, in whichever signal has them.
_LISTS = (
    *("resource_spans", "resource_metrics", "resource_logs"),
    *("scope_spans", "scope_metrics", "scope_logs"),
    *("spans", "metrics", "log_records", "data_points"),
)


def halves(kind: type[Message], payload: bytes) -> list[bytes]:
    """Nothing if it holds a single item."""
    first, second = kind.FromString(payload), kind.FromString(payload)
    front, back = _parts(first), _parts(second)
    while len(front) == 1:
        front, back = _parts(front[0]), _parts(back[0])
    if not front:
        return []
    middle = len(front) // 2
    del front[middle:], back[:middle]
    return [first.SerializeToString(), second.SerializeToString()]


def items(message: Message) -> int:
    """Its spans, data points or log records."""
    parts = _parts(message)
    return sum(map(items, parts)) if parts else 1


def _parts(message: Any) -> Any:
    if "data" in message.DESCRIPTOR.oneofs_by_name and (data := message.WhichOneof("data")):
        message = getattr(message, data)
    return next((getattr(message, name) for name in _LISTS if hasattr(message, name)), [])
