// Seven launches and a wait, in a process that is gone a millisecond or two later.

#include <stddef.h>
#include <stdint.h>

#include "driver.h"

int main(void)
{
    void *context, *module, *kernel;
    int failed = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
                 cuModuleLoadData(&module, "image") ||
                 cuModuleGetFunction(&kernel, module, "_Z5briefv");
    for (int i = 0; i < 7 && !failed; i++)
        failed = cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    return failed || cuCtxSynchronize();
}
