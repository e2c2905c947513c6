// What a stream does in its turn that needs the host: callbacks, and writing or awaiting a word.
// A thread of the driver does these, one for each device, and the device stands still meanwhile.
#define _GNU_SOURCE
#include "host_work.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture.h"
#include "context.h"
#include "export.h"
#include "region.h"
#include "tally.h"

enum { STEP_NS = 1000, LOOK_AGAIN_US = 100, AT_LEAST = 0 };

struct step {
    void (*host_function)(void *data);
    void (*stream_callback)(struct stream *stream, result status, void *data);
    struct stream *stream;
    void *data;
    volatile uint32_t *written, *awaited;
    uint32_t value;
    uint64_t position; // In the process's work on the device.
    struct step *next;
};

static struct worker {
    struct step *first, *last;
    pthread_cond_t has_work;
    bool runs;
} workers[MAX_DEVICES];

static void perform(const struct step *step)
{
    if (step->host_function)
        step->host_function(step->data);
    if (step->stream_callback)
        step->stream_callback(step->stream, SUCCESS, step->data);
    if (step->written)
        *step->written = step->value;
    while (step->awaited && (int32_t)(*step->awaited - step->value) < 0)
        usleep(LOOK_AGAIN_US);
}

static void *work(void *own)
{
    struct worker *worker = own;
    int device = worker - workers;
    driver_lock();
    for (;;) {
        while (!worker->first)
            driver_await(&worker->has_work);
        struct step *step = worker->first;
        struct mark turn = {0};
        turn.work[device] = step->position;
        timeline_wait(turn, false);
        driver_unlock();
        perform(step);
        driver_lock();
        worker->first = step->next;
        timeline_hold(device, worker->first ? worker->first->position : NOT_HELD);
        free(step);
    }
}

static result enqueue(struct stream *stream, struct step wanted)
{
    TRY(stream_use(&stream));
    // A graph keeps the step's time and not its effect.
    if (capture_is_on(stream))
        return capture_add(stream, &(struct operation){.nanoseconds = STEP_NS});
    int device = stream->context->device;
    struct worker *worker = &workers[device];
    pthread_t thread;
    if (!worker->runs) {
        REQUIRE(pthread_create(&thread, NULL, work, worker) == 0, OUT_OF_MEMORY);
        worker->runs = true;
    }
    struct step *step = malloc(sizeof *step);
    REQUIRE(step, OUT_OF_MEMORY);
    *step = wanted;
    step->position = timeline_queued(device);
    if (!worker->first)
        timeline_hold(device, step->position);
    *(worker->first ? &worker->last->next : &worker->first) = step;
    worker->last = step;
    stream_queue(stream, STEP_NS);
    pthread_cond_signal(&worker->has_work);
    tally.waits[WAIT_CALLBACK] += step->host_function || step->stream_callback;
    return SUCCESS;
}

void host_work_forget(void)
{
    for (int device = 0; device < MAX_DEVICES; device++)
        workers[device] = (struct worker){0};
}

static result enqueue_word(struct stream *stream, uint64_t address, uint32_t value, bool awaits)
{
    const struct region *region = region_at(&known_memory, address);
    REQUIRE(region && address % sizeof value == 0, INVALID_VALUE);
    uint32_t *word = (uint32_t *)(region->bytes + (address - region->start));
    struct step step = {.value = value};
    *(awaits ? &step.awaited : &step.written) = word;
    return enqueue(stream, step);
}

#define HOST_FUNCTION                                                                              \
    (function ? enqueue(stream, (struct step){.host_function = function, .data = data})            \
              : INVALID_VALUE)

EXPORT_PTSZ(cuLaunchHostFunc, , 10000, NEEDS_INIT,
            (struct stream * stream, void (*function)(void *), void *data), HOST_FUNCTION);
EXPORT_PTSZ(cuLaunchHostFunc, _v2, 13020, NEEDS_INIT,
            (struct stream * stream, void (*function)(void *), void *data, unsigned mode),
            HOST_FUNCTION);
EXPORT_PTSZ(cuStreamAddCallback, , 5000, NEEDS_INIT,
            (struct stream * stream, void (*callback)(struct stream *, result, void *), void *data,
             unsigned flags),
            callback ? enqueue(stream, (struct step){NULL, callback, stream, .data = data})
                     : INVALID_VALUE);
EXPORT_PTSZ(cuStreamWriteValue32, _v2, 11070, NEEDS_INIT,
            (struct stream * stream, uint64_t address, uint32_t value, unsigned flags),
            enqueue_word(stream, address, value, false));
EXPORT_PTSZ(cuStreamWaitValue32, _v2, 11070, NEEDS_INIT,
            (struct stream * stream, uint64_t address, uint32_t value, unsigned flags),
            flags == AT_LEAST ? enqueue_word(stream, address, value, true) : NOT_SUPPORTED);
