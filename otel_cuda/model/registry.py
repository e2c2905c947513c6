"""Every metric and span attribute that the agent emits. The reference page is generated from it."""

from dataclasses import dataclass
from enum import StrEnum

from otel_cuda.model import histogram


class Kind(StrEnum):
    COUNTER = "counter"
    UP_DOWN_COUNTER = "up-down counter"
    GAUGE = "gauge"
    HISTOGRAM = "histogram"


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Kind
    unit: str
    description: str
    attributes: tuple[str, ...] = ()
    bounds: tuple[int, ...] = ()

    def exported(self, value: float) -> float:
        """Times are added up in whole nanoseconds, and become seconds only here."""
        return value / 1e9 if self.unit == "s" else value


SCOPE_NAME = "otel-cuda"
HW_ID = "hw.id"
CODE = ("code.function.name", "code.file.path", "code.line.number")
WORKLOAD_METRICS: list[Metric] = []
AGENT_METRICS: list[Metric] = []


def _workload(
    name: str,
    kind: Kind,
    unit: str,
    description: str,
    *attributes: str,
    bounds: tuple[int, ...] = (),
) -> Metric:
    WORKLOAD_METRICS.append(Metric(name, kind, unit, description, attributes, bounds))
    return WORKLOAD_METRICS[-1]


def _agent(name: str, kind: Kind, unit: str, description: str, *attributes: str) -> Metric:
    AGENT_METRICS.append(Metric(name, kind, unit, description, attributes))
    return AGENT_METRICS[-1]


