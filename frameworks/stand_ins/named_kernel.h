// Launches a kernel of a library's own, straight through the driver.
#pragma once

#include <cuda.h>

enum { BLOCK_THREADS = 256 };

static inline CUresult launch_named(CUkernel *kernel, const char *name, double threads,
                                    CUstream stream)
{
    static CUlibrary library;
    CUresult result = library ? 0 : cuLibraryLoadData(&library, "image", 0, 0, 0, 0, 0, 0);
    if (!result && !*kernel)
        result = cuLibraryGetKernel(kernel, library, name);
    unsigned blocks = 1 + threads / BLOCK_THREADS;
    return result
               ?: cuLaunchKernel((CUfunction)*kernel, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, stream,
                                 NULL, NULL);
}

#define LAUNCH(name, threads, stream)                                                              \
    ({                                                                                             \
        static CUkernel kernel;                                                                    \
        launch_named(&kernel, name, threads, stream);                                              \
    })
