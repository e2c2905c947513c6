import zlib

import pytest

from tests.harness.programs import script
from tests.harness.tally import assert_matches_tally


def by_name(telemetry):
    return telemetry.total_by("gpu.cuda.kernel.launches", "cuda.kernel.name")


@pytest.mark.parametrize("begin", ["cuStreamBeginCapture_v2", "cuStreamBeginCapture_v2_ptsz"])
def test_captured_work_is_not_demand(begin, trace, telemetry, node):
    job = f"""
        gpu = Gpu()
        origin, joined, free = gpu.stream(), gpu.stream(), gpu.stream()
        captured, real, memory = gpu.kernel("captured"), gpu.kernel("real"), gpu.allocate(4096)
        event, graph = gpu.create("cuEventCreate", 0), ctypes.c_uint64()

        def follow(stream, other):
            gpu.check("cuEventRecord", event, other)
            gpu.check("cuStreamWaitEvent", stream, event, 0)

        gpu.check({begin!r}, origin, 2)
        gpu.launch(captured, stream=origin)
        gpu.check("cuMemcpyDtoDAsync_v2", memory, memory + 2048, 64, origin)
        follow(joined, origin)
        other = threading.Thread(target=lambda: (gpu.bind(), gpu.launch(captured, stream=joined)))
        other.start()
        other.join()
        gpu.launch(real, stream=free)
        follow(origin, joined)
        gpu.check("cuStreamEndCapture", origin, ctypes.byref(graph))

        executable = gpu.create("cuGraphInstantiateWithFlags", graph.value, 0)
        gpu.check("cuGraphLaunch", executable, origin)
        gpu.check("cuGraphLaunch_ptsz", executable, origin)
        gpu.launch(real, stream=origin)
        gpu.launch(real, stream=joined)
    """
    trace(script(job))

    assert_matches_tally(telemetry, node)
    assert by_name(telemetry) == {"real": 3}
    assert telemetry.total("gpu.cuda.graph.launch.calls") == 2
    assert telemetry.count("gpu.cuda.memory.copies") == 0


def test_the_deprecated_calls_count_under_their_kernels_name(trace, telemetry, node):
    job = """
        import struct
        def listed(gpu):
            shape = (5, 1, 1, 32, 2, 1, 0)
            return struct.pack("Q7IQQ", gpu.kernel("everywhere"), *shape, gpu.stream(), 0)
        launches = listed(Gpu(0)) + listed(Gpu(1))
        gpu = Gpu(0)
        gpu.check("cuLaunchCooperativeKernelMultiDevice", launches, 2, 0)

        kernel = gpu.kernel("ancient")
        gpu.check("cuFuncSetBlockShape", kernel, 8, 1, 1)
        gpu.check("cuLaunch", kernel)
        gpu.check("cuLaunchGrid", kernel, 2, 3)
        gpu.check("cuLaunchGridAsync", kernel, 2, 3, gpu.stream())
        assert gpu.call("cuLaunchGrid", kernel, 0, 0)
        gpu.synchronize()
    """
    trace(script(job))

    assert_matches_tally(telemetry, node)
    assert by_name(telemetry) == {"everywhere": 1, "ancient": 4}
    assert telemetry.count("gpu.cuda.kernel.launch.duration") == 5
    assert telemetry.total("gpu.cuda.kernel.grid.size") == 5
    assert telemetry.total("gpu.cuda.kernel.block.size") == 64
    assert telemetry.total_by("gpu.cuda.errors", "cuda.function") == {"cuLaunchGrid": 1}
    (span,) = telemetry.spans
    assert span.attributes["cuda.kernel.name"] == "ancient"
    assert span.attributes["cuda.pending.launches"] == 4


def test_capturing_one_threads_own_stream_leaves_the_others_alone(trace, telemetry):
    job = """
        gpu = Gpu()
        def launch(name):
            gpu.bind()
            gpu.check("cuLaunchKernel_ptsz", gpu.kernel(name), 1, 1, 1, 1, 1, 1, 0, 0, None, None)
        gpu.check("cuStreamBeginCapture_v2", 2, 2)
        launch("captured")
        other = threading.Thread(target=launch, args=["real"])
        other.start()
        other.join()
    """
    trace(script(job))
    assert by_name(telemetry) == {"real": 1}


