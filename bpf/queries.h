// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Programs that the agent runs itself, to learn what only the kernel knows. None is attached.
#pragma once

#include "allocations.h"
#include "call_sites/counts.h"
#include "counting.h"
#include "scope.h"

MAP(answer, MAP_ARRAY, u32, u64, 1);

SECTION("raw_tp") int adopt_namespace(void)
{
    struct task_struct *task = bpf_get_current_task();
    struct pid *pid = READ_KERNEL(task->thread_pid);
    agent_namespace_level = READ_KERNEL(pid->level);
    agent_namespace = READ_KERNEL(number_at(pid, agent_namespace_level)->ns);
    return 0;
}

// Returns the low bits of the time.
SECTION("raw_tp") int publish_change(void)
{
    publish_process_change();
    return bpf_ktime_get_ns() & 0x7fffffff;
}

INLINE struct process *process_with_id(u64 id)
{
    u32 tgid = id % (1 << LIMIT_PID_BITS);
    struct process *process = bpf_map_lookup_elem(&processes, &tgid);
    return process && process->status.id == id ? process : NULL;
}

// Arguments: a process, an address, and when the context was destroyed. The process may have been
// given the address again since.
SECTION("raw_tp") int free_allocation(u64 *arguments)
{
    struct handle_key key = {arguments[0], arguments[1]};
    struct process *process = process_with_id(key.process);
    struct allocation *found = bpf_map_lookup_elem(&allocations, &key);
    if (!process || !found || found->made_ns > arguments[2])
        return 0;
    u64 size = found->size, site = found->site;
    u8 device = found->device;
    if (bpf_map_delete_elem(&allocations, &key))
        return 0;
    ATOMIC_ADD(process->status.allocations, -1);
    count_for_process(key.process, device, METRIC_HELD, 0, -size);
    if (config.finds_sites)
        COUNT_AT_SITE(key.process, site, MEASURE_FREED, device, size);
    return 0;
}

// Argument: a process.
SECTION("raw_tp") int renew_epoch(u64 *arguments)
{
    struct process *process = process_with_id(arguments[0]);
    if (process)
        begin_epoch(process);
    return 0;
}

// Argument: a descriptor of a cgroup's directory.
SECTION("raw_tp") int select_cgroup(u64 *arguments)
{
    struct task_struct *task = bpf_get_current_task();
    struct files_struct *files = READ_KERNEL(task->files);
    struct fdtable *table = READ_KERNEL(files->fdt);
    struct file **open_files = READ_KERNEL(table->fd);
    struct file *file = READ_KERNEL(open_files[arguments[0]]);
    struct inode *inode = READ_KERNEL(file->f_inode);
    u64 directory = (u64)READ_KERNEL(inode->i_private);
    u8 selected = true;
    return bpf_map_update_elem(&scope_cgroups, &directory, &selected, UPDATE_ANY);
}

static long answer_with_inode(void *task, struct vm_area_struct *area, void *unused)
{
    (void)task, (void)unused;
    u32 first = 0;
    struct file *file = READ_KERNEL(area->vm_file);
    u64 inode = (u64)READ_KERNEL(file->f_inode);
    bpf_map_update_elem(&answer, &first, &inode, UPDATE_ANY);
    return 0;
}

// Argument: an address at which the agent has mapped a file. Uprobes belong to the inode beneath
// any overlay, which stat and, since 3efdc78fdc21 ("fs/proc: show correct device and inode
// numbers in /proc/pid/maps"), /proc both hide.
SECTION("raw_tp") int find_inode(u64 *arguments)
{
    return bpf_find_vma(bpf_get_current_task_btf(), arguments[0], answer_with_inode, NULL, 0);
}
