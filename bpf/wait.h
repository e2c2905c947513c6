// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Waits: the synchronize calls, and the part that blocking copies share with them.
#pragma once

#include "admission.h"
#include "call.h"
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

// For a wait whose return will never be seen. Its time still counts as blocked.
INLINE void abandon_wait(struct thread *thread)
{
    if (thread->status.waiting == WAITING_NO)
        return;
    u64 now = bpf_ktime_get_ns(), blocked = now - thread->status.wait_start_ns;
    thread->status.waiting = WAITING_NO;
    vacate(thread, now, true);
    add_count(thread, thread->status.device, METRIC_UNFINISHED_WAITS, 0, 0, blocked);
}

INLINE void begin_wait(struct thread *thread, u8 waiting)
{
    abandon_wait(thread);
    if (waiting == WAITING_YES)
        look_up_parent();
    u64 now = bpf_ktime_get_ns();
    occupy(thread, now);
    thread->status.wait_start_ns = now;
    thread->status.wait_function = thread->wait.site.function;
    thread->status.waiting = waiting;
}

GLOBAL int report_wait(u64 now, u32 result, u32 kind, u32 direction)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    u64 duration = now - thread->status.wait_start_ns;
    observe_duration(thread, METRIC_SYNC_DURATION, kind, duration);
    u8 reason;
    struct wait_record *record = admit(thread, now, result != 0, &reason);
    if (record) {
        record->process = thread->status.process;
        record->start_ns = thread->status.wait_start_ns;
        record->duration_ns = duration;
        record->stream = thread->wait.stream;
        record->kernel = thread->status.last_kernel;
        record->pending_bytes = thread->pending_bytes;
        record->copy_bytes = thread->wait.size;
        __builtin_memcpy(record->trace_id, thread->parent.trace_id, sizeof(record->trace_id));
        __builtin_memcpy(record->parent_id, thread->parent.span_id, sizeof(record->parent_id));
        record->pending_launches = thread->pending_launches;
        record->kernel_epoch = thread->status.last_kernel_epoch;
        record->tid = thread->status.tid;
        record->result = result;
        record->function = thread->status.wait_function;
        record->device = thread->status.device;
        record->direction = direction;
        record->parent_source = thread->parent.source;
        submit(&waits, WAIT_RING_BYTES, record, false);
    } else {
        add_count(thread, 0, METRIC_DROPPED_SPANS, reason, 0, 0);
    }
    thread->pending_launches = misses_launches(thread) ? LIMIT_UNKNOWN_LAUNCHES : 0;
    thread->pending_bytes = 0;
    return 0;
}

// Stops the clock, and says whether the call turned out to be a wait.
INLINE bool end_wait(struct thread *thread, u64 now)
{
    u8 waiting = thread->status.waiting;
    if (waiting == WAITING_NO)
        return false;
    thread->status.waiting = WAITING_NO;
    bool waited =
        waiting == WAITING_YES || now - thread->status.wait_start_ns >= config.blocking_copy_ns;
    vacate(thread, now, waited);
    return waited;
}

SECTION("uprobe") int wait_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    begin_call(thread, &thread->wait, registers);
    begin_wait(thread, WAITING_YES);
    return 0;
}

SECTION("uretprobe") int wait_return(struct pt_regs *registers)
{
    u64 now = bpf_ktime_get_ns();
    struct thread *thread = known_thread();
    if (thread && end_call(thread, &thread->wait, registers) && end_wait(thread, now))
        report_wait(now, RESULT(registers), thread->wait.site.kind, DIRECTION_UNKNOWN);
    return 0;
}
