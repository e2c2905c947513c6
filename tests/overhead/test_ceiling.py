import pytest

from tests.attribution.jobs import spans_of
from tests.harness.processes import wait_until
from tests.harness.programs import compiled, has_probe, linked_to, resume, script, wait_for_pause

CALLS, ESTIMATED = "gpu.cuda.kernel.launch.calls", "gpu.cuda.launch.estimated"
COVERAGE, DURATION = "gpu.cuda.launch.coverage", "gpu.cuda.kernel.launch.duration"
# Among so many launches, one that an interrupt holds up can pass for a wait too.
SYNCHRONIZED = {"cuda.sync.kind": "stream"}
QUIET_JOB = """
    import select
    gpu = Gpu()
    pause()
    kernel = gpu.kernel("quiet")
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        gpu.launch(kernel)
        gpu.synchronize()
"""


def latest_coverage(telemetry, where):
    points = telemetry.history(COVERAGE, where)
    return points and (points[-1].value, points[-1].attributes["cuda.launch.detail"])


def sampled_points(telemetry, where):
    return [point for point in telemetry.history(COVERAGE, where) if point.value < 1]


def tally_of(node, pid):
    return next(tally for tally in node.tallies() if tally.pid == pid)


def test_a_fast_launcher_is_sampled_and_its_neighbour_stays_exact(
    launcher, start, run_agent, node, telemetry, multi_links
):
    fast, quiet = launcher(), start(script(QUIET_JOB), node.environment)
    wait_for_pause(quiet)
    agent = run_agent(
        *("--max-overhead", "1", "--pid", fast.pid, "--pid", quiet.pid),
        env={"OTEL_CUDA_MULTI_LINKS": multi_links},
    ).ready()
    resume(quiet)
    fast.launch_every(10)

    wait_until(lambda: not fast.is_trapped(), "the probe to leave")
    wait_until(lambda: len(sampled_points(telemetry, fast.where)) > 20, "estimates", 60)
    fast.rest()
    wait_until(lambda: latest_coverage(telemetry, fast.where) == (1, "full"), "its return", 90)
    assert fast.is_trapped()
    fast.finish()
    quiet.communicate()
    agent.finish()

    (message,) = agent.messages
    assert f"Process {fast.pid} (launch_bound) launches" in message
    assert {p.attributes["cuda.launch.detail"] for p in sampled_points(telemetry, fast.where)} == {
        "counts"
    }
    tally, launches = tally_of(node, fast.pid), telemetry.total(CALLS, fast.where)
    assert 0 < launches - telemetry.total(ESTIMATED, fast.where) < tally.kernel_launches
    # The benchmark shows the accuracy. Between perf uprobes' windows, seconds pass unseen.
    if multi_links:
        assert launches == pytest.approx(tally.kernel_launches, rel=0.5)
    assert telemetry.total("gpu.cuda.kernel.grid.size", fast.where) == 3 * launches
    assert telemetry.total("gpu.cuda.kernel.block.size", fast.where) == 8 * launches
    assert telemetry.total("gpu.cuda.kernel.launches", fast.where) == launches

    waits = tally.calls["cuStreamSynchronize"]
    assert telemetry.count("gpu.cuda.sync.duration", fast.where | SYNCHRONIZED) == waits
    spans = spans_of(telemetry, fast.where | SYNCHRONIZED)
    assert len(spans) == waits
    described = {
        (span.attributes.get("cuda.pending.launches"), "cuda.kernel.name" in span.attributes)
        for span in spans
    }
    assert described == {(1000, True), (None, False)}

    neighbour = {"process.pid": quiet.pid}
    exact = tally_of(node, quiet.pid).kernel_launches
    assert telemetry.total(CALLS, neighbour) == telemetry.count(DURATION, neighbour) == exact
    assert not telemetry.history(ESTIMATED, neighbour)
    assert not sampled_points(telemetry, neighbour)


