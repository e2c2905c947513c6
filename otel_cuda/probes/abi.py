"""What the kernel and user space share. Generated from bpf/types.h by tools/abi.py."""

from enum import IntEnum
from struct import Struct
from typing import NamedTuple


class ParentSource(IntEnum):
    NONE = 0
    THREAD_CONTEXT = 1
    CPYTHON = 2
    OBI = 3
    ENVIRONMENT = 4


class LookupOutcome(IntEnum):
    NO_SOURCE = 0
    FOUND = 1
    NO_ACTIVE_SPAN = 2
    UNREADABLE = 3


class TlsModel(IntEnum):
    NONE = 0
    LOCAL_EXEC = 1
    INITIAL_EXEC = 2
    DESCRIPTOR = 3
    GENERAL_DYNAMIC = 4


class ParentHints(NamedTuple):
    main_interpreter: int
    context_type: int
    variable_type: int
    none: int
    tls_location: int
    trace_id: bytes
    span_id: bytes
    interpreter_threads: int
    interpreter_threads_created: int
    thread_id: int
    thread_context: int
    type_shared_keys: int
    string_text: int
    tuple_items: int
    python_minor: int
    tls_model: int
    musl: int
    samples_late: int
    obi: int
    has_traceparent: int
    sampled: int


PARENT_HINTS = Struct("<QQQQq16s8sHHHHHHHBBBBBBB3x")


class SpanParent(NamedTuple):
    trace_id: bytes
    span_id: bytes
    source: int
    outcome: int
    sampled: int


SPAN_PARENT = Struct("<16s8sBBB5x")


class Limit(IntEnum):
    BOUNDS = 512
    PID_BITS = 22
    SMALL_VALUES = 16384
    UNKNOWN_LAUNCHES = 2147483647


class Action(IntEnum):
    REPORT_ERRORS = 0
    LAUNCH = 1
    LAUNCH_CONFIGURED = 2
    LAUNCH_GRAPH = 3
    LAUNCH_SHAPELESS = 4
    LAUNCH_LISTED = 5
    SYNCHRONIZE = 6
    COPY = 7
    COPY_2D = 8
    COPY_3D = 9
    COPY_BATCH = 10
    COPY_BOXES = 11
    ALLOCATE = 12
    ALLOCATE_PITCHED = 13
    FREE = 14
    CREATE_PHYSICAL = 15
    RELEASE_PHYSICAL = 16
    MAP = 17
    UNMAP = 18
    BEGIN_CAPTURE = 19
    END_CAPTURE = 20
    RECORD_EVENT = 21
    WAIT_EVENT = 22
    NAME_KERNEL = 23
    ALIAS_KERNEL = 24
    UNLOAD = 25
    CREATE_CONTEXT = 26
    RETAIN_CONTEXT = 27
    SET_CONTEXT = 28
    PUSH_CONTEXT = 29
    POP_CONTEXT = 30
    GET_UUID = 31
    GET_WHOLE_GPU_UUID = 32
    GET_CONTEXT = 33
    GET_DEVICE = 34


class SyncKind(IntEnum):
    STREAM = 0
    EVENT = 1
    CONTEXT = 2
    COPY = 3


class Direction(IntEnum):
    UNKNOWN = 0
    HOST_TO_DEVICE = 1
    DEVICE_TO_HOST = 2
    DEVICE_TO_DEVICE = 3
    HOST_TO_HOST = 4
    PEER = 5


class Site(NamedTuple):
    function: int
    action: int
    kind: int
    per_thread_stream: int
    subject: int
    object: int
    size: int
    stream: int


SITE = Struct("<BBBBBBBB")


class Scope(IntEnum):
    NODE = 0
    SELECTED = 1


class LaunchMode(IntEnum):
    FULL = 0
    COUNTS = 1
    SAMPLED = 2
    PAUSED = 3


class Config(NamedTuple):
    span_interval_ns: int
    blocking_copy_ns: int
    root_sampled_below: int
    child_sampled_below: int
    scope: int
    scope_has_cgroups: int
    stopped: int
    launch_mode: int


CONFIG = Struct("<QQQQBBBB4x")


