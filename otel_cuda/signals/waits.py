"""Single waits, which become spans."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from otel_cuda.cuda.functions import FUNCTIONS, Direction, SyncKind
from otel_cuda.identity.directory import Directory
from otel_cuda.identity.workload import Workload
from otel_cuda.probes import abi
from otel_cuda.signals.clock import wall_offset_ns

_MAX_PLACES = 4096


@dataclass(frozen=True, slots=True, eq=False)
class Place:
    """What many waits have in common. Equal places are one object, so it is described once."""

    workload: Workload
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


class Wait(NamedTuple):
    place: Place
    start_ns: int
    end_ns: int
    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    """Empty for a root span."""
    pending_launches: int
    pending_bytes: int
    copy_bytes: int

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


class Waits:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._revision = directory.revision
        self._places: dict[tuple[int, ...], Place] = {}

    def of(self, records: Sequence[abi.WaitRecord]) -> Iterator[Wait]:
        if self._revision != self._directory.revision or len(self._places) > _MAX_PLACES:
            self._revision, self._places = self._directory.revision, {}
        if not records:
            return
        places, offset, random = self._places, wall_offset_ns(), os.urandom(16 * len(records))
        for at, r in zip(range(0, len(random), 16), records, strict=True):
            key = (r.process, r.tid, r.function, r.device, r.stream, r.direction)
            whole_key = (*key, r.kernel, r.kernel_epoch, r.result, r.parent_source)
            place = places.get(whole_key) or places.setdefault(whole_key, self._place(r))
            start = r.start_ns + offset
            yield Wait(
                place,
                start,
                start + r.duration_ns,
                r.trace_id if r.parent_source else random[at + 8 : at + 16] + r.trace_id[8:],
                random[at : at + 8],
                r.parent_id if r.parent_source else b"",
                r.pending_launches,
                r.pending_bytes,
                r.copy_bytes,
            )

    def _place(self, record: abi.WaitRecord) -> Place:
        directory, function = self._directory, FUNCTIONS[record.function]
        process = directory.process(record.process)
        kind = SyncKind[abi.SyncKind(record.kind).name]
        kernel = None
        if record.kernel:
            kernel = directory.kernel_name(process, record.kernel, record.kernel_epoch)
        return Place(
            workload=directory.owners[process.id],
            function=function.name,
            kind=kind,
            direction=Direction[abi.Direction(record.direction).name]
            if kind is SyncKind.COPY
            else None,
            gpu=directory.gpu(process, record.device),
            pid=process.pid,
            tid=record.tid,
            stream=record.stream if function.position("stream") else None,
            kernel=kernel,
            parent_source=abi.ParentSource(record.parent_source).name.lower(),
            error=function.error_name(record.result) if record.result else None,
        )
