// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Announces a process at its first call. It may be gone before the agent could read /proc.
#pragma once

#include "scope.h"

#define VARIABLE_BYTES 4096
#define PATH_BYTES 1024
#define NAME_BYTES 256
#define STEPS 64
#define INSIDE_VARIABLE (1ULL << 63)

#define STARTS_WITH(text, prefix)                                                                  \
    ({                                                                                             \
        u8 differs_ = 0;                                                                           \
        _Pragma("unroll") for (u32 i_ = 0; i_ < sizeof(prefix) - 1; i_++)                          \
        {                                                                                          \
            differs_ |= text[i_] ^ prefix[i_];                                                     \
            PIN(differs_);                                                                         \
        }                                                                                          \
        !differs_;                                                                                 \
    })

// As in otel_cuda/identity/jobs.py.
#define IS_OF_A_JOB(text)                                                                          \
    (STARTS_WITH(text, "RANK=") || STARTS_WITH(text, "WORLD_SIZE=") ||                             \
     STARTS_WITH(text, "OMPI_COMM_WORLD_RANK=") || STARTS_WITH(text, "OMPI_COMM_WORLD_SIZE=") ||   \
     STARTS_WITH(text, "PMI_RANK=") || STARTS_WITH(text, "PMI_SIZE=") ||                           \
     STARTS_WITH(text, "PMI_JOBID=") || STARTS_WITH(text, "PMIX_NAMESPACE=") ||                    \
     STARTS_WITH(text, "TORCHELASTIC_RUN_ID=") || STARTS_WITH(text, "RAY_JOB_ID=") ||              \
     STARTS_WITH(text, "MASTER_ADDR=") || STARTS_WITH(text, "MASTER_PORT=") ||                     \
     STARTS_WITH(text, "SLURM_PROCID=") || STARTS_WITH(text, "SLURM_NTASKS=") ||                   \
     STARTS_WITH(text, "SLURM_JOB_ID=") || STARTS_WITH(text, "SLURM_JOB_ACCOUNT=") ||              \
     STARTS_WITH(text, "SLURM_JOB_PARTITION="))

INLINE struct text_note *reserve_text_note(u32 kind, u64 process, u64 text_bytes)
{
    struct text_note *note = reserve_note(sizeof(*note) + text_bytes);
    if (note)
        *note = (struct text_note){.kind = kind, .process = process};
    return note;
}

INLINE bool announce_variable(u64 process, u64 address, u64 bytes)
{
    struct text_note *note = reserve_text_note(NOTE_KIND_VARIABLE, process, bytes);
    if (!note)
        return false;
    bpf_probe_read_user_str(note + 1, bytes, address);
    SUBMIT_NOTE(note, false);
    return true;
}

// Moves past one variable, or one piece of a long one. Returns 0 on failure. Environments hold
// secrets: only these variables ever leave the kernel.
GLOBAL u64 read_variable(u64 process, u64 cursor)
{
    char piece[96] = {};
    u64 address = cursor & ~INSIDE_VARIABLE;
    long length = bpf_probe_read_user_str(piece, sizeof(piece), address);
    if (length <= 0)
        return 0;
    if (address == cursor &&
        (STARTS_WITH(piece, "OTEL_SERVICE_NAME=") ||
         STARTS_WITH(piece, "OTEL_RESOURCE_ATTRIBUTES=") ||
         STARTS_WITH(piece, "CUDA_VISIBLE_DEVICES=") ||
         STARTS_WITH(piece, "NVIDIA_VISIBLE_DEVICES=") || IS_OF_A_JOB(piece))) {
        // Most are short, and the ring must hold a burst of new processes.
        if (!(length < (long)sizeof(piece) ? announce_variable(process, address, sizeof(piece))
                                           : announce_variable(process, address, VARIABLE_BYTES)))
            return 0;
    }
    return length == sizeof(piece) ? (address + length - 1) | INSIDE_VARIABLE : address + length;
}

INLINE bool has_more(u64 cursor, u64 end)
{
    return cursor && (cursor & ~INSIDE_VARIABLE) < end;
}

GLOBAL u64 read_variables(u64 process, u64 cursor, u64 end)
{
    NO_UNROLL
    for (u32 i = 0; i < STEPS && has_more(cursor, end); i++)
        cursor = read_variable(process, cursor);
    return cursor;
}

INLINE bool announce_environment(u64 process, struct mm_struct *mm)
{
    u64 cursor = READ_KERNEL(mm->env_start), end = READ_KERNEL(mm->env_end);
    NO_UNROLL
    for (u32 i = 0; i < STEPS && has_more(cursor, end); i++)
        cursor = read_variables(process, cursor, end);
    return cursor && !has_more(cursor, end);
}

GLOBAL int announce_cgroup(u64 process, u64 directory)
{
    struct text_note *note = reserve_text_note(NOTE_KIND_CGROUP, process, PATH_BYTES + NAME_BYTES);
    if (!note)
        return 0;
    char *path = (char *)(note + 1);
    struct kernfs_node *node = (void *)directory;
    u64 end = 0;
    NO_UNROLL
    for (u32 depth = 0; node && depth < MAX_CGROUP_DEPTH; depth++) {
        u64 length = bpf_probe_read_kernel_str(path + end, NAME_BYTES, READ_KERNEL(node->name));
        u64 last = end + length - 1;
        PIN(last);
        if (last >= PATH_BYTES - 1)
            break;
        path[last] = '/';
        end = last + 1;
        node = (void *)parent_directory((u64)node);
    }
    path[end] = 0;
    SUBMIT_NOTE(note, false);
    return 0;
}

INLINE void announce_cgroups(u64 process)
{
    u64 previous_name = 0;
    NO_UNROLL
    for (u32 hierarchy = 0; hierarchy < MAX_HIERARCHIES; hierarchy++) {
        struct kernfs_node *node = (void *)cgroup_directory(hierarchy);
        if (!node)
            return;
        // Under cgroup v1 a dozen hierarchies repeat one path, and the root has an empty name.
        u64 name = 0;
        bpf_probe_read_kernel_str(&name, sizeof(name), READ_KERNEL(node->name));
        if (name && name != previous_name)
            announce_cgroup(process, (u64)node);
        previous_name = name;
    }
}

GLOBAL int announce_process(u64 process, u32 pid)
{
    struct task_struct *task = bpf_get_current_task();
    struct mm_struct *mm = READ_KERNEL(task->mm);
    bool environment_read = announce_environment(process, mm);
    announce_cgroups(process);

    struct process_note *note = reserve_note(sizeof(*note) + NAME_BYTES);
    if (!note)
        return 0;
    struct task_struct *leader = READ_KERNEL(task->group_leader);
    *note = (struct process_note){
        .kind = NOTE_KIND_PROCESS,
        .pid = pid,
        .process = process,
        .start_boottime_ns = READ_KERNEL(leader->start_boottime),
        .first_call_ns = bpf_ktime_get_ns(),
        .uid = bpf_get_current_uid_gid(),
        .environment_read = environment_read,
    };
    struct file *executable = READ_KERNEL(mm->exe_file);
    struct dentry *entry = READ_KERNEL(executable->f_path.dentry);
    bpf_probe_read_kernel_str(note + 1, NAME_BYTES, READ_KERNEL(entry->d_name.name));
    SUBMIT_NOTE(note, true);
    return 0;
}
