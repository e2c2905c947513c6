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


class Sampling(IntEnum):
    DROPPED = 0
    KEPT = 1
    UNDECIDED = 2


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
    wide_text: int
    thread_frame: int
    has_cframe: int
    cframe_frame: int
    frame_bytes: int
    frame_previous: int
    frame_code: int
    frame_instruction: int
    frame_owner: int
    code_bytes: int
    code_file: int
    code_name: int
    code_table: int
    code_first_line: int
    code_first_traceable: int
    python_minor: int
    tls_model: int
    musl: int
    unflagged: int
    obi: int
    has_traceparent: int
    sampled: int


PARENT_HINTS = Struct("<QQQQq16s8sHHHHHHHBBBBBBBBBBBBBBBBBBBBBB4x")


class SpanParent(NamedTuple):
    trace_id: bytes
    span_id: bytes
    source: int
    outcome: int
    sampled: int


SPAN_PARENT = Struct("<16s8sBBB5x")


class Limit(IntEnum):
    BOUNDS = 512
    PER_THREAD_STREAM = 32768
    PID_BITS = 22
    SMALL_VALUES = 16384
    UNKNOWN_LAUNCHES = 2147483647
    POLL_GAP_NS = 15000000
    SITE_TEXT = 512
    LINE_TABLE = 16384
    RECENT_COLLECTIVES = 32
    STACK_FRAMES = 128
    CERTAINLY_BLOCKED = 100


class Action(IntEnum):
    REPORT_ERRORS = 0
    LAUNCH = 1
    LAUNCH_CONFIGURED = 2
    LAUNCH_GRAPH = 3
    LAUNCH_SHAPELESS = 4
    LAUNCH_LISTED = 5
    SYNCHRONIZE = 6
    SYNCHRONIZE_CONTEXT = 7
    QUERY = 8
    LAUNCH_HOST_FUNCTION = 9
    ADD_STREAM_CALLBACK = 10
    COPY = 11
    COPY_2D = 12
    COPY_3D = 13
    COPY_BATCH = 14
    COPY_BOXES = 15
    ALLOCATE = 16
    ALLOCATE_PITCHED = 17
    FREE = 18
    CREATE_PHYSICAL = 19
    RETAIN_PHYSICAL = 20
    RELEASE_PHYSICAL = 21
    MAP = 22
    UNMAP = 23
    BEGIN_CAPTURE = 24
    BEGIN_CAPTURE_TO_GRAPH = 25
    END_CAPTURE = 26
    CREATE_GRAPH = 27
    COPY_GRAPH = 28
    UPDATE_GRAPH = 29
    DESTROY_GRAPH = 30
    ADD_NODE = 31
    READ_NODE = 32
    SET_NODE = 33
    ENABLE_NODE = 34
    DESTROY_NODE = 35
    RECORD_EVENT = 36
    WAIT_EVENT = 37
    NAME_KERNEL = 38
    ALIAS_KERNEL = 39
    UNLOAD = 40
    CREATE_CONTEXT = 41
    RETAIN_CONTEXT = 42
    RELEASE_CONTEXT = 43
    RESET_CONTEXT = 44
    DESTROY_CONTEXT = 45
    SET_CONTEXT = 46
    PUSH_CONTEXT = 47
    POP_CONTEXT = 48
    CREATE_STREAM = 49
    GET_UUID = 50
    GET_WHOLE_GPU_UUID = 51
    GET_CAPACITY = 52
    GET_FREE_MEMORY = 53
    GET_CONTEXT = 54
    GET_DEVICE = 55
    COLLECTIVE = 56
    POINT_TO_POINT = 57
    OPEN_COMMUNICATOR = 58
    CLOSE_COMMUNICATOR = 59
    DESCRIBE_ERROR = 60


class SyncKind(IntEnum):
    STREAM = 0
    EVENT = 1
    CONTEXT = 2
    COPY = 3
    LAUNCH = 4
    MEMORY = 5
    POLL = 6
    CALLBACK = 7