LAUNCH_CALLS = _workload(
    "gpu.cuda.kernel.launch.calls",
    Kind.COUNTER,
    "{call}",
    "Kernel launch calls, failed ones included and those captured into a graph not.",
    HW_ID,
)
LAUNCH_DURATION = _workload(
    "gpu.cuda.kernel.launch.duration",
    Kind.HISTOGRAM,
    "s",
    "Host time in the launch call.",
    HW_ID,
    bounds=histogram.DURATION_BOUNDS,
)
GRID_SIZE = _workload(
    "gpu.cuda.kernel.grid.size",
    Kind.HISTOGRAM,
    "1",
    "Blocks in a launch's grid.",
    HW_ID,
    bounds=histogram.GRID_BOUNDS,
)
BLOCK_SIZE = _workload(
    "gpu.cuda.kernel.block.size",
    Kind.HISTOGRAM,
    "1",
    "Threads in a launch's block.",
    HW_ID,
    bounds=histogram.BLOCK_BOUNDS,
)
KERNEL_LAUNCHES = _workload(
    "gpu.cuda.kernel.launches",
    Kind.COUNTER,
    "{call}",
    "Launch calls of the busiest kernels, with the rest as `other`.",
    HW_ID,
    "cuda.kernel.name",
)
GRAPH_LAUNCH_CALLS = _workload(
    "gpu.cuda.graph.launch.calls", Kind.COUNTER, "{call}", "Graph launch calls.", HW_ID
)
GRAPH_KERNELS = _workload(
    "gpu.cuda.graph.kernels",
    Kind.COUNTER,
    "{kernel}",
    "Kernels run by graphs whose contents are known: the busiest, with the rest as `other`.",
    HW_ID,
    "cuda.kernel.name",
)
BY_KERNEL = (KERNEL_LAUNCHES, GRAPH_KERNELS)
LAUNCH_COVERAGE = _workload(
    "gpu.cuda.launch.coverage",
    Kind.GAUGE,
    "1",
    "The share of the interval in which launches were probed. Below 1, they are estimated.",
    HW_ID,
    "cuda.launch.detail",
)
ESTIMATED_LAUNCHES = _workload(
    "gpu.cuda.launch.estimated",
    Kind.COUNTER,
    "{call}",
    "Of the kernel and graph launch calls, those that the overhead ceiling estimated.",
    HW_ID,
)
ESTIMATED_WAITS = _workload(
    "gpu.cuda.sync.estimated",
    Kind.COUNTER,
    "{call}",
    "Of the waits, those that the overhead ceiling estimated.",
    HW_ID,
)
ESTIMATED_COPIES = _workload(
    "gpu.cuda.memory.copies.estimated",
    Kind.COUNTER,
    "{call}",
    "Of the copies, those that the overhead ceiling estimated.",
    HW_ID,
)
SYNC_DURATION = _workload(
    "gpu.cuda.sync.duration",
    Kind.HISTOGRAM,
    "s",
    "Every finished wait, with or without a span.",
    HW_ID,
    "cuda.sync.kind",
    bounds=histogram.DURATION_BOUNDS,
)
BLOCKED_TIME = _workload(
    "gpu.cuda.sync.blocked.time",
    Kind.COUNTER,
    "s",
    "Thread time spent waiting for the GPU, waits in progress included.",
    HW_ID,
)
OLDEST_WAIT = _workload(
    "gpu.cuda.sync.oldest.age",
    Kind.GAUGE,
    "s",
    "The greatest age of a wait seen in progress in the interval. Absent below a second.",
    HW_ID,
    "cuda.function",
    "cuda.kernel.name",
)
COPIES = _workload(
    "gpu.cuda.memory.copies",
    Kind.HISTOGRAM,
    "By",
    "Sizes of successful copies.",
    HW_ID,
    "cuda.memcpy.kind",
    bounds=histogram.BYTE_BOUNDS,
)
ALLOCATIONS = _workload(
    "gpu.cuda.memory.allocations", Kind.COUNTER, "By", "Successful device allocations.", HW_ID
)
MEMORY_USAGE = _workload(
    "gpu.cuda.memory.usage",
    Kind.UP_DOWN_COUNTER,
    "By",
    "Device memory allocated since the probes were attached and not yet freed.",
    HW_ID,
)
PREEXISTING_MEMORY = _workload(
    "gpu.cuda.memory.preexisting",
    Kind.GAUGE,
    "By",
    "What else a process older than the probes holds, by NVML. Absent if that is not known.",
    HW_ID,
)
ERRORS = _workload(
    "gpu.cuda.errors",
    Kind.COUNTER,
    "{error}",
    "Calls that failed.",
    HW_ID,
    "error.type",
    "cuda.function",
)
FATAL_ERRORS = _workload(
    "gpu.cuda.errors.fatal",
    Kind.COUNTER,
    "{error}",
    "Those after which their process launched nothing, and crashed or exited in failure in 10 s.",
    HW_ID,
    "error.type",
    "cuda.function",
)
MEMORY_LIMIT = _workload(
    "gpu.cuda.memory.limit",
    Kind.GAUGE,
    "By",
    "The GPU's memory, once the workload has asked the driver.",
    HW_ID,
)
STEPS = _workload(
    "gpu.cuda.steps.estimated",
    Kind.COUNTER,
    "{step}",
    "Rounds of its loop: the lowest launch count that a fifth of its kernels share.",
    HW_ID,
)


def _by_site(name: str, unit: str, description: str, kind: Kind = Kind.COUNTER) -> Metric:
    return _workload(f"gpu.cuda.site.{name}", kind, unit, description, HW_ID, *CODE)


