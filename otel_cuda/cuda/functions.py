"""The one table of probed functions.

A row names the arguments that its decoder needs, in order, with `_` for the others. Every symbol
is optional in a given driver.
"""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from otel_cuda.cuda.error_names import DRIVER_ERRORS, RUNTIME_ERRORS


class Family(StrEnum):
    """Functions that share their BPF programs, and are switched off together."""

    LAUNCH = auto()
    WAIT = auto()
    POLL = auto()
    CALLBACK = auto()
    COPY = auto()
    MEMORY = auto()
    GRAPH = auto()
    CAPTURE = auto()
    CAPTURE_JOIN = auto()
    NAMES = auto()
    CONTEXT_GETTER = auto()
    CONTEXT = auto()
    RUNTIME = auto()
    RUNTIME_LAUNCH = auto()


class Action(Enum):
    """What a function does. Beside each: what its `subject`, `object` and `size` are."""

    REPORT_ERRORS = auto()
    LAUNCH = auto()
    LAUNCH_CONFIGURED = auto()
    LAUNCH_GRAPH = auto()
    LAUNCH_SHAPELESS = auto()
    LAUNCH_LISTED = auto()
    SYNCHRONIZE = auto()  # event
    SYNCHRONIZE_CONTEXT = auto()  # context
    QUERY = auto()  # event
    LAUNCH_HOST_FUNCTION = auto()  # function, its argument
    ADD_STREAM_CALLBACK = auto()  # function, its last argument
    COPY = auto()  # destination, source, bytes
    COPY_2D = auto()  # description
    COPY_3D = auto()  # description
    COPY_BATCH = auto()  # arrays of destinations, sources and bytes
    COPY_BOXES = auto()  # array of descriptions, -, their number if it can be more than one
    ALLOCATE = auto()  # address out, -, bytes
    ALLOCATE_PITCHED = auto()  # address out, pitch out, rows
    FREE = auto()  # address
    CREATE_PHYSICAL = auto()  # handle out, properties, bytes
    RETAIN_PHYSICAL = auto()  # handle out
    RELEASE_PHYSICAL = auto()  # handle
    MAP = auto()  # address, handle, bytes
    UNMAP = auto()  # address, -, bytes
    BEGIN_CAPTURE = auto()
    BEGIN_CAPTURE_TO_GRAPH = auto()
    END_CAPTURE = auto()  # graph out
    CREATE_GRAPH = auto()  # graph out
    COPY_GRAPH = auto()  # graph out, original
    UPDATE_GRAPH = auto()  # graph, original
    DESTROY_GRAPH = auto()  # graph
    ADD_NODE = auto()  # graph, node out, parameters
    READ_NODE = auto()  # -, node, parameters out
    SET_NODE = auto()  # executable graph, node, parameters
    ENABLE_NODE = auto()  # executable graph, node, whether to
    DESTROY_NODE = auto()  # -, node
    RECORD_EVENT = auto()  # event
    WAIT_EVENT = auto()  # event
    NAME_KERNEL = auto()  # kernel out, module or library
    ALIAS_KERNEL = auto()  # function out, kernel
    UNLOAD = auto()  # -, module or library
    CREATE_CONTEXT = auto()  # context out, ordinal
    RETAIN_CONTEXT = auto()  # context out, ordinal
    SET_CONTEXT = auto()  # context
    PUSH_CONTEXT = auto()  # context
    POP_CONTEXT = auto()
    CREATE_STREAM = auto()  # stream out, green context
    GET_UUID = auto()  # UUID out, ordinal
    GET_WHOLE_GPU_UUID = auto()  # UUID out, ordinal
    GET_CONTEXT = auto()  # context out
    GET_DEVICE = auto()  # ordinal out, context


class SyncKind(StrEnum):
    STREAM = auto()
    EVENT = auto()
    CONTEXT = auto()
    COPY = auto()
    LAUNCH = auto()
    MEMORY = auto()
    POLL = auto()
    CALLBACK = auto()


class NodeForm(Enum):
    """How a graph node's parameters are given."""

    KERNEL = auto()
    CHILD = auto()
    ANY = auto()


