// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Kernel and graph launches: the hot path.
#pragma once

#include "capture.h"
#include "cells.h"

// The start of CUlaunchConfig, and what follows the kernel in CUDA_LAUNCH_PARAMS.
struct launch_shape {
    u32 grid[3];
    u32 block[3];
    u32 shared_bytes;
    u32 padding;
    u64 stream;
};

// What the return probe will find.
enum { AWAITED_NOTHING, AWAITED_KERNEL, AWAITED_GRAPH, AWAITED_CAPTURED };

// Each process gets a share of `kernel_counts`, and only part of it for keys with a shape.
#define SHAPED_KEYS 2048
#define KERNEL_KEYS 8192

INLINE u64 volume(u64 x, u64 y, u64 z)
{
    return as_size(x * y * z);
}

INLINE struct count *kernel_count(const struct kernel_key *key, u32 share)
{
    struct count *count = bpf_map_lookup_elem(&kernel_counts, key);
    if (count)
        return count;
    struct process *process = known_process();
    if (!process || process->kernel_keys >= share)
        return NULL;
    process->kernel_keys++;
    struct count zero = {};
    return find_or_add(&kernel_counts, key, &zero);
}

INLINE struct kernel_key key_of(const struct thread *thread, u64 handle)
{
    return (struct kernel_key){
        .process = thread->status.process,
        .handle = handle,
        .epoch = thread->epoch,
        .device = thread->status.device,
        .lane = thread->status.tid % LANES,
    };
}

GLOBAL int count_kernel_without_shape(u64 handle)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    struct kernel_key key = key_of(thread, handle);
    struct count *count = kernel_count(&key, KERNEL_KEYS);
    if (count)
        ATOMIC_ADD(count->events, 1);
    else
        count_one(thread, METRIC_UNLISTED_LAUNCHES, 0, 0);
    return 0;
}

// Look-ups are most of what a launch costs, so the name and both sizes usually share one entry.
GLOBAL int count_kernel_without_cell(u64 handle, u64 grid, u64 block)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    struct kernel_key key = key_of(thread, handle);
    key.block_size = block;
    key.grid_bucket = quick_bucket_of(&size_axis, grid);
    key.has_shape = true;
    struct count *count = key.block_size == block ? kernel_count(&key, SHAPED_KEYS) : NULL;
    if (count) {
        ATOMIC_ADD(count->sum, grid);
        ATOMIC_ADD(count->events, 1);
        return 0;
    }
    add_count(thread, key.device, METRIC_GRID_SIZE, 0, key.grid_bucket, grid);
    observe_size(thread, METRIC_BLOCK_SIZE, 0, block);
    return count_kernel_without_shape(handle);
}

// A function has two links while the agent replaces one. The kernel runs the newer first.
INLINE bool is_repeat(struct thread *thread, struct site site)
{
    bool repeat = thread->launch_site.function == site.function &&
                  (u8)(thread->launch_site.kind - site.kind) == 1;
    thread->launch_site = site;
    return repeat;
}

// The kernel of a captured launch is noted, or a graph would hide it from an allow-list.
GLOBAL int begins_captured(u64 stream, u64 kernel)
{
    struct thread *thread = known_thread();
    if (!thread || !is_captured(thread, thread->launch_site, stream))
        return false;
    if (thread->launch_mode == LAUNCH_MODE_FULL)
        thread->awaited_launch = AWAITED_CAPTURED;
    if (!kernel)
        return true;
    struct kernel_key key = key_of(thread, kernel);
    key.lane = 0;
    key.captured = true;
    struct count *count = kernel_count(&key, KERNEL_KEYS);
    if (count)
        ATOMIC_ADD(count->events, 1);
    else
        count_one(thread, METRIC_UNLISTED_CAPTURES, 0, 0);
    return true;
}

INLINE void note_success(struct thread *thread, bool queued)
{
    thread->pending_launches += queued;
    if (!thread->process_launching)
        set_launching(true);
}

