"""The processes that a benchmark runs: callers of the driver, and what watches them."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks import usage
from otel_cuda.bpf import libbpf, links
from otel_cuda.bpf.sites import find_sites
from otel_cuda.libraries.cuda import DRIVER
from otel_cuda.libraries.function import Family
from tools import native, nvidia

DRIVER_VERSION = 595
_ATTACH_UPROBE_SESSION = 57
OTEL_CUDA = Path(sys.executable).with_name("otel-cuda")
_AGENT: list[str | Path] = [OTEL_CUDA, "run"]
# These have probes only now and then.
_UNPROBED = (Family.CONTEXT_GETTER,)
_SELF_CONTAINED = {
    "OTEL_CUDA_LOG_LEVEL": "warning",
    "OTEL_CUDA_HOST_DRIVER": "false",
    "OTEL_CUDA_QUIET": "true",
    "OTEL_CUDA_POD_RESOURCES_SOCKET": "none",
    "OTEL_CUDA_STATE_DIRECTORY": "none",
    "OTEL_CUDA_KUBERNETES": "off",
    "OTEL_CUDA_NVML": "false",
    "no_proxy": "127.0.0.1",
}
_IN_A_SPAN = """
import ctypes, sys
from opentelemetry.sdk.trace import TracerProvider
tracer = TracerProvider().get_tracer("benchmark")
with tracer.start_as_current_span("request"), tracer.start_as_current_span("model"):
    ctypes.CDLL(sys.argv[1]).serve(sys.argv[2].encode())
