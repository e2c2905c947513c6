// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Follows fork, exec and exit, so that nothing outlives its process or passes to the next owner
// of its id.
#pragma once

#include "blocking.h"

INLINE void forget_thread(u32 tid)
{
    forget_parent_thread(tid);
    struct thread *thread = thread_with_id(tid);
    if (!thread)
        return;
    abandon_wait(thread);
    abandon_blocking_call(thread);
    remove_thread(tid);
    struct process *process = known_process();
    if (process)
        ATOMIC_ADD(process->threads, -1);
}

// Its counts stay until the agent, seeing it gone from `processes`, has read them a last time.
INLINE void forget_process(u32 pid)
{
    u32 tgid = bpf_get_current_pid_tgid() >> 32;
    bpf_map_delete_elem(&processes, &tgid);
    forget_parent_hints(pid);
}

SECTION("raw_tp/sched_process_fork") int on_fork(u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    if (READ_KERNEL(child->pid) != READ_KERNEL(child->tgid))
        return 0;
    u32 parent_pid = visible_pid(parent), child_pid = visible_id(child);
    if (!parent_pid)
        return 0;
    inherit_parent_hints(parent_pid, child_pid);
    u8 *selected = bpf_map_lookup_elem(&scope_pids, &parent_pid);
    if (selected && bpf_map_update_elem(&scope_pids, &child_pid, selected, UPDATE_ANY))
        count_loss(LOSS_DESCENDANTS);
    return 0;
}

SECTION("raw_tp/sched_process_exec") int on_exec(u64 *arguments)
{
    // A thread that calls exec takes over the id of its process.
    u32 tid_before = arguments[1];
    forget_thread(tid_before);
    forget_process(visible_pid(bpf_get_current_task()));
    return 0;
}

SECTION("raw_tp/sched_process_exit") int on_exit(void)
{
    forget_thread(bpf_get_current_pid_tgid());
    struct task_struct *task = bpf_get_current_task();
    struct signal_struct *signal = READ_KERNEL(task->signal);
    if (READ_KERNEL(signal->live.counter))
        return 0;
    u32 pid = visible_pid(task);
    forget_process(pid);
    bpf_map_delete_elem(&scope_pids, &pid);
    bpf_map_delete_elem(&outside_cgroups, &pid);
    return 0;
}
