"""What a call costs the application, beside an empty probe and bpftrace."""

import os
import statistics
import sys
import time
from collections.abc import Iterator, Mapping

from benchmarks.figures import Figure
from benchmarks.rig import Caller, Rig
from otel_cuda.model import registry
from otel_cuda.sim.demo.receiver import Receiver

ROUNDS = 600
CALLS = 300
_THREADED_ROUNDS, _THREADED_CALLS = 25, 40_000
_SETTLE_SECONDS = 3


def added_ns(
    callers: Mapping[str, Caller],
    bare: Caller,
    kind: str,
    rounds: int = ROUNDS,
    calls: int = CALLS,
    threads: int = 1,
    pause_seconds: float = 0,
) -> dict[str, float]:
    """Short rounds take turns, so that whatever else the machine does falls on all alike."""
    everyone = {**callers, "bare": bare}
    times = []
    for _ in range(rounds):
        times.append(
            {
                n: each.nanoseconds_per_call(kind, calls, threads=threads)
                for n, each in everyone.items()
            }
        )
        time.sleep(pause_seconds)
    return {name: statistics.median(r[name] - r["bare"] for r in times) for name in callers}


def call_cost(rig: Rig) -> Iterator[Figure]:
    with Receiver() as receiver, rig.bpftrace(driver := rig.driver()):
        bpftrace = rig.untraced(driver)
        # No wait is sampled, so that what differs between the callers is only the look-up.
        variables = receiver.environment | {"OTEL_TRACES_SAMPLER": "always_off"}
        # What lines add has a benchmark of its own.
        variables["OTEL_CUDA_CALL_SITES"] = "false"
        traced = {source: rig.traced(source, variables) for source in rig.programs}
        counts = rig.traced("none", variables, "--launch-detail", "counts")
        bare, floor = rig.untraced(rig.driver()), rig.on_the_floor()
        least = rig.on_the_floor("least_enter", "least_return")
        time.sleep(_SETTLE_SECONDS)
        launch = added_ns(
            {"floor": floor, "least": least, "bpftrace": bpftrace, "counts": counts, **traced},
            bare,
            "launch",
        )
        wait = added_ns({"floor": floor, **traced}, bare, "wait")
        for caller in (*traced.values(), counts):
            caller.finish()

    calls = ROUNDS * CALLS
    counted = receiver.telemetry.total(registry.LAUNCH_CALLS.name)
    lookups = receiver.telemetry.total_by(registry.PARENT_LOOKUPS.name, "cuda.parent.source")
    if counted != (calls + 1) * (len(traced) + 1) or lookups != dict.fromkeys(traced, calls):
        sys.exit(f"The agent did not do the whole job: {counted} launches, look-ups {lookups}.")

    yield Figure("Launch: empty entry and return probes (the floor)", launch["floor"], "ns")
    yield Figure("  with two clock reads and a stack read", launch["least"] / launch["floor"], "x")
    yield Figure("Launch: bpftrace latency histogram", launch["bpftrace"], "ns")
    yield Figure("Launch: otel-cuda", launch["none"], "ns")
    yield Figure("  over the floor", launch["none"] / launch["floor"], "x", 1.1)
    yield Figure("  over bpftrace", launch["none"] / launch["bpftrace"], "x", 0.5)
    yield Figure("  inside a CPython span, over outside", launch["cpython"] / launch["none"], "x")
    yield Figure("Launch: otel-cuda with --launch-detail counts", launch["counts"], "ns")
    yield Figure("  over the floor", launch["counts"] / launch["floor"], "x", 0.7)
    yield Figure("Wait: the floor", wait["floor"], "ns")
    yield Figure("Wait: otel-cuda, with no source of parents", wait["none"], "ns")
    for source in ("thread_context", "cpython"):
        added = (wait[source] - wait["none"]) / wait["floor"]
        yield Figure(f"  added by finding the parent in {source}", added, "x floor", 1.5)


def session_cost(rig: Rig) -> Iterator[Figure]:
    """Uprobe sessions, from Linux 6.13, have one link for entry and return."""
    try:
        callers = {
            "A uprobe session": rig.on_the_floor(on_return=None),
            "  that skips the return probe": rig.on_the_floor("skips_return", None),
            "  one of 7, each for one process": rig.on_the_floor(on_return=None, crowd=7),
            "Two links, one pair of 7": rig.on_the_floor(crowd=7),
        }
    except OSError as error:
        print(f"This kernel has no uprobe sessions: {error.strerror}.")
        return
    added = added_ns({**callers, "floor": rig.on_the_floor()}, rig.untraced(rig.driver()), "launch")
    yield from (Figure(title, added[title] / added["floor"], "x floor") for title in callers)


def thread_scaling(rig: Rig) -> Iterator[Figure]:
    """The threads share their kernels and shapes, and so would share any counter."""
    most = min(len(os.sched_getaffinity(0)), 64)
    ratios = {}
    with Receiver() as receiver:
        callers = {"floor": rig.on_the_floor(), "traced": rig.traced("none", receiver.environment)}
        bare = rig.untraced(rig.driver())
        time.sleep(_SETTLE_SECONDS)
        for threads in (1, most):
            added = added_ns(callers, bare, "launch", _THREADED_ROUNDS, _THREADED_CALLS, threads)
            ratios[threads] = added["traced"] / added["floor"]
            yield Figure(f"Launch, {threads} at a time: over the floor", ratios[threads], "x")
        callers["traced"].finish()
    yield Figure(f"  {most} threads over one", ratios[most] / ratios[1], "x", 1.05)
