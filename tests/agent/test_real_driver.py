"""NVIDIA's own libcuda. With no GPU, every call fails."""

import sys
from collections import Counter

import pytest

from otel_cuda.bpf.sites import find_sites
from otel_cuda.host.elf import Elf
from otel_cuda.libraries.cuda import DRIVER
from otel_cuda.libraries.function import Family
from otel_cuda.libraries.table import functions_of
from tests.harness.programs import compiled, linked_to, script

both_versions = pytest.mark.parametrize("version", [575, 595])


def check_launches(run_agent, telemetry, program, each, env=None):
    run_agent("--", program, 4, each, env=env).finish()

    assert telemetry.total("gpu.cuda.kernel.launch.calls") == 4 * each
    assert telemetry.count("gpu.cuda.kernel.launch.duration") == 4 * each
    assert telemetry.total_by("gpu.cuda.kernel.launches", "cuda.kernel.name") == {
        "unknown": 4 * each
    }
    (grids,) = telemetry.final("gpu.cuda.kernel.grid.size")
    assert (grids.count, grids.value) == (4 * each, (600 + 1200 + 1800 + 2400) * each)
    assert filled(grids) == {1024: each, 4096: 3 * each}
    (blocks,) = telemetry.final("gpu.cuda.kernel.block.size")
    assert (blocks.count, blocks.value) == (4 * each, (32 + 64 + 96 + 128) * each)
    assert filled(blocks) == {32: each, 64: each, 128: 2 * each}
    not_initialized = {"error.type": "CUDA_ERROR_NOT_INITIALIZED"}
    assert telemetry.total("gpu.cuda.errors") == 4 * each
    assert telemetry.total_by("gpu.cuda.errors", "cuda.function", not_initialized) == {
        "cuLaunchKernel": 2 * each,
        "cuLaunchCooperativeKernel": each,
        "cuLaunchKernelEx": each,
    }


def filled(point):
    buckets = zip(point.data.explicit_bounds, point.data.bucket_counts, strict=False)
    return {bound: count for bound, count in buckets if count}


@both_versions
def test_a_million_launches_from_four_threads(version, real_driver, run_agent, telemetry, tmp_path):
    program = compiled("launch_threads", tmp_path, "-pthread", *linked_to(real_driver(version)))
    check_launches(run_agent, telemetry, program, 250_000)


def test_both_kinds_of_link_count_alike(either_link, real_driver, run_agent, telemetry, tmp_path):
    program = compiled("launch_threads", tmp_path, "-pthread", *linked_to(real_driver(595)))
    check_launches(run_agent, telemetry, program, 1000, either_link)


@both_versions
def test_every_function_reports_its_result(version, real_driver, no_gpu, run_agent, telemetry):
    driver = real_driver(version)
    with driver.open("rb") as file:
        found = [site.function for site in find_sites(file, DRIVER)]
    silent = (Family.CAPTURE_JOIN, Family.CONTEXT_GETTER, Family.ERROR_TEXT)
    returning = [f for f in found if f.family not in silent and f.name != "cuInit"]
    calls = f"""
        driver = ctypes.CDLL({str(driver)!r})
        name = ctypes.c_char_p()
        for symbol in {[function.symbol for function in returning] + ["cuInit"]}:
            first = bytes(256) if "3DPeer" in symbol else ctypes.c_uint64(0)
            result = driver[symbol](first, *[ctypes.c_uint64(0)] * 11)
            driver.cuGetErrorName(result, ctypes.byref(name))
            print(symbol.partition("_")[0], name.value.decode())
    """
    output = run_agent("--library", driver, "--", *script(calls), inside=no_gpu).finish()

    # cuGraphAddNode_v3 is in the headers of CUDA 13.5, and newer than either.
    assert len(found) >= len(functions_of(DRIVER)) - (1 if version == 595 else 14)
    assert "cuInit CUDA_ERROR_NO_DEVICE" in output
    assert Counter(output.splitlines()) == {
        f"{point.attributes['cuda.function']} {point.attributes['error.type']}": point.value
        for point in telemetry.final("gpu.cuda.errors")
    }
    assert telemetry.count("gpu.cuda.memory.copies") == 0
    assert telemetry.total("gpu.cuda.memory.allocations") == 0
    assert {"cuStreamSynchronize", "cuMemcpyDtoH"} <= {span.name for span in telemetry.spans}
    for span in telemetry.spans:
        assert span.failed
        assert f"{span.name} {span.attributes['error.type']}" in output


@pytest.mark.parametrize(
    ("version", "position", "opcodes"), [(575, 0, b"\x55\x41\x53"), (595, 10, b"\x74\x0f")]
)
def test_probes_sit_on_emulated_instructions(version, position, opcodes, real_driver):
    with real_driver(version).open("rb") as file:
        elf = Elf(file)
        symbols = elf.symbols(functions_of(DRIVER))
        for site in find_sites(file, DRIVER):
            if site.function.family in (Family.LAUNCH, Family.WAIT):
                start = elf.code_offset(symbols[site.function.symbol].address)
                assert site.offset - start == position, site.function.symbol
                assert elf.read(site.offset, 1) in opcodes


def test_a_flood_of_failed_waits_is_fully_accounted_for(real_driver, run_agent, telemetry):
    driver = real_driver(595)
    flood = f"import ctypes; d = ctypes.CDLL({str(driver)!r})\n"
    flood += "for _ in range(200_000): d.cuCtxSynchronize()"
    run_agent("--library", driver, "--", sys.executable, "-c", flood).finish()

    assert telemetry.count("gpu.cuda.sync.duration") == 200_000
    assert len(telemetry.spans) + telemetry.total("otel_cuda.spans.dropped") == 200_000
    assert telemetry.total("otel_cuda.spans.dropped", {"reason": "budget"}) == 0
