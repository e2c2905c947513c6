"""The ephemeral container's process: `python -m otel_cuda.debug.tracer ID SECONDS [TRACERS]`.

It runs the agent on one container for that long, whoever is watching, and leaves nothing behind in
the process namespace that they share. TRACERS says how many like it share the pod's memory limit,
if there is one.
"""

import contextlib
import ctypes
import functools
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from otel_cuda.debug import membership, room
from otel_cuda.discovery import processes

READY = b"otel-cuda: Ready."
NO_ROOM_STATUS = 75
_ROOM_CHECK_SECONDS = 0.05
_START_SECONDS = 120
_STOP_SECONDS = 15
_PR_SET_CHILD_SUBREAPER = 36


def main(container_id: str, seconds: float, tracers: int = 0) -> int:
    # If the pod's limit is reached between two checks, this makes the kernel likelier to pick us.
    Path("/proc/self/oom_score_adj").write_text("1000")
    # Otherwise the agent's orphans would go to the workload's PID 1, and might stay as zombies.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    pids = membership.processes_of(container_id)
    if not pids:
        print(
            "otel-cuda: The container's processes cannot be seen. It has just ended, or its "
            "runtime cannot share a process namespace with an ephemeral container."
        )
        return 1
    if not tracers:
        return _supervise(_start_agent(pids), seconds, lambda: None)
    cgroups = room.memory_cgroup_of(pids[0]), room.memory_cgroup_of(os.getpid())
    shortage = functools.partial(room.shortage, *cgroups, tracers)
    if reason := shortage():
        return _give_up(reason)
    return _supervise(_start_agent(pids), seconds, shortage)


def _give_up(reason: str) -> int:
    print(f"otel-cuda: {reason}")
    return NO_ROOM_STATUS


def _start_agent(pids: list[int]) -> subprocess.Popen[bytes]:
    # A cgroup also takes in processes that `kubectl exec` starts later.
    cgroup = membership.open_cgroup_of(pids[0])
    scope = [f"--cgroup=/proc/self/fd/{cgroup}"] if cgroup else [f"--pid={pid}" for pid in pids]
    return subprocess.Popen(
        [sys.executable, "-m", "otel_cuda", "run", *scope],
        pass_fds=[cgroup] if cgroup else [],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def _supervise(
    agent: subprocess.Popen[bytes], seconds: float, shortage: Callable[[], str | None]
) -> int:
    def relay(lines: Iterable[bytes]) -> None:
        # One writer of whole lines, or the log would have messages in the middle of records.
        for line in lines:
            if line.rstrip() == READY:
                signal.setitimer(signal.ITIMER_REAL, seconds)
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()

    def stop(*_: object) -> None:
        agent.terminate()
        signal.signal(signal.SIGALRM, lambda *_: agent.kill())
        signal.setitimer(signal.ITIMER_REAL, _STOP_SECONDS)

    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, stop)
    signal.setitimer(signal.ITIMER_REAL, _START_SECONDS)
    relays = [threading.Thread(target=relay, args=[pipe]) for pipe in (agent.stdout, agent.stderr)]
    for thread in relays:
        thread.start()
    reason = None
    while (code := agent.poll()) is None and not (reason := shortage()):
        time.sleep(_ROOM_CHECK_SECONDS)
    # Short of room, the agent gets no time to flush.
    _end_descendants()
    for thread in relays:
        thread.join()
    if code is None:
        return _give_up(str(reason))
    return code if code >= 0 else 128 - code


def _end_descendants() -> None:
    for pid in processes.with_descendants([os.getpid()]) - {os.getpid()}:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], float(sys.argv[2]), *map(int, sys.argv[3:])))
