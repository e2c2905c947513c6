"""Errors raised inside NVIDIA's libcudart."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.processes import children_of, wait_until
from tests.harness.programs import compiled, has_probe, linked_to, resume, script, wait_for_pause
from tools import nvidia


def shared_runtime(version, folder):
    return Path(shutil.copy(next(nvidia.runtime(version).rglob(f"libcudart.so.{version}")), folder))


def static_program(version, folder):
    archive = next(nvidia.runtime(version).rglob("libcudart_static.a"))
    return compiled("runtime_errors", folder, archive, "-ldl", "-lrt", "-pthread", "-lstdc++")


@pytest.mark.parametrize("version", [12, 13])
@pytest.mark.parametrize("linking", ["shared", "static"])
def test_each_error_is_counted_once(
    version, linking, real_driver, no_gpu, run_agent, telemetry, tmp_path
):
    if linking == "shared":
        flags = linked_to(shared_runtime(version, tmp_path))
        program = compiled("runtime_errors", tmp_path, *flags)
    else:
        program = static_program(version, tmp_path)
    env = {"LD_LIBRARY_PATH": real_driver(595).parent}
    results = run_agent("--", program, env=env, inside=no_gpu).finish().split()

    assert results == ["cudaErrorNoDevice"] * 9
    errors = {
        (point.attributes["cuda.function"], point.attributes["error.type"]): point.value
        for point in telemetry.final("gpu.cuda.errors")
    }
    # The first cudaMalloc only passes on what the driver said.
    assert errors == {
        ("cuInit", "CUDA_ERROR_NO_DEVICE"): 1,
        ("cudaMalloc", "cudaErrorNoDevice"): 2,
        ("cudaLaunchKernel", "cudaErrorNoDevice"): 5,
        ("cudaDeviceSynchronize", "cudaErrorNoDevice"): 1,
    }
    assert telemetry.total("gpu.cuda.kernel.launch.calls") == 0


def test_a_linked_in_runtime_is_probed_in_its_process_and_not_on_its_file(
    real_driver, no_gpu, run_agent, start, telemetry, tmp_path
):
    program, driver = static_program(13, tmp_path), real_driver(595)
    agent = run_agent(inside=no_gpu).ready()
    job = start([*no_gpu.prefix, program, "pause"], {"LD_LIBRARY_PATH": driver.parent})
    address, (pid,) = int(job.stdout.readline()), children_of(job.pid)
    wait_until(lambda: has_probe(pid, address), "the runtime to be probed")

    # With no driver to load, this one is never found, and would have only the file's probes.
    unseen = start([*no_gpu.prefix, program, "pause"])
    address = int(unseen.stdout.readline())
    assert not has_probe(children_of(unseen.pid)[0], address)
    job.communicate("\n")
    agent.stop()
    assert telemetry.total("gpu.cuda.errors", {"cuda.function": "cudaMalloc"}) == 3


def test_a_stripped_runtime_shows_only_the_drivers_errors(
    real_driver, no_gpu, run_agent, telemetry, tmp_path
):
    program = static_program(13, tmp_path)
    subprocess.run(["strip", program], check=True)
    agent = run_agent(
        "--", program, env={"LD_LIBRARY_PATH": real_driver(595).parent}, inside=no_gpu
    )

    assert agent.finish().split() == ["cudaErrorNoDevice"] * 9
    assert agent.messages == []
    assert telemetry.total_by("gpu.cuda.errors", "cuda.function") == {"cuInit": 1}


def test_only_an_unhealthy_process_has_a_second_probe_on_launches(
    run_agent, start, node, telemetry, tmp_path
):
    runtime = shared_runtime(13, tmp_path)
    job = script(f"""
        runtime = ctypes.CDLL({str(runtime)!r})
        address_of(runtime.cudaLaunchKernel)
        address_of(runtime.cudaDeviceSynchronize)
        gpu = Gpu()
        pause()
        gpu.launch(gpu.kernel("works"))
        pause()
        assert runtime.cudaGetErrorString(runtime.cudaDeviceSynchronize())
        pause()
    """)
    healthy, idle = start(job, node.environment), start(job, node.environment)
    addresses = {each: [int(each.stdout.readline()) for _ in range(2)] for each in (healthy, idle)}
    wait_for_pause(healthy)
    wait_for_pause(idle)

    def probed(process):
        return [has_probe(process.pid, address) for address in addresses[process]]

    agent = run_agent("--pid", healthy.pid, "--pid", idle.pid).ready()
    wait_until(lambda: all(probed(healthy) + probed(idle)), "the runtime to be probed")
    resume(healthy)
    wait_for_pause(healthy)
    wait_until(lambda: not any(probed(healthy)), "the healthy process to lose its second probes")
    assert all(probed(idle))

    # The runtime refuses the simulated driver, which is an error of its own.
    resume(healthy)
    wait_for_pause(healthy)
    wait_until(lambda: all(probed(healthy)), "the probes to return after a runtime error")
    agent.stop()
    assert telemetry.total_by("gpu.cuda.errors", "cuda.function") == {"unknown": 1}
