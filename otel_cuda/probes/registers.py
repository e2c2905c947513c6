"""Reads the registers of a running process's threads, as bpf/registers.h describes."""

import os

from otel_cuda.probes import abi, bpf

_ATTACH_ITERATOR = 28


class Registers:
    """For one thread at a time."""

    def __init__(self, program: int, inspected_pid: bpf.Map) -> None:
        self._link = bpf.call(bpf.Command.LINK_CREATE, "I4xI4x", program, _ATTACH_ITERATOR)[0]
        self._inspected_pid = inspected_pid

    def of(self, pid: int) -> list[abi.ThreadRegisters]:
        self._inspected_pid.set(bpf.u32(0), bpf.u32(pid))
        with os.fdopen(bpf.call(bpf.Command.ITERATOR_CREATE, "I4x", self._link)[0], "rb") as rows:
            return list(
                map(abi.ThreadRegisters._make, abi.THREAD_REGISTERS.iter_unpack(rows.read()))
            )
