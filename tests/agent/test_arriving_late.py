"""Processes that are stuck or idle before the agent starts, and so never call it to notice."""

import json
import os
import subprocess
import time

import pytest

from tests.harness.agent import DEFAULTS, OTEL_CUDA
from tests.harness.processes import environment, wait_until
from tests.harness.programs import resume, script, wait_for_pause
from tests.harness.waits import HANG_SOON, first_finding

GIB = 1 << 30
NVML = {"OTEL_CUDA_NVML": "true"}
HOLDS = f"gpu = Gpu(1); memory = gpu.allocate({3 * GIB}); kernel = gpu.kernel('step')\n"
STUCK = HOLDS + "gpu.work(kernel, 3600); print('paused', flush=True)\n"
WAITS = {
    "sleeping": ("cuStreamSynchronize", "gpu.synchronize()"),
    "spinning": ("cuCtxSynchronize", "gpu.check('cuCtxSetFlags', 1); gpu.call('cuCtxSynchronize')"),
    "launching": ("cuLaunchKernel", "while True: gpu.launch(kernel)"),
    "freeing": ("cuMemFree", "gpu.free(memory)"),
}


@pytest.fixture
def earlier(start, node):
    def run(job):
        process = start(script(job), node.environment)
        wait_for_pause(process)
        return process

    return run


@pytest.mark.parametrize(("function", "wait"), WAITS.values(), ids=WAITS)
def test_one_that_is_stuck_hangs(function, wait, earlier, run_agent, node, telemetry):
    job = earlier(STUCK + wait)
    run_agent("--pid", job.pid, env=node.environment | NVML | HANG_SOON)
    finding = first_finding(telemetry)
    assert (finding["finding.type"], finding["cuda.function"]) == ("gpu_hang", function)
    assert (finding["thread.id"], finding["hw.id"]) == (job.pid, node.uuids[1])
    assert telemetry.history("gpu.cuda.backpressure")[-1].value == pytest.approx(1)


def test_its_stack_alone_shows_it_where_there_is_no_nvml(earlier, run_agent, telemetry):
    run_agent("--pid", earlier(STUCK + "gpu.synchronize()").pid, env=HANG_SOON)
    assert first_finding(telemetry)["finding.type"] == "gpu_hang"


def test_a_stuck_thread_is_found_beside_one_that_works(earlier, run_agent, node, telemetry):
    job = """
def work():
    other = Gpu(0)
    while True:
        other.synchronize()
        time.sleep(0.01)
threading.Thread(target=work).start()
gpu.synchronize()
"""
    job = earlier(STUCK + job)
    run_agent("--pid", job.pid, env=node.environment | NVML | HANG_SOON)
    finding = first_finding(telemetry)
    assert (finding["finding.type"], finding["thread.id"]) == ("gpu_hang", job.pid)


@pytest.mark.matrix
def test_the_hang_ends_with_its_wait(earlier, run_agent, node, telemetry):
    job = earlier(
        HOLDS + "gpu.work(kernel, 14); print('paused', flush=True); gpu.synchronize(); input()"
    )
    run_agent("--pid", job.pid, env=node.environment | NVML | {"OTEL_CUDA_HANG_AFTER": "1s"})
    wait_until(lambda: len(telemetry.events) == 2, "the hang to resolve")
    assert [event.attributes["finding.state"] for event in telemetry.events] == [
        "opened",
        "resolved",
    ]


def test_one_that_is_idle_is_so_with_nvmls_figure(earlier, run_agent, node, telemetry):
    job = earlier(HOLDS + "gpu.synchronize(); pause()")
    run_agent("--pid", job.pid, env=node.environment | NVML | HANG_SOON)
    finding = first_finding(telemetry)
    assert (finding["finding.type"], finding["hw.id"]) == ("idle_gpu", node.uuids[1])
    assert finding["finding.memory.bytes"] == 3 * GIB
    assert telemetry.total("gpu.cuda.backpressure.time") == 0


def test_one_that_only_loaded_the_driver_is_not_listed(earlier, run_agent, node, telemetry):
    job = earlier("ctypes.CDLL('libcuda.so.1').cuInit(0); pause()")
    run_agent("--pid", job.pid, env=node.environment | NVML)
    wait_until(lambda: len(telemetry.history("otel_cuda.workloads")) > 10, "some readings")
    assert telemetry.history("gpu.cuda.demand") == []


def test_one_that_wakes_stays_one_workload_and_its_memory_adds_up(
    earlier, run_agent, node, telemetry
):
    wakes = f"gpu.create('cuCtxGetDevice'); gpu.allocate({GIB})"
    job = earlier(HOLDS + f"pause(); {wakes}; pause()")
    run_agent("--pid", job.pid, env=node.environment | NVML)
    wait_until(lambda: telemetry.history("gpu.cuda.memory.preexisting"), "its listing")
    resume(job)
    wait_until(lambda: telemetry.total("gpu.cuda.memory.usage") == GIB, "its allocation")
    assert telemetry.history("gpu.cuda.memory.preexisting")[-1].value == 3 * GIB
    points = telemetry.history("gpu.cuda.demand")
    assert len({(p.resource["service.instance.id"], p.attributes["hw.id"]) for p in points}) == 1


def test_with_default_settings_it_is_listed_within_ten_seconds(earlier, run_agent, node):
    job = earlier(HOLDS + "pause()")
    settings = NVML | {"OTEL_CUDA_TOP_SOCKET": f"otel-cuda-test-{os.urandom(8).hex()}"}
    run_agent(
        "--pid", job.pid, env=node.environment | settings | {"OTEL_METRIC_EXPORT_INTERVAL": "60000"}
    ).ready()
    ready = time.time()

    def listing():
        shown = top(settings, "--json")
        return shown if json.loads(shown)["rows"] else None

    listed = json.loads(wait_until(listing, "its row"))
    assert listed["time"] - ready < 10
    assert "3.0 GiB allocated" in top(settings)


def test_without_nvml_its_memory_is_unknown_and_not_zero(earlier, node):
    job = earlier(
        HOLDS + "print('paused', flush=True)\nwhile True: gpu.work(kernel, 0.01); gpu.synchronize()"
    )
    shown = top({}, "--pid", job.pid)
    assert "memory held is unknown" in shown
    assert "allocated" not in shown


def top(settings, *arguments):
    command = [OTEL_CUDA, "top", "--once", *map(str, arguments)]
    variables = environment(DEFAULTS, settings, {"COLUMNS": 200})
    return subprocess.check_output(command, env=variables, text=True)
