"""From the kernel's records of waits to waits with names, ids and wall-clock times."""

import os
from collections.abc import Iterator, Sequence

from otel_cuda.bpf import abi
from otel_cuda.collect.clock import wall_offset_ns
from otel_cuda.identity.directory import Directory
from otel_cuda.libraries.nccl import operation
from otel_cuda.libraries.table import FUNCTIONS
from otel_cuda.model.wait import Call, Direction, SyncKind, Wait

_MAX_CALLS = 4096
_OPERATIONS = {number: operation(function.name) for number, function in FUNCTIONS.items()}


class Waits:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._revision = directory.revision
        self._calls: dict[tuple[int, ...], Call] = {}

    def of(self, records: Sequence[abi.WaitRecord]) -> Iterator[Wait]:
        if self._revision != self._directory.revision or len(self._calls) > _MAX_CALLS:
            self._revision, self._calls = self._directory.revision, {}
        if not records:
            return
        calls, offset, random = self._calls, wall_offset_ns(), os.urandom(16 * len(records))
        unknown = abi.Limit.UNKNOWN_LAUNCHES
        for at, r in zip(range(0, len(random), 16), records, strict=True):
            key = (r.process, r.tid, r.function, r.device, r.stream, r.direction)
            whole_key = (
                *key,
                r.kernel,
                r.kernel_epoch,
                r.result,
                r.parent_source,
                r.parent_sampling,
                r.site,
                r.stack,
            )
            call = calls.get(whole_key) or calls.setdefault(whole_key, self._call(r))
            start = r.start_ns + offset
            is_child = r.parent_source and r.parent_sampling != abi.Sampling.UNDECIDED
            number = 0
            if not r.parent_source:
                process = self._directory.process(r.process)
                process.root_waits = number = process.root_waits + 1 + r.follows_drop
            yield Wait(
                call,
                start,
                start + r.duration_ns,
                r.trace_id if is_child else random[at + 8 : at + 16] + r.trace_id[8:],
                random[at : at + 8],
                r.parent_id if is_child else b"",
                r.pending_launches if r.pending_launches < unknown else None,
                None if r.pending_bytes >> 63 else r.pending_bytes,
                r.copy_bytes,
                r.trace_id + r.parent_id if r.parent_source and not is_child else b"",
                number,
                (_OPERATIONS[r.collective & 0xFFFF], r.collective >> 16) if r.collective else None,
                r.pending_ns and r.pending_ns + r.duration_ns,
            )

    def _call(self, record: abi.WaitRecord) -> Call:
        directory, function = self._directory, FUNCTIONS[record.function]
        process = directory.process(record.process)
        kind = SyncKind[abi.SyncKind(record.kind).name]
        kernel, is_undecided = None, record.parent_sampling == abi.Sampling.UNDECIDED
        if record.kernel:
            kernel = directory.kernel_name(process, record.kernel, record.kernel_epoch)
        return Call(
            workload=directory.owners[process.id].id,
            function=function.name,
            kind=kind,
            direction=Direction[abi.Direction(record.direction).name]
            if kind is SyncKind.COPY
            else None,
            gpu=process.gpus.get(record.device),
            pid=process.pid,
            tid=record.tid,
            stream=record.stream if function.position("stream") else None,
            kernel=kernel,
            parent_source=abi.ParentSource(
                0 if is_undecided else record.parent_source
            ).name.lower(),
            error=function.error_name(record.result) if record.result else None,
            site=process.sites.site(record.site),
            stack=process.sites.stack(record.stack),
            lineage=None if record.parent_source else process.lineage,
        )
