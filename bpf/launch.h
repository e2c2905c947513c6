// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Kernel and graph launches: the hot path.
#pragma once

#include "blocking.h"
#include "capture.h"
#include "thread_counters.h"

// What the return probe will find.
enum { AWAITED_NOTHING, AWAITED_KERNEL, AWAITED_GRAPH, AWAITED_CAPTURED };

// Each process gets a share of `kernel_counts`, and only part of it for keys with a shape.
#define SHAPED_KEYS 2048
#define KERNEL_KEYS 8192
// Past that, one launch in so many may take a spare key, which a busy kernel therefore soon has.
#define SPARE_KEYS 2048
#define SPARE_KEY_ODDS 16

// A queue holds about a thousand operations, which other threads help to fill.
#define DEEP_QUEUE 128
// A launch that waits for one short kernel is too brief for a span. In a run, it is back pressure.
#define STALL_FRACTION 5
#define STALL_RUN 8

// An entry program that takes longer was interrupted.
#define LONGEST_TIMED_NS 5000
// After one timed launch in so many, so many look-ups are timed.
#define TIMED_LOOKUP_ODDS 4
#define TIMED_LOOKUPS 4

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
    u32 spare = bpf_get_prandom_u32() % SPARE_KEY_ODDS ? 0 : SPARE_KEYS;
    struct count *count = kernel_count(&key, KERNEL_KEYS + spare);
    if (count)
        ATOMIC_ADD(count->events, 1);
    else
        count_one(thread, METRIC_UNLISTED_LAUNCHES, 0, 0);
    return 0;
}

// Look-ups are most of what a launch costs, so the name and both sizes usually share one entry.
GLOBAL int count_kernel_without_slot(u64 handle, u64 grid, u64 block)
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

// A library that stands in front of the driver under its name, as for GPU sharing, is probed too.
// The call that it passes on is the same function's with the same first argument, at another
// address.
INLINE bool is_passed_on(struct thread *thread, const struct pt_regs *registers, struct site site)
{
    u64 first = argument(registers, 1), address = INSTRUCTION(registers);
    bool passed_on = thread->launch_site.function == site.function && thread->launch_address &&
                     thread->launch_address != address && thread->launch_argument == first;
    thread->launch_address = passed_on ? 0 : address;
    thread->launch_argument = first;
    return passed_on;
}

// A function has two links while the agent replaces one. The kernel runs the newer first.
INLINE bool is_repeat(struct thread *thread, struct site site)
{
    bool repeat = thread->launch_site.function == site.function &&
                  (u8)(thread->launch_site.kind - site.kind) == 1;
    thread->launch_site = site;
    return repeat;
}

GLOBAL int begins_captured(u64 kernel, u64 grid, u64 block)
{
    struct thread *thread = known_thread();
    struct capture *capture =
        thread ? capture_on(thread, thread->launch_site, thread->launch_stream) : NULL;
    if (!capture)
        return false;
    if (thread->launch_mode == LAUNCH_MODE_FULL)
        thread->awaited_launch = AWAITED_CAPTURED;
    // What a captured graph launch brings along is not followed.
    capture->has_gaps |= !kernel;
    if (!kernel)
        return true;
    ATOMIC_ADD(capture->kernels, 1);
    capture->last_kernel = kernel;
    struct graph_note *note = reserve_graph_note(thread, ACTION_LAUNCH, capture->began_ns, kernel);
    if (note) {
        set_shape(note, grid, block);
        SUBMIT_NOTE(note, false);
    }
    return true;
}

INLINE void note_success(struct thread *thread, u32 kernels)
{
    // A thread that never waits must not count its way round to a small number.
    if (LIKELY(thread->pending_launches < LIMIT_UNKNOWN_LAUNCHES))
        thread->pending_launches += kernels;
    thread->failure.time_ns = 0;
    if (!thread->process_launching)
        set_launching(true);
}

// Returns the kernels that the launch has queued: 1 where that is not known.
GLOBAL u32 count_graph_run(void)
{
    struct thread *thread = known_thread();
    struct graph *graph = thread ? known_graph(thread, thread->launched_graph) : NULL;
    if (!graph || !graph->is_known)
        return 1;
    graph->device = thread->status.device;
    ATOMIC_ADD(graph->launches, 1);
    return graph->kernels ?: 1;
}

