// Many processes or threads, made on request. Each line of input is a kind and a number, and is
// answered with "paused" once it is done.
//
//   brief N      N processes in turn. Each is the service named by its own pid, launches three
//                kernels whose grid is its pid, and waits once.
//   processes N  N processes at once, which call cuInit and stay until the input closes.
//   threads N    N threads at once, which launch once and stay until the input closes.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver.h"

static int arrived[2], released[2];

// With no context these fail, and count all the same.
static void launch(unsigned grid)
{
    cuLaunchKernel(NULL, grid, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

static void brief(void)
{
    char *name = getenv("OTEL_SERVICE_NAME");
    snprintf(name, strlen(name) + 1, "%d", getpid());
    for (int i = 0; i < 3; i++)
        launch(getpid());
    cuCtxSynchronize();
}

static void stay(void)
{
    char byte = 0;
    if (write(arrived[1], &byte, 1) != 1 || read(released[0], &byte, 1) != 0)
        abort();
}

static void *thread(void *unused)
{
    launch(1);
    stay();
    return unused;
}

static void add(const char *kind)
{
    if (!strcmp(kind, "threads")) {
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 1 << 17);
        if (pthread_create(&(pthread_t){0}, &small, thread, NULL))
            abort();
    } else if (!strcmp(kind, "brief")) {
        if (!fork())
            brief(), _exit(0);
        wait(NULL);
        return;
    } else if (!fork()) {
        close(released[1]);
        cuInit(0);
        stay();
        _exit(0);
    }
    if (read(arrived[0], &(char){0}, 1) != 1)
        abort();
}

int main(void)
{
    char kind[16];
    if (pipe(arrived) || pipe(released))
        return 1;
    for (int count; scanf("%15s %d", kind, &count) == 2; fflush(stdout)) {
        while (count--)
            add(kind);
        puts("paused");
    }
    close(released[1]);
    while (wait(NULL) > 0) {
    }
    return 0;
}
