// Kernels: the calls that nvcc generates to register and launch them.
#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

struct kernel {
    const void *host_function;
    const char *name;
    CUkernel handle;
};

static void *registered;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread cudaLaunchConfig_t pushed;

static int by_host_function(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

// As with NVIDIA's, a kernel is looked up at its first use unless loading is to be eager.
static CUresult look_up(struct kernel *kernel)
{
    static CUlibrary library;
    if (kernel->handle)
        return CUDA_SUCCESS;
    CUresult result = library ? 0 : cuLibraryLoadData(&library, "image", 0, 0, 0, 0, 0, 0);
    return result ?: cuLibraryGetKernel(&kernel->handle, library, kernel->name);
}

static void look_up_each(const void *node, VISIT visit, int depth)
{
    if (visit == postorder || visit == leaf)
        look_up(*(struct kernel *const *)node);
}

static CUresult find(const void *host_function, CUfunction *function)
{
    static int has_begun;
    pthread_mutex_lock(&lock);
    if (!has_begun && strcmp(getenv("CUDA_MODULE_LOADING") ?: "", "EAGER") == 0)
        twalk(registered, look_up_each);
    has_begun = 1;
    struct kernel **found = tfind(&host_function, &registered, by_host_function);
    CUresult result = found ? look_up(*found) : CUDA_ERROR_INVALID_HANDLE;
    *function = found ? (CUfunction)(*found)->handle : NULL;
    pthread_mutex_unlock(&lock);
    return result;
}

void **__cudaRegisterFatBinary(void *image)
{
    static void *handle;
    return &handle;
}

void __cudaRegisterFunction(void **binary, const void *host_function, char *_, const char *name)
{
    struct kernel *kernel = malloc(sizeof *kernel);
    *kernel = (struct kernel){host_function, name, NULL};
    pthread_mutex_lock(&lock);
    if (*(struct kernel **)tsearch(kernel, &registered, by_host_function) != kernel)
        free(kernel);
    pthread_mutex_unlock(&lock);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream)
{
    pushed = (cudaLaunchConfig_t){grid, block, shared, stream, NULL, 0};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream)
{
    *grid = pushed.gridDim, *block = pushed.blockDim;
    *shared = pushed.dynamicSmemBytes, *stream = pushed.stream;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void **kernel, const void *host_function)
{
    *kernel = host_function;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream)
{
    CUfunction function;
    return DRIVER(find(kernel, &function)
                      ?: cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                        shared, stream, arguments, NULL));
}

cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared, cudaStream_t stream)
{
    return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *how, const void *kernel, void **arguments)
{
    CUfunction function;
    dim3 grid = how->gridDim, block = how->blockDim;
    CUlaunchConfig config = {
        grid.x, grid.y, grid.z, block.x, block.y, block.z, how->dynamicSmemBytes, how->stream};
    return DRIVER(find(kernel, &function) ?: cuLaunchKernelEx(&config, function, arguments, NULL));
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *found, const void *kernel)
{
    *found = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = 1024, .ptxVersion = 80, .binaryVersion = 80};
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, enum cudaFuncAttribute attribute, int value)
{
    CUfunction function;
    return DRIVER(find(kernel, &function) ?: cuFuncSetAttribute(function, (int)attribute, value));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel, int size,
                                                          size_t shared)
{
    CUfunction function;
    return DRIVER(
        find(kernel, &function)
            ?: cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, size, shared));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
                                                                   int size, size_t shared,
                                                                   unsigned flags)
{
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, size, shared);
}