SITE_WAIT_TIME = _by_site(
    "wait.time", "s", "Time in finished waits at the busiest lines, with the rest as `other`."
)
SITE_WAITS = _by_site("wait.calls", "{call}", "Those waits.")
SITE_WAITS_IN_ROWS = _by_site(
    "row.waits", "{call}", "Those that came 32 or more in a row, with little work between them."
)
SITE_ROWS = _by_site("row.starts", "{row}", "Such rows.")
SITE_TO_HOST = _by_site("copied", "By", "Copied to the host.")
SITE_ALLOCATED = _by_site("allocated", "By", "Device memory allocated.")
SITE_HELD = _by_site("held", "By", "What of that is not yet freed.", Kind.GAUGE)
SITE_INPUT_TIME = _by_site("input.time", "s", "Time spent waiting for input, by sampling.")
DEMAND = _workload(
    "gpu.cuda.demand", Kind.GAUGE, "{launch}/s", "Kernel and graph launches per second.", HW_ID
)
BACK_PRESSURE = _workload(
    "gpu.cuda.backpressure",
    Kind.GAUGE,
    "1",
    "The share of the interval in which at least one thread waited for the GPU.",
    HW_ID,
)
BACK_PRESSURE_TIME = _workload(
    "gpu.cuda.backpressure.time",
    Kind.COUNTER,
    "s",
    "Time in which at least one thread waited. Its rate is the back pressure over any range.",
    HW_ID,
)
CONTENTION = _workload(
    "gpu.cuda.contention",
    Kind.GAUGE,
    "{process}",
    "Traced processes that gave this GPU work in the interval.",
    HW_ID,
)
SM_TIME = _workload(
    "gpu.cuda.sm.time",
    Kind.COUNTER,
    "s",
    "Time in which its kernels ran, by NVML's samples of each process.",
    HW_ID,
)
PENDING_TIME = _workload(
    "gpu.cuda.pending.time",
    Kind.COUNTER,
    "s",
    "From each thread's first launch to the end of its wait: an upper bound for those kernels.",
    HW_ID,
)
PROBE_TIME = _workload(
    "otel_cuda.probe.time",
    Kind.COUNTER,
    "s",
    "Its threads' time in probes, by what their traps cost on this node.",
    "cuda.probe.family",
)
UNOPENED = _workload(
    "gpu.cuda.unopened",
    Kind.GAUGE,
    "{gpu}",
    "GPUs that a running pod was given, while no process in it uses one.",
)
XIDS = _workload(
    "gpu.cuda.xid.errors",
    Kind.COUNTER,
    "{error}",
    "Xid errors of its GPU, whoever caused them.",
    HW_ID,
    "gpu.xid",
)
CLOCK_THROTTLE = _workload(
    "gpu.cuda.clock.throttled",
    Kind.GAUGE,
    "1",
    "1 while its GPU is slowed: `thermal`, `power_brake` or `hardware`.",
    HW_ID,
    "reason",
)
COLLECTIVE_CALLS = _workload(
    "gpu.nccl.collective.calls",
    Kind.COUNTER,
    "{call}",
    "NCCL calls, grouped and point-to-point ones included.",
    HW_ID,
    "nccl.operation",
)
COLLECTIVE_SIZE = _workload(
    "gpu.nccl.collective.size",
    Kind.COUNTER,
    "By",
    "Their counts, times the size of their type.",
    HW_ID,
    "nccl.operation",
)
SEQUENCE = _workload(
    "gpu.nccl.sequence",
    Kind.GAUGE,
    "{call}",
    "Collectives entered since the communicator's `start`, or since the probes' `attach`.",
    HW_ID,
    "nccl.communicator",
    "nccl.ranks",
    "nccl.sequence.origin",
)
QUIET_TIME = _workload(
    "gpu.nccl.quiet.time",
    Kind.GAUGE,
    "s",
    "Since its last NCCL call, from 4 s on: with its last 32 collectives, and where it is.",
    HW_ID,
    "nccl.communicator",
    "nccl.recent",
    *CODE,
)
EXIT_TIME = _workload(
    "gpu.job.exit.time",
    Kind.GAUGE,
    "s",
    "The Unix time at which a process that called NCCL ended.",
    HW_ID,
    "process.exit.code",
)
CPU_WAIT_TIME = _workload(
    "gpu.cuda.host.cpu.wait.time",
    Kind.COUNTER,
    "s",
    "Time that the workload's threads were ready to run but had no CPU.",
)
CPU_THROTTLED_TIME = _workload(
    "gpu.cuda.host.cpu.throttled.time",
    Kind.COUNTER,
    "s",
    "Time that the workload's cgroup was held back by its CPU limit.",
)
CPU_LIMIT = _workload(
    "gpu.cuda.host.cpu.limit",
    Kind.GAUGE,
    "{cpu}",
    "The CPU quota of the workload's cgroup. Absent where there is none.",
)
SENT = _workload(
    "gpu.cuda.host.sent",
    Kind.COUNTER,
    "By",
    "What its CUDA processes gave to sockets, pipes and files in memory.",
)
STORED = _workload(
    "gpu.cuda.host.stored", Kind.COUNTER, "By", "What they wrote to files on a disk."
)
FINDING_ACTIVE = _workload(
    "gpu.cuda.finding.active",
    Kind.GAUGE,
    "1",
    "1 while a finding is open, and 0 once it has resolved. A brief one is 1 at least once.",
    HW_ID,
    "finding.type",
    "finding.confidence",
)
SPANS_EXPORTED = _workload(
    "otel_cuda.spans.exported", Kind.COUNTER, "{span}", "Waits whose span was delivered."
)
SPANS_DROPPED = _workload(
    "otel_cuda.spans.dropped",
    Kind.COUNTER,
    "{span}",
    "Waits without a span: `budget`, `unsampled`, `buffer_full` or `export_failed`.",
    "reason",
)
PARENT_LOOKUPS = _workload(
    "otel_cuda.parent.lookups",
    Kind.COUNTER,
    "{lookup}",
    "Searches for a wait's parent: `found`, `no_active_span`, `unreadable` or `no_source`.",
    "outcome",
    "cuda.parent.source",
)

