"""Makes one copy with each function and variant, every one of a different size."""

import ctypes
import itertools
import struct

from otel_cuda.sim.cuda import Gpu

HOST, DEVICE, ARRAY, UNIFIED = 1, 2, 3, 4
SYNCHRONOUS, ASYNCHRONOUS = ("", "_ptds"), ("", "_ptsz")
sizes = itertools.count(16, 4)

far_gpu = Gpu(1)
far = far_gpu.allocate(1 << 20)
gpu = Gpu(0)
stream = gpu.stream()
# Addresses well inside their allocations, as a caching allocator hands out.
first, second = gpu.allocate(3 << 20) + 2_500_001, gpu.allocate(70_000) + 33_333
buffer = ctypes.create_string_buffer(1 << 20)
host = ctypes.addressof(buffer)
array = gpu.create("cuArrayCreate_v2", struct.pack("QQII", 4096, 0, 1, 1))


def each(name, variants, arguments):
    for variant in variants:
        gpu.check(name + variant, *arguments(next(sizes)))


def both(synchronous, asynchronous, arguments):
    each(synchronous, SYNCHRONOUS, arguments)
    each(asynchronous, ASYNCHRONOUS, lambda size: (*arguments(size), stream))


def side(memory, address):
    return struct.pack("QQQQ", memory, *((address, 0) if memory == HOST else (0, address)), 0)


def flat(source, destination):
    def arguments(size):
        sides = (bytes(16) + side(*end) + struct.pack("Q", size) for end in (source, destination))
        return [b"".join(sides) + struct.pack("QQ", size, 3)]

    return arguments


def solid(source, destination, contexts=(0, 0)):
    def arguments(size):
        sides = (
            bytes(32) + side(*end) + struct.pack("QQQ", context, size, 3)
            for end, context in zip((source, destination), contexts, strict=True)
        )
        return [b"".join(sides) + struct.pack("QQQ", size, 3, 2)]

    return arguments


def words(*values):
    return struct.pack(f"{len(values)}Q", *values)


both("cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2", lambda size: (first, host, size))
both("cuMemcpyDtoH_v2", "cuMemcpyDtoHAsync_v2", lambda size: (host, first, size))
both("cuMemcpyDtoD_v2", "cuMemcpyDtoDAsync_v2", lambda size: (second, first, size))
both("cuMemcpyHtoA_v2", "cuMemcpyHtoAAsync_v2", lambda size: (array, 0, host, size))
both("cuMemcpyAtoH_v2", "cuMemcpyAtoHAsync_v2", lambda size: (host, array, 0, size))
peer = (far, far_gpu.context, first, gpu.context)
both("cuMemcpyPeer", "cuMemcpyPeerAsync", lambda size: (*peer, size))

attributes = struct.pack("I28x", 1)
for ends in ((first, host), (host, first), (second, first), (host + 4096, host)):
    both("cuMemcpy", "cuMemcpyAsync", lambda size, ends=ends: (*ends, size))
    each(
        "cuMemcpyWithAttributesAsync",
        ASYNCHRONOUS,
        lambda size, ends=ends: (*ends, size, attributes, stream),
    )


def batch(size):
    ends = words(*[first, host] * 50), words(*[host, second] * 50)
    return (*ends, words(*range(size, size + 100)), 100, attributes, words(0), 1)


failed_at = ctypes.c_size_t()
each("cuMemcpyBatchAsync", ASYNCHRONOUS, lambda n: (*batch(n), ctypes.byref(failed_at), stream))
each("cuMemcpyBatchAsync_v2", ASYNCHRONOUS, lambda size: (*batch(size), stream))


def boxes(size, ends):
    """Each is 3 rows by 2 layers, between two pointers."""
    return b"".join(
        words(1, source, 0, 0, 0, 1, target, 0, 0, 0, size + index, 3, 2, 1)
        for index, (source, target) in enumerate(ends)
    )


mixed = [(host, first), (first, host), (first, second)] * 30
each("cuMemcpy3DBatchAsync", ASYNCHRONOUS, lambda n: (90, boxes(n, mixed), None, 0, stream))
each("cuMemcpy3DBatchAsync_v2", ASYNCHRONOUS, lambda n: (90, boxes(n, mixed), 0, stream))
each("cuMemcpy3DWithAttributesAsync", ASYNCHRONOUS, lambda n: (boxes(n, mixed[1:]), 0, stream))

for ends in (
    ((HOST, host), (DEVICE, first)),
    ((DEVICE, first), (HOST, host)),
    ((UNIFIED, first), (UNIFIED, second)),
    ((UNIFIED, first), (UNIFIED, host)),
):
    both("cuMemcpy2D_v2", "cuMemcpy2DAsync_v2", flat(*ends))
    each("cuMemcpy2DUnaligned_v2", SYNCHRONOUS, flat(*ends))
    both("cuMemcpy3D_v2", "cuMemcpy3DAsync_v2", solid(*ends))
across = solid((DEVICE, first), (DEVICE, far), (gpu.context, far_gpu.context))
both("cuMemcpy3DPeer", "cuMemcpy3DPeerAsync", across)

assert gpu.call("cuMemcpyHtoD_v2", 0x10, host, 999) != 0
