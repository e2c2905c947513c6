// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Device memory: allocations, and the virtual memory calls behind expandable segments.
#pragma once

#include "allocations.h"
#include "blocking.h"
#include "capture.h"
#include "context.h"

// Keeps handles of physical memory apart from addresses in `allocations`.
#define PHYSICAL_TAG (1ULL << 63)
#define PROPERTIES_LOCATION 8 // In CUmemAllocationProp: the kind of place, then its ordinal.
#define LOCATION_DEVICE 1
#define UNMAP_STEPS 64
#define ERROR_NO_MEMORY 2

INLINE void count_freed(const struct thread *thread, const struct allocation *allocation)
{
    add_count(thread, allocation->device, METRIC_HELD, 0, 0, -allocation->size);
    if (config.finds_sites)
        COUNT_AT_SITE(thread->status.process, allocation->site, MEASURE_FREED, allocation->device,
                      allocation->size);
}

GLOBAL int add_allocation(u64 handle, u64 size, u32 device)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    add_count(thread, device, METRIC_ALLOCATED, 0, 0, size);
    // PyTorch empties its cache and tries again.
    if ((u16)thread->failure.error == ERROR_NO_MEMORY)
        thread->failure.time_ns = 0;
    struct handle_key key = {thread->status.process, handle};
    // The agent may not yet have taken the memory of a destroyed context off the count.
    struct allocation *earlier = bpf_map_lookup_elem(&allocations, &key);
    if (earlier && !earlier->physical)
        count_freed(thread, earlier);
    struct allocation allocation = {
        .size = size,
        .context = thread->context,
        .made_ns = bpf_ktime_get_ns(),
        .site = thread->status.site,
        .references = 1,
        .device = device,
        .is_in_context = !(handle & PHYSICAL_TAG) && !thread->other.site.stream,
    };
    if (!remember_allocation(&key, &allocation))
        return 0;
    add_count(thread, device, METRIC_HELD, 0, 0, size);
    if (config.finds_sites)
        COUNT_AT_SITE(key.process, thread->status.site, MEASURE_ALLOCATED, device, size);
    return handle & PHYSICAL_TAG ? 0 : add_landmarks(handle, size);
}

// Physical memory lives until it is both released and unmapped.
INLINE void drop_reference(const struct thread *thread, u64 physical)
{
    struct handle_key key = {thread->status.process, physical};
    struct allocation *allocation = bpf_map_lookup_elem(&allocations, &key);
    if (!allocation)
        return;
    ATOMIC_ADD(allocation->references, -1);
    struct allocation last = *allocation;
    if (last.references <= 0 && forget_allocation(&key))
        count_freed(thread, &last);
}

INLINE void map_range(const struct thread *thread, u64 start, u64 size, u64 physical)
{
    struct handle_key key = {thread->status.process, physical};
    struct allocation *backing = bpf_map_lookup_elem(&allocations, &key);
    if (!backing)
        return;
    struct allocation range = {.size = size, .physical = physical, .device = backing->device};
    key.handle = start;
    if (!remember_allocation(&key, &range))
        return;
    ATOMIC_ADD(backing->references, 1);
    add_landmarks(start, size);
}

// Returns where the next range starts, or `end` when there is no more to do.
GLOBAL u64 unmap_range(u64 start, u64 end)
{
    struct thread *thread = known_thread();
    if (!thread)
        return end;
    struct handle_key key = {thread->status.process, start};
    struct allocation *range = bpf_map_lookup_elem(&allocations, &key);
    if (!range || !range->physical)
        return end;
    u64 next = start + range->size;
    drop_reference(thread, range->physical);
    forget_allocation(&key);
    return next;
}

GLOBAL u64 unmap_ranges(u64 start, u64 end)
{
    NO_UNROLL
    for (u32 i = 0; i < UNMAP_STEPS && start < end; i++)
        start = unmap_range(start, end);
    return start;
}

SECTION("uprobe") int memory_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    struct call *call = &thread->other;
    read_call(thread, call, registers);
    if (is_captured(thread, call->site, call->stream))
        call->site.action = ACTION_REPORT_ERRORS;
    note_return_address(thread, registers);
    u8 device = thread->status.device;
    if (call->site.action == ACTION_FREE) {
        // By the time this call returns, another thread may have been given the same address.
        struct handle_key key = {thread->status.process, call->subject};
        struct allocation *allocation = bpf_map_lookup_elem(&allocations, &key);
        if (allocation) {
            thread->freeing = *allocation;
            device = allocation->device;
        }
        if (!allocation || !forget_allocation(&key))
            call->site.action = ACTION_REPORT_ERRORS;
    }
    begin_draining(thread, call->site, device);
    return 0;
}