def test_a_process_that_starts_beside_a_sampled_one_gets_probes_of_its_own(
    run_agent, node, telemetry, tmp_path
):
    fast = compiled("launch_bound", tmp_path, *linked_to(node.library))
    late = script("""
        gpu = Gpu()
        kernel = gpu.kernel("late")
        print(os.getpid(), flush=True)
        address_of(gpu._driver.cuLaunchKernel)
        pause()
        for _ in range(100):
            gpu.launch(kernel)
    """)
    parent = script(f"""
        import subprocess
        fast = subprocess.Popen({str(fast)!r}, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        fast.stdin.write(b"10\\n")
        fast.stdin.flush()
        pause()
        subprocess.run({late!r}, check=True)
        fast.communicate()
    """)
    flags = ("--max-overhead", "0.5", "--library", node.library)
    agent = run_agent(*flags, "--", *parent, env=node.environment)
    wait_for_pause(agent.process)
    wait_until(lambda: sampled_points(telemetry, {}), "sampling")
    resume(agent.process)
    pid, address = (int(agent.process.stdout.readline()) for _ in range(2))
    wait_until(lambda: has_probe(pid, address), "its probe")
    wait_for_pause(agent.process)
    resume(agent.process)
    agent.finish()

    where = {"process.pid": pid}
    assert telemetry.total(CALLS, where) == telemetry.count(DURATION, where) == 100


def test_the_timing_of_the_probes_leaves_nothing_in_the_telemetry(trace, telemetry):
    trace(script("gpu = Gpu(); gpu.launch(gpu.kernel('only'))"), "--max-overhead", "2")

    assert telemetry.total_by(CALLS, "process.executable.name").total() == 1
    assert {point.value for point in telemetry.history(COVERAGE)} == {1}


def test_a_burst_is_restrained_before_the_next_reading_is_due(launcher, run_agent, node, telemetry):
    fast = launcher()
    agent = run_agent(
        *("--max-overhead", "0.1", "--pid", fast.pid), env={"OTEL_METRIC_EXPORT_INTERVAL": "5000"}
    ).ready()
    wait_until(lambda: telemetry.points, "a first reading")
    exported = {point.data.time_unix_nano for point in telemetry.points}
    fast.launch_every(0)
    agent.wait_for("launches")
    assert {point.data.time_unix_nano for point in telemetry.points} == exported
    wait_until(lambda: not fast.is_trapped(), "the probe to leave")
    fast.finish()
    agent.finish()

    # What the early reading took is reported too.
    (tally,) = node.tallies()
    waits = telemetry.count("gpu.cuda.sync.duration", SYNCHRONIZED)
    assert waits == tally.calls["cuStreamSynchronize"]


def test_a_sampled_process_that_captures_graphs_is_seen_whole(run_agent, node, telemetry):
    job = script("""
        import select
        gpu = Gpu()
        stream, kernel = gpu.stream(), gpu.kernel("eager")
        while not select.select([sys.stdin], [], [], 0)[0]:
            gpu.launch(kernel)
        for name in "first", "later":
            gpu.check("cuStreamBeginCapture_v2", stream, 0)
            for _ in range(20):
                gpu.launch(gpu.kernel(name), stream=stream)
                time.sleep(0.05)
            graph = ctypes.c_uint64()
            gpu.check("cuStreamEndCapture", stream, ctypes.byref(graph))
            time.sleep(1)
        executable = gpu.create("cuGraphInstantiateWithFlags", graph.value, 0)
        gpu.check("cuGraphLaunch", executable, stream)
    """)
    agent = run_agent("--max-overhead", "0.5", "--", *job, env=node.environment)
    wait_until(lambda: sampled_points(telemetry, {}), "sampling")
    resume(agent.process)
    agent.finish()
    assert telemetry.total("gpu.cuda.graph.kernels") == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize(
    "settings", [{}, {"OTEL_CUDA_RETURN_PROBES": "false"}], ids=["usual", "no-return-probes"]
)
def test_a_whole_node_has_a_ceiling_by_default(
    settings, run_agent, namespace, start, node, telemetry, tmp_path
):
    env = settings | {"OTEL_CUDA_MAX_OVERHEAD": ""}
    agent = run_agent("--library", node.library, env=env, inside=namespace).ready()
    program = compiled("launch_bound", tmp_path, *linked_to(node.library))
    print(0, file=start([*namespace.prefix, program], node.environment).stdin, flush=True)
    wait_until(lambda: sampled_points(telemetry, {}), "sampling")
    agent.stop()


def test_a_process_that_the_user_names_has_none(launcher, run_agent, node, telemetry):
    fast = launcher()
    agent = run_agent("--pid", fast.pid, env={"OTEL_CUDA_MAX_OVERHEAD": ""}).ready()
    fast.launch_every(0)
    wait_until(lambda: telemetry.total(CALLS) > 300_000, "many launches")
    fast.finish()
    agent.finish()
    assert telemetry.total(CALLS) == tally_of(node, fast.pid).kernel_launches
    assert not sampled_points(telemetry, {})
