// Allocating and copying.
#include "runtime.h"

#define ADDRESS(pointer) ((CUdeviceptr)(pointer))

cudaError_t cudaMemGetInfo(size_t *available, size_t *total)
{
    return DRIVER(cuMemGetInfo(available, total));
}

cudaError_t cudaMalloc(void **pointer, size_t size)
{
    return DRIVER(cuMemAlloc((CUdeviceptr *)pointer, size));
}

cudaError_t cudaFree(void *pointer)
{
    return DRIVER(pointer ? cuMemFree(ADDRESS(pointer)) : CUDA_SUCCESS);
}

cudaError_t cudaHostAlloc(void **pointer, size_t size, unsigned flags)
{
    return DRIVER(cuMemHostAlloc(pointer, size, flags));
}

cudaError_t cudaFreeHost(void *pointer)
{
    return DRIVER(cuMemFreeHost(pointer));
}

cudaError_t cudaHostRegister(void *pointer, size_t size, unsigned flags)
{
    return DRIVER(cuMemHostRegister(pointer, size, flags));
}

cudaError_t cudaHostUnregister(void *pointer)
{
    return DRIVER(cuMemHostUnregister(pointer));
}

cudaError_t cudaHostGetDevicePointer(void **on_device, void *on_host, unsigned flags)
{
    return DRIVER(
        cuPointerGetAttribute(on_device, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, ADDRESS(on_host)));
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *found, const void *pointer)
{
    *found = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
    cuPointerGetAttribute(&found->type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, ADDRESS(pointer));
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *pointer, int value, size_t size, cudaStream_t stream)
{
    return DRIVER(cuMemsetD8Async(ADDRESS(pointer), value, size, stream));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
    return DRIVER(cuMemcpy(ADDRESS(to), ADDRESS(from), size));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return DRIVER(cuMemcpyHtoDAsync(ADDRESS(to), from, size, stream));
    case cudaMemcpyDeviceToHost:
        return DRIVER(cuMemcpyDtoHAsync(to, ADDRESS(from), size, stream));
    case cudaMemcpyDeviceToDevice:
        return DRIVER(cuMemcpyDtoDAsync(ADDRESS(to), ADDRESS(from), size, stream));
    default:
        return DRIVER(cuMemcpyAsync(ADDRESS(to), ADDRESS(from), size, stream));
    }
}
