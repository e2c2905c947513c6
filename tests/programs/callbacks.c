// Host callbacks in a library, and a way to wait for them that the driver has no part in.
#include <semaphore.h>

static sem_t finished;

__attribute__((constructor)) static void start(void)
{
    sem_init(&finished, 0, 0);
}

void host_function(void *data)
{
    sem_post(&finished);
}

void stream_callback(void *stream, int status, void *data)
{
    sem_post(&finished);
}

void await_one(void)
{
    sem_wait(&finished);
}
