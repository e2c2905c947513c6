from tests.harness.processes import wait_until
from tests.harness.programs import resume, script, wait_for_pause

MIB = 1 << 20


def usage_after_each_step(run_agent, node, telemetry, body, expected):
    agent = run_agent("--", *script(body), env=node.environment)
    for held in expected:
        wait_for_pause(agent.process)
        wait_until(
            lambda held=held: (
                telemetry.final("gpu.cuda.memory.usage")
                and telemetry.total("gpu.cuda.memory.usage") == held
            ),
            f"usage of {held} bytes",
        )
        resume(agent.process)
    agent.finish()
    assert telemetry.total("gpu.cuda.memory.usage") == 0
    assert telemetry.total("gpu.cuda.memory.allocations") == node.tallies()[0].allocated_bytes


def test_usage_follows_every_allocator(run_agent, node, telemetry):
    body = """
        gpu = Gpu()
        stream, pool = gpu.stream(), gpu.create("cuDeviceGetDefaultMemPool", 0)
        pitch = ctypes.c_size_t()
        plain = [
            gpu.allocate(30 << 30),
            gpu.create("cuMemAllocManaged", 2000, 1),
            gpu.create("cuMemAllocPitch_v2", ctypes.byref(pitch), 500, 10, 4),
        ]
        assert pitch.value == 512
        pooled = [
            gpu.create("cuMemAllocAsync", 1, stream),
            gpu.create("cuMemAllocAsync_ptsz", 20, stream),
            gpu.create("cuMemAllocFromPoolAsync", 300, pool, stream),
            gpu.create("cuMemAllocFromPoolAsync_ptsz", 4000, pool, stream),
        ]
        assert gpu.call("cuMemAlloc_v2", ctypes.byref(pitch), 1 << 40) == 2
        assert gpu.call("cuMemFreeAsync", plain[0], 0xBAD0) != 0
        pause()
        for pointer in plain:
            gpu.free(pointer)
        pause()
        gpu.check("cuMemFreeAsync", pooled[3], stream)
        gpu.check("cuMemFreeAsync_ptsz", pooled[2], stream)
        pause()
    """
    usage_after_each_step(run_agent, node, telemetry, body, [(30 << 30) + 7120 + 4321, 4321, 21])
    out_of_memory = {"error.type": "CUDA_ERROR_OUT_OF_MEMORY", "cuda.function": "cuMemAlloc"}
    assert telemetry.total("gpu.cuda.errors", out_of_memory) == 1


def test_mapped_memory_is_held_until_released_and_unmapped(run_agent, node, telemetry):
    body = """
        import struct
        gpu, size = Gpu(), 2 << 20
        on_device = struct.pack("IIIi16x", 1, 0, 1, 0)
        start = gpu.create("cuMemAddressReserve", 100 * size, 0, 0, 0)
        handles = [gpu.create("cuMemCreate", size, on_device, 0) for _ in range(100)]
        for index, handle in enumerate(handles):
            gpu.check("cuMemMap", start + index * size, size, 0, handle, 0)
        gpu.check("cuMemSetAccess", start, 100 * size, struct.pack("IiI", 1, 0, 3), 1)
        for handle in handles[1:]:
            gpu.check("cuMemRelease", handle)
        gpu.check("cuMemcpy", start + 7 * size + 5, ctypes.create_string_buffer(64), 64)
        pause()
        gpu.check("cuMemUnmap", start, 100 * size)
        pause()
        gpu.check("cuMemRelease", handles[0])
        pause()
    """
    usage_after_each_step(run_agent, node, telemetry, body, [200 * MIB, 2 * MIB, 0])
    assert telemetry.total_by("gpu.cuda.memory.copies", "cuda.memcpy.kind") == {
        "MemcpyHostToDevice": 64
    }


def test_a_retained_handle_needs_one_more_release(run_agent, node, telemetry):
    body = """
        import struct
        gpu, size = Gpu(), 2 << 20
        start = gpu.create("cuMemAddressReserve", size, 0, 0, 0)
        handle = gpu.create("cuMemCreate", size, struct.pack("IIIi16x", 1, 0, 1, 0), 0)
        gpu.check("cuMemMap", start, size, 0, handle, 0)
        gpu.check("cuMemRelease", gpu.create("cuMemRetainAllocationHandle", start))
        gpu.check("cuMemUnmap", start, size)
        pause()
        gpu.check("cuMemRelease", handle)
        pause()
    """
    usage_after_each_step(run_agent, node, telemetry, body, [2 * MIB, 0])
