import os
import signal
import socket
import subprocess
import time
from pathlib import Path

# Software emulation is this much slower.
PATIENCE = float(os.environ.get("TEST_PATIENCE", "1"))


def wait_until(condition, what, seconds=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds * PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def environment(*layers):
    """The tests' own, less anything that would send telemetry elsewhere, with these on top."""
    merged = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "CUDA_", "TRACEPARENT")) and "proxy" not in name.lower()
    }
    for layer in layers:
        merged |= {name: str(value) for name, value in (layer or {}).items()}
    return merged


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def children_of(pid):
    listed = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [int(child) for child in " ".join(listed).split()]


class Started:
    """Processes that a test started, which end with it."""

    def __init__(self):
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.end()

    def __call__(self, command, env=None, **options):
        """Start a command with line-based pipes to its input and output."""
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True} | options
        process = subprocess.Popen(
            list(map(str, command)), env=environment(env), start_new_session=True, **options
        )
        self._processes.append(process)
        return process

    def end(self):
        for process in reversed(self._processes):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            with process:
                pass


class PidNamespace:
    """A node of the test's own: an agent in here sees nothing else on the machine."""

    def __init__(self, start):
        holder = start(
            ["unshare", "-pf", "--mount-proc", "--kill-child", "sh", "-c", "echo; read _"]
        )
        holder.stdout.readline()
        self.prefix = [
            "nsenter",
            "-t",
            children_of(holder.pid)[0],
            "-p",
            "-m",
            f"--wd={Path.cwd()}",
        ]
