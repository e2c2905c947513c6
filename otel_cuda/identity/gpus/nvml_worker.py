"""Prints NVML's devices and their processes as JSON. Runs as a script."""

import contextlib
import ctypes
import json
import signal
import sys
from collections.abc import Iterator
from typing import Any

ABSENT = 3
_SET_PARENT_DEATH_SIGNAL = 1


def _pids(nvml: Any, handle: object) -> dict[int, int | None]:
    pids: dict[int, int | None] = {}
    for listing in ("Compute", "MPSCompute"):
        with contextlib.suppress(nvml.NVMLError, nvml.NVMLLibraryMismatchError):
            running = getattr(nvml, f"nvmlDeviceGet{listing}RunningProcesses")(handle)
            pids |= {process.pid: process.usedGpuMemory for process in running}
    return pids


def _instances(nvml: Any, gpu: object) -> Iterator[object]:
    try:
        enabled = nvml.nvmlDeviceGetMigMode(gpu)[0] == nvml.NVML_DEVICE_MIG_ENABLE
    except nvml.NVMLError_NotSupported:
        return
    for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(gpu) if enabled else 0):
        with contextlib.suppress(nvml.NVMLError_NotFound):
            yield nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)


def _devices(nvml: Any) -> Iterator[dict[str, object]]:
    """Raises if any GPU cannot be read: with one missing, the others would be misnumbered."""
    for index in range(nvml.nvmlDeviceGetCount()):
        gpu = nvml.nvmlDeviceGetHandleByIndex(index)
        pci, instances = nvml.nvmlDeviceGetPciInfo(gpu), list(_instances(nvml, gpu))
        shared = {
            "minor": nvml.nvmlDeviceGetMinorNumber(gpu),
            "bus": f"{pci.domain:08x}:{pci.bus:02x}:{pci.device:02x}",
            "model": nvml.nvmlDeviceGetName(gpu),
        }
        pids = {} if instances else _pids(nvml, gpu)
        yield shared | {"uuid": nvml.nvmlDeviceGetUUID(gpu), "pids": pids}
        for instance in instances:
            yield shared | {
                "uuid": nvml.nvmlDeviceGetUUID(instance),
                "gpu_instance": nvml.nvmlDeviceGetGpuInstanceId(instance),
                "pids": _pids(nvml, instance),
            }


def main(seconds: int) -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    signal.alarm(seconds)
    import pynvml

    try:
        pynvml.nvmlInit()
        print(json.dumps(list(_devices(pynvml))))
    except pynvml.NVMLError_LibraryNotFound:
        sys.exit(ABSENT)
    except pynvml.NVMLError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(int(sys.argv[1]))