INLINE void begin_launch(struct thread *thread, u8 awaited, u64 kernel)
{
    if (thread->launch_mode == LAUNCH_MODE_FULL) {
        thread->awaited_launch = awaited;
        begin_blocking_call(thread, thread->launch_site.function, thread->status.device);
    } else {
        note_success(thread, awaited == AWAITED_GRAPH ? count_graph_run() : 1);
        if (misses_launches(thread))
            return;
    }
    thread->status.last_kernel = kernel;
    thread->status.last_kernel_epoch = thread->epoch;
}

INLINE void launch_kernel(struct thread *thread, u64 kernel, u64 grid, u64 block)
{
    if (thread->process_captures && begins_captured(kernel, grid, block))
        return;
    // Reading the clock waits for every earlier instruction, so the counting comes after it.
    begin_launch(thread, AWAITED_KERNEL, kernel);
    if (block >> 32 || !count_kernel_in_slot(thread, kernel, grid, block))
        count_kernel_without_slot(kernel, grid, block);
}

INLINE void launch_described(struct thread *thread, u64 kernel, u64 description)
{
    struct launch_shape shape;
    bpf_probe_read_user(&shape, sizeof(shape), description);
    thread->launch_stream = shape.stream;
    u64 grid = volume(shape.grid[0], shape.grid[1], shape.grid[2]);
    u64 block = volume(shape.block[0], shape.block[1], shape.block[2]);
    launch_kernel(thread, kernel, grid, block);
}

GLOBAL int launch_graph(u64 handle)
{
    struct thread *thread = known_thread();
    if (!thread || (thread->process_captures && begins_captured(0, 0, 0)))
        return 0;
    const struct graph *graph = known_graph(thread, handle);
    bool is_known = graph && graph->is_known;
    thread->launched_graph = handle;
    count_in_slot(thread, METRIC_GRAPH_LAUNCHES, is_known, 0, 0);
    begin_launch(thread, AWAITED_GRAPH, is_known ? graph->last_kernel : 0);
    return 0;
}

INLINE void decode_launch(struct thread *thread, struct pt_regs *registers, struct site site)
{
    if (LIKELY(site.action == ACTION_LAUNCH)) {
        u64 last[3]; // The block's depth, shared memory and the stream.
        read_arguments_7_to_9(registers, last);
        thread->launch_stream = last[2];
        u64 block = volume(argument32(registers, 5), argument32(registers, 6), (u32)last[0]);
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
        thread->launch_stream = argument(registers, 4);
        if (thread->process_captures && begins_captured(kernel, 0, 0))
            return;
        begin_launch(thread, AWAITED_KERNEL, kernel);
        count_without_slot(METRIC_SHAPELESS_LAUNCHES, 0, 0, 0);
        count_kernel_without_shape(kernel);
    } else {
        thread->launch_stream = argument(registers, 2);
        launch_graph(argument(registers, 1));
    }
}

GLOBAL u64 lookups_ns(void)
{
    u64 began = bpf_ktime_get_ns();
    NO_UNROLL
    for (int lookup = 0; lookup < TIMED_LOOKUPS; lookup++)
        known_thread();
    return bpf_ktime_get_ns() - began;
}

// Only the first try can meet cold caches, so the best shows how fast the processor is just now.
GLOBAL int count_timed_lookups(void)
{
    u64 first = lookups_ns(), second = lookups_ns();
    u64 ns = first < second ? first : second;
    return ns < LONGEST_TIMED_NS ? count_without_slot(METRIC_TIMED_LOOKUPS, 0, 0, ns) : 0;
}

// How long the program takes shows how cold the workload leaves the caches.
GLOBAL int count_timed_launch(u64 ns)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    thread->untimed_launches = 0;
    if (ns >= LONGEST_TIMED_NS || thread->launch_site.action == ACTION_LAUNCH_GRAPH)
        return 0;
    // A few stray misses would raise the mean by half, and with it the price of every trap.
    u64 usual = thread->usual_program_ns ?: ns, most = usual * 3 / 2;
    ns = ns < most ? ns : most;
    thread->usual_program_ns = (3 * usual + ns) / 4;
    count_without_slot(METRIC_TIMED_LAUNCHES, thread->launch_mode == LAUNCH_MODE_FULL, 0, ns);
    return bpf_get_prandom_u32() % TIMED_LOOKUP_ODDS ? 0 : count_timed_lookups();
}

