// Calls the driver on request. Each line of input is "launch|wait CALLS PER_SECOND WORK_NS
// THREADS", and is answered with the nanoseconds that a call took. A rate of 0 means flat out, the
// work is spent before each call, and each thread makes all the calls.
//
// It is built as a program and as a library, so that Python can run the same loop inside a span.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#ifdef THREAD_CONTEXT
#include "otel_thread_context.h"
#endif

typedef int launch_function(uintptr_t kernel, unsigned, unsigned, unsigned, unsigned, unsigned,
                            unsigned, unsigned shared, uintptr_t stream, void *, void *);

enum { KERNELS = 32, BURST = 100, MAX_THREADS = 64 };

static struct {
    int waits;
    long calls, rate, work_ns;
} request;
static cpu_set_t allowed_cpus;

static launch_function *launch;
static int (*synchronize)(uintptr_t stream);

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// Callers take turns on the same CPUs, since virtual ones differ in speed.
static void move_to_cpu(long from_last)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int cpu = CPU_SETSIZE - 1; cpu >= 0; cpu--)
        if (CPU_ISSET(cpu, &allowed_cpus) && !from_last--)
            CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
}

// Kernels and shapes vary as in a model's step, so that no cache of the last one helps.
static void call(int waits, long index)
{
    unsigned kernel = index % KERNELS;
    if (waits)
        synchronize(0x7f3a10);
    else
        launch(0x1000 + 0x100 * kernel, 1 + 37 * kernel, 2, 1, 32 << kernel % 5, 1, 1, 0, 0, 0, 0);
}

static void make_calls(void)
{
    int64_t start = now_ns();
    for (long index = 0; index < request.calls; index++) {
        if (request.rate && index % BURST == 0) {
            int64_t due = start + index * 1000000000LL / request.rate;
            struct timespec until = {due / 1000000000, due % 1000000000};
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        }
        if (request.work_ns)
            for (int64_t done = now_ns() + request.work_ns; now_ns() < done;) {
            }
        call(request.waits, index);
    }
}

static void *make_calls_elsewhere(void *cpu)
{
    move_to_cpu((long)cpu);
    make_calls();
    return NULL;
}

__attribute__((visibility("default"))) int serve(const char *library)
{
    // cuInit is left out: after it, made-up handles would crash the driver.
    void *driver = dlopen(library, RTLD_NOW);
    if (!driver)
        return fprintf(stderr, "%s\n", dlerror());
    launch = (launch_function *)dlsym(driver, "cuLaunchKernel");
    synchronize = (int (*)(uintptr_t))dlsym(driver, "cuStreamSynchronize");

    sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
    move_to_cpu(0);
    char kind[8];
    long threads;
    while (scanf("%7s %ld %ld %ld %ld", kind, &request.calls, &request.rate, &request.work_ns,
                 &threads) == 5 &&
           threads <= MAX_THREADS) {
        request.waits = !strcmp(kind, "wait");
        pthread_t others[MAX_THREADS];
        int64_t start = now_ns();
        for (long i = 1; i < threads; i++)
            pthread_create(&others[i], NULL, make_calls_elsewhere, (void *)i);
        make_calls();
        for (long i = 1; i < threads; i++)
            pthread_join(others[i], NULL);
        printf("%f\n", (double)(now_ns() - start) / request.calls);
        fflush(stdout);
    }
    return 0;
}

int main(int count, char **arguments)
{
#ifdef THREAD_CONTEXT
    struct otel_thread_context context;
    const uint8_t trace_id[16] = {1}, span_id[8] = {2};
    otel_thread_context_attach(&context, trace_id, span_id, OTEL_THREAD_CONTEXT_SAMPLED);
#endif
    return count == 2 ? serve(arguments[1]) : 2;
}
