// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Stream capture. Work given to a capturing stream goes into a graph and does not run.
#pragma once

#include "devices.h"
#include "graph_state.h"

#define THREAD_STREAM_TAG (1ULL << 63)

// A stream or an event is captured for as long as the capture that it joined is its origin's.
struct capture {
    u64 origin;
    u64 began_ns; // Also its id.
    // The rest is kept up only in the origin's.
    u64 last_kernel;
    u32 kernels;
    u8 is_to_graph;
    u8 has_gaps; // Some of its launches may not have been seen.
    u8 padding[2];
};

MAP(captures, MAP_LRU_HASH, struct handle_key, struct capture, 4096);

INLINE u64 stream_identity(const struct thread *thread, struct site site, u64 stream)
{
    if (stream == PER_THREAD_STREAM || (!stream && site.function & LIMIT_PER_THREAD_STREAM))
        return THREAD_STREAM_TAG | thread->status.tid;
    return stream;
}

INLINE struct capture *capture_of(const struct thread *thread, u64 handle)
{
    struct handle_key key = {thread->status.process, handle};
    struct capture *joined = bpf_map_lookup_elem(&captures, &key);
    if (!joined)
        return NULL;
    key.handle = joined->origin;
    struct capture *origin = bpf_map_lookup_elem(&captures, &key);
    return origin && origin->began_ns == joined->began_ns ? origin : NULL;
}

INLINE struct capture *capture_on(const struct thread *thread, struct site site, u64 stream)
{
    bool may_be = thread->process_captures && site.stream;
    return may_be ? capture_of(thread, stream_identity(thread, site, stream)) : NULL;
}

INLINE bool is_captured(const struct thread *thread, struct site site, u64 stream)
{
    return capture_on(thread, site, stream);
}

// `handle` is 0 if the capture failed. Its graph may have been given nodes of its own meanwhile.
INLINE void hand_over(const struct thread *thread, const struct capture *capture, u64 handle)
{
    struct graph *graph = handle ? any_graph(thread, handle) : NULL;
    if (graph) {
        bool has_gaps = capture->has_gaps || thread->muted || misses_calls(thread);
        graph->is_known = !has_gaps && (graph->is_known || !capture->is_to_graph);
        graph->kernels += capture->kernels;
        graph->last_kernel = capture->last_kernel;
    }
    // Linux 5.10 takes a note that is tested twice for one that may leak.
    struct graph_note *note =
        reserve_graph_note(thread, ACTION_END_CAPTURE, handle, capture->began_ns);
    if (!note) {
        if (graph)
            graph->is_known = false;
        return;
    }
    note->launches = capture->kernels;
    SUBMIT_NOTE(note, false);
}

INLINE void change_captures(s32 change)
{
    struct process *process = known_process();
    if (!process)
        return;
    ATOMIC_ADD(process->captures, change);
    process->status.captures_begun += change > 0;
    publish_process_change();
}

// Its entry probe is `context_enter`. Each program is verified whole, which the start waits for.
SECTION("uretprobe") int capture_return(struct pt_regs *registers)
{
    struct thread *thread = known_thread();
    if (!thread || !end_call(thread, &thread->other, registers))
        return 0;
    struct call *call = &thread->other;
    u64 stream = stream_identity(thread, call->site, call->stream);
    struct handle_key key = {thread->status.process, stream};
    if (call->site.action != ACTION_END_CAPTURE) {
        struct capture capture = {
            .origin = stream,
            .began_ns = bpf_ktime_get_ns(),
            .is_to_graph = call->site.action == ACTION_BEGIN_CAPTURE_TO_GRAPH,
            .has_gaps = thread->muted || misses_calls(thread),
        };
        if (!RESULT(registers) && !bpf_map_update_elem(&captures, &key, &capture, UPDATE_ANY))
            change_captures(1);
        return 0;
    }
    // An invalidated capture also ends, with an error.
    struct capture *capture = capture_of(thread, stream);
    if (!capture || capture->origin != stream)
        return 0;
    hand_over(thread, capture, RESULT(registers) ? 0 : READ_USER(u64, call->subject));
    if (!bpf_map_delete_elem(&captures, &key))
        change_captures(-1);
    return 0;
}

// A stream joins a capture by waiting on an event that was recorded in it, and an event is on the
// device of its stream. These calls are frequent, so they get no return probe.
SECTION("uprobe") int capture_join_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    struct site site = count_call(registers);
    load_arguments(thread, registers, site);
    u64 event = loaded_argument(thread, site.subject);
    u64 stream = loaded_argument(thread, site.stream);
    bool records = site.action == ACTION_RECORD_EVENT;
    if (records)
        remember_device(thread, event, device_of_handle(thread, stream));
    if (!thread->process_captures)
        return 0;
    stream = stream_identity(thread, site, stream);
    struct handle_key key = {thread->status.process, records ? event : stream};
    struct capture *capture = capture_of(thread, records ? stream : event);
    if (capture)
        bpf_map_update_elem(&captures, &key, capture, UPDATE_ANY);
    else if (records)
        bpf_map_delete_elem(&captures, &key);
    return 0;
}
