"""The probe for everyone gives way to one for each process, and back, under running launches."""

from otel_cuda.agent import startup
from otel_cuda.bpf import abi, links
from otel_cuda.bpf.libraries import ProbedFiles
from otel_cuda.bpf.placement import LAUNCH_ENTRIES, LAUNCH_RETURNS, User
from otel_cuda.bpf.readings import Readings
from otel_cuda.bpf.scope import Scope
from otel_cuda.config.settings import Settings
from otel_cuda.libraries.cuda import DRIVER

LAUNCHES = (LAUNCH_ENTRIES, LAUNCH_RETURNS)
ONLY_LAUNCHES = ("wait", "copy", "memory", "capture", "capture_join", "names", "context")


def test_no_launch_of_a_neighbour_is_lost_or_counted_twice(launcher, node, multi_links):
    neighbour, restrained = launcher(), launcher()
    settings = Settings(multi_links=multi_links, disabled_probes=ONLY_LAUNCHES)
    programs = startup.load_programs(settings, whole_node=False, root_ratio=0, child_ratio=0)
    Scope(programs, whole_node=False).select_pids([neighbour.pid, restrained.pid])
    libraries = ProbedFiles(programs)
    try:
        with node.library.open("rb") as file:
            driver = libraries.ensure(file, str(node.library), DRIVER, named=True)
        libraries.placement.set_users(driver, {neighbour.pid: User(1), restrained.pid: User(1)})
        neighbour.launch_every(0)
        for _ in range(8 if programs.multi_links else 1):
            libraries.placement.leave_out(restrained.pid, LAUNCHES, among=LAUNCHES)
            assert (neighbour.is_trapped(), restrained.is_trapped()) == (True, False)
            libraries.placement.leave_out(restrained.pid, (), among=LAUNCHES)
            assert (neighbour.is_trapped(), restrained.is_trapped()) == (True, True)
        neighbour.finish()
    finally:
        libraries.release(list(libraries))
        links.detach([programs.tracepoints])

    reading = Readings(programs.maps).read()
    counted = sum(count.events for _, count in reading.kernel_counts)
    timed = sum(n.events for key, n in reading.counts if key.metric == abi.Metric.LAUNCH_DURATION)
    (tally,) = node.tallies()
    assert counted == timed == tally.kernel_launches > 0
