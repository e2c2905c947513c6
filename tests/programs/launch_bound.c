// Launches as each line of input says, until the next: the microseconds of work before each launch,
// or -1 to rest. It synchronizes every 1,000 launches. Its first output is the address of
// cuLaunchKernel.

#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#include "driver.h"

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(void)
{
    void *context, *module, *common, *rare;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuModuleLoadData(&module, "image") || cuModuleGetFunction(&common, module, "common") ||
        cuModuleGetFunction(&rare, module, "rare"))
        return 1;
    setbuf(stdin, NULL);
    printf("%lu\n", (uintptr_t)cuLaunchKernel);
    fflush(stdout);

    char line[32];
    long work_us;
    while (fgets(line, sizeof(line), stdin) && sscanf(line, "%ld", &work_us) == 1) {
        while (work_us >= 0 && !poll(&(struct pollfd){.events = POLLIN}, 1, 0)) {
            for (int i = 0; i < 1000; i++) {
                for (int64_t done = now_ns() + 1000 * work_us; now_ns() < done;) {
                }
                cuLaunchKernel(i % 10 ? common : rare, 3, 1, 1, 2, 2, 2, 0, NULL, NULL, NULL);
            }
            cuStreamSynchronize(NULL);
        }
    }
    return 0;
}
