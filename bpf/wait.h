// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Waits: the synchronize calls, and the part that every other way of waiting shares with them.
#pragma once

#include "admission.h"
#include "call_sites/locating.h"
#include "devices.h"
#include "occupancy.h"
#include "parent/lookup.h"

GLOBAL int look_up_parent(void)
{
    struct thread *thread = known_thread();
    if (!thread || thread->spanless)
        return 0;
    struct span_parent *parent = &thread->parent;
    find_parent(thread->pid, parent);
    add_count(thread, 0, METRIC_PARENT_LOOKUPS, parent->outcome, parent->source, 0);
    if (parent->source == PARENT_SOURCE_NONE) {
        u32 *low_half = (u32 *)(parent->trace_id + 8);
        low_half[0] = bpf_get_prandom_u32();
        low_half[1] = bpf_get_prandom_u32();
    }
    return 0;
}

// Whose wait it is: its line, and its span.
INLINE void identify_wait(void)
{
    locate_call();
    look_up_parent();
}

// Fills the thread's record with all that is known of its wait before it has ended.
INLINE void describe_wait(struct thread *thread, u8 kind)
{
    struct wait_record *record = &thread->record;
    record->process = thread->status.process;
    record->start_ns = thread->status.wait_start_ns;
    record->stream = thread->wait.stream;
    record->kernel = thread->status.last_kernel;
    record->pending_bytes = thread->pending_bytes;
    record->copy_bytes = thread->wait.size;
    record->site = thread->status.site;
    // Another thread may have queued it, as PyTorch's backward thread does.
    const struct process *process = known_process();
    u64 collectives = process ? process->collectives : 0;
    record->collective =
        process && collectives != thread->collectives_awaited ? process->last_collective : 0;
    // Only a wait that finds the stream or the device finished bounds the time of the kernels.
    bool drains = kind == SYNC_KIND_STREAM || kind == SYNC_KIND_CONTEXT || kind == SYNC_KIND_COPY;
    bool is_known = thread->first_pending_ns && thread->launch_mode == LAUNCH_MODE_FULL;
    record->pending_ns = drains && is_known ? record->start_ns - thread->first_pending_ns : 0;
    if (kind != SYNC_KIND_LAUNCH)
        thread->collectives_awaited = collectives;
    __builtin_memcpy(record->trace_id, thread->parent.trace_id, sizeof(record->trace_id));
    __builtin_memcpy(record->parent_id, thread->parent.span_id, sizeof(record->parent_id));
    record->pending_launches = thread->pending_launches;
    record->kernel_epoch = thread->status.last_kernel_epoch;
    record->tid = thread->status.tid;
    record->function = thread->status.wait_function;
    record->device = thread->status.wait_device;
    record->kind = kind;
    record->parent_source = thread->parent.source;
    record->parent_sampling = thread->parent.sampled;
}

// Counts the wait in the thread's record, and passes it on if it gets a span.
GLOBAL int submit_wait(u64 now, u32 result, u32 mark)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    struct wait_record *record = &thread->record;
    u64 ns = record->duration_ns = now - record->start_ns;
    record->result = result;
    record->stack = thread->stack;
    record->follows_drop = thread->has_dropped_root;
    thread->stack = 0;
    count_wait_at_site(now, mark);
    if (record->pending_ns)
        add_count(thread, record->device, METRIC_PENDING_TIME, 0, 0, record->pending_ns + ns);
    add_count(thread, record->device, METRIC_SYNC_DURATION, record->kind | mark,
              bucket_of(&duration_axis, ns), ns);
    u8 reason;
    struct wait_record *admitted = admit(thread, now, &reason);
    // Linux 5.10 loses track of a reservation that is tested twice.
    if (admitted) {
        *admitted = *record;
        submit(&waits, WAIT_RING_BYTES / 8, admitted, false);
        thread->has_dropped_root &= record->parent_source != PARENT_SOURCE_NONE;
    } else {
        add_count(thread, 0, METRIC_DROPPED_SPANS, reason, 0, 0);
        thread->has_dropped_root |= record->parent_source == PARENT_SOURCE_NONE;
    }
    return 0;
}

GLOBAL int report_wait(u64 now, u32 result, u32 kind, u32 direction)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    describe_wait(thread, kind);
    thread->record.direction = direction;
    bool is_long = now - thread->record.start_ns >= LONG_WAIT_NS;
    return submit_wait(now, result, kind <= SYNC_KIND_COPY ? mark_of(thread, is_long) : MARK_NONE);
}

// A loop of queries ends with its last one, which may be long before anything shows that it has.
GLOBAL int end_polling(u32 result)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    thread->poll.repeats = 0;
    if (thread->status.waiting != WAITING_POLLING)
        return 0;
    thread->status.waiting = WAITING_NO;
    return report_wait(thread->status.polled_ns, result, SYNC_KIND_POLL, DIRECTION_UNKNOWN);
}

// Call before `thread->wait` is given to another call. A wait whose return will never be seen
// still counts as blocked time.
INLINE void abandon_wait(struct thread *thread)
{
    if (thread->poll.repeats)
        end_polling(0);
    if (thread->status.waiting == WAITING_NO)
        return;
    u64 now = bpf_ktime_get_ns(), blocked = now - thread->status.wait_start_ns;
    thread->status.waiting = WAITING_NO;
    vacate(thread, now, true);
    add_count(thread, thread->status.wait_device, METRIC_UNFINISHED_WAITS, 0, 0, blocked);
}

INLINE void begin_wait(struct thread *thread, u8 waiting)
{
    if (waiting == WAITING_YES)
        identify_wait();
    thread->status.wait_device = device_awaited(thread, &thread->wait);
    u64 now = bpf_ktime_get_ns();
    occupy(thread, now);
    thread->status.wait_start_ns = now;
    thread->status.wait_function = thread->wait.site.function;
    thread->status.waiting = waiting;
}

// Stops the clock, and says whether the call turned out to be a wait.
INLINE bool end_wait(struct thread *thread, u64 now)
{
    u8 waiting = thread->status.waiting;
    if (waiting == WAITING_NO)
        return false;
    thread->status.waiting = WAITING_NO;
    bool waited =
        waiting == WAITING_YES || now - thread->status.wait_start_ns >= config.blocking_ns;
    vacate(thread, now, waited);
    return waited;
}

SECTION("uprobe") int wait_enter(struct pt_regs *registers)
{
    u64 entered = bpf_ktime_get_ns();
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    abandon_wait(thread);
    if (!follows_call(site_of(registers).function))
        return 0;
    read_call(thread, &thread->wait, registers);
    note_return_address(thread, registers);
    begin_wait(thread, WAITING_YES);
    thread->entry_work_ns = bpf_ktime_get_ns() - entered;
    return 0;
}

SECTION("uretprobe") int wait_return(struct pt_regs *registers)
{
    u64 now = bpf_ktime_get_ns();
    struct thread *thread = known_thread();
    if (!thread || !end_call(thread, &thread->wait, registers))
        return 0;
    if (end_wait(thread, now)) {
        sample_stack(thread, now - thread->status.wait_start_ns, RESULT(registers));
        report_wait(now, RESULT(registers), thread->wait.site.kind, DIRECTION_UNKNOWN);
        forget_pending(thread);
    }
    end_followed_call(thread, now);
    return 0;
}