class Direction(StrEnum):
    UNKNOWN = "MemcpyUnknown"
    HOST_TO_DEVICE = "MemcpyHostToDevice"
    DEVICE_TO_HOST = "MemcpyDeviceToHost"
    DEVICE_TO_DEVICE = "MemcpyDeviceToDevice"
    HOST_TO_HOST = "MemcpyHostToHost"
    PEER = "MemcpyPeer"


@dataclass(frozen=True, slots=True)
class Function:
    id: int
    symbol: str
    name: str
    """Without the version and per-thread-stream suffixes."""
    family: Family
    action: Action
    arguments: tuple[str, ...]
    kind: SyncKind | Direction | NodeForm | None

    @property
    def per_thread_stream(self) -> bool:
        return self.symbol.endswith(("_ptsz", "_ptds"))

    @property
    def in_runtime(self) -> bool:
        return self.family in (Family.RUNTIME, Family.RUNTIME_LAUNCH)

    def position(self, argument: str) -> int:
        """Counted from 1, or 0 if it has no such argument."""
        return self.arguments.index(argument) + 1 if argument in self.arguments else 0

    def error_name(self, code: int) -> str:
        if self.in_runtime:
            return RUNTIME_ERRORS.get(code) or f"cudaError{code}"
        return DRIVER_ERRORS.get(code) or f"CUDA_ERROR_{code}"


_Row = tuple[str, Action, str] | tuple[str, Action, str, SyncKind | Direction | NodeForm]
_LINEAR = "subject object size"
_ADDITION = "object subject _ _ size"

