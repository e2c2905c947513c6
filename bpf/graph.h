// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The calls that build, instantiate, change and destroy graphs.
#pragma once

#include "graph_state.h"

enum { NODE_TYPE_KERNEL = 0, NODE_TYPE_CHILD = 4 };
#define TYPED_PARAMETERS 16 // In CUgraphNodeParams.
#define LIBRARY_KERNEL 56   // In CUDA_KERNEL_NODE_PARAMS, for when its function is null.

// Fills in the kernel or child graph that a node is given. False for any other sort of node.
INLINE bool describe_node(struct graph_note *note, u8 form, u64 parameters)
{
    if (form == NODE_FORM_ANY) {
        u32 type = READ_USER(u32, parameters);
        if (type != NODE_TYPE_KERNEL && type != NODE_TYPE_CHILD)
            return false;
        form = type == NODE_TYPE_KERNEL ? NODE_FORM_KERNEL : NODE_FORM_CHILD;
        parameters += TYPED_PARAMETERS;
        if (form == NODE_FORM_CHILD)
            parameters = READ_USER(u64, parameters);
    }
    note->is_child = form == NODE_FORM_CHILD;
    note->source = parameters;
    if (note->is_child)
        return true;
    note->source = READ_USER(u64, parameters) ?: READ_USER(u64, parameters + LIBRARY_KERNEL);
    struct launch_shape shape = READ_USER(struct launch_shape, parameters + sizeof(u64));
    set_shape(note, volume(shape.grid[0], shape.grid[1], shape.grid[2]),
              volume(shape.block[0], shape.block[1], shape.block[2]));
    return true;
}

INLINE void take_contents(struct graph *graph, const struct graph *source)
{
    graph->kernels = source ? source->kernels : 0;
    graph->last_kernel = source ? source->last_kernel : 0;
    graph->is_known = source && source->is_known;
}

INLINE void change_node(const struct thread *thread, struct graph *graph,
                        const struct graph_note *note)
{
    if (note->action != ACTION_ADD_NODE) {
        graph->last_kernel = 0;
    } else if (note->is_child) {
        const struct graph *child = known_graph(thread, note->source);
        graph->is_known &= child && child->is_known;
        graph->kernels += child ? child->kernels : 0;
        graph->last_kernel = child ? child->last_kernel : 0;
    } else {
        graph->kernels++;
        graph->last_kernel = note->source;
    }
}

// Those so far ran what the graph held before this change.
INLINE void tell_launches(struct graph_note *note, const struct graph *graph)
{
    note->serial = graph->serial;
    note->launches = graph->launches;
    if (graph->launches)
        note->device = graph->device;
}

// A destroyed graph is forgotten here. By the return, another thread may have been given its
// handle.
SECTION("uprobe") int graph_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread_even_if_muted();
    struct process *process = known_process();
    if (!thread || !process)
        return 0;
    struct call *call = &thread->other;
    begin_call(thread, call, registers);
    if (call->site.action != ACTION_DESTROY_GRAPH)
        return 0;
    struct handle_key key = {thread->status.process, call->subject};
    struct graph *graph = bpf_map_lookup_elem(&graphs, &key);
    if (!graph)
        return 0;
    struct graph_note *note = reserve_graph_note(thread, ACTION_DESTROY_GRAPH, key.handle, 0);
    if (note) {
        tell_launches(note, graph);
        SUBMIT_NOTE(note, false);
    }
    if (!bpf_map_delete_elem(&graphs, &key))
        ATOMIC_ADD(process->graphs, -1);
    return 0;
}

SECTION("uretprobe") int graph_return(struct pt_regs *registers)
{
    struct thread *thread = known_thread();
    if (!thread || !end_call(thread, &thread->other, registers) || RESULT(registers))
        return 0;
    const struct call *call = &thread->other;
    u8 action = call->site.action;
    if (action == ACTION_DESTROY_GRAPH)
        return 0;
    bool is_new = action == ACTION_CREATE_GRAPH || action == ACTION_COPY_GRAPH;
    bool is_whole = is_new || action == ACTION_UPDATE_GRAPH;
    u64 handle = is_new ? READ_USER(u64, call->subject) : call->subject;
    struct graph *graph = handle ? any_graph(thread, handle) : NULL;
    struct graph_note *note = reserve_graph_note(thread, action, handle, call->object);
    if (!note) {
        if (graph)
            graph->is_known = false;
        return 0;
    }
    if (!is_whole) {
        note->node = action == ACTION_ADD_NODE ? READ_USER(u64, call->object) : call->object;
        note->source = (u32)call->size;
        bool has_parameters = action != ACTION_ENABLE_NODE && action != ACTION_DESTROY_NODE;
        if (has_parameters && !describe_node(note, call->site.kind, call->size)) {
            bpf_ringbuf_discard(note, RING_NO_WAKEUP);
            return 0;
        }
    }
    if (graph) {
        if (is_new)
            *graph = (struct graph){.serial = bpf_ktime_get_ns(), .is_known = true};
        if (!is_whole)
            change_node(thread, graph, note);
        else if (action != ACTION_CREATE_GRAPH)
            take_contents(graph, known_graph(thread, call->object));
        tell_launches(note, graph);
    }
    SUBMIT_NOTE(note, false);
    return 0;
}