class NodeForm(IntEnum):
    KERNEL = 0
    CHILD = 1
    ANY = 2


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
    subject: int
    object: int
    size: int
    stream: int


SITE = Struct("<HBBBBBB")


class Scope(IntEnum):
    NODE = 0
    SELECTED = 1


class LaunchMode(IntEnum):
    FULL = 0
    COUNTS = 1
    SAMPLED = 2
    PAUSED = 3


class Window(IntEnum):
    NONE = 0
    CLOSED = 1
    OPEN = 2


class Mark(IntEnum):
    NONE = 0
    BETWEEN_WINDOWS = 32
    SAMPLED = 64
    LARGE = 128


class Config(NamedTuple):
    span_interval_ns: int
    blocking_ns: int
    root_sampled_below: int
    child_sampled_below: int
    scope: int
    scope_has_cgroups: int
    stopped: int
    launch_mode: int
    finds_sites: int
    timed_launch_odds: int


CONFIG = Struct("<QQQQBBBBBB2x")


class Metric(IntEnum):
    GRID_SIZE = 0
    BLOCK_SIZE = 1
    LAUNCH_DURATION = 2
    GRAPH_LAUNCHES = 3
    UNLISTED_LAUNCHES = 4
    SHAPELESS_LAUNCHES = 5
    SYNC_DURATION = 6
    UNFINISHED_WAITS = 7
    COPY_SIZE = 8
    ALLOCATED = 9
    HELD = 10
    ERRORS = 11
    FATAL_ERRORS = 12
    PENDING_TIME = 13
    COLLECTIVES = 14
    EXIT = 15
    SENT = 16
    DROPPED_SPANS = 17
    PARENT_LOOKUPS = 18
    MUTED_WORK = 19
    PROBED_CALLS = 20
    TIMED_LAUNCHES = 21
    TIMED_LOOKUPS = 22
    PACE = 23
    ESTIMATED_LAUNCHES = 24
    ESTIMATED_WAITS = 25
    ESTIMATED_COPIES = 26
    UNPROBED_TIME = 27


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


class Origin(IntEnum):
    LAUNCHED = 0
    PUT_IN_GRAPH = 1
    RUN_BY_GRAPH = 2


class KernelKey(NamedTuple):
    process: int
    handle: int
    epoch: int
    block_size: int
    grid_bucket: int
    has_shape: int
    device: int
    lane: int
    origin: int


KERNEL_KEY = Struct("<QQIIHBBBB2x")


class Measure(IntEnum):
    WAITS = 0
    ROWS = 1
    TO_HOST = 2
    ALLOCATED = 3
    FREED = 4


class SiteKey(NamedTuple):
    process: int
    site: int
    measure: int
    device: int


SITE_KEY = Struct("<QQBB6x")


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
    since_ns: int
    until_ns: int
    waiters: int


OCCUPANCY = Struct("<QQQQq")


class Allocation(NamedTuple):
    size: int
    physical: int
    context: int
    made_ns: int
    site: int
    references: int
    device: int
    is_in_context: int


ALLOCATION = Struct("<QQQQQiBB2x")


class ProcessStatus(NamedTuple):
    id: int
    pid: int
    epoch: int
    allocations: int
    captures_begun: int


PROCESS_STATUS = Struct("<QIIiI")


class Muting(IntEnum):
    NONE = 0
    ALL = 1
    SPANS = 2


class Waiting(IntEnum):
    NO = 0
    YES = 1
    IF_SLOW = 2
    POLLING = 3


class ThreadStatus(NamedTuple):
    process: int
    wait_start_ns: int
    polled_ns: int
    call_start_ns: int
    site: int
    launches: int
    other_calls: int
    work_ns: int
    sampled_ns: int
    python_state: int
    last_kernel: int
    last_kernel_epoch: int
    tid: int
    wait_function: int
    call_function: int
    device: int
    waiting: int
    wait_device: int
    call_device: int
    open_call: int


THREAD_STATUS = Struct("<QQQQQQQQQQQIIHHBBBBH6x")


