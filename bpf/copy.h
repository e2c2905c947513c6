// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Copies. They are decoded on return, when the driver has made every page involved resident.
#pragma once

#include "allocations.h"
#include "capture.h"
#include "wait.h"

#define BATCH_STEPS 64
#define BATCH_COUNT_ARGUMENT 4

// CUmemorytype.
enum memory { MEMORY_UNKNOWN, MEMORY_HOST, MEMORY_DEVICE, MEMORY_ARRAY, MEMORY_UNIFIED };

// One side of CUDA_MEMCPY2D or CUDA_MEMCPY3D, from its memory type on.
struct copy_side {
    u32 memory;
    u32 padding;
    u64 host;
    u64 device;
};

enum { OPERAND_POINTER = 1 };

// CUDA_MEMCPY3D_BATCH_OP.
struct box_copy {
    struct {
        u32 type;
        u32 padding;
        u64 address;
        u64 layout[3];
    } source, destination;
    u64 extent[3];
    u64 flags;
};

enum { SOURCE_2D = 16, DESTINATION_2D = 72, EXTENT_2D = 112 };
enum { SOURCE_3D = 32, DESTINATION_3D = 120, EXTENT_3D = 176 };

// The kind of memory, with its device in the second byte. Device addresses are never readable
// from the host, so an address that is neither allocated nor readable stays unknown.
GLOBAL u32 locate(u32 memory, u64 address)
{
    if (memory != MEMORY_UNIFIED)
        return memory == MEMORY_ARRAY ? MEMORY_DEVICE : memory & 0xff;
    s64 device = device_holding(address);
    if (device != NOT_ALLOCATED)
        return MEMORY_DEVICE | device << 8;
    u8 byte;
    return bpf_probe_read_user(&byte, 1, address) ? MEMORY_UNKNOWN : MEMORY_HOST;
}

GLOBAL u32 direction_between(u32 source, u32 destination)
{
    u8 from = source, to = destination, from_device = source >> 8, to_device = destination >> 8;
    if (from == MEMORY_HOST && to == MEMORY_HOST)
        return DIRECTION_HOST_TO_HOST;
    if (from == MEMORY_HOST && to == MEMORY_DEVICE)
        return DIRECTION_HOST_TO_DEVICE;
    if (from == MEMORY_DEVICE && to == MEMORY_HOST)
        return DIRECTION_DEVICE_TO_HOST;
    if (from != MEMORY_DEVICE || to != MEMORY_DEVICE)
        return DIRECTION_UNKNOWN;
    return from_device && to_device && from_device != to_device ? DIRECTION_PEER
                                                                : DIRECTION_DEVICE_TO_DEVICE;
}

INLINE u8 direction_of_addresses(u64 source, u64 destination)
{
    return direction_between(locate(MEMORY_UNIFIED, source), locate(MEMORY_UNIFIED, destination));
}

INLINE u32 locate_side(u64 address)
{
    struct copy_side side = READ_USER(struct copy_side, address);
    return locate(side.memory, side.device);
}

GLOBAL int count_copy(u32 direction, u64 size)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    u32 bucket = bucket_of(&size_axis, as_size(size));
    u8 mark = mark_of(thread, size >= LARGE_COPY_BYTES);
    add_count(thread, thread->status.wait_device, METRIC_COPY_SIZE, direction | mark, bucket,
              as_size(size));
    thread->pending_bytes += size;
    thread->to_host_bytes += direction == DIRECTION_DEVICE_TO_HOST ? as_size(size) : 0;
    return 0;
}

// Returns its bytes. Those of a CUDA array's elements are not known.
GLOBAL u64 count_box_copy(u64 address)
{
    struct box_copy copy;
    bpf_probe_read_user(&copy, sizeof(copy), address);
    if (copy.source.type != OPERAND_POINTER || copy.destination.type != OPERAND_POINTER) {
        count_loss(LOSS_BATCHED_COPIES);
        return 0;
    }
    u64 size = copy.extent[0] * copy.extent[1] * copy.extent[2];
    count_copy(direction_of_addresses(copy.source.address, copy.destination.address), size);
    return size;
}

// Returns the bytes of the copy at `index` in the thread's batch.
GLOBAL u64 count_batched_copy(u64 index)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    const struct call *call = &thread->wait;
    if (call->site.action == ACTION_COPY_BOXES)
        return count_box_copy(call->subject + sizeof(struct box_copy) * index);
    u64 size = READ_USER(u64, call->size + 8 * index);
    count_copy(direction_of_addresses(READ_USER(u64, call->object + 8 * index),
                                      READ_USER(u64, call->subject + 8 * index)),
               size);
    return size;
}

