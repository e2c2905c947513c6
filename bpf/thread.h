// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The record of the calling thread, made at its first call.
#pragma once

#include "counting.h"
#include "identity.h"

// A quarter of the records, so that no process can take them from the others.
#define THREADS_PER_PROCESS 2048

// The processes of excluded workloads, written by the agent.
MAP(muted, MAP_HASH, u64, u8, 4096);
// Those that the overhead ceiling restricts, likewise.
MAP(launch_modes, MAP_HASH, u64, u8, 4096);
MAP(windows, MAP_HASH, u64, u8, 4096);

// Too large for the BPF stack.
static const struct thread blank_thread;

GLOBAL int add_process(u32 pid)
{
    u32 tgid = bpf_get_current_pid_tgid() >> 32;
    struct process process = {
        .status = {.id = bpf_ktime_get_ns() << LIMIT_PID_BITS | tgid, .pid = pid}};
    return !bpf_map_update_elem(&processes, &tgid, &process, UPDATE_IF_ABSENT);
}

INLINE struct thread *new_thread(u32 tid)
{
    struct thread_slot *slot = thread_slot_for(tid);
    if (!slot || !try_claim(&slot->claim))
        return find_or_add(&threads, &tid, &blank_thread);
    bpf_probe_read_kernel(&slot->thread, sizeof(blank_thread), &blank_thread);
    set_owner(&slot->claim, tid);
    return &slot->thread;
}

GLOBAL int add_thread(void)
{
    struct task_struct *task = bpf_get_current_task();
    struct process *process = known_process();
    if (!process) {
        u32 pid = visible_pid(task);
        if (!in_scope(pid))
            return 0;
        bool first = add_process(pid);
        process = known_process();
        if (!process) {
            count_loss(LOSS_PROCESSES);
            return 0;
        }
        if (first)
            announce_process(process->status.id, pid);
    }
    u32 tid = bpf_get_current_pid_tgid();
    struct thread *thread = process->threads < THREADS_PER_PROCESS ? new_thread(tid) : NULL;
    if (!thread) {
        count_loss(LOSS_THREADS);
        return 0;
    }
    ATOMIC_ADD(process->threads, 1);
    thread->status.process = process->status.id;
    thread->status.tid = visible_id(task);
    thread->kernel_tid = tid;
    thread->launches_since_stall = -1;
    thread->slot_seed = bpf_get_prandom_u32();
    thread->pid = process->status.pid;
    thread->generation = generation - 1;
    return 0;
}

INLINE bool misses_launches(const struct thread *thread)
{
    return thread->launch_mode >= LAUNCH_MODE_SAMPLED;
}

INLINE bool misses_calls(const struct thread *thread)
{
    return misses_launches(thread) || thread->window != WINDOW_NONE;
}

INLINE void forget_pending(struct thread *thread)
{
    thread->pending_launches = misses_calls(thread) ? LIMIT_UNKNOWN_LAUNCHES : 0;
    thread->pending_bytes = thread->window == WINDOW_NONE ? 0 : 1ULL << 63;
    thread->first_pending_ns = 0;
}

GLOBAL int copy_from_process(void)
{
    u64 current = *(volatile u64 *)&generation;
    struct thread *thread = known_thread();
    struct process *process = known_process();
    if (!thread || !process)
        return false;
    thread->generation = current;
    thread->epoch = process->status.epoch;
    thread->process_captures = process->captures > 0;
    thread->process_launching = process->launching;
    thread->process_has_several_gpus = process->has_several_gpus;
    u8 *muting = bpf_map_lookup_elem(&muted, &thread->status.process);
    thread->muted = muting && *muting == MUTING_ALL;
    thread->spanless = muting != NULL;
    u8 *mode = bpf_map_lookup_elem(&launch_modes, &thread->status.process);
    thread->launch_mode = mode ? *mode : config.launch_mode;
    if (thread->launch_mode != LAUNCH_MODE_FULL && thread->awaited_launch)
        thread->status.call_start_ns = thread->awaited_launch = 0;
    if (misses_launches(thread)) {
        thread->pending_launches = LIMIT_UNKNOWN_LAUNCHES;
        thread->status.last_kernel = 0;
    }
    u8 *window = bpf_map_lookup_elem(&windows, &thread->status.process);
    // It may have waited unseen.
    if (window || thread->window != WINDOW_NONE) {
        thread->window = WINDOW_CLOSED;
        thread->has_dropped_root = true;
        forget_pending(thread);
    }
    thread->window = window ? *window : WINDOW_NONE;
    return true;
}

// NULL for a thread that is not traced.
INLINE struct thread *calling_thread_even_if_muted(void)
{
    struct thread *thread = thread_with_id(bpf_get_current_pid_tgid());
    if (LIKELY(thread && thread->generation == *(volatile u64 *)&generation))
        return thread;
    if (config.stopped)
        return NULL;
    if (!thread)
        add_thread();
    return copy_from_process() ? known_thread() : NULL;
}

INLINE struct thread *calling_thread(void)
{
    struct thread *thread = calling_thread_even_if_muted();
    return thread && !thread->muted ? thread : NULL;
}

// The agent probes the runtime's launch functions only while this is false.
GLOBAL int set_launching(u32 healthy)
{
    struct process *process = known_process();
    if (!process || process->launching == healthy)
        return 0;
    struct launching_note *note = reserve_note(sizeof(*note));
    if (!note)
        return 0;
    process->launching = healthy;
    publish_process_change();
    *note = (struct launching_note){
        .kind = NOTE_KIND_LAUNCHING, .pid = process->status.pid, .healthy = healthy};
    SUBMIT_NOTE(note, false);
    return 0;
}

// A muted process still contends with its neighbours.
GLOBAL int count_muted_work(void)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    count_one(thread, METRIC_MUTED_WORK, 0, 0);
    return thread->process_launching ? 0 : set_launching(true);
}

// For a call that gives the device work.
INLINE struct thread *working_thread(void)
{
    struct thread *thread = calling_thread_even_if_muted();
    if (!thread || !thread->muted)
        return thread;
    count_muted_work();
    return NULL;
}