class WaitRecord(NamedTuple):
    process: int
    start_ns: int
    duration_ns: int
    stream: int
    kernel: int
    pending_bytes: int
    copy_bytes: int
    site: int
    stack: int
    pending_ns: int
    collective: int
    trace_id: bytes
    parent_id: bytes
    pending_launches: int
    kernel_epoch: int
    tid: int
    result: int
    function: int
    device: int
    direction: int
    kind: int
    parent_source: int
    parent_sampling: int
    follows_drop: int


WAIT_RECORD = Struct("<QQQQQQQQQQQ16s8sIIIIHBBBBBB")


class CallbackState(NamedTuple):
    queued: int
    will_be_seen: int


CALLBACK_STATE = Struct("<iB3x")


class Graph(NamedTuple):
    serial: int
    launches: int
    fastest_launch_ns: int
    last_kernel: int
    kernels: int
    is_known: int
    device: int


GRAPH = Struct("<QQQQIBB2x")


class Communicator(NamedTuple):
    sequence: int
    used_ns: int
    device: int
    recent: bytes


COMMUNICATOR = Struct("<QQB7x256s")


class ThreadRegisters(NamedTuple):
    instruction: int
    stack: int
    frame: int
    link: int
    hidden_return: int
    hidden_return2: int
    hidden_return3: int
    tid: int


THREAD_REGISTERS = Struct("<QQQQQQQI4x")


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
    GRAPH = 10
    CALLBACK = 11
    QUERYING = 12
    CONTEXT_CHANGE = 13
    SITE = 14
    STACK = 15
    NO_MEMORY = 16
    COMMUNICATOR = 17
    CAPACITY = 18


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
    uid: int
    environment_read: int


PROCESS_NOTE = Struct("<IIQQQIB3x")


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


class ContextNote(NamedTuple):
    kind: int
    action: int
    device: int
    process: int
    context: int
    time_ns: int


CONTEXT_NOTE = Struct("<IBB2xQQQ")


class LaunchingNote(NamedTuple):
    kind: int
    pid: int
    healthy: int


LAUNCHING_NOTE = Struct("<IIB7x")


class GraphNote(NamedTuple):
    kind: int
    epoch: int
    process: int
    graph: int
    node: int
    source: int
    serial: int
    launches: int
    block_size: int
    grid_bucket: int
    action: int
    device: int
    is_child: int


GRAPH_NOTE = Struct("<IIQQQQQQIHBBB7x")


class CallbackNote(NamedTuple):
    kind: int
    pid: int
    process: int
    function: int
    takes_stream: int


CALLBACK_NOTE = Struct("<IIQQB7x")


class QueryingNote(NamedTuple):
    kind: int
    pid: int


QUERYING_NOTE = Struct("<II")


class SiteNote(NamedTuple):
    kind: int
    offset: int
    process: int
    id: int
    address: int
    first_line: int
    name_bytes: int
    file_bytes: int
    table_bytes: int
    name_width: int
    file_width: int
    python_minor: int


SITE_NOTE = Struct("<IIQQQIHHHBBB3x")


class StackNote(NamedTuple):
    kind: int
    frames: int
    process: int
    id: int


STACK_NOTE = Struct("<IIQQ")


class NoMemoryNote(NamedTuple):
    kind: int
    device: int
    process: int
    size: int
    held: int
    site: int
    stack: int


NO_MEMORY_NOTE = Struct("<IIQQQQQ")


class CapacityNote(NamedTuple):
    kind: int
    device: int
    has_free: int
    process: int
    total: int
    free: int


CAPACITY_NOTE = Struct("<IHHQQQ")


class CommunicatorNote(NamedTuple):
    kind: int
    saw_its_start: int
    process: int
    handle: int
    instruction: int


COMMUNICATOR_NOTE = Struct("<IIQQQ")


class Loss(IntEnum):
    PROCESSES = 0
    THREADS = 1
    COUNTS = 2
    ALLOCATIONS = 3
    OCCUPANCY = 4
    NOTES = 5
    BATCHED_COPIES = 6
    GRAPHS = 7
    SITES = 8
    COMMUNICATORS = 9
    DESCENDANTS = 10
