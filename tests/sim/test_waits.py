"""Waits come from queued work. Work that must still be running is given an hour."""

import ctypes
import os
import sys
import threading
import time

import pytest

from otel_cuda.sim.cuda import Gpu

HOUR = 3600
NOT_READY = 600
NON_BLOCKING = 1


def timed_work(seconds, ordinal=0):
    gpu = Gpu(ordinal)
    started = time.monotonic()
    gpu.work(gpu.kernel("timed"), seconds)
    gpu.synchronize()
    return time.monotonic() - started


def hog():
    gpu = Gpu()
    gpu.work(gpu.kernel("hog"), HOUR)
    print("busy")
    sys.stdin.read()


@pytest.mark.parametrize("state", [{}, {"CUDA_SIM_STATE": ""}], ids=["shared", "private"])
def test_every_kind_of_wait_lasts_until_the_work_is_done(run, state):
    def workload():
        gpu = Gpu()
        kernel, stream, pointer = gpu.kernel("k"), gpu.stream(), gpu.allocate(8)
        event, pageable = gpu.create("cuEventCreate", 0), ctypes.create_string_buffer(8)
        for call in [
            ("cuStreamSynchronize", stream),
            ("cuStreamSynchronize", 0),
            ("cuEventSynchronize", event),
            ("cuCtxSynchronize",),
            ("cuCtxSynchronize_v2", gpu.context),
            ("cuMemcpyHtoD_v2", pointer, pageable, 8),
            ("cuMemcpyDtoH_v2_ptds", pageable, pointer, 8),
            ("cuMemcpyDtoHAsync_v2", pageable, pointer, 8, stream),
        ]:
            started = time.monotonic()
            gpu.work(kernel, 0.03, stream)
            gpu.check("cuEventRecord", event, stream)
            gpu.check(*call)
            assert time.monotonic() - started >= 0.03, call
            assert gpu.call("cuStreamQuery", stream) == gpu.call("cuEventQuery", event) == 0

    run(workload, **state)


def test_what_does_not_wait(run):
    def workload():
        gpu = Gpu()
        busy, idle = gpu.create("cuStreamCreate", NON_BLOCKING), gpu.stream()
        pointer, pinned = gpu.allocate(8), gpu.create("cuMemHostAlloc", 8, 0)
        before = gpu.create("cuEventCreate", 0)
        gpu.check("cuEventRecord", before, busy)
        gpu.work(gpu.kernel("k"), HOUR, busy)
        gpu.check("cuMemcpyDtoHAsync_v2", pinned, pointer, 8, busy)
        gpu.check("cuMemcpyHtoDAsync_v2", pointer, b"pageable", 8, busy)
        gpu.check("cuEventSynchronize", before)
        gpu.synchronize(idle)
        gpu.synchronize(0)
        assert gpu.call("cuStreamQuery", busy) == NOT_READY

    run(workload)


def test_an_event_carries_a_dependency_to_another_device(run):
    def workload():
        first = Gpu(0)
        event = first.create("cuEventCreate", 0)
        first.work(first.kernel("k"), HOUR)
        first.check("cuEventRecordWithFlags", event, 0, 0)
        second = Gpu(1)
        assert second.call("cuStreamQuery", 0) == 0
        second.check("cuStreamWaitEvent", 0, event, 0)
        assert second.call("cuStreamQuery", 0) == NOT_READY

    run(workload)


def test_events_time_the_work_between_them(run):
    def workload():
        gpu = Gpu()
        start, end = (gpu.create("cuEventCreate", 0) for _ in range(2))
        gpu.check("cuEventRecord", start, 0)
        gpu.work(gpu.kernel("k"), 0.02)
        gpu.check("cuEventRecord", end, 0)
        gpu.synchronize()
        milliseconds = ctypes.c_float()
        gpu.check("cuEventElapsedTime", ctypes.byref(milliseconds), start, end)
        return milliseconds.value

    assert run(workload) >= 19.99


def test_per_thread_streams_belong_to_their_thread(run):
    def workload():
        gpu = Gpu()
        shape = (2**31 - 1, 1, 1, 1024, 1, 1)
        gpu.check("cuLaunchKernel_ptsz", gpu.kernel("k"), *shape, 0, 0, None, None)
        seen = []

        def query():
            gpu.bind()
            seen.extend([gpu.call("cuStreamQuery_ptsz", 0), gpu.call("cuStreamQuery", 2)])

        query()
        thread = threading.Thread(target=query)
        thread.start()
        thread.join()
        return seen

    assert run(workload) == [NOT_READY, NOT_READY, 0, 0]


def test_a_waiting_thread_holds_up_neither_calls_nor_exit(node, run):
    def workload():
        gpu = Gpu()
        kernel, stream = gpu.kernel("k"), gpu.stream()
        gpu.work(kernel, HOUR, stream)
        threading.Thread(target=gpu.synchronize, args=[stream], daemon=True).start()

        def launch_many():
            gpu.bind()
            for _ in range(200):
                gpu.launch(kernel)

        threads = [threading.Thread(target=launch_many) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    run(workload)
    assert node.tallies()[0].launches_by_kernel == {"k": 801}


def test_busy_neighbours_take_their_share_of_the_device(start, run):
    for neighbour in [start(hog), start(hog)]:
        assert neighbour.stdout.readline() == "busy\n"
    assert run(timed_work, 0.1) >= 0.3


def test_a_killed_neighbours_work_is_dropped(start):
    def observer():
        # An event's time is foreseen from the work queued, so this needs no stopwatch.
        gpu = Gpu()
        first, last = (gpu.create("cuEventCreate", 0) for _ in range(2))
        kernel, milliseconds = gpu.kernel("k"), ctypes.c_float()
        while sys.stdin.readline():
            gpu.work(kernel, 0.2)
            gpu.check("cuEventRecord", first, 0)
            gpu.work(kernel, 0.05)
            gpu.check("cuEventRecord", last, 0)
            gpu.synchronize()
            gpu.check("cuEventElapsedTime", ctypes.byref(milliseconds), first, last)
            print(round(milliseconds.value / 50))

    def slowdowns(watcher):
        for _ in range(20):
            print(file=watcher.stdin, flush=True)
            yield int(watcher.stdout.readline())

    neighbour, watcher = start(hog), start(observer)
    assert neighbour.stdout.readline() == "busy\n"
    assert 2 in slowdowns(watcher)
    neighbour.kill()
    assert 1 in slowdowns(watcher)


@pytest.mark.parametrize("initialized", [False, True])
def test_a_forked_child_is_a_process_of_its_own(node, run, initialized):
    def workload(initialized):
        ctypes.CDLL("libcuda.so.1")
        if initialized:
            gpu = Gpu()
            gpu.work(gpu.kernel("parent"), HOUR)
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
            return child
        assert timed_work(0.02) >= (0.04 if initialized else 0.02)
        sys.exit()

    child = run(workload, initialized)
    first, *rest = node.tallies()
    assert (first.pid, first.launches_by_kernel) == (child, {"timed": 1})
    assert [tally.launches_by_kernel for tally in rest] == [{"parent": 1}] * initialized
