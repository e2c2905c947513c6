"""A real framework that runs on the simulated driver until it is stopped."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import urllib3

from frameworks import environments, runs
from otel_cuda.host.processes import with_descendants
from otel_cuda.sim.node import SimulatedNode

SERVICE = "framework"
TORCHRUN = "-m torch.distributed.run --master-addr 127.0.0.1 --nproc-per-node gpu"
_WARM_UP_STEPS = 10


class Step(NamedTuple):
    end: float
    yardstick: float


class FrameworkJob(contextlib.AbstractContextManager["FrameworkJob"]):
    """At the end of each step it adds a line to the file that STEPS names: the time, and that of a
    yardstick or 0. A shared machine's speed drifts, and a yardstick is fixed work that uses no GPU.
    It is timed in CPU time, or it would cancel out what an agent takes of the job's CPU."""

    def __init__(
        self, workload: runs.Workload, node: SimulatedNode, folder: Path, prefix: Sequence[str] = ()
    ) -> None:
        self._steps = folder / "steps"
        self._steps.write_text("")
        environment = environments.installed(workload.environment)
        words = workload.arguments.partition(" --otlp")[0].replace("PORT", "8000").split()
        words += ["--scheduler-cls=vllm_steps.Scheduler"] * (workload.environment == "vllm")
        own = runs.variables_of(environment.python, folder) | environment.variables(node)
        own |= {"STEPS": str(self._steps), "OMP_NUM_THREADS": "1", "OTEL_SERVICE_NAME": SERVICE}
        self.process = subprocess.Popen(
            [*prefix, "env", f"--chdir={runs.SCRIPTS}", environment.python, *words],
            env=own | dict(workload.variables),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        if workload.requests:
            threading.Thread(target=self._ask, daemon=True).start()

    def warm_up(self) -> None:
        while self._steps.read_text().count("\n") < _WARM_UP_STEPS:
            if self.process.poll() is not None:
                sys.exit(f"{self.process.args!r} ended with status {self.process.returncode}.")
            time.sleep(0.5)

    def steps(self, seconds: float) -> list[Step]:
        """Those of the coming seconds."""
        with self._steps.open() as steps:
            steps.seek(0, os.SEEK_END)
            time.sleep(seconds)
            return [Step(*map(float, line.split())) for line in steps.readlines()[1:-1]]

    def _ask(self) -> None:
        body = {"prompt": [[5] * 16] * 8, "max_tokens": runs.TOKENS, "ignore_eos": True}
        while self.process.poll() is None:
            try:
                urllib3.request("POST", "http://127.0.0.1:8000/v1/completions", json=body)
            except urllib3.exceptions.HTTPError:
                time.sleep(1)

    def __exit__(self, *_: object) -> None:
        # torchrun gives each rank a session of its own, and nsenter passes on no signal.
        family = []
        for pid in with_descendants([self.process.pid]):
            with contextlib.suppress(ProcessLookupError):
                family.append(os.pidfd_open(pid))
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        for descriptor in family:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(descriptor, signal.SIGKILL)
            os.close(descriptor)
        self.process.wait()
