// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Where each thread of one process last entered the kernel. The agent reads this, as a file, to
// find a thread inside a call that no probe saw begin. No thread is stopped for it.
#pragma once

#include "call.h"

struct task_iteration {
    struct {
        void *output;
    } *meta;
    struct task_struct *task;
};

MAP(inspected_pid, MAP_ARRAY, u32, u32, 1);

SECTION("iter/task") int list_registers(struct task_iteration *iteration)
{
    u32 first = 0, *wanted = bpf_map_lookup_elem(&inspected_pid, &first);
    struct task_struct *task = iteration->task;
    if (!task || !wanted || visible_pid(task) != *wanted)
        return 0;
    struct pt_regs saved;
    if (bpf_probe_read_kernel(&saved, sizeof(saved), bpf_task_pt_regs(task)))
        return 0;
    struct thread_registers found = {
        .tid = visible_id(task),
        .stack = saved.sp,
        .instruction = INSTRUCTION(&saved),
#ifdef TARGET_X86_64
        .frame = saved.bp,
#else
        .frame = saved.x[29],
        .link = saved.x[30],
#endif
    };
    bpf_seq_write(iteration->meta->output, &found, sizeof(found));
    return 0;
}