GLOBAL u64 count_batched_copies(u64 first, u64 count)
{
    u64 bytes = 0;
    NO_UNROLL
    for (u32 i = 0; i < BATCH_STEPS && first + i < count; i++)
        bytes += count_batched_copy(first + i);
    return bytes;
}

INLINE u64 count_batch(u64 count)
{
    u64 bytes = 0;
    NO_UNROLL
    for (u32 first = 0; first < BATCH_STEPS * BATCH_STEPS && first < count; first += BATCH_STEPS)
        bytes += count_batched_copies(first, count);
    if (count > BATCH_STEPS * BATCH_STEPS)
        count_loss(LOSS_BATCHED_COPIES);
    return bytes;
}

// Counts a copy that succeeded. Leaves its bytes in `size` and returns its direction.
INLINE u8 decode_copy(struct call *call)
{
    u8 action = call->site.action, direction = call->site.kind;
    if (action == ACTION_COPY_BATCH || action == ACTION_COPY_BOXES) {
        u64 boxes = call->site.size ? call->size : 1;
        call->size = count_batch(action == ACTION_COPY_BOXES ? boxes : call->extra);
        return DIRECTION_UNKNOWN;
    }
    if (action == ACTION_COPY) {
        if (direction == DIRECTION_UNKNOWN)
            direction = direction_of_addresses(call->object, call->subject);
    } else {
        bool flat = action == ACTION_COPY_2D;
        u64 extent = call->subject + (flat ? EXTENT_2D : EXTENT_3D);
        call->size = READ_USER(u64, extent) * READ_USER(u64, extent + 8) *
                     (flat ? 1 : READ_USER(u64, extent + 16));
        if (direction == DIRECTION_UNKNOWN)
            direction = direction_between(
                locate_side(call->subject + (flat ? SOURCE_2D : SOURCE_3D)),
                locate_side(call->subject + (flat ? DESTINATION_2D : DESTINATION_3D)));
    }
    count_copy(direction, call->size);
    return direction;
}

SECTION("uprobe") int copy_enter(struct pt_regs *registers)
{
    u64 entered = bpf_ktime_get_ns();
    struct thread *thread = working_thread();
    if (!thread)
        return 0;
    abandon_wait(thread);
    if (!follows_call(site_of(registers).function))
        return 0;
    struct call *call = &thread->wait;
    read_call(thread, call, registers);
    call->extra = loaded_argument(thread, BATCH_COUNT_ARGUMENT);
    note_return_address(thread, registers);
    if (is_captured(thread, call->site, call->stream))
        call->site.action = ACTION_REPORT_ERRORS;
    else
        begin_wait(thread, call->site.stream ? WAITING_IF_SLOW : WAITING_YES);
    thread->entry_work_ns = bpf_ktime_get_ns() - entered;
    return 0;
}

INLINE void end_copy(struct thread *thread, u64 now, u32 result)
{
    struct call *call = &thread->wait;
    bool waited = end_wait(thread, now);
    u8 direction = call->site.kind;
    thread->to_host_bytes = 0;
    if (result)
        call->size = 0;
    else
        direction = decode_copy(call);
    if (call->site.stream && (waited || thread->to_host_bytes))
        locate_call();
    u64 to_host = thread->to_host_bytes;
    if (to_host && config.finds_sites)
        COUNT_AT_SITE(thread->status.process, thread->status.site,
                      MEASURE_TO_HOST | mark_of(thread, to_host >= LARGE_COPY_BYTES),
                      thread->status.wait_device, to_host);
    thread->return_address = 0;
    if (!waited)
        return;
    // Most asynchronous copies are no wait, so they look for a parent only now. The thread's
    // active span cannot have changed while it was inside the driver.
    if (call->site.stream)
        look_up_parent();
    sample_stack(thread, now - thread->status.wait_start_ns, result);
    report_wait(now, result, SYNC_KIND_COPY, direction);
    forget_pending(thread);
}

SECTION("uretprobe") int copy_return(struct pt_regs *registers)
{
    u64 now = bpf_ktime_get_ns();
    struct thread *thread = known_thread();
    if (!thread || !end_call(thread, &thread->wait, registers))
        return 0;
    if (thread->wait.site.action != ACTION_REPORT_ERRORS)
        end_copy(thread, now, RESULT(registers));
    end_followed_call(thread, now);
    return 0;
}
