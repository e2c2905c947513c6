#include "stream.h"

#include "capture.h"
#include "context.h"
#include "export.h"
#include "handle.h"

enum { DEFAULT_STREAM, LEGACY_STREAM, PER_THREAD_STREAM };
enum { NON_BLOCKING = 1 };

static struct stream *thread_stream(struct context *context)
{
    static __thread struct stream streams[MAX_DEVICES];
    // Contexts on one device share the thread's stream, as they share the device's queue.
    struct stream *stream = &streams[context->device];
    stream->context = context;
    stream->blocking = true;
    return stream;
}

result stream_find(struct stream **stream)
{
    uintptr_t handle = (uintptr_t)*stream;
    if (handle > PER_THREAD_STREAM) {
        REQUIRE(handle_is(HANDLE_STREAM, *stream), INVALID_HANDLE);
        return context_check((*stream)->context);
    }
    struct context *context = context_current();
    TRY(context_check(context));
    bool per_thread =
        handle == DEFAULT_STREAM ? current_export->per_thread : handle == PER_THREAD_STREAM;
    *stream = per_thread ? thread_stream(context) : &context->legacy_stream;
    return SUCCESS;
}

result stream_use(struct stream **stream)
{
    TRY(stream_find(stream));
    if (stream_is_legacy(*stream) && capture_spoil_all((*stream)->context, true))
        return STREAM_CAPTURE_IMPLICIT;
    return SUCCESS;
}

bool stream_is_legacy(const struct stream *stream)
{
    return stream == &stream->context->legacy_stream;
}

void stream_depend_on(struct stream *stream, const struct mark *mark)
{
    mark_merge(&stream->work, mark);
    mark_merge(&stream->context->all_work, mark);
    if (stream->blocking)
        mark_merge(&stream->context->blocking_work, mark);
}

void stream_queue(struct stream *stream, uint64_t nanoseconds)
{
    struct mark end = {0};
    timeline_queue(stream->context->device, nanoseconds, &end);
    stream_depend_on(stream, &end);
}

struct mark stream_pending(const struct stream *stream)
{
    return stream_is_legacy(stream) ? stream->context->blocking_work : stream->work;
}

static result create(struct stream **created, unsigned flags)
{
    REQUIRE(created && flags <= NON_BLOCKING, INVALID_VALUE);
    REQUIRE(*created = handle_create(HANDLE_STREAM, sizeof **created), OUT_OF_MEMORY);
    (*created)->context = context_current();
    (*created)->blocking = flags != NON_BLOCKING;
    return SUCCESS;
}

static result destroy(struct stream *stream)
{
    REQUIRE(handle_is(HANDLE_STREAM, stream), INVALID_HANDLE);
    capture_abandon(stream);
    handle_destroy(HANDLE_STREAM, stream);
    return SUCCESS;
}

static result synchronize(struct stream *stream)
{
    TRY(stream_use(&stream));
    TRY(capture_forbid(stream));
    context_wait(stream->context, stream_pending(stream), WAIT_STREAM);
    return SUCCESS;
}

static result query(struct stream *stream)
{
    TRY(stream_use(&stream));
    TRY(capture_forbid(stream));
    struct mark pending = stream_pending(stream);
    return timeline_time_left(&pending) ? NOT_READY : SUCCESS;
}

EXPORT(cuStreamCreate, , 2000, NEEDS_CONTEXT, (struct stream * *stream, unsigned flags),
       create(stream, flags));
EXPORT(cuStreamCreateWithPriority, , 5050, NEEDS_CONTEXT,
       (struct stream * *stream, unsigned flags, int priority), create(stream, flags));
EXPORT(cuStreamDestroy, _v2, 4000, NEEDS_INIT, (struct stream * stream), destroy(stream));
EXPORT_PTSZ(cuStreamSynchronize, , 2000, NEEDS_INIT, (struct stream * stream), synchronize(stream));
EXPORT_PTSZ(cuStreamQuery, , 2000, NEEDS_INIT, (struct stream * stream), query(stream));