def test_a_reused_handle_takes_its_new_name(trace, telemetry):
    job = """
        gpu, handles = Gpu(), set()
        for count in range(1, 41):
            module = gpu.create("cuModuleLoadData", b"image")
            kernel = gpu.create("cuModuleGetFunction", module, b"k%d" % count)
            handles.add(kernel)
            for _ in range(count):
                gpu.launch(kernel)
            gpu.check("cuModuleUnload", module)
            time.sleep(0.03)
        assert len(handles) == 1
    """
    trace(script(job))
    assert by_name(telemetry) == {f"k{count}": count for count in range(1, 41)}


def test_the_busiest_kernels_are_named_and_the_rest_are_other(trace, telemetry):
    job = """
        gpu = Gpu()
        for count in range(1, 11):
            for _ in range(count):
                gpu.launch(gpu.kernel(f"k{count}"))
    """
    env = {"OTEL_CUDA_MAX_KERNEL_NAMES": "2", "OTEL_METRIC_EXPORT_INTERVAL": "60000"}
    trace(script(job), env=env)
    assert by_name(telemetry) == {"k10": 10, "k9": 9, "other": 36}


def test_totals_stay_exact_past_a_process_share_of_the_map(trace, telemetry):
    job = """
        gpu = Gpu()
        for index in range(9000):
            gpu.launch(gpu.kernel(f"k{index}"), (index + 1, 1, 1), (2, 1, 1))
    """
    trace(script(job))

    assert by_name(telemetry).total() == telemetry.total("gpu.cuda.kernel.launch.calls") == 9000
    assert telemetry.total("gpu.cuda.kernel.grid.size") == 9000 * 9001 // 2
    assert telemetry.total("gpu.cuda.kernel.block.size") == 18000


def test_the_busiest_kernel_has_its_name_after_any_number_of_others(trace, telemetry):
    job = """
        gpu = Gpu()
        for index in range(25_000):
            gpu.launch(gpu.kernel(f"k{index}_" + "x" * 900))
        busiest = gpu.kernel("busiest")
        for _ in range(50_000):
            gpu.launch(busiest)
    """
    trace(script(job), env={"OTEL_METRIC_EXPORT_INTERVAL": "600000"})
    assert by_name(telemetry)["busiest"] > 49_500


def test_a_process_that_has_filled_its_share_of_the_map_gets_a_new_one(trace, telemetry):
    job = """
        gpu = Gpu()
        for index in range(12_000):
            gpu.launch(gpu.kernel(f"k{index}"))
        time.sleep(1.5)
        for _ in range(20_000):
            gpu.launch(gpu.kernel("later"))
    """
    trace(script(job))
    assert by_name(telemetry)["later"] == 20_000


def test_odd_names_stay_inert_and_bounded(trace, telemetry):
    job = r"""
        gpu = Gpu()
        long = b"_ZN2at6native6kernelI" + b"".join(b"5arg%02d" % i for i in range(99)) + b"EEvv"
        for name in (b"red\x1b[31m\n\xff", b"x" * 10_000, long):
            gpu.launch(gpu.create("cuModuleGetFunction", gpu.module, name))
    """
    trace(script(job))

    arguments = ", ".join(f"arg{i:02}" for i in range(99))
    assert by_name(telemetry) == {
        r"red\x1b[31m\n\xff": 1,
        "x" * 1013 + f"… #{zlib.crc32(b'x' * 8159):08x}": 1,
        f"void at::native::kernel<{arguments}>()": 1,
    }


def test_a_family_can_be_switched_off(trace, telemetry):
    job = "gpu = Gpu(); gpu.launch(gpu.kernel('k')); gpu.synchronize(); gpu.allocate(64)"
    trace(script(job), env={"OTEL_CUDA_DISABLED_PROBES": "launch, memory"})

    assert telemetry.total("gpu.cuda.kernel.launch.calls") == 0
    assert telemetry.total("gpu.cuda.memory.allocations") == 0
    assert [span.name for span in telemetry.spans] == ["cuStreamSynchronize"]


def test_without_return_probes_launches_are_still_counted(trace, telemetry):
    job = "gpu = Gpu(); gpu.launch(gpu.kernel('k'), (5, 1, 1)); gpu.synchronize()"
    trace(script(job), env={"OTEL_CUDA_RETURN_PROBES": "false"})

    assert telemetry.total("gpu.cuda.kernel.grid.size") == 5
    assert telemetry.count("gpu.cuda.kernel.launch.duration") == 0
    assert telemetry.spans == []
