// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What the kernel keeps of each CUDA graph: enough to count its launches and the work they queue.
// Which kernels it holds is worked out by the agent, from a note for each change.
#pragma once

#include "call.h"

// A quarter of the map, so that no process can take it from the others. vLLM makes one for each
// layer and batch size.
#define GRAPHS_PER_PROCESS 8192

// Executable ones too.
MAP(graphs, MAP_HASH, struct handle_key, struct graph, 32768);

// The start of CUlaunchConfig, and what follows the kernel in the parameters of a launch or node.
struct launch_shape {
    u32 grid[3];
    u32 block[3];
    u32 shared_bytes;
    u32 padding;
    u64 stream;
};

INLINE u64 volume(u64 x, u64 y, u64 z)
{
    return as_size(x * y * z);
}

INLINE struct graph *known_graph(const struct thread *thread, u64 handle)
{
    struct handle_key key = {thread->status.process, handle};
    return bpf_map_lookup_elem(&graphs, &key);
}

GLOBAL int add_graph(u64 handle)
{
    struct process *process = known_process();
    if (!process)
        return 0;
    struct handle_key key = {process->status.id, handle};
    struct graph blank = {};
    if (process->graphs < GRAPHS_PER_PROCESS &&
        !bpf_map_update_elem(&graphs, &key, &blank, UPDATE_IF_ABSENT))
        ATOMIC_ADD(process->graphs, 1);
    else
        count_loss(LOSS_GRAPHS);
    return 0;
}

// One that is first seen here has unknown contents.
INLINE struct graph *any_graph(const struct thread *thread, u64 handle)
{
    struct graph *graph = known_graph(thread, handle);
    if (graph)
        return graph;
    add_graph(handle);
    return known_graph(thread, handle);
}

INLINE struct graph_note *reserve_graph_note(const struct thread *thread, u8 action, u64 graph,
                                             u64 source)
{
    struct graph_note *note = reserve_note(sizeof(*note));
    if (note)
        *note = (struct graph_note){
            .kind = NOTE_KIND_GRAPH,
            .epoch = thread->epoch,
            .process = thread->status.process,
            .graph = graph,
            .source = source,
            .action = action,
            .device = thread->status.device,
        };
    return note;
}

INLINE void set_shape(struct graph_note *note, u64 grid, u64 block)
{
    note->block_size = block;
    note->grid_bucket = bucket_of(&size_axis, as_size(grid));
}
