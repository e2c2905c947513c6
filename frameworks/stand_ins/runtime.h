// What the parts of the stand-in libcudart share. The runtime's handles and result codes are the
// driver's.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

// Gives the thread a context, as any call to NVIDIA's runtime does.
CUresult ensure_context(void);
// Keeps an error for cudaGetLastError.
cudaError_t remember(CUresult result);

#define DRIVER(call) remember(ensure_context() ?: (call))