"""
_UNDER_A_LIBRARY = """
import ctypes, sys
source = "def serve(n): serve(n - 1) if n else ctypes.CDLL(sys.argv[1]).serve(sys.argv[2].encode())"
exec(compile(source, "/usr/lib/python3/site-packages/library.py", "exec"))
serve(58)
"""
_LATENCY_HISTOGRAM = """
uprobe:LIBRARY:FUNCTION { @start[tid] = nsecs; }
uretprobe:LIBRARY:FUNCTION /@start[tid]/ {
    @latency["FUNCTION"] = hist(nsecs - @start[tid]);
    delete(@start[tid]);
}
"""
_FREQUENT = ("cuLaunchKernel", "cuLaunchKernelEx", "cuGraphLaunch", "cuEventRecord", "cuEventQuery")
_FREQUENT_WAITS = (
    "cuStreamSynchronize",
    "cuEventSynchronize",
    "cuMemcpyDtoHAsync_v2",
    "cuMemcpyHtoDAsync_v2",
)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


class Caller:
    """A process running benchmarks/caller.c, perhaps under an agent."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def nanoseconds_per_call(
        self, kind: str, calls: int, per_second: int = 0, work_ns: int = 0, threads: int = 1
    ) -> float:
        assert self.process.stdin and self.process.stdout
        print(kind, calls, per_second, work_ns, threads, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def cpu_ns(self) -> int:
        """Of the process itself, with all its threads. Under an agent, that is the agent."""
        return usage.cpu_ns(self.process.pid)

    def finish(self) -> None:
        self.process.communicate()
        if self.process.returncode:
            sys.exit(f"{self.process.args!r} failed.")


def _interrupted(tracer: subprocess.Popen[str]) -> str:
    """bpftrace now and then sleeps through a signal."""
    while True:
        tracer.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return tracer.communicate(timeout=30)[0]


class Rig(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        source, include = "benchmarks/caller.c", "-Iotel_cuda/include"
        native.compile_host([source], self.folder / "plain")
        native.compile_host([source, include, "-DTHREAD_CONTEXT"], self.folder / "publishing")
        native.compile_host([source, "-shared", "-fPIC"], self.folder / "caller.so")
        native.compile_bpf("benchmarks/floor.c", self.folder / "floor.o")
        self.programs: dict[str, list[str | Path]] = {
            "none": [self.folder / "plain"],
            "thread_context": [self.folder / "publishing"],
            "cpython": [sys.executable, "-c", _IN_A_SPAN, self.folder / "caller.so"],
        }
        """Callers, by the source of their spans' parents."""
        deep: list[str | Path] = [
            sys.executable,
            "-c",
            _UNDER_A_LIBRARY,
            self.folder / "caller.so",
        ]
        self._programs = self.programs | {"deep": deep}

    def driver(self) -> Path:
        """A new copy of the real library, which carries nobody else's probes."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        return Path(shutil.copy(nvidia.driver(DRIVER_VERSION), folder))

    def untraced(self, driver: Path, program: str = "none") -> Caller:
        return self._caller([*self._programs[program], driver], {})

    def traced(self, source: str, variables: Mapping[str, str], *flags: str | Path) -> Caller:
        driver = self.driver()
        agent = [*_AGENT, "--library", driver, *flags]
        return self._caller([*agent, "--", *self._programs[source], driver], variables)

    def on_the_floor(
        self, on_entry: str = "empty", on_return: str | None = "empty", crowd: int = 0
    ) -> Caller:
        """With a `crowd`, so many processes each have probes of their own."""
        driver = self.driver()
        caller = self.untraced(driver)
        pids = (
            [caller.process.pid, *[os.getpid()] * (crowd - 1)] if crowd else [links.EVERY_PROCESS]
        )
        self.enter_context(self.empty_probes(driver, on_entry, on_return, pids))
        return caller

    @contextlib.contextmanager
    def empty_probes(
        self,
        driver: Path,
        on_entry: str = "empty",
        on_return: str | None = "empty",
        pids: Sequence[int] = (links.EVERY_PROCESS,),
    ) -> Iterator[None]:
        """Placed and linked as the agent's are. With no `on_return`, they are uprobe sessions."""
        multi = links.has_multi_links()
        attach_type = links.ATTACH_UPROBE_MULTI if on_return else _ATTACH_UPROBE_SESSION
        programs = libbpf.load(
            (self.folder / "floor.o").read_bytes(),
            uprobe_attach_type=attach_type if multi else 0,
            skipped=(),
            reused={},
        ).programs
        attached = links.Links(multi, attach_type)
        with driver.open("rb") as file:
            sites = [s for s in find_sites(file, DRIVER) if s.function.family not in _UNPROBED]
            entries = [(site.offset, 0) for site in sites]
            returns = [(s.offset, 0) for s in sites if s.function.family is not Family.CAPTURE_JOIN]
            for pid in pids:
                attached.add(programs[on_entry], file, entries, on_return=False, pid=pid)
                if on_return:
                    attached.add(programs[on_return], file, returns, on_return=True, pid=pid)
        try:
            yield
        finally:
            links.detach([attached])

    @contextlib.contextmanager
    def bpftrace(self, driver: Path) -> Iterator[None]:
        each = (
            _LATENCY_HISTOGRAM.replace("FUNCTION", name) for name in _FREQUENT + _FREQUENT_WAITS
        )
        command = ["bpftrace", "-e", "".join(each).replace("LIBRARY", str(driver))]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as tracer:
            try:
                assert tracer.stdout
                tracer.stdout.readline()
                time.sleep(0.5)
                yield
            finally:
                output = _interrupted(tracer)
        if "@latency" not in output:
            sys.exit(f"bpftrace measured nothing:\n{output}")

    def agent_on(
        self, pid: int, variables: Mapping[str, str], *others: int
    ) -> subprocess.Popen[str]:
        """Returns once the agent is ready."""
        loud = {**variables, "OTEL_CUDA_LOG_LEVEL": "info"}
        agent = self.start(
            [*_AGENT, *(f"--pid={each}" for each in (pid, *others))], loud, stderr=subprocess.PIPE
        )
        if not any("Ready." in line for line in agent.stderr or ()):
            sys.exit("The agent did not start.")
        return agent

    def start(
        self, command: Sequence[str | Path], variables: Mapping[str, str], stderr: int | None = None
    ) -> subprocess.Popen[str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")}
        process = subprocess.Popen(
            command,
            env={**inherited, **_SELF_CONTAINED, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        return self.enter_context(process)

    def _caller(self, command: Sequence[str | Path], variables: Mapping[str, str]) -> Caller:
        caller = Caller(self.start(command, variables))
        caller.nanoseconds_per_call("launch", 1)
        return caller