SECTION("uprobe") int launch_enter(struct pt_regs *registers)
{
    struct site site = site_of(registers);
    struct thread *thread = calling_thread_even_if_muted();
    if (!thread || is_passed_on(thread, registers, site) || is_repeat(thread, site))
        return 0;
    if (UNLIKELY(thread->window == WINDOW_OPEN))
        count_without_slot(METRIC_PACE, thread->launch_mode == LAUNCH_MODE_PAUSED, 0, 0);
    if (thread->launch_mode == LAUNCH_MODE_PAUSED)
        return 0;
    thread->status.launches++;
    if (thread->muted)
        return count_muted_work();
    if (UNLIKELY(thread->poll.repeats))
        end_polling(0);
    u64 began =
        UNLIKELY(++thread->untimed_launches == config.timed_launch_odds) ? bpf_ktime_get_ns() : 0;
    decode_launch(thread, registers, site);
    return UNLIKELY(began) ? count_timed_launch(bpf_ktime_get_ns() - began) : 0;
}

// A launch that was slower than the host alone explains. `fastest` is the best of its like.
GLOBAL int judge_slow_launch(u64 start, u64 now, u64 fastest, u32 has_work_ahead)
{
    struct thread *thread = known_thread();
    if (!thread)
        return false;
    u64 ns = without_run_delay(thread, now - start);
    u64 excess = ns > 2 * fastest ? ns - 2 * fastest : 0;
    if (has_blocked(ns, false) || (has_work_ahead && has_blocked(excess, true))) {
        thread->launches_since_stall = 0;
        return true;
    }
    if (!has_work_ahead || excess < 2 * fastest || ns < config.blocking_ns / STALL_FRACTION)
        return false;
    if (thread->launches_since_stall < STALL_RUN) {
        occupy_since(thread->status.device, now - ns, now);
        add_count(thread, thread->status.device, METRIC_UNFINISHED_WAITS, 0, 0, ns);
    }
    thread->launches_since_stall = 0;
    return false;
}

// A large graph takes the host long to launch, and its first launch longer still.
GLOBAL int has_graph_blocked(u64 start, u64 now)
{
    struct thread *thread = known_thread();
    struct graph *graph = thread ? any_graph(thread, thread->launched_graph) : NULL;
    if (!graph)
        return judge_slow_launch(start, now, 0, false);
    u64 fastest = graph->fastest_launch_ns;
    if (now - start - 1 < fastest - 1)
        graph->fastest_launch_ns = now - start;
    return judge_slow_launch(start, now, fastest, fastest && thread->pending_launches);
}

SECTION("uretprobe") int launch_return(struct pt_regs *registers)
{
    u64 now = bpf_ktime_get_ns();
    struct thread *thread = thread_with_id(bpf_get_current_pid_tgid());
    if (!thread || !thread->awaited_launch)
        return 0;
    u8 awaited = thread->awaited_launch;
    u32 result = RESULT(registers), kernels = 0;
    u64 start = thread->status.call_start_ns, ns = now - start;
    thread->awaited_launch = AWAITED_NOTHING;
    thread->status.call_start_ns = 0;
    thread->launches_since_stall += thread->launches_since_stall < STALL_RUN;

    bool is_wait = false;
    if (LIKELY(awaited == AWAITED_KERNEL && start)) {
        kernels = 1;
        count_in_slot(thread, METRIC_LAUNCH_DURATION, 0, quick_bucket_of(&duration_axis, ns), ns);
        // Less 1, the 0 of a thread's first launch is the largest.
        if (!result && ns - 1 < thread->fastest_launch_ns - 1)
            thread->fastest_launch_ns = ns;
        if (UNLIKELY(ns * STALL_FRACTION >= config.blocking_ns))
            is_wait = judge_slow_launch(start, now, thread->fastest_launch_ns,
                                        thread->pending_launches >= DEEP_QUEUE);
    } else if (awaited == AWAITED_GRAPH && start) {
        is_wait = result ? judge_slow_launch(start, now, 0, false) : has_graph_blocked(start, now);
        kernels = result ? 0 : count_graph_run();
    }
    if (is_wait)
        report_blocked_call(start, now, result, SYNC_KIND_LAUNCH);
    if (result) {
        thread->driver_failed = true;
        u32 error = note_failure(thread, thread->launch_site.function, result, now);
        count_in_slot(thread, METRIC_ERRORS, 0, error, 0);
    } else {
        thread->first_pending_ns = thread->first_pending_ns ?: start;
        note_success(thread, kernels);
    }
    return 0;
}
