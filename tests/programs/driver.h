// The driver's functions that these programs call, so that they build without NVIDIA's headers.

#pragma once

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuModuleLoadData(void **module, const void *image);
int cuModuleGetFunction(void **kernel, void *module, const char *name);
int cuLaunchKernel(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   unsigned shared, void *stream, void *parameters, void *extra);
int cuCtxSynchronize(void);
int cuStreamSynchronize(void *stream);
