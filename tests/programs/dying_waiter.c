// A thread waits for a kernel that never ends. At each line of input the program goes on: first
// that thread is ended, by "cancel" or "exit" as the argument says, and then the program.

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "driver.h"

static void *waiter(void *unused)
{
    void *context, *module, *kernel;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuModuleLoadData(&module, "image") || cuModuleGetFunction(&kernel, module, "hang") ||
        cuLaunchKernel(kernel, 2000000000, 1, 1, 1000, 1, 1, 0, NULL, NULL, NULL))
        _exit(1);
    cuCtxSynchronize();
    _exit(2);
    return unused;
}

static void end_this_thread(int signal)
{
    syscall(SYS_exit, signal);
}

int main(int count, char **arguments)
{
    pthread_t thread;
    signal(SIGUSR1, end_this_thread);
    pthread_create(&thread, NULL, waiter, NULL);
    getchar();
    if (!strcmp(arguments[count - 1], "cancel"))
        pthread_cancel(thread);
    else
        pthread_kill(thread, SIGUSR1);
    pthread_join(thread, NULL);
    puts("paused");
    fflush(stdout);
    getchar();
    // The thread may have died holding the driver's lock, which an orderly exit would take.
    _exit(0);
}
