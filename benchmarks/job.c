// A small training loop for the simulated driver: `job STEPS STEPS_PER_SECOND`. With 0 steps it
// runs until its input closes. Each epoch has a new thread, module and stream.

#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int cuInit(unsigned flags);
int cuDeviceGetUuid_v2(void *uuid, int device);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuModuleLoadData(void **module, const void *image);
int cuModuleUnload(void *module);
int cuModuleGetFunction(void **kernel, void *module, const char *name);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamDestroy_v2(void *stream);
int cuStreamSynchronize(void *stream);
int cuMemAlloc_v2(uint64_t *pointer, size_t bytes);
int cuMemFree_v2(uint64_t pointer);
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes);
int cuLaunchKernel(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   unsigned shared, void *stream, void *parameters, void *extra);

enum { KERNELS = 8, EPOCH_STEPS = 500, BATCH_BYTES = 4096 };

static void *context;
static long steps_left;
static int pause_ms;

#define CHECK(call)                                                                                \
    if (call)                                                                                      \
    exit(fprintf(stderr, "job: %s failed\n", #call))

static void step(void **kernels, void *stream)
{
    static char batch[BATCH_BYTES];
    uint64_t input;
    CHECK(cuMemAlloc_v2(&input, sizeof(batch)));
    CHECK(cuMemcpyHtoD_v2(input, batch, sizeof(batch)));
    for (unsigned i = 0; i < KERNELS; i++)
        CHECK(cuLaunchKernel(kernels[i], 1 + 37 * i, 1, 1, 32 << i % 4, 1, 1, 0, stream, 0, 0));
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuMemFree_v2(input));
}

static void *epoch(void *unused)
{
    void *module, *stream, *kernels[KERNELS];
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&stream, 0));
    CHECK(cuModuleLoadData(&module, "image"));
    for (int i = 0; i < KERNELS; i++) {
        char name[16];
        snprintf(name, sizeof(name), "_Z6layer%dPf", i);
        CHECK(cuModuleGetFunction(&kernels[i], module, name));
    }
    for (int i = 0; i < EPOCH_STEPS && steps_left; i++) {
        step(kernels, stream);
        if (--steps_left && poll(&(struct pollfd){0, POLLIN, 0}, steps_left < 0, pause_ms) > 0)
            steps_left = 0;
    }
    CHECK(cuModuleUnload(module));
    CHECK(cuStreamDestroy_v2(stream));
    return unused;
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    steps_left = atol(arguments[1]) ?: -1;
    pause_ms = 1000 / atoi(arguments[2]);
    char uuid[16];
    CHECK(cuInit(0));
    CHECK(cuDeviceGetUuid_v2(uuid, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    while (steps_left) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, epoch, NULL) || pthread_join(thread, NULL));
    }
    return 0;
}
