"""Single waits, which become spans."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from otel_cuda.model.call_site import UNKNOWN_SITE, CallSite, Stack


class SyncKind(StrEnum):
    STREAM = auto()
    EVENT = auto()
    CONTEXT = auto()
    COPY = auto()
    LAUNCH = auto()
    MEMORY = auto()
    POLL = auto()
    CALLBACK = auto()


class Direction(StrEnum):
    UNKNOWN = "MemcpyUnknown"
    HOST_TO_DEVICE = "MemcpyHostToDevice"
    DEVICE_TO_HOST = "MemcpyDeviceToHost"
    DEVICE_TO_DEVICE = "MemcpyDeviceToDevice"
    HOST_TO_HOST = "MemcpyHostToHost"
    PEER = "MemcpyPeer"


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """What many waits have in common. Equal calls are one object, so it is encoded once."""

    workload: int
    function: str
    kind: SyncKind
    direction: Direction | None
    gpu: str | None
    pid: int
    tid: int
    stream: int | None
    kernel: str | None
    parent_source: str
    error: str | None
    site: CallSite = UNKNOWN_SITE
    stack: Stack = ()
    lineage: str | None = None


class Wait(NamedTuple):
    call: Call
    start_ns: int
    end_ns: int
    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    """Empty for a root span."""
    pending_launches: int | None
    pending_bytes: int | None
    copy_bytes: int
    link: bytes = b""
    """The trace and span ids of an active span that may never be exported."""
    number: int = 0
    """Among its process's waits without a parent."""
    collective: tuple[str, int] | None = None
    """The last one queued ahead of it: its operation, and its sequence number if it has one."""
    pending_ns: int = 0
    """From the first launch that it waited for to its end."""

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


@dataclass(frozen=True, slots=True)
class SpanOutcomes:
    """What became of a workload's waits."""

    exported: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    exemplars: tuple[Wait, ...] = ()
    """Slow waits among those whose spans were delivered."""

    def __add__(self, other: "SpanOutcomes") -> "SpanOutcomes":
        return SpanOutcomes(
            self.exported + other.exported,
            self.dropped + other.dropped,
            self.exemplars + other.exemplars,
        )