LIBRARIES = _agent(
    "otel_cuda.libraries.attached",
    Kind.GAUGE,
    "{library}",
    "Files that carry probes, as `driver`, `runtime` or `nccl`.",
    "role",
)
ATTACH_FAILURES = _agent(
    "otel_cuda.libraries.failures", Kind.COUNTER, "{library}", "Files that could not be probed."
)
WORKLOADS = _agent("otel_cuda.workloads", Kind.GAUGE, "{workload}", "Workloads being traced.")
MAP_FILL = _agent(
    "otel_cuda.map.fill", Kind.GAUGE, "1", "The share of a kernel map that is in use.", "map"
)
LOSSES = _agent(
    "otel_cuda.losses",
    Kind.COUNTER,
    "{event}",
    "Events that a full map or ring had no room for.",
    "kind",
)
EXPORT_FAILURES = _agent(
    "otel_cuda.export.failures",
    Kind.COUNTER,
    "{request}",
    "Attempts to export that failed, whether or not a retry succeeded.",
    "signal",
)
POLICY_VALID = _agent(
    "otel_cuda.policy.valid",
    Kind.GAUGE,
    "1",
    "0 while the policy file is refused and the last good one applies. Absent with no policy.",
)
FINDINGS_SUPPRESSED = _agent(
    "otel_cuda.findings.suppressed",
    Kind.COUNTER,
    "{finding}",
    "Security findings that ended before the rate limit let their event through.",
)
EXPORT_DROPPED = _agent(
    "otel_cuda.export.dropped",
    Kind.COUNTER,
    "{request}",
    "Requests lost in whole or in part: refused, given up, or pushed out of a full queue.",
    "signal",
)

CORRELATE_METRICS = (
    REQUEST_TIME := Metric(
        "gpu.cuda.request.time",
        Kind.HISTOGRAM,
        "s",
        "Each request's fair share of the time in which its server waited for a GPU.",
        ("service.name", "k8s.namespace.name", "gen_ai.request.model"),
        histogram.DURATION_BOUNDS,
    ),
    CORRELATED_REQUESTS := Metric(
        "otel_cuda.correlate.requests",
        Kind.COUNTER,
        "{span}",
        "`joined`, the reason why a span is incomplete, or why there is none: `no_workload`, "
        "`duplicate`, `outer`, `never_ran`, `too_long` or `memory_limit`.",
        ("outcome",),
    ),
    CORRELATED_WAITS := Metric(
        "otel_cuda.correlate.waits",
        Kind.COUNTER,
        "{span}",
        "Waits without a parent: `joined`, `late`, `no_request` or `memory_limit`.",
        ("outcome",),
    ),
    CORRELATE_REFUSED := Metric(
        "otel_cuda.correlate.refused", Kind.COUNTER, "{request}", "Malformed or oversized input."
    ),
)

