"""A process whose waits and copies alone would pass the ceiling."""

import subprocess
import textwrap

import pytest

from tests.attribution.jobs import spans_of
from tests.harness.processes import wait_until
from tests.harness.programs import has_probe, resume, script, wait_for_pause

WAITS, COPIES = "gpu.cuda.sync.duration", "gpu.cuda.memory.copies"
ESTIMATED = "gpu.cuda.sync.estimated"
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
HURRIES = """
import select, threading
gpu = Gpu()
kernel, memory = gpu.kernel("step"), gpu.allocate(8)
address_of(gpu._driver.cuStreamSynchronize)
def hurry(is_over=lambda: select.select([sys.stdin], [], [], 0)[0]):
    gpu.bind()
    while not is_over():
        gpu.launch(kernel)
        gpu.to_host(memory, 8)
        gpu.synchronize()
"""


@pytest.fixture
def hurried(start, run_agent, node, telemetry):
    """Starts a job, and returns it with its agent once its waits are estimated."""

    def begin(then, *others, env=None):
        own = node.environment | {"TRACEPARENT": f"00-{TRACE_ID}-b7ad6b7169203331-01"}
        body = HURRIES + "pause()\n" + textwrap.dedent(then)
        job = start(script(body), own, stderr=subprocess.DEVNULL)
        job.address = int(job.stdout.readline())
        wait_for_pause(job)
        pids = [word for each in (job, *others) for word in ("--pid", each.pid)]
        env = {"OTEL_CUDA_PARENT_FROM_TRACEPARENT": "true"} | (env or {})
        agent = run_agent("--max-overhead", "2", *pids, env=env).ready()
        resume(job)
        wait_until(lambda: telemetry.total(ESTIMATED), "estimates")
        return job, agent

    return begin


def opened(telemetry):
    states = ((e.attributes["finding.state"], e.attributes) for e in telemetry.events)
    return {found["finding.type"]: found for state, found in states if state == "opened"}


def test_its_totals_are_estimates_its_spans_are_whole_and_its_neighbour_is_exact(
    hurried, start, node, telemetry
):
    calm = """
        import select
        gpu = Gpu()
        pause()
        while not select.select([sys.stdin], [], [], 0.02)[0]:
            gpu.synchronize()
    """
    neighbour = start(script(calm), node.environment)
    wait_for_pause(neighbour)
    job, agent = hurried("hurry(); input(); gpu.check('cuCtxSynchronize'); input()", neighbour)
    resume(neighbour)
    where = {"process.pid": job.pid}
    wait_until(lambda: not has_probe(job.pid, job.address), "the probe to leave")
    wait_until(lambda: len(telemetry.history(ESTIMATED)) > 30, "more estimates", 60)
    resume(job)
    wait_until(lambda: telemetry.count(WAITS, {"cuda.sync.kind": "context"}), "a rare wait")
    wait_until(lambda: telemetry.history("gpu.cuda.launch.coverage", where)[-1].value == 1, "calm")
    job.communicate(), neighbour.communicate(), agent.finish()

    tallies = {tally.pid: tally for tally in node.tallies()}
    streams, calls = where | {"cuda.sync.kind": "stream"}, tallies[job.pid].calls
    # The benchmark shows the accuracy.
    assert telemetry.count(WAITS, streams) == pytest.approx(calls["cuStreamSynchronize"], rel=0.6)
    assert telemetry.count(COPIES) == pytest.approx(calls["cuMemcpyDtoH_v2"], rel=0.6)
    assert 0 < telemetry.total(f"{COPIES}.estimated") < telemetry.count(COPIES)
    assert telemetry.count(WAITS, {"cuda.sync.kind": "context"}) == 1
    spans = spans_of(telemetry, where)
    dropped = telemetry.total("otel_cuda.spans.dropped", where)
    assert len(spans) + dropped == telemetry.count(WAITS, where)
    windowed = [span for span in spans if "cuda.pending.copy.bytes" not in span.attributes]
    assert {"cuStreamSynchronize", "cuMemcpyDtoH"} <= {span.name for span in windowed}
    for span in windowed:
        assert span.trace_id == TRACE_ID and "code.line.number" in span.attributes
        assert "cuda.pending.launches" not in span.attributes
    assert "gpu_hang" not in opened(telemetry)

    beside = {"process.pid": neighbour.pid}
    assert telemetry.count(WAITS, beside) == tallies[neighbour.pid].calls["cuStreamSynchronize"]
    assert not telemetry.history(ESTIMATED, beside)


def test_a_hang_that_begins_between_windows_is_found(hurried, telemetry):
    job, agent = hurried(
        "hurry(); gpu.work(kernel, 1000); gpu.synchronize()", env={"OTEL_CUDA_HANG_AFTER": "2s"}
    )
    wait_until(lambda: not has_probe(job.pid, job.address), "a pause")
    resume(job)
    hang = wait_until(lambda: opened(telemetry).get("gpu_hang"), "the finding", 60)
    agent.stop()
    assert hang["cuda.function"] == "cuStreamSynchronize"


@pytest.mark.matrix
@pytest.mark.parametrize("is_probed", [True, False])
def test_so_is_that_of_one_thread_among_busy_ones(hurried, telemetry, is_probed):
    hangs = """
        threading.Thread(target=hurry, args=[bool], daemon=True).start()
        other = Gpu(1)
        other.work(other.kernel("endless"), 1000)
        input()
        other.synchronize()
    """
    job, agent = hurried(hangs, env={"OTEL_CUDA_HANG_AFTER": "2s"})
    while has_probe(job.pid, job.address) != is_probed:
        assert agent.process.poll() is None
    resume(job)
    wait_until(lambda: opened(telemetry).get("gpu_hang"), "the finding", 200)
    agent.stop()


def test_long_waits_that_outlast_their_windows_are_no_hang(hurried, telemetry):
    alternates = """
        while not select.select([sys.stdin], [], [], 0)[0]:
            until = time.monotonic() + 0.1
            hurry(lambda: time.monotonic() > until)
            gpu.work(kernel, 0.1)
            gpu.synchronize()
        pause(); pause()
    """
    job, agent = hurried(alternates, env={"OTEL_CUDA_HANG_AFTER": "2s"})
    readings = lambda: len(telemetry.history("gpu.cuda.backpressure"))  # noqa: E731
    wait_until(lambda: readings() > 25, "some windows", 60)
    resume(job)
    idle_from = readings()
    wait_until(lambda: readings() > idle_from + 12, "it to be idle")
    agent.stop()
    assert "gpu_hang" not in opened(telemetry)
    assert telemetry.history("gpu.cuda.backpressure")[-1].value == 0


@pytest.mark.parametrize(
    ("last_words", "finding", "function"),
    [
        ("gpu.synchronize(stream=8)", "error_burst", "unknown"),
        ("gpu.allocate(1 << 50)", "out_of_memory", "cuMemAlloc"),
    ],
)
def test_the_error_that_it_dies_of_is_not_missed(hurried, telemetry, last_words, finding, function):
    job, agent = hurried(f"hurry(); {last_words}")
    wait_until(lambda: not has_probe(job.pid, job.address), "a pause")
    job.communicate()
    agent.finish()
    assert finding in opened(telemetry)
    (fatal,) = telemetry.final("gpu.cuda.errors.fatal")
    # A window may have opened meanwhile.
    assert fatal.attributes["cuda.function"] in (function, "cuStreamSynchronize")
    assert telemetry.total("gpu.cuda.errors") == 1
