"""Short names for what the fault tests read from exported telemetry."""

from tests.attribution import jobs
from tests.harness.processes import wait_until

LAUNCHES = "gpu.cuda.kernel.launch.calls"
WAITS = "gpu.cuda.sync.duration"
BLOCKED = "gpu.cuda.sync.blocked.time"
DROPPED = "otel_cuda.spans.dropped"
STEPS = """
    gpu = Gpu()
    for _ in range({0}):
        gpu.launch(gpu.kernel("step"))
        gpu.synchronize()
"""


def of(service):
    return {"service.name": service}


def spans_of(telemetry, service):
    return [span for span in telemetry.spans if span.resource["service.name"] == service]


def launches(telemetry):
    return +telemetry.total_by(LAUNCHES, "service.name")


def losses(telemetry):
    return +telemetry.total_by("otel_cuda.losses", "kind")


def wait_for_exports(telemetry, count=2):
    """After two, the agent has read everything that happened before the call."""
    jobs.wait_for_exports(telemetry, count)


def wait_for_empty_maps(telemetry):
    """By then every workload has ended, and all of its telemetry has arrived."""
    wait_for_exports(telemetry)
    wait_until(lambda: telemetry.total("otel_cuda.map.fill") == 0, "the maps to empty", 120)