INLINE void begin_launch(struct thread *thread, u8 awaited, u64 kernel)
{
    if (thread->launch_mode == LAUNCH_MODE_FULL) {
        thread->awaited_launch = awaited;
        if (awaited == AWAITED_KERNEL)
            thread->launch_start_ns = bpf_ktime_get_ns();
    } else {
        note_success(thread, true);
        if (misses_launches(thread))
            return;
    }
    thread->status.last_kernel = kernel;
    thread->status.last_kernel_epoch = thread->epoch;
}

INLINE void launch_kernel(struct thread *thread, u64 kernel, u64 grid, u64 block)
{
    // Reading the clock waits for every earlier instruction, so the counting comes after it.
    begin_launch(thread, AWAITED_KERNEL, kernel);
    if (block >> 32 || !count_kernel_in_cell(thread, kernel, grid, block))
        count_kernel_without_cell(kernel, grid, block);
}

INLINE void launch_described(struct thread *thread, u64 kernel, u64 description)
{
    struct launch_shape shape;
    bpf_probe_read_user(&shape, sizeof(shape), description);
    if (thread->process_captures && begins_captured(shape.stream, kernel))
        return;
    u64 grid = volume(shape.grid[0], shape.grid[1], shape.grid[2]);
    u64 block = volume(shape.block[0], shape.block[1], shape.block[2]);
    launch_kernel(thread, kernel, grid, block);
}

SECTION("uprobe") int launch_enter(struct pt_regs *registers)
{
    struct site site = site_of(registers);
    struct thread *thread = calling_thread_even_if_muted();
    if (!thread || is_repeat(thread, site) || thread->launch_mode == LAUNCH_MODE_PAUSED)
        return 0;
    if (thread->muted)
        return count_muted_work();

    if (LIKELY(site.action == ACTION_LAUNCH)) {
        if (thread->process_captures &&
            begins_captured(argument(registers, 9), argument(registers, 1)))
            return 0;
        u64 block_z = argument32(registers, 7);
        u64 block = volume(argument32(registers, 5), argument32(registers, 6), block_z);
        u64 grid =
            volume(argument32(registers, 2), argument32(registers, 3), argument32(registers, 4));
        launch_kernel(thread, argument(registers, 1), grid, block);
    } else if (site.action == ACTION_LAUNCH_CONFIGURED) {
        launch_described(thread, argument(registers, 2), argument(registers, 1));
    } else if (site.action == ACTION_LAUNCH_LISTED) {
        // CUDA requires the same kernel and shape on every device of the list.
        u64 list = argument(registers, 1);
        launch_described(thread, READ_USER(u64, list), list + sizeof(u64));
    } else if (site.action == ACTION_LAUNCH_SHAPELESS) {
        u64 kernel = argument(registers, 1);
        if (thread->process_captures && begins_captured(argument(registers, 4), kernel))
            return 0;
        begin_launch(thread, AWAITED_KERNEL, kernel);
        count_without_cell(METRIC_SHAPELESS_LAUNCHES, 0, 0, 0);
        count_kernel_without_shape(kernel);
    } else if (!thread->process_captures || !begins_captured(argument(registers, 2), 0)) {
        count_in_cell(thread, METRIC_GRAPH_LAUNCHES, 0, 0, 0);
        begin_launch(thread, AWAITED_GRAPH, 0);
    }
    return 0;
}

SECTION("uretprobe") int launch_return(struct pt_regs *registers)
{
    u64 now = bpf_ktime_get_ns();
    struct thread *thread = thread_with_id(bpf_get_current_pid_tgid());
    if (!thread || !thread->awaited_launch)
        return 0;
    u32 result = RESULT(registers);
    if (result) {
        thread->driver_failed = true;
        count_in_cell(thread, METRIC_ERRORS, thread->launch_site.function, result, 0);
    } else {
        note_success(thread, thread->awaited_launch != AWAITED_CAPTURED);
    }
    if (LIKELY(thread->awaited_launch == AWAITED_KERNEL)) {
        u64 ns = now - thread->launch_start_ns;
        count_in_cell(thread, METRIC_LAUNCH_DURATION, 0, quick_bucket_of(&duration_axis, ns), ns);
    }
    thread->awaited_launch = AWAITED_NOTHING;
    return 0;
}
