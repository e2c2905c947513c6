"""Work that is awaited through a host callback, as JAX does it."""

import pytest

from tests.harness.programs import compiled, script
from tests.harness.waits import HANG_SOON, IN_A_TRACE, SPAN_ID, first_finding, of_kind

PRELUDE = """
gpu, callbacks = Gpu(), ctypes.CDLL({library!r})
kernel, stream = gpu.kernel("step"), gpu.stream()
def queue(seconds, data):
    gpu.work(kernel, seconds, stream)
    gpu.check({function!r}, stream, callbacks.{callback}, data, 0)
def step(seconds, data):
    queue(seconds, data)
    callbacks.await_one()
"""
CALLBACKS = {"cuLaunchHostFunc": "host_function", "cuStreamAddCallback": "stream_callback"}


@pytest.fixture
def job(tmp_path):
    library = str(compiled("callbacks", tmp_path, "-shared", "-fPIC"))

    def make(body, function="cuLaunchHostFunc"):
        prelude = PRELUDE.format(library=library, function=function, callback=CALLBACKS[function])
        return script(prelude + body)

    return make


@pytest.mark.parametrize("function", CALLBACKS)
def test_a_callback_is_a_wait_until_it_runs(function, job, trace, telemetry, node):
    body = "step(1, 7)\nfor data in range(10): step(0.03, data); time.sleep(0.01)"
    trace(job(body, function), env=IN_A_TRACE)

    spans = of_kind(telemetry, "callback")
    assert len(spans) == len(telemetry.spans) == node.tallies()[0].waits["callback"] == 11
    assert {(span.name, span.parent_id) for span in spans} == {(function, SPAN_ID)}
    for span in spans:
        assert span.attributes["thread.id"] == span.attributes["process.pid"]
        assert span.attributes["cuda.pending.launches"] == 1
    assert telemetry.total("gpu.cuda.backpressure.time") == pytest.approx(1.3, abs=0.2)


@pytest.mark.parametrize("data", ["number", "0"])
def test_callbacks_in_flight_together_count_once_in_back_pressure(data, job, trace, telemetry):
    body = f"""
step(1, 0)
for number in range(5): queue(0.1, {data})
for number in range(5): callbacks.await_one()
"""
    trace(job(body))
    assert len(of_kind(telemetry, "callback")) == 6
    assert telemetry.total("gpu.cuda.backpressure.time") == pytest.approx(1.5, abs=0.2)


def test_a_callback_that_never_runs_is_a_hang(job, run_agent, node, telemetry):
    run_agent("--", *job("step(1, 0); step(3600, 0)"), env=node.environment | HANG_SOON)
    finding = first_finding(telemetry)
    assert (finding["finding.type"], finding["cuda.function"]) == ("gpu_hang", "cuLaunchHostFunc")
    assert telemetry.history("gpu.cuda.backpressure")[-1].value == pytest.approx(1, abs=0.01)


def test_one_that_ran_before_its_probe_came_is_no_hang(job, trace, telemetry):
    trace(job("step(0, 0); time.sleep(2)"))
    assert telemetry.history("gpu.cuda.sync.oldest.age") == []
    assert telemetry.total("gpu.cuda.backpressure.time") < 0.5
