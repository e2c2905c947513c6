// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Work awaited through a host callback: a wait from queueing the callback until the driver runs
// it. No export is called then, so the agent puts a probe on the callback itself.
#pragma once

#include "capture.h"
#include "thread_counters.h"
#include "wait.h"

struct callback {
    struct wait_record record;
    struct callback_state state;
};

// By the function's address: whether its probe is in place. The agent sets that.
MAP(callback_functions, MAP_LRU_HASH, struct handle_key, u8, 1024);
// By the function and its argument. Those that ran before the probe came stay until pushed out.
MAP(callbacks, MAP_LRU_HASH, struct handle_key, struct callback, 4096);

INLINE struct handle_key callback_key(const struct thread *thread, u64 function, u64 data)
{
    return (struct handle_key){thread->status.process, function * GOLDEN_RATIO + data};
}

INLINE bool has_probe(const struct thread *thread, const struct call *call)
{
    struct handle_key key = {thread->status.process, call->subject};
    u8 is_probed = false, *known = bpf_map_lookup_elem(&callback_functions, &key);
    if (known)
        return *known;
    struct callback_note *note = reserve_note(sizeof(*note));
    if (!note)
        return false;
    bpf_map_update_elem(&callback_functions, &key, &is_probed, UPDATE_IF_ABSENT);
    *note = (struct callback_note){
        .kind = NOTE_KIND_CALLBACK,
        .pid = thread->pid,
        .process = key.process,
        .function = key.handle,
        .takes_stream = call->site.action == ACTION_ADD_STREAM_CALLBACK,
    };
    SUBMIT_NOTE(note, true);
    return false;
}

// Not inlined: the search for a parent needs most of the stack.
GLOBAL int keep_callback(u64 identity)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    struct call *call = &thread->wait;
    struct handle_key key = {thread->status.process, identity};
    thread->status.wait_start_ns = bpf_ktime_get_ns();
    thread->status.wait_function = call->site.function;
    thread->status.wait_device = device_awaited(thread, call);
    describe_wait(thread, SYNC_KIND_CALLBACK);
    forget_pending(thread);
    struct callback callback = {thread->record,
                                {.queued = 1, .will_be_seen = has_probe(thread, call)}};
    bpf_map_update_elem(&callbacks, &key, &callback, UPDATE_ANY);
    return 0;
}

// The callback can run before the call that queues it returns.
SECTION("uprobe") int callback_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    abandon_wait(thread);
    struct call *call = &thread->wait;
    begin_call(thread, call, registers);
    if (is_captured(thread, call->site, call->stream) || !call->subject) {
        call->site.action = ACTION_REPORT_ERRORS;
        return 0;
    }
    struct handle_key key = callback_key(thread, call->subject, call->object);
    struct callback *earlier = bpf_map_lookup_elem(&callbacks, &key);
    if (earlier && earlier->state.will_be_seen) {
        ATOMIC_ADD(earlier->state.queued, 1);
        return 0;
    }
    identify_wait();
    return keep_callback(key.handle);
}

SECTION("uretprobe") int callback_return(struct pt_regs *registers)
{
    struct thread *thread = known_thread();
    if (!thread || !end_call(thread, &thread->wait, registers) || !RESULT(registers) ||
        thread->wait.site.action == ACTION_REPORT_ERRORS)
        return 0;
    struct handle_key key = callback_key(thread, thread->wait.subject, thread->wait.object);
    struct callback *refused = bpf_map_lookup_elem(&callbacks, &key);
    if (refused && refused->state.queued > 1)
        ATOMIC_ADD(refused->state.queued, -1);
    else
        bpf_map_delete_elem(&callbacks, &key);
    return 0;
}

// The cookie is the function's address, doubled, plus 1 if a stream and a status precede its data.
SECTION("uprobe") int callback_run(struct pt_regs *registers)
{
    u64 now = bpf_ktime_get_ns(), cookie = cookie_of(registers);
    // Both are read: an old verifier refuses a choice between the registers' addresses.
    u64 first = argument(registers, 1), third = argument(registers, 3);
    u64 data = cookie & 1 ? third : first;
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    struct handle_key key = callback_key(thread, cookie >> 1, data);
    struct callback *callback = bpf_map_lookup_elem(&callbacks, &key);
    if (!callback)
        return 0;
    struct wait_record *record = &callback->record;
    thread->record = *record;
    if (callback->state.queued > 1) {
        // The next has the same argument. Its wait begins here, and whose it is was not kept.
        ATOMIC_ADD(callback->state.queued, -1);
        record->start_ns = now;
        record->pending_launches = LIMIT_UNKNOWN_LAUNCHES;
        record->pending_bytes = record->kernel = record->site = record->parent_source = 0;
        *(u32 *)(record->trace_id + 8) = bpf_get_prandom_u32();
        *(u32 *)(record->trace_id + 12) = bpf_get_prandom_u32();
    } else {
        bpf_map_delete_elem(&callbacks, &key);
    }
    occupy_since(thread->record.device, thread->record.start_ns, now);
    return submit_wait(now, cookie & 1 ? argument32(registers, 2) : 0, MARK_NONE);
}
