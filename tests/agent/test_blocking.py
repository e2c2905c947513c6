"""Launches and frees, which are waits when they block."""

import os
import signal

import pytest

from tests.harness.processes import PATIENCE
from tests.harness.programs import compiled, resume, script, wait_for_pause
from tests.harness.waits import (
    HANG_SOON,
    IN_A_TRACE,
    SPAN_ID,
    back_pressure_during,
    first_finding,
    of_kind,
)

FILL_THE_QUEUE = """
gpu = Gpu()
kernel, stream = gpu.kernel("step"), gpu.stream()
gpu.work(kernel, {seconds}, stream)
for _ in range(1023):
    gpu.launch(kernel, stream=stream)
"""
GRAPH = """
gpu.check("cuStreamBeginCapture_v2", stream, 0)
gpu.work(kernel, 0.001, stream)
graph = ctypes.c_uint64()
gpu.check("cuStreamEndCapture", stream, ctypes.byref(graph))
executable = gpu.create("cuGraphInstantiateWithFlags", graph, 0)
"""
LAUNCHES = {
    "cuLaunchKernel": "gpu.launch(kernel, stream=stream)",
    "cuGraphLaunch": GRAPH + 'gpu.check("cuGraphLaunch", executable, stream)',
}


@pytest.mark.parametrize("function", LAUNCHES)
def test_a_launch_into_a_full_queue_is_a_wait(function, trace, telemetry, node):
    job = FILL_THE_QUEUE.format(seconds=0.6) + LAUNCHES[function]
    stream = trace(script(job + "\ngpu.synchronize(stream); print(hex(stream))"), env=IN_A_TRACE)

    span = of_kind(telemetry, "launch")[-1]
    assert (span.name, span.parent_id) == (function, SPAN_ID)
    assert 0.3 < span.duration_ns / 1e9 < 0.7
    assert span.attributes["cuda.stream.id"] == stream.strip()
    assert span.attributes["cuda.pending.launches"] == 1024
    assert span.attributes["hw.id"] == node.uuids[0]
    assert of_kind(telemetry, "stream")[0].attributes["cuda.pending.launches"] == 1025
    waited = sum(span.duration_ns for span in telemetry.spans) / 1e9
    assert telemetry.total("gpu.cuda.backpressure.time") == pytest.approx(waited, abs=0.005)
    assert telemetry.total("gpu.cuda.sync.blocked.time") == pytest.approx(waited, abs=0.005)


@pytest.mark.parametrize("kernel_seconds", [0.00008, 0.001])
def test_a_trainer_that_never_synchronizes_feels_back_pressure(kernel_seconds, trace, telemetry):
    # The spinning context wakes on time, as a real one does, so short kernels give short stalls.
    job = f"""
        gpu = Gpu()
        gpu.check("cuCtxSetFlags", 1)
        kernel, began = gpu.kernel("step"), time.monotonic()
        while time.monotonic() < began + 2:
            gpu.work(kernel, {kernel_seconds})
    """
    trace(script(job))
    assert 0.3 < back_pressure_during(telemetry, 2) <= 1


def test_a_process_that_is_stuck_in_a_launch_hangs_and_is_not_idle(run_agent, node, telemetry):
    job = script(FILL_THE_QUEUE.format(seconds=3600) + LAUNCHES["cuLaunchKernel"])
    run_agent("--", *job, env=node.environment | HANG_SOON)
    finding = first_finding(telemetry)
    assert (finding["finding.type"], finding["cuda.function"]) == ("gpu_hang", "cuLaunchKernel")
    assert finding["cuda.kernel.name"] == "step"
    assert telemetry.history("gpu.cuda.backpressure")[-1].value == pytest.approx(1, abs=0.01)


def test_a_launch_that_is_only_kept_from_the_cpu_is_no_wait(run_agent, start, node, telemetry):
    pin = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    job = """
gpu = Gpu()
kernel, began = gpu.kernel("step"), time.monotonic()
pause()
while time.monotonic() < began + 3:
    gpu.launch(kernel)
"""
    agent = run_agent("--", *script(pin + job), env=node.environment)
    wait_for_pause(agent.process)
    rivals = [start(script(pin + "while True: pass")) for _ in range(2)]
    resume(agent.process)
    agent.finish()
    for rival in rivals:
        os.kill(rival.pid, signal.SIGKILL)

    assert telemetry.total("gpu.cuda.kernel.launch.duration") > 0.3
    assert back_pressure_during(telemetry, 3) < 0.03


