"""Short, exact histories for the security rules."""

from collections import Counter

from otel_cuda.findings.security.alarm import Sighting
from otel_cuda.findings.security.engine import SecurityEngine
from otel_cuda.policy.globs import Globs
from otel_cuda.policy.model import Policy, PolicyEntry, Terms
from otel_cuda.signals.caller import Caller
from otel_cuda.signals.sample import Sample
from tests.findings.histories import START, pod

GIB = 1 << 30
CHAT = pod("chat-1")
MODEL = {"gemm": 500, "attention": 250, "norm": 250}


def policy(kernels=None, **terms):
    allowed = None if kernels is None else Globs(kernels)
    return Policy((PolicyEntry({"namespace": Globs(["*"])}, Terms(kernels=allowed, **terms)),))


def sighting(end, seconds=5, subject=CHAT, tenant="prod", is_last=False, **levels):
    """Counts and bytes are per second. A level may be a function of the time."""
    usual = {"kernels": MODEL, "waiting": 0.3, "to_host": 20e3, "to_device": 1e6, "held": 16 * GIB}
    usual |= {"graphs": 0, "captured": (), "shapes": 1, "requested_gpu": True}
    now = {k: v(end) if callable(v) else v for k, v in (usual | levels).items()}
    kernels = Counter({name: round(rate * seconds) for name, rate in now["kernels"].items()})
    caller = Caller(7, "python", +kernels, captured=set(now["captured"]))
    for handle, launches in enumerate(kernels.values()):
        for shape in range(now["shapes"]):
            caller.shapes[handle, 256, shape] = launches / now["shapes"]
    graph_launches, caller.blocked_ns = (
        now["graphs"] * seconds,
        now["waiting"] * seconds * 1e9,
    )
    caller.opaque_graph_launches = 0 if "captured" in levels else graph_launches
    caller.kernels.update(dict.fromkeys(now["captured"], graph_launches) if graph_launches else {})
    caller.to_host_bytes = now["to_host"] * seconds
    caller.copied_bytes = (now["to_host"] + now["to_device"]) * seconds
    sample = Sample(subject, "GPU-a", START + end, seconds, caller.launches, 64 * kernels.total())
    sample.waiting_seconds, sample.held_bytes = now["waiting"] * seconds, now["held"]
    sample.to_host_bytes, sample.to_device_bytes = caller.to_host_bytes, now["to_device"] * seconds
    return Sighting(sample, [caller], now["requested_gpu"], tenant, is_last)


def told(seconds, under=Policy(), spacing=5, **levels):  # noqa: B008
    """Each event as its time, state, type, basis and confidence."""
    engine, found = SecurityEngine(), []
    for step in range(1, round(seconds / spacing) + 1):
        end = step * spacing
        for event in engine.observe(START + end, [sighting(end, spacing, **levels)], under):
            finding = event.finding
            basis = finding.verdict.evidence["finding.basis"]
            found.append((end, event.state, finding.type, basis, finding.confidence))
    return found


def during(start, end, value, otherwise):
    return lambda time: value if start < time <= end else otherwise


def dumps(size, *times):
    """A `to_host` with a copy of this size in the 5 s up to each time."""
    return lambda time: 20e3 + size / 5 * (time in times)
