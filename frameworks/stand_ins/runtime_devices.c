// The runtime's devices, errors and versions.
#include "runtime.h"

static __thread int current = -1;
static __thread cudaError_t last_error;

cudaError_t remember(CUresult result)
{
    if (result && result != CUDA_ERROR_NOT_READY)
        last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

static CUresult initialize(void)
{
    static int devices;
    if (devices)
        return CUDA_SUCCESS;
    int count = 0;
    CUresult result = cuInit(0) ?: cuDeviceGetCount(&count);
    CUuuid uuid;
    for (int device = 0; device < count; device++)
        cuDeviceGetUuid(&uuid, device);
    devices = count;
    return result;
}

static CUresult select_device(int device)
{
    static CUcontext primaries[64];
    if (device == current)
        return CUDA_SUCCESS;
    if (device < 0 || device >= 64)
        return CUDA_ERROR_INVALID_DEVICE;
    CUcontext *context = &primaries[device];
    CUresult result = *context ? 0 : initialize() ?: cuDevicePrimaryCtxRetain(context, device);
    if (!result && !(result = cuCtxSetCurrent(*context)))
        current = device;
    return result;
}

CUresult ensure_context(void)
{
    return current < 0 ? select_device(0) : CUDA_SUCCESS;
}

cudaError_t cudaSetDevice(int device)
{
    return remember(select_device(device));
}

cudaError_t cudaGetDevice(int *device)
{
    *device = current < 0 ? 0 : current;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return remember(initialize() ?: cuDeviceGetCount(count));
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    return remember(initialize() ?: cuDeviceGetAttribute(value, (int)attribute, device));
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *found, int device)
{
    *found = (struct cudaDeviceProp){
        .maxBlocksPerMultiProcessor = 32,
        .regsPerMultiprocessor = 65536,
        .sharedMemPerMultiprocessor = 164 << 10,
    };
    int shared = 0, most_shared = 0;
    const struct {
        int *value;
        enum cudaDeviceAttr attribute;
    } rows[] = {
        {&found->major, cudaDevAttrComputeCapabilityMajor},
        {&found->minor, cudaDevAttrComputeCapabilityMinor},
        {&found->warpSize, cudaDevAttrWarpSize},
        {&found->multiProcessorCount, cudaDevAttrMultiProcessorCount},
        {&found->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock},
        {&found->maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor},
        {&found->maxThreadsDim[0], cudaDevAttrMaxBlockDimX},
        {&found->maxThreadsDim[1], cudaDevAttrMaxBlockDimY},
        {&found->maxThreadsDim[2], cudaDevAttrMaxBlockDimZ},
        {&found->maxGridSize[0], cudaDevAttrMaxGridDimX},
        {&found->maxGridSize[1], cudaDevAttrMaxGridDimY},
        {&found->maxGridSize[2], cudaDevAttrMaxGridDimZ},
        {&found->unifiedAddressing, cudaDevAttrUnifiedAddressing},
        {&shared, cudaDevAttrMaxSharedMemoryPerBlock},
        {&most_shared, cudaDevAttrMaxSharedMemoryPerBlockOptin},
    };
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++)
        cudaDeviceGetAttribute(rows[row].value, rows[row].attribute, device);
    found->sharedMemPerBlock = shared;
    found->sharedMemPerBlockOptin = most_shared;
    return remember(cuDeviceGetName(found->name, sizeof found->name, device)
                        ?: cuDeviceGetUuid(&found->uuid, device)
                        ?: cuDeviceTotalMem(&found->totalGlobalMem, device));
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    return DRIVER(cuDeviceCanAccessPeer(can, device, peer));
}

cudaError_t cudaDeviceSynchronize(void)
{
    return DRIVER(cuCtxSynchronize());
}

cudaError_t cudaDriverGetVersion(int *version)
{
    return remember(cuDriverGetVersion(version));
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = CUDART_VERSION;
    return cudaSuccess;
}

static CUresult unsupported(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

// PyTorch asks ahead for functions that it may never call, and insists on getting them.
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status)
{
    if (cuGetProcAddress(name, function, version, flags, NULL) || !*function)
        *function = unsupported;
    if (status)
        *status = cudaDriverEntryPointSuccess;
    return cudaSuccess;
}

cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error)
{
    const char *name = NULL;
    cuGetErrorName((CUresult)error, &name);
    return name ?: "unknown";
}

const char *cudaGetErrorString(cudaError_t error)
{
    const char *text = NULL;
    cuGetErrorString((CUresult)error, &text);
    return text ?: "unknown";
}
