from tests.harness.programs import script


def test_counts_and_sizes_are_exact_without_latency_or_launch_errors(trace, telemetry, node):
    job = """
        gpu = Gpu()
        kernel = gpu.kernel("step")
        for size in range(1, 1001):
            gpu.launch(kernel, (size, 2, 1), (4, 2, 3))
        gpu.synchronize()
        assert gpu.call("cuLaunchKernel", kernel, 1, 1, 1, 0, 0, 0, 0, 0, None, None)
        assert gpu.call("cuMemFree_v2", 1)
    """
    trace(script(job), "--launch-detail", "counts")

    assert telemetry.total("gpu.cuda.kernel.launch.calls") == node.tallies()[0].kernel_launches
    assert telemetry.total("gpu.cuda.kernel.grid.size") == 1000 * 1001 + 1
    assert telemetry.total("gpu.cuda.kernel.block.size") == 24 * 1000
    assert telemetry.total_by("gpu.cuda.kernel.launches", "cuda.kernel.name") == {"step": 1001}
    assert not telemetry.history("gpu.cuda.kernel.launch.duration")
    assert telemetry.total_by("gpu.cuda.errors", "cuda.function") == {"cuMemFree": 1}
    (span,) = telemetry.spans
    assert span.attributes["cuda.pending.launches"] == 1000
    assert span.attributes["cuda.kernel.name"] == "step"
    coverage = telemetry.history("gpu.cuda.launch.coverage")
    assert {(p.value, p.attributes["cuda.launch.detail"]) for p in coverage} == {(1, "counts")}