class Metric(IntEnum):
    GRID_SIZE = 0
    BLOCK_SIZE = 1
    LAUNCH_DURATION = 2
    GRAPH_LAUNCHES = 3
    UNLISTED_LAUNCHES = 4
    UNLISTED_CAPTURES = 5
    SHAPELESS_LAUNCHES = 6
    SYNC_DURATION = 7
    UNFINISHED_WAITS = 8
    COPY_SIZE = 9
    ALLOCATED = 10
    HELD = 11
    ERRORS = 12
    DROPPED_SPANS = 13
    PARENT_LOOKUPS = 14
    MUTED_WORK = 15


class DropReason(IntEnum):
    BUDGET = 0
    UNSAMPLED = 1
    BUFFER_FULL = 2


class CountKey(NamedTuple):
    process: int
    item: int
    metric: int
    variant: int
    device: int
    lane: int


COUNT_KEY = Struct("<QIBBBB")


class KernelKey(NamedTuple):
    process: int
    handle: int
    epoch: int
    block_size: int
    grid_bucket: int
    has_shape: int
    device: int
    lane: int
    captured: int


KERNEL_KEY = Struct("<QQIIHBBBB2x")


class Count(NamedTuple):
    events: int
    sum: int


COUNT = Struct("<QQ")


class Claim(NamedTuple):
    claimants: int
    owner: int


CLAIM = Struct("<II")


class HandleKey(NamedTuple):
    process: int
    handle: int


HANDLE_KEY = Struct("<QQ")


class OccupancyKey(NamedTuple):
    process: int
    device: int


OCCUPANCY_KEY = Struct("<QQ")


class Occupancy(NamedTuple):
    origin_ns: int
    busy_ns: int
    waiters: int


OCCUPANCY = Struct("<QQq")


class ProcessStatus(NamedTuple):
    id: int
    pid: int
    epoch: int
    allocations: int


PROCESS_STATUS = Struct("<QIIi4x")


class Muting(IntEnum):
    NONE = 0
    ALL = 1
    SPANS = 2


class Waiting(IntEnum):
    NO = 0
    YES = 1
    IF_SLOW = 2


class ThreadStatus(NamedTuple):
    process: int
    wait_start_ns: int
    last_kernel: int
    last_kernel_epoch: int
    tid: int
    device: int
    waiting: int
    wait_function: int


THREAD_STATUS = Struct("<QQQIIBBB5x")


class WaitRecord(NamedTuple):
    process: int
    start_ns: int
    duration_ns: int
    stream: int
    kernel: int
    pending_bytes: int
    copy_bytes: int
    trace_id: bytes
    parent_id: bytes
    pending_launches: int
    kernel_epoch: int
    tid: int
    result: int
    function: int
    device: int
    direction: int
    parent_source: int


WAIT_RECORD = Struct("<QQQQQQQ16s8sIIIIBBBB4x")


class NoteKind(IntEnum):
    VARIABLE = 0
    CGROUP = 1
    PROCESS = 2
    NAME = 3
    ALIAS = 4
    UNLOAD = 5
    GPU = 6
    WHOLE_GPU = 7
    CONTEXT = 8
    LAUNCHING = 9


class TextNote(NamedTuple):
    kind: int
    process: int


TEXT_NOTE = Struct("<I4xQ")


class ProcessNote(NamedTuple):
    kind: int
    pid: int
    process: int
    start_boottime_ns: int
    first_call_ns: int
    environment_read: int


PROCESS_NOTE = Struct("<IIQQQB7x")


class NameNote(NamedTuple):
    kind: int
    epoch: int
    process: int
    handle: int
    owner: int


NAME_NOTE = Struct("<IIQQQ")


class GpuNote(NamedTuple):
    kind: int
    ordinal: int
    process: int
    uuid: bytes


GPU_NOTE = Struct("<IIQ16s")


class LaunchingNote(NamedTuple):
    kind: int
    pid: int
    healthy: int


LAUNCHING_NOTE = Struct("<IIB7x")


class Loss(IntEnum):
    PROCESSES = 0
    THREADS = 1
    COUNTS = 2
    ALLOCATIONS = 3
    OCCUPANCY = 4
    NOTES = 5
    BATCHED_COPIES = 6
    DESCENDANTS = 7
