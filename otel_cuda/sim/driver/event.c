// Events: marks in a stream's work, or in a capture.
#include "capture.h"
#include "context.h"
#include "export.h"
#include "handle.h"

enum { DISABLE_TIMING = 2, FLAGS_MASK = 7 };

struct event {
    struct context *context;
    unsigned flags;
    struct mark work;
    uint64_t completes_at; // As foreseen when it was recorded; zero if it never was.
    struct capture_point captured;
};

static result create(struct event **created, unsigned flags)
{
    REQUIRE(created && flags <= FLAGS_MASK, INVALID_VALUE);
    REQUIRE(*created = handle_create(HANDLE_EVENT, sizeof **created), OUT_OF_MEMORY);
    (*created)->context = context_current();
    (*created)->flags = flags;
    return SUCCESS;
}

static result destroy(struct event *event)
{
    REQUIRE(handle_is(HANDLE_EVENT, event), INVALID_HANDLE);
    handle_destroy(HANDLE_EVENT, event);
    return SUCCESS;
}

static result record(struct event *event, struct stream *stream)
{
    TRY(stream_use(&stream));
    REQUIRE(handle_is(HANDLE_EVENT, event) && event->context == stream->context, INVALID_HANDLE);
    event->captured = capture_point_of(stream);
    event->work = stream_pending(stream);
    event->completes_at = timeline_now() + timeline_time_left(&event->work);
    return SUCCESS;
}

static result check_observable(const struct event *event)
{
    REQUIRE(handle_is(HANDLE_EVENT, event), INVALID_HANDLE);
    return event->captured.capture_id ? CAPTURED_EVENT : SUCCESS;
}

static result synchronize(const struct event *event)
{
    TRY(check_observable(event));
    context_wait(event->context, event->work, WAIT_EVENT);
    return SUCCESS;
}

static result query(const struct event *event)
{
    TRY(check_observable(event));
    return timeline_time_left(&event->work) ? NOT_READY : SUCCESS;
}

static result elapsed(float *milliseconds, const struct event *start, const struct event *end)
{
    TRY(query(start));
    TRY(query(end));
    REQUIRE(start->completes_at && end->completes_at, INVALID_HANDLE);
    REQUIRE(!((start->flags | end->flags) & DISABLE_TIMING), INVALID_HANDLE);
    return STORE(milliseconds, (int64_t)(end->completes_at - start->completes_at) / 1e6);
}

static result make_stream_wait(struct stream *stream, const struct event *event)
{
    TRY(stream_use(&stream));
    REQUIRE(handle_is(HANDLE_EVENT, event), INVALID_HANDLE);
    if (event->captured.capture_id)
        return capture_join(stream, &event->captured);
    if (capture_is_on(stream)) {
        // Only work that has yet to finish would be a dependency.
        return timeline_time_left(&event->work) && capture_forbid(stream) ? STREAM_CAPTURE_ISOLATION
                                                                          : SUCCESS;
    }
    stream_depend_on(stream, &event->work);
    return SUCCESS;
}

EXPORT(cuEventCreate, , 2000, NEEDS_CONTEXT, (struct event * *event, unsigned flags),
       create(event, flags));
EXPORT(cuEventDestroy, _v2, 4000, NEEDS_INIT, (struct event * event), destroy(event));
EXPORT_PTSZ(cuEventRecord, , 2000, NEEDS_INIT, (struct event * event, struct stream *stream),
            record(event, stream));
EXPORT_PTSZ(cuEventRecordWithFlags, , 11010, NEEDS_INIT,
            (struct event * event, struct stream *stream, unsigned flags), record(event, stream));
EXPORT(cuEventSynchronize, , 2000, NEEDS_INIT, (struct event * event), synchronize(event));
EXPORT(cuEventQuery, , 2000, NEEDS_INIT, (struct event * event), query(event));
EXPORT(cuEventElapsedTime, , 2000, NEEDS_INIT,
       (float *milliseconds, struct event *start, struct event *end),
       elapsed(milliseconds, start, end));
EXPORT(cuEventElapsedTime, _v2, 12080, NEEDS_INIT,
       (float *milliseconds, struct event *start, struct event *end),
       elapsed(milliseconds, start, end));
EXPORT_PTSZ(cuStreamWaitEvent, , 3020, NEEDS_INIT,
            (struct stream * stream, struct event *event, unsigned flags),
            make_stream_wait(stream, event));