def test_calls_that_let_the_device_finish_are_waits_when_it_has_not(trace, telemetry, node):
    job = """
        other, gpu = Gpu(1), Gpu(0)
        kernel = gpu.kernel("step")
        gpu.free(gpu.allocate(4096))
        for function, handle in [
            ("cuMemFreeHost", gpu.create("cuMemHostAlloc", 4096, 0)),
            ("cuModuleUnload", gpu.create("cuModuleLoadData", b"image")),
            ("cuMemFree_v2", gpu.allocate(4096)),
        ]:
            gpu.work(kernel, 0.2)
            if function == "cuMemFree_v2":
                other.bind()
            gpu.check(function, handle)
    """
    trace(script(job), env=IN_A_TRACE)

    spans = of_kind(telemetry, "memory")
    assert [span.name for span in spans] == ["cuMemFreeHost", "cuModuleUnload", "cuMemFree"]
    assert len(spans) == node.tallies()[0].waits["memory"]
    for span in spans:
        assert (span.parent_id, span.attributes["hw.id"]) == (SPAN_ID, node.uuids[0])
        assert span.attributes["cuda.pending.launches"] == 1
    assert back_pressure_during(telemetry, 0.6) == pytest.approx(1, abs=0.3)


def test_a_wait_is_on_the_gpu_of_its_stream_event_or_context(trace, telemetry, node):
    job = """
        gpu = Gpu(1)
        kernel, stream, event = gpu.kernel("step"), gpu.stream(), gpu.create("cuEventCreate", 0)
        memory, current = gpu.allocate(4096), Gpu(0)
        def after_work(wait):
            gpu.bind()
            gpu.work(kernel, 0.05, stream)
            gpu.check("cuEventRecord", event, stream)
            current.bind()
            wait()
        def poll():
            while gpu.call("cuEventQuery", event): pass
        host = ctypes.create_string_buffer(64)
        after_work(lambda: gpu.synchronize(stream))
        after_work(lambda: gpu.check("cuEventSynchronize", event))
        after_work(lambda: gpu.check("cuCtxSynchronize_v2", gpu.context))
        after_work(lambda: gpu.check("cuMemcpyDtoHAsync_v2", host, memory, 64, stream))
        after_work(poll)
        current.synchronize()
    """
    trace(script(job))

    spans = sorted(telemetry.spans, key=lambda span: span.start_ns)
    assert [span.attributes["hw.id"] for span in spans] == [node.uuids[1]] * 5 + [node.uuids[0]]
    assert telemetry.total("gpu.cuda.backpressure.time", {"hw.id": node.uuids[0]}) < 0.01
    assert telemetry.total("gpu.cuda.backpressure.time", {"hw.id": node.uuids[1]}) > 0.15


def test_every_other_way_to_wait_on_any_kernel(trace, telemetry, tmp_path):
    """With times that an emulated guest keeps too."""
    library = compiled("callbacks", tmp_path, "-shared", "-fPIC")
    seconds = 0.5 * PATIENCE
    job = f"""
callbacks, memory = ctypes.CDLL({str(library)!r}), gpu.allocate(64)
gpu.launch(kernel, stream=stream)
gpu.work(kernel, {seconds}, stream)
gpu.free(memory)
gpu.work(kernel, {seconds}, stream)
while gpu.call("cuStreamQuery", stream): time.sleep(0.001)
gpu.work(kernel, {seconds}, stream)
gpu.check("cuLaunchHostFunc", stream, callbacks.host_function, 0)
callbacks.await_one()
"""
    trace(script(FILL_THE_QUEUE.format(seconds=seconds) + job))
    for kind in ("launch", "memory", "poll", "callback"):
        assert sum(span.duration_ns for span in of_kind(telemetry, kind)) > seconds * 1e9 / 4, kind
