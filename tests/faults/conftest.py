import contextlib
import os
import signal
from pathlib import Path

import pytest

from tests.harness.processes import wait_until
from tests.harness.programs import compiled, linked_to, wait_for_pause


@pytest.fixture
def node_agent(run_agent, namespace, node):
    """Starts an agent for the whole of the test's PID namespace."""

    def run(*flags, env=None):
        return run_agent("--library", node.library, *flags, env=env, inside=namespace).ready()

    return run


@pytest.fixture
def job(start, namespace, node):
    """Starts a command in that namespace, as the named service."""
    return lambda service, command, env=None: start(
        [*namespace.prefix, *command],
        node.environment | {"OTEL_SERVICE_NAME": service} | (env or {}),
    )


@pytest.fixture
def new_crowd(job, node, tmp_path):
    """Starts tests/programs/crowd.c. Its `add` returns when they have all made their calls."""
    program = compiled("crowd", tmp_path, "-pthread", *linked_to(node.library))

    def start():
        process = job("a crowd of many", [program], {"CUDA_SIM_STATE": ""})

        def add(kind, count):
            print(kind, count, file=process.stdin, flush=True)
            wait_for_pause(process)

        process.add = add
        return process

    return start


@pytest.fixture
def crowd(new_crowd):
    return new_crowd()


@pytest.fixture
def frozen():
    """Within `frozen(agent)` the agent gets no CPU, and reads nothing."""

    @contextlib.contextmanager
    def freeze(agent):
        pid = agent.pid
        os.kill(pid, signal.SIGSTOP)
        try:
            # nsenter stops when its child has, and must have done so before it is continued.
            stat = Path(f"/proc/{agent.process.pid}/stat")
            wait_until(lambda: stat.read_text().split()[2] == "T", "the agent to stop")
            yield
        finally:
            os.kill(pid, signal.SIGCONT)
            agent.process.send_signal(signal.SIGCONT)

    return freeze
