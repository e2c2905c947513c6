import os
import signal

import pytest

from otel_cuda.sim.demo.receiver import Receiver
from otel_cuda.sim.node import SimulatedNode
from tests.attribution.containers import Cgroups
from tests.harness.agent import DEFAULTS, Agent
from tests.harness.obi import obi_map
from tests.harness.processes import PidNamespace, Started
from tests.harness.skips import lacking
from tools import run_tests

_FOLDERS_THAT_SHARE_SERVERS = ("attribution", "cluster")


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every program that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _group_of(item):
    """Tests of one group take turns on one worker."""
    # The kernel removes perf uprobes one at a time, and adds none meanwhile.
    if "perf-uprobes" in item.name:
        return "perf-uprobes"
    folder = item.path.parent.name
    return folder if folder in _FOLDERS_THAT_SHARE_SERVERS else f"{folder}.{item.path.stem}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # Guests run without the plugin.
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))


@pytest.fixture(scope="session")
def probes():
    """Skips where eBPF is not to be had, or fails if REQUIRE_PROBES is set."""
    if os.environ.get("TEST_IN_GUEST"):
        return
    if reason := run_tests.why_no_probes():
        lacking(reason)


@pytest.fixture
def start():
    with Started() as started:
        yield started


@pytest.fixture
def node(tmp_path):
    return SimulatedNode(tmp_path / "node", devices=2)


@pytest.fixture
def receiver():
    with Receiver() as serving:
        yield serving


@pytest.fixture
def telemetry(receiver):
    return receiver.telemetry


@pytest.fixture
def run_agent(probes, start, receiver):
    """Starts `otel-cuda run ARGUMENTS`, exporting to `receiver`."""

    def run(*arguments, env=None, inside=None):
        is_limited = {"--", "--pid", "--cgroup"} & set(map(str, arguments))
        assert inside or is_limited, "a node-wide agent belongs in a PID namespace of its own"
        prefix = inside.prefix if inside else ()
        return Agent(start, arguments, receiver.environment | (env or {}), prefix)

    return run


@pytest.fixture
def trace(run_agent, node):
    """Runs a command to its end on the simulated driver, under the agent. Returns its output."""

    def run(command, *flags, env=None):
        agent = run_agent(*flags, "--", *command, env=node.environment | (env or {}))
        output = agent.finish()
        assert agent.messages == []
        return output

    return run


@pytest.fixture
def private():
    """A socket name under which only this test's agents serve."""
    return DEFAULTS | {"OTEL_CUDA_TOP_SOCKET": f"otel-cuda-test-{os.urandom(8).hex()}"}


@pytest.fixture
def namespace(probes, start):
    return PidNamespace(start)


@pytest.fixture
def cgroups(probes):
    made = Cgroups(2, 1)
    yield made
    made.remove()


@pytest.fixture
def obi(probes, tmp_path_factory):
    with obi_map(tmp_path_factory.mktemp("bpf")) as pinned:
        yield pinned


if os.environ.get("TEST_ONE_AGENT"):
    from tests.kernels.one_agent import *  # noqa: F403
