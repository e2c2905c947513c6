"""NVIDIA's driver and runtime."""

from collections.abc import Collection

from otel_cuda.libraries.error_names import DRIVER_ERRORS, RUNTIME_ERRORS
from otel_cuda.libraries.function import Action, Family, Library, NodeForm, Row, symbols
from otel_cuda.model.wait import Direction, SyncKind

_LINEAR = "subject object size"
_ADDITION = "object subject _ _ size"

# Where a _v2 exists, the name without it belongs to the 32-bit ABI and is left out.
_DRIVER: dict[Family, list[Row]] = {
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
        ("cuIpcCloseMemHandle", Action.REPORT_ERRORS, "", SyncKind.MEMORY),
        ("cuCtxDestroy_v2", Action.DESTROY_CONTEXT, "subject", SyncKind.MEMORY),
        ("cuDevicePrimaryCtxReset{,_v2}", Action.RESET_CONTEXT, "object", SyncKind.MEMORY),
        ("cuDevicePrimaryCtxRelease{,_v2}", Action.RELEASE_CONTEXT, "object", SyncKind.MEMORY),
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
        ("cuDeviceTotalMem_v2", Action.GET_CAPACITY, "subject object"),
        ("cuMemGetInfo_v2", Action.GET_FREE_MEMORY, "object subject"),
        ("cuDeviceGetUuid_v2", Action.GET_UUID, "subject object"),
        ("cuDeviceGetUuid", Action.GET_WHOLE_GPU_UUID, "subject object"),
    ],
    # These are called constantly, so they are probed only in a process whose context is unknown.
    Family.CONTEXT_GETTER: [
        ("cuCtxGetCurrent", Action.GET_CONTEXT, "subject"),
        ("cuCtxGetDevice", Action.GET_DEVICE, "subject"),
        ("cuCtxGetDevice_v2", Action.GET_DEVICE, "subject object"),
    ],
    Family.ERROR_TEXT: [("cuGetError{Name,String}", Action.DESCRIBE_ERROR, "")],
}

# Only for the errors that never reach the driver.
_RUNTIME: dict[Family, list[Row]] = {
    Family.RUNTIME: [
        ("cuda{Malloc,MallocManaged,MallocPitch,Free}", Action.REPORT_ERRORS, ""),
        ("cuda{Malloc,MallocFromPool,Free}Async*", Action.REPORT_ERRORS, ""),
    ],
    # These also say where native code waits, which Python's frames do for Python.
    Family.RUNTIME_WAIT: [
        ("cuda{Device,Event}Synchronize", Action.REPORT_ERRORS, ""),
        ("cudaStreamSynchronize*", Action.REPORT_ERRORS, ""),
        ("cudaMemcpy{,2D,3D,3DPeer,ToSymbol,FromSymbol}+", Action.REPORT_ERRORS, ""),
        ("cudaMemcpy{,2D,3D,3DPeer,ToSymbol,FromSymbol}Async*", Action.REPORT_ERRORS, ""),
        ("cudaMemcpy{,3D}BatchAsync*", Action.REPORT_ERRORS, ""),
        ("cudaMemcpyPeer{,Async}", Action.REPORT_ERRORS, ""),
    ],
    # Frameworks switch and count devices around every launch, so those calls are as hot.
    Family.RUNTIME_LAUNCH: [
        ("cudaLaunch{Kernel,KernelExC,CooperativeKernel}*", Action.REPORT_ERRORS, ""),
        ("cudaGraphLaunch*", Action.REPORT_ERRORS, ""),
        ("cuda{SetDevice,GetDeviceCount}", Action.REPORT_ERRORS, ""),
    ],
    Family.ERROR_TEXT: [("cudaGetError{Name,String}", Action.DESCRIBE_ERROR, "")],
}


DRIVER = Library("driver", "libcuda", _DRIVER, DRIVER_ERRORS, "CUDA_ERROR_", most_files=32)
RUNTIME = Library(
    "runtime", "libcudart", _RUNTIME, RUNTIME_ERRORS, "cudaError", 128, marker="cudaLaunchKernel"
)

# These have no probe, but take a place in the device's queue and block when it is full.
_FILLS = ("cuMemsetD{,2D}{8,16,32}_v2+", "cuMemsetD{,2D}{8,16,32}Async*")
_NEVER_BLOCK = (Family.POLL, Family.CONTEXT_GETTER, Family.ERROR_TEXT)


def blocking_symbols(unprobed: Collection[Family]) -> set[str]:
    """Those in which a thread must be blocked, if it is found there and its process is silent."""
    left_out = {*unprobed, *_NEVER_BLOCK}
    patterns = [row[0] for family in _DRIVER.keys() - left_out for row in _DRIVER[family]]
    patterns += () if Family.LAUNCH in unprobed else _FILLS
    return {symbol for pattern in patterns for symbol in symbols(pattern)}