# Braces list alternatives. A trailing * adds the _ptsz variant, and + the _ptds one. Where a _v2
# exists, the name without it belongs to the 32-bit ABI and is left out.
_TABLE: dict[Family, list[_Row]] = {
    Family.LAUNCH: [
        ("cuLaunch{,Cooperative}Kernel*", Action.LAUNCH, "_ _ _ _ _ _ _ _ stream"),
        ("cuLaunchKernelEx*", Action.LAUNCH_CONFIGURED, "stream"),
        ("cuGraphLaunch*", Action.LAUNCH_GRAPH, "_ stream"),
        ("cuLaunch{,Grid}", Action.LAUNCH_SHAPELESS, ""),
        ("cuLaunchGridAsync", Action.LAUNCH_SHAPELESS, "_ _ _ stream"),
        ("cuLaunchCooperativeKernelMultiDevice", Action.LAUNCH_LISTED, "stream"),
    ],
    Family.WAIT: [
        ("cuStreamSynchronize*", Action.SYNCHRONIZE, "stream", SyncKind.STREAM),
        ("cuEventSynchronize", Action.SYNCHRONIZE, "subject", SyncKind.EVENT),
        ("cuCtxSynchronize", Action.SYNCHRONIZE_CONTEXT, "", SyncKind.CONTEXT),
        ("cuCtxSynchronize_v2", Action.SYNCHRONIZE_CONTEXT, "subject", SyncKind.CONTEXT),
    ],
    Family.POLL: [
        ("cuStreamQuery*", Action.QUERY, "stream"),
        ("cuEventQuery", Action.QUERY, "subject"),
    ],
    Family.CALLBACK: [
        ("cuLaunchHostFunc{,_v2}*", Action.LAUNCH_HOST_FUNCTION, "stream subject object"),
        ("cuStreamAddCallback*", Action.ADD_STREAM_CALLBACK, "stream subject object"),
    ],
    # A copy with a stream is asynchronous. One with no direction is told by its addresses.
    Family.COPY: [
        ("cuMemcpyHtoD_v2+", Action.COPY, _LINEAR, Direction.HOST_TO_DEVICE),
        ("cuMemcpyHtoDAsync_v2*", Action.COPY, f"{_LINEAR} stream", Direction.HOST_TO_DEVICE),
        ("cuMemcpyDtoH_v2+", Action.COPY, _LINEAR, Direction.DEVICE_TO_HOST),
        ("cuMemcpyDtoHAsync_v2*", Action.COPY, f"{_LINEAR} stream", Direction.DEVICE_TO_HOST),
        ("cuMemcpyDtoD_v2+", Action.COPY, _LINEAR, Direction.DEVICE_TO_DEVICE),
        ("cuMemcpyDtoDAsync_v2*", Action.COPY, f"{_LINEAR} stream", Direction.DEVICE_TO_DEVICE),
        ("cuMemcpyHtoA_v2+", Action.COPY, "_ _ _ size", Direction.HOST_TO_DEVICE),
        ("cuMemcpyHtoAAsync_v2*", Action.COPY, "_ _ _ size stream", Direction.HOST_TO_DEVICE),
        ("cuMemcpyAtoH_v2+", Action.COPY, "_ _ _ size", Direction.DEVICE_TO_HOST),
        ("cuMemcpyAtoHAsync_v2*", Action.COPY, "_ _ _ size stream", Direction.DEVICE_TO_HOST),
        ("cuMemcpy{AtoD,DtoA}_v2+", Action.COPY, "_ _ _ size", Direction.DEVICE_TO_DEVICE),
        ("cuMemcpyAtoA_v2+", Action.COPY, "_ _ _ _ size", Direction.DEVICE_TO_DEVICE),
        ("cuMemcpyPeer+", Action.COPY, "_ _ _ _ size", Direction.PEER),
        ("cuMemcpyPeerAsync*", Action.COPY, "_ _ _ _ size stream", Direction.PEER),
        ("cuMemcpy+", Action.COPY, _LINEAR),
        ("cuMemcpyAsync*", Action.COPY, f"{_LINEAR} stream"),
        ("cuMemcpyWithAttributesAsync*", Action.COPY, f"{_LINEAR} _ stream"),
        ("cuMemcpyBatchAsync*", Action.COPY_BATCH, f"{_LINEAR} _ _ _ _ _ stream"),
        ("cuMemcpyBatchAsync_v2*", Action.COPY_BATCH, f"{_LINEAR} _ _ _ _ stream"),
        ("cuMemcpy2D{,Unaligned}_v2+", Action.COPY_2D, "subject"),
        ("cuMemcpy2DAsync_v2*", Action.COPY_2D, "subject stream"),
        ("cuMemcpy3D_v2+", Action.COPY_3D, "subject"),
        ("cuMemcpy3DAsync_v2*", Action.COPY_3D, "subject stream"),
        ("cuMemcpy3DBatchAsync*", Action.COPY_BOXES, "size subject _ _ stream"),
        ("cuMemcpy3DBatchAsync_v2*", Action.COPY_BOXES, "size subject _ stream"),
        ("cuMemcpy3DWithAttributesAsync*", Action.COPY_BOXES, "subject _ stream"),
        ("cuMemcpy3DPeer+", Action.COPY_3D, "subject", Direction.PEER),
        ("cuMemcpy3DPeerAsync*", Action.COPY_3D, "subject stream", Direction.PEER),
    ],
    # Here and under NAMES, SyncKind.MEMORY marks a call that may let the device finish first.
    Family.MEMORY: [
        ("cuMemAlloc{_v2,Managed}", Action.ALLOCATE, "subject size"),
        ("cuMemAllocPitch_v2", Action.ALLOCATE_PITCHED, "subject object _ size"),
        ("cuMemAllocAsync*", Action.ALLOCATE, "subject size stream"),
        ("cuMemAllocFromPoolAsync*", Action.ALLOCATE, "subject size _ stream"),
        ("cuMemFree_v2", Action.FREE, "subject", SyncKind.MEMORY),
        ("cuMemFreeAsync*", Action.FREE, "subject stream"),
        ("cuMemCreate", Action.CREATE_PHYSICAL, "subject size object"),
        ("cuMemRetainAllocationHandle", Action.RETAIN_PHYSICAL, "subject"),
        ("cuMemRelease", Action.RELEASE_PHYSICAL, "subject"),
        ("cuMemMap", Action.MAP, "subject size _ object"),
        ("cuMemUnmap", Action.UNMAP, "subject size", SyncKind.MEMORY),
        ("cuMem{FreeHost,HostUnregister}", Action.REPORT_ERRORS, "", SyncKind.MEMORY),
        ("cu{,Mipmapped}ArrayDestroy", Action.REPORT_ERRORS, "", SyncKind.MEMORY),
        ("cu{IpcCloseMemHandle,CtxDestroy_v2}", Action.REPORT_ERRORS, "", SyncKind.MEMORY),
        ("cuDevicePrimaryCtxReset_v2", Action.REPORT_ERRORS, "", SyncKind.MEMORY),
    ],
    Family.GRAPH: [
        ("cuGraphCreate", Action.CREATE_GRAPH, "subject"),
        ("cuGraph{Clone,Instantiate,Instantiate_v2}", Action.COPY_GRAPH, "subject object"),
        ("cuGraphInstantiateWithFlags", Action.COPY_GRAPH, "subject object"),
        ("cuGraphInstantiateWithParams*", Action.COPY_GRAPH, "subject object"),
        ("cuGraphExecUpdate{,_v2}", Action.UPDATE_GRAPH, "subject object"),
        ("cuGraph{,Exec}Destroy", Action.DESTROY_GRAPH, "subject"),
        ("cuGraphAddKernelNode{,_v2}", Action.ADD_NODE, _ADDITION, NodeForm.KERNEL),
        ("cuGraphAddChildGraphNode", Action.ADD_NODE, _ADDITION, NodeForm.CHILD),
        ("cuGraphAddNode", Action.ADD_NODE, _ADDITION, NodeForm.ANY),
        ("cuGraphAddNode{_v2,_v3}", Action.ADD_NODE, "object subject _ _ _ size", NodeForm.ANY),
        ("cuGraphKernelNodeGetParams{,_v2}", Action.READ_NODE, "object size", NodeForm.KERNEL),
        ("cuGraphNodeGetParams", Action.READ_NODE, "object size", NodeForm.ANY),
        ("cuGraphKernelNodeSetParams{,_v2}", Action.SET_NODE, "object size", NodeForm.KERNEL),
        ("cuGraphNodeSetParams", Action.SET_NODE, "object size", NodeForm.ANY),
        ("cuGraphExecKernelNodeSetParams{,_v2}", Action.SET_NODE, _LINEAR, NodeForm.KERNEL),
        ("cuGraphExecChildGraphNodeSetParams", Action.SET_NODE, _LINEAR, NodeForm.CHILD),
        ("cuGraphExecNodeSetParams", Action.SET_NODE, _LINEAR, NodeForm.ANY),
        ("cuGraphNodeSetEnabled", Action.ENABLE_NODE, _LINEAR),
        ("cuGraphDestroyNode", Action.DESTROY_NODE, "object"),
    ],
    Family.CAPTURE: [
        ("cuStreamBeginCapture{,_v2}*", Action.BEGIN_CAPTURE, "stream"),
        ("cuStreamBeginCaptureToGraph*", Action.BEGIN_CAPTURE_TO_GRAPH, "stream"),
        ("cuStreamEndCapture*", Action.END_CAPTURE, "stream subject"),
    ],
    Family.CAPTURE_JOIN: [
        ("cuEventRecord{,WithFlags}*", Action.RECORD_EVENT, "subject stream"),
        ("cuStreamWaitEvent*", Action.WAIT_EVENT, "stream subject"),
    ],
    Family.NAMES: [
        ("cu{ModuleGetFunction,LibraryGetKernel}", Action.NAME_KERNEL, "subject object"),
        ("cuKernelGetFunction", Action.ALIAS_KERNEL, "subject object"),
        ("cu{Module,Library}Unload", Action.UNLOAD, "object", SyncKind.MEMORY),
    ],
    Family.CONTEXT: [
        ("cuInit", Action.REPORT_ERRORS, ""),
        ("cuCtxCreate_v2", Action.CREATE_CONTEXT, "subject _ object"),
        ("cuCtxCreate_v3", Action.CREATE_CONTEXT, "subject _ _ _ object"),
        ("cuCtxCreate_v4", Action.CREATE_CONTEXT, "subject _ _ object"),
        ("cuDevicePrimaryCtxRetain", Action.RETAIN_CONTEXT, "subject object"),
        ("cuCtxSetCurrent", Action.SET_CONTEXT, "subject"),
        ("cuCtxPushCurrent_v2", Action.PUSH_CONTEXT, "subject"),
        ("cuCtxPopCurrent_v2", Action.POP_CONTEXT, ""),
        ("cuStreamCreate{,WithPriority}", Action.CREATE_STREAM, "subject"),
        ("cuGreenCtxStreamCreate", Action.CREATE_STREAM, "subject object"),
        ("cuDeviceGetUuid_v2", Action.GET_UUID, "subject object"),
        ("cuDeviceGetUuid", Action.GET_WHOLE_GPU_UUID, "subject object"),
    ],
    # These are called constantly, so they are probed only in a process whose context is unknown.
    Family.CONTEXT_GETTER: [
        ("cuCtxGetCurrent", Action.GET_CONTEXT, "subject"),
        ("cuCtxGetDevice", Action.GET_DEVICE, "subject"),
        ("cuCtxGetDevice_v2", Action.GET_DEVICE, "subject object"),
    ],
    Family.RUNTIME: [
        ("cuda{Device,Event}Synchronize", Action.REPORT_ERRORS, ""),
        ("cudaStreamSynchronize*", Action.REPORT_ERRORS, ""),
        ("cudaMemcpy{,2D,3D,3DPeer,ToSymbol,FromSymbol}+", Action.REPORT_ERRORS, ""),
        ("cudaMemcpy{,2D,3D,3DPeer,ToSymbol,FromSymbol}Async*", Action.REPORT_ERRORS, ""),
        ("cudaMemcpy{,3D}BatchAsync*", Action.REPORT_ERRORS, ""),
        ("cudaMemcpyPeer{,Async}", Action.REPORT_ERRORS, ""),
        ("cuda{Malloc,MallocManaged,MallocPitch,Free}", Action.REPORT_ERRORS, ""),
        ("cuda{Malloc,MallocFromPool,Free}Async*", Action.REPORT_ERRORS, ""),
    ],
    # Frameworks switch and count devices around every launch, so those calls are as hot.
    Family.RUNTIME_LAUNCH: [
        ("cudaLaunch{Kernel,KernelExC,CooperativeKernel}*", Action.REPORT_ERRORS, ""),
        ("cudaGraphLaunch*", Action.REPORT_ERRORS, ""),
        ("cuda{SetDevice,GetDeviceCount}", Action.REPORT_ERRORS, ""),
    ],
}