// Not inlined: the search for a parent needs most of the stack.
GLOBAL int count_memory(u32 result)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    struct call *call = &thread->other;
    if (result) {
        struct handle_key key = {thread->status.process, call->subject};
        if (call->site.action == ACTION_FREE)
            remember_allocation(&key, &thread->freeing);
        return 0;
    }
    switch (call->site.action) {
    case ACTION_ALLOCATE:
        return add_allocation(READ_USER(u64, call->subject), call->size, thread->status.device);
    case ACTION_ALLOCATE_PITCHED:
        return add_allocation(READ_USER(u64, call->subject),
                              READ_USER(u64, call->object) * call->size, thread->status.device);
    case ACTION_FREE:
        count_freed(thread, &thread->freeing);
        return 0;
    case ACTION_CREATE_PHYSICAL: {
        u64 location = READ_USER(u64, call->object + PROPERTIES_LOCATION);
        if ((u32)location != LOCATION_DEVICE)
            return 0;
        return add_allocation(READ_USER(u64, call->subject) | PHYSICAL_TAG, call->size,
                              (u8)((location >> 32) + 1));
    }
    case ACTION_RETAIN_PHYSICAL: {
        struct handle_key key = {thread->status.process,
                                 READ_USER(u64, call->subject) | PHYSICAL_TAG};
        struct allocation *retained = bpf_map_lookup_elem(&allocations, &key);
        if (retained)
            ATOMIC_ADD(retained->references, 1);
        return 0;
    }
    case ACTION_RELEASE_CONTEXT:
    case ACTION_RESET_CONTEXT:
        note_context(thread, call->site.action, 0, call->object + 1);
        return 0;
    case ACTION_DESTROY_CONTEXT:
        note_context(thread, ACTION_DESTROY_CONTEXT, call->subject,
                     device_of_context(thread, call->subject));
        return 0;
    case ACTION_RELEASE_PHYSICAL:
        drop_reference(thread, call->subject | PHYSICAL_TAG);
        return 0;
    case ACTION_MAP:
        map_range(thread, call->subject, call->size, call->object | PHYSICAL_TAG);
        return 0;
    case ACTION_UNMAP: {
        u64 start = call->subject, end = start + call->size;
        NO_UNROLL
        for (u32 i = 0; i < UNMAP_STEPS && start < end; i++)
            start = unmap_ranges(start, end);
    }
    }
    return 0;
}

INLINE bool take_failure_note(struct thread *thread, u64 now)
{
    if (thread->failure_notes_until < now)
        thread->failure_notes_until = now;
    if (thread->failure_notes_until > now + SECOND_NS)
        return false;
    thread->failure_notes_until += SECOND_NS / 64;
    return true;
}

GLOBAL int note_no_memory(u64 stack)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    struct count_key key = {
        .process = thread->status.process, .metric = METRIC_HELD, .device = thread->status.device};
    const struct count *held = bpf_map_lookup_elem(&counts, &key);
    struct no_memory_note *note = reserve_note(sizeof(*note));
    if (!note)
        return 0;
    *note = (struct no_memory_note){
        .kind = NOTE_KIND_NO_MEMORY,
        .device = key.device,
        .process = key.process,
        .size = thread->other.site.action == ACTION_ALLOCATE_PITCHED ? 0 : thread->other.size,
        .held = held ? held->sum : 0,
        .site = thread->status.site,
        .stack = stack,
    };
    SUBMIT_NOTE(note, false);
    return 0;
}

SECTION("uretprobe") int memory_return(struct pt_regs *registers)
{
    u64 now = bpf_ktime_get_ns();
    struct thread *thread = known_thread();
    if (!thread || !end_call(thread, &thread->other, registers))
        return 0;
    end_draining(thread, thread->other.site, RESULT(registers));
    u8 action = thread->other.site.action;
    if (action == ACTION_ALLOCATE || action == ACTION_ALLOCATE_PITCHED ||
        action == ACTION_CREATE_PHYSICAL) {
        locate_call();
        // A loop that tries without end must not fill the ring.
        if (RESULT(registers) == ERROR_NO_MEMORY && take_failure_note(thread, now))
            note_no_memory(stack_of_call(thread));
    }
    thread->return_address = 0;
    count_memory(RESULT(registers));
    return count_probed_call(site_of(registers).function, bpf_ktime_get_ns() - now);
}
