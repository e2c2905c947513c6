from tests.harness.programs import script

LAUNCHES = "gpu.cuda.kernel.launch.calls"
# With HANG_AFTER, its last wait is a finding, so that there is something in all three signals.
HANG_AFTER = "1s"
VARIED = script("""
gpu = Gpu()
memory, kernels = gpu.allocate(1 << 20), [gpu.kernel("step"), gpu.kernel("_Z6reducePf")]
for _ in range(20):
    gpu.to_device(memory, 4096)
    for kernel in kernels * 25:
        gpu.launch(kernel)
    gpu.synchronize()
    gpu.to_host(memory, 512)
    time.sleep(0.05)
gpu.call("cuMemFree_v2", ctypes.c_uint64(1))
gpu.work(gpu.kernel("spin"), 4)
gpu.synchronize()
""")
VARIED_WAITS = 20 * 3 + 1
