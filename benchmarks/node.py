"""A node of a benchmark's own: a PID namespace, simulated GPUs, a node-wide agent and a backend."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.backend import Backend
from otel_cuda.sim.node import SimulatedNode
from tools import native

_SELF_CONTAINED = {
    "OTEL_CUDA_HOST_DRIVER": "false",
    "OTEL_CUDA_QUIET": "true",
    "OTEL_CUDA_POD_RESOURCES_SOCKET": "none",
    "OTEL_CUDA_STATE_DIRECTORY": "none",
    "OTEL_CUDA_KUBERNETES": "off",
    "OTEL_CUDA_NVML": "false",
    "OTEL_CUDA_TOP_SOCKET": f"benchmark-{os.getpid()}",
    "no_proxy": "127.0.0.1",
}
# The namespace's first process. When its input closes, all the others end with it.
_INIT = ["unshare", "-pf", "--mount-proc", "--kill-child", "sh", "-c", "echo; read _"]


class Node(contextlib.ExitStack):
    def __init__(self, gpus: int = 1) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.gpus = SimulatedNode(self.folder, gpus)
        self.backend = Backend()
        self._export = self.enter_context(self.backend.serving())
        self._log = self.folder / "agent.log"
        self.job = self.folder / "job"
        native.compile_host(["benchmarks/job.c", self.gpus.library], self.job)
        init = subprocess.Popen(_INIT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.enter_context(init)
        assert init.stdout
        init.stdout.readline()
        self.inside = ["nsenter", "-t", str(_child_of(init.pid)), "-p", "-m"]

    def start(
        self, command: Sequence[str | Path], variables: Mapping[str, str], stderr: int | None = None
    ) -> subprocess.Popen[bytes]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")}
        return subprocess.Popen(
            [*self.inside, *command],
            env={**inherited, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )

    def start_job(self, service: str, steps: int, per_second: int) -> subprocess.Popen[bytes]:
        """See job.c."""
        variables = self.gpus.environment | {"OTEL_SERVICE_NAME": service}
        # Devices that nobody shares keep the simulator's own cost from growing with the jobs.
        del variables["CUDA_SIM_STATE"]
        return self.start([self.job, str(steps), str(per_second)], variables)

    def start_agent(self, export_seconds: int = 5, *, with_nvml: bool = False) -> int:
        """Returns its process id once it is ready."""
        program = Path(sys.executable).with_name("otel-cuda")
        command: list[str | Path] = [program, "run", "--library", self.gpus.library]
        chosen = {"OTEL_METRIC_EXPORT_INTERVAL": str(export_seconds * 1000)}
        chosen |= self.gpus.environment | {"OTEL_CUDA_NVML": "true"} if with_nvml else {}
        with self._log.open("w") as log:
            self._agent = self.start(command, _SELF_CONTAINED | self._export | chosen, log.fileno())
        while "Ready." not in self.agent_log():
            if self._agent.poll() is not None:
                sys.exit(f"The agent did not start:\n{self.agent_log()}")
            time.sleep(0.1)
        return _child_of(self._agent.pid)

    def stop_agent(self) -> None:
        os.kill(_child_of(self._agent.pid), signal.SIGTERM)
        self._agent.communicate()
        if self._agent.returncode or "Traceback" in self.agent_log():
            sys.exit(f"The agent failed:\n{self.agent_log()}")

    def agent_log(self) -> str:
        return self._log.read_text()


def finish(job: subprocess.Popen[bytes]) -> None:
    job.communicate()
    if job.returncode:
        sys.exit(f"{job.args!r} failed.")


def _child_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
