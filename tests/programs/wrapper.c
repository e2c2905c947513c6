// Stands in front of the driver under its name, as libraries that share a GPU do.

#include <dlfcn.h>
#include <stdint.h>

typedef uintptr_t word;

#define PASS_ON(name)                                                                              \
    int name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j,       \
             word k)                                                                               \
    {                                                                                              \
        __typeof__(name) *behind = dlsym(dlopen(DRIVER, RTLD_NOW | RTLD_DEEPBIND), #name);         \
        /* A tail call would leave no return of its own. */                                        \
        volatile int result = behind(a, b, c, d, e, f, g, h, i, j, k);                             \
        return result;                                                                             \
    }

PASS_ON(cuInit)
PASS_ON(cuDevicePrimaryCtxRetain)
PASS_ON(cuCtxSetCurrent)
PASS_ON(cuModuleLoadData)
PASS_ON(cuModuleGetFunction)
PASS_ON(cuLaunchKernel)
PASS_ON(cuCtxSynchronize)
