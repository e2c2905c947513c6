"""The probe for everyone gives way to one for each process, and back, under running launches."""

import contextlib

import pytest

from otel_cuda.agent import startup
from otel_cuda.bpf import abi, links
from otel_cuda.bpf.libraries import ProbedFiles
from otel_cuda.bpf.placement import LAUNCH_ENTRIES, LAUNCH_RETURNS, User
from otel_cuda.bpf.readings import Readings
from otel_cuda.bpf.scope import Scope
from otel_cuda.config.settings import Settings
from otel_cuda.host.clock import probe_clock_ns
from otel_cuda.host.processes import start_ticks
from otel_cuda.libraries.cuda import DRIVER

LAUNCHES = (LAUNCH_ENTRIES, LAUNCH_RETURNS)
ONLY_LAUNCHES = ("wait", "copy", "memory", "capture", "capture_join", "names", "context")


@pytest.fixture
def probe(probes, node):
    """Probes the driver, of which these processes are users already."""
    with contextlib.ExitStack() as stack:

        def begin(pids, **settings):
            chosen = Settings(disabled_probes=ONLY_LAUNCHES, **settings)
            programs = startup.load_programs(chosen, whole_node=False, root_ratio=0, child_ratio=0)
            stack.callback(links.detach, [programs.tracepoints])
            Scope(programs, whole_node=False).select_pids(pids)
            libraries = ProbedFiles(programs)
            with node.library.open("rb") as file:
                driver = libraries.ensure(file, str(node.library), DRIVER, named=True, users=pids)
            stack.callback(libraries.release, [driver])
            return programs, libraries.placement, driver

        yield begin


def test_no_launch_of_a_neighbour_is_lost_or_counted_twice(launcher, probe, node, multi_links):
    neighbour, restrained = launcher(), launcher()
    programs, placement, _ = probe([neighbour.pid, restrained.pid], multi_links=multi_links)
    neighbour.launch_every(0)
    for _ in range(8 if programs.multi_links else 1):
        placement.leave_out(restrained.pid, LAUNCHES, among=LAUNCHES)
        assert (neighbour.is_trapped(), restrained.is_trapped()) == (True, False)
        placement.leave_out(restrained.pid, (), among=LAUNCHES)
        assert (neighbour.is_trapped(), restrained.is_trapped()) == (True, True)
    neighbour.finish()

    reading = Readings(programs.maps).read()
    counted = sum(count.events for _, count in reading.kernel_counts)
    timed = sum(n.events for key, n in reading.counts if key.metric == abi.Metric.LAUNCH_DURATION)
    (tally,) = node.tallies()
    assert counted == tally.kernel_launches > 0
    # Since Linux 6.13, a perf uprobe sees only the returns of calls whose entry it saw. One call
    # may span each of the two changes.
    assert 0 <= counted - timed <= (0 if programs.multi_links else 2)


def test_only_a_newcomer_counts_as_unprobed_until_it_is_noticed(launcher, probe):
    neighbour, restrained, newcomer = launcher(), launcher(), launcher()
    _, placement, driver = probe([neighbour.pid, restrained.pid])
    placement.leave_out(restrained.pid, LAUNCHES, among=LAUNCHES)
    pids, before_ns = (neighbour.pid, restrained.pid, newcomer.pid), probe_clock_ns()
    placement.set_users(driver, {pid: User(start_ticks(pid)) for pid in pids})
    assert placement.probed_since_ns(neighbour.pid) == 0
    assert placement.probed_since_ns(newcomer.pid) > before_ns