def _symbols(pattern: str) -> Iterator[str]:
    pattern = pattern.replace("*", "{,_ptsz}").replace("+", "{,_ptds}")
    choices = (part.split(",") for part in re.split(r"[{}]", pattern))
    return map("".join, itertools.product(*choices))


def _functions() -> Iterator[Function]:
    ids = itertools.count(1)
    for family, rows in _TABLE.items():
        for row in rows:
            kind = row[3] if len(row) == 4 else None
            for symbol in _symbols(row[0]):
                name = symbol.partition("_")[0]
                yield Function(next(ids), symbol, name, family, row[1], tuple(row[2].split()), kind)


FUNCTIONS = {function.id: function for function in _functions()}
DRIVER_FUNCTIONS = {f.symbol: f for f in FUNCTIONS.values() if not f.in_runtime}
RUNTIME_FUNCTIONS = {f.symbol: f for f in FUNCTIONS.values() if f.in_runtime}
# These have no probe, but take a place in the device's queue and block when it is full.
_FILLS = ("cuMemsetD{,2D}{8,16,32}_v2+", "cuMemsetD{,2D}{8,16,32}Async*")
_NEVER_BLOCK = (Family.POLL, Family.CONTEXT_GETTER)


def blocking_symbols(unprobed: Collection[Family]) -> set[str]:
    """Those in which a thread must be blocked, if it is found there and its process is silent."""
    left_out = {*unprobed, *_NEVER_BLOCK}
    symbols = {f.symbol for f in DRIVER_FUNCTIONS.values() if f.family not in left_out}
    fills = () if Family.LAUNCH in unprobed else _FILLS
    return symbols.union(*map(_symbols, fills))