BATCH_SPAN = "gpu.cuda.batch"
LINEAGE = "cuda.process.lineage"
WAIT_NUMBER = "cuda.wait.number"
STACK = "code.stacktrace"
LONG_TEXTS = (STACK, "nccl.recent", "nccl.recent.peer")
BATCH_EVENT_KEYS = (HW_ID, "cuda.kernel.name", "error.type", *CODE)
FINDING_EVENT = "gpu.cuda.finding"
KERNELS_EVENT = "gpu.cuda.kernels"
KERNELS_COUNT = "cuda.kernel.count"
KERNELS_CAPTURED = "cuda.graph.captured"
KERNELS_REQUESTED_GPU = "otel_cuda.gpu.requested"
KERNELS_MAX_NAMES = 16384

SPAN_ATTRIBUTES = {
    "cuda.sync.kind": (
        "`stream`, `event`, `context`, `copy`, `launch`, `memory`, `poll` or `callback`."
    ),
    "cuda.stream.id": "The stream's handle in hex, for calls that take one.",
    HW_ID: "The GPU, where it is known.",
    "process.pid": "As the agent's PID namespace numbers it.",
    "thread.id": "Likewise.",
    "cuda.pending.launches": (
        "Kernels that this thread queued since its last wait other than a blocked launch. A graph "
        "of unknown contents counts as one. Absent if sampled."
    ),
    "cuda.pending.copy.bytes": "Bytes it gave to copy since then, its own too. Absent if sampled.",
    "cuda.pending.time": "Seconds from the first of those launches to its end. They took no more.",
    "cuda.kernel.name": "The last kernel it queued. Absent if sampled, or where a graph hides it.",
    "cuda.memcpy.kind": "On a copy: its direction.",
    "cuda.memcpy.bytes": "On a copy: its size.",
    "cuda.parent.source": "`thread_context`, `cpython`, `obi`, `environment` or `none`.",
    "nccl.operation": "The last NCCL call that its process queued since this thread last waited.",
    "nccl.sequence": "That collective's number in its communicator.",
    LINEAGE: "Without a parent: its process's id and its ancestors', as they number them.",
    WAIT_NUMBER: "Without a parent: consecutive in one process, unless spans were dropped.",
    CODE[0]: "The application's own innermost function, where it is [known](slow-job.md#lines).",
    CODE[1]: "Its source file or, for native code, its binary.",
    CODE[2]: "Its line, for Python.",
    STACK: "The Python stack, on up to 32 failed waits in a row, and on one in each 100 ms waited.",
    "error.type": "The name of a non-zero result, which also sets the error status.",
}
BATCH_ATTRIBUTES = {
    "cuda.batch.waits": "Waits that overlapped the request.",
    "cuda.batch.wait.time": "Seconds of the request in which its server waited for a GPU.",
    "cuda.batch.share.time": "The same, with each moment divided among the requests running in it.",
    "cuda.batch.requests.max": "The most requests that ran together, this one included.",
    "cuda.batch.wait.longest": "Seconds in the longest wait that was unusually long, or failed.",
    "cuda.batch.note": "That wait and any open findings, in words. Each is also an event.",
    "cuda.batch.incomplete": "`waits_dropped`, `late`, `cut_short` or `ambiguous`.",
    HW_ID: "The GPUs, with commas between them.",
    "cuda.parent.source": "`batch`.",
}
