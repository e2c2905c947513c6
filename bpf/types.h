// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Everything that the kernel and user space share. otel_cuda/bpf/abi.py is generated from it,
// so structs stay flat: integers and byte arrays, with padding spelled out.
#pragma once

#include "integers.h"
#include "parent/types.h"

enum limit {
    LIMIT_BOUNDS = 512,
    LIMIT_PER_THREAD_STREAM = 0x8000, // In the id of a function whose stream 0 is its thread's.
    LIMIT_PID_BITS = 22, // The low bits of a process's id are its id in the initial PID namespace.
    LIMIT_SMALL_VALUES = 16384, // Those whose bucket is in a table.
    LIMIT_UNKNOWN_LAUNCHES = 0x7fffffff,
    LIMIT_POLL_GAP_NS = 15000000, // The longest sleep between two queries of one wait.
    LIMIT_SITE_TEXT = 512,        // Bytes of a function's name, and of its file's.
    LIMIT_LINE_TABLE = 16384,
    LIMIT_RECENT_COLLECTIVES = 32,
    LIMIT_STACK_FRAMES = 128,
    LIMIT_CERTAINLY_BLOCKED = 100, // As a multiple of `blocking_ns`.
};

// What a probed function does, which selects the decoder of its arguments.
enum action {
    ACTION_REPORT_ERRORS,
    ACTION_LAUNCH,
    ACTION_LAUNCH_CONFIGURED,
    ACTION_LAUNCH_GRAPH,
    ACTION_LAUNCH_SHAPELESS,
    ACTION_LAUNCH_LISTED,
    ACTION_SYNCHRONIZE,
    ACTION_SYNCHRONIZE_CONTEXT,
    ACTION_QUERY,
    ACTION_LAUNCH_HOST_FUNCTION,
    ACTION_ADD_STREAM_CALLBACK,
    ACTION_COPY,
    ACTION_COPY_2D,
    ACTION_COPY_3D,
    ACTION_COPY_BATCH,
    ACTION_COPY_BOXES,
    ACTION_ALLOCATE,
    ACTION_ALLOCATE_PITCHED,
    ACTION_FREE,
    ACTION_CREATE_PHYSICAL,
    ACTION_RETAIN_PHYSICAL,
    ACTION_RELEASE_PHYSICAL,
    ACTION_MAP,
    ACTION_UNMAP,
    ACTION_BEGIN_CAPTURE,
    ACTION_BEGIN_CAPTURE_TO_GRAPH,
    ACTION_END_CAPTURE,
    ACTION_CREATE_GRAPH,
    ACTION_COPY_GRAPH,
    ACTION_UPDATE_GRAPH,
    ACTION_DESTROY_GRAPH,
    ACTION_ADD_NODE,
    ACTION_READ_NODE,
    ACTION_SET_NODE,
    ACTION_ENABLE_NODE,
    ACTION_DESTROY_NODE,
    ACTION_RECORD_EVENT,
    ACTION_WAIT_EVENT,
    ACTION_NAME_KERNEL,
    ACTION_ALIAS_KERNEL,
    ACTION_UNLOAD,
    ACTION_CREATE_CONTEXT,
    ACTION_RETAIN_CONTEXT,
    ACTION_RELEASE_CONTEXT,
    ACTION_RESET_CONTEXT,
    ACTION_DESTROY_CONTEXT,
    ACTION_SET_CONTEXT,
    ACTION_PUSH_CONTEXT,
    ACTION_POP_CONTEXT,
    ACTION_CREATE_STREAM,
    ACTION_GET_UUID,
    ACTION_GET_WHOLE_GPU_UUID,
    ACTION_GET_CAPACITY,
    ACTION_GET_FREE_MEMORY,
    ACTION_GET_CONTEXT,
    ACTION_GET_DEVICE,
    ACTION_COLLECTIVE,
    ACTION_POINT_TO_POINT,
    ACTION_OPEN_COMMUNICATOR,
    ACTION_CLOSE_COMMUNICATOR,
    ACTION_DESCRIBE_ERROR,
};

enum sync_kind {
    SYNC_KIND_STREAM,
    SYNC_KIND_EVENT,
    SYNC_KIND_CONTEXT,
    SYNC_KIND_COPY,
    SYNC_KIND_LAUNCH,
    SYNC_KIND_MEMORY,
    SYNC_KIND_POLL,
    SYNC_KIND_CALLBACK,
};

// How a graph node's parameters are given.
enum node_form { NODE_FORM_KERNEL, NODE_FORM_CHILD, NODE_FORM_ANY };

enum direction {
    DIRECTION_UNKNOWN,
    DIRECTION_HOST_TO_DEVICE,
    DIRECTION_DEVICE_TO_HOST,
    DIRECTION_DEVICE_TO_DEVICE,
    DIRECTION_HOST_TO_HOST,
    DIRECTION_PEER,
};

// One row of the function table. It travels in the probe's 8-byte cookie.
struct site {
    u16 function; // From 1.
    u8 action;
    u8 kind; // A sync_kind, direction or node_form, or for a launch the link's serial number.
    // Argument positions from 1, or 0 for none. The table says what each is for each action.
    u8 subject;
    u8 object;
    u8 size;
    u8 stream;
};

enum scope { SCOPE_NODE, SCOPE_SELECTED };

enum launch_mode {
    LAUNCH_MODE_FULL,
    LAUNCH_MODE_COUNTS,  // No return probe follows.
    LAUNCH_MODE_SAMPLED, // The same, and some launches are not seen at all.
    LAUNCH_MODE_PAUSED,  // Between samples. A probe that is on its way in or out counts nothing.
};

// Of a process some of whose other calls are probed only part of the time.
enum window { WINDOW_NONE, WINDOW_CLOSED, WINDOW_OPEN };

// Added to the `variant` or `measure` of what such a call is counted under.
enum mark {
    MARK_NONE,
    MARK_BETWEEN_WINDOWS = 0x20, // Its probe was on its way in or out.
    MARK_SAMPLED = 0x40,
    MARK_LARGE = 0x80,
};

struct config {
    u64 span_interval_ns; // The span budget, as time per span. 0 for no limit.
    u64 blocking_ns;      // A call that may block is a wait from this long on.
    // A span is sampled when the top 63 of its trace id's low 64 bits are below these.
    u64 root_sampled_below;
    u64 child_sampled_below;
    u8 scope;
    u8 scope_has_cgroups;
    u8 stopped;
    u8 launch_mode; // Of a process that `launch_modes` does not list.
    u8 finds_sites;
    u8 timed_launch_odds; // One launch in so many is timed. 0 for none.
    u8 padding[2];
};

enum metric {
    METRIC_GRID_SIZE,          // item: bucket
    METRIC_BLOCK_SIZE,         // item: bucket
    METRIC_LAUNCH_DURATION,    // item: bucket
    METRIC_GRAPH_LAUNCHES,     // variant: whether the contents are known
    METRIC_UNLISTED_LAUNCHES,  // Launches that did not fit in `kernel_counts`.
    METRIC_SHAPELESS_LAUNCHES, // Those that are in neither of the size histograms.
    METRIC_SYNC_DURATION,      // variant: sync_kind, item: bucket
    METRIC_UNFINISHED_WAITS,   // sum: time blocked by threads that died waiting, or in brief stalls
    METRIC_COPY_SIZE,          // variant: direction, item: bucket
    METRIC_ALLOCATED,          // sum: bytes
    METRIC_HELD,               // sum: bytes, wrapping below zero as they are freed
    METRIC_ERRORS,             // item: the function, above 16 bits of its result
    METRIC_FATAL_ERRORS,       // The same, for one that its process died of.
    METRIC_PENDING_TIME,       // sum: from first launches to the ends of the waits for them
    METRIC_COLLECTIVES,        // item: the function, sum: bytes
    METRIC_EXIT,          // Of a process that has called NCCL. item: its wait status, sum: the time
    METRIC_SENT,          // sum: bytes given to sockets
    METRIC_DROPPED_SPANS, // variant: drop_reason
    METRIC_PARENT_LOOKUPS, // variant: lookup_outcome, item: parent_source
    METRIC_MUTED_WORK,     // Launches and copies of a process that is excluded from export.
    METRIC_PROBED_CALLS,   // Launches aside. item: the function, sum: the time in programs that are
                           // timed
    METRIC_TIMED_LAUNCHES, // variant: whether in full detail, sum: the time in the entry program
    METRIC_TIMED_LOOKUPS,  // sum: the time of fixed work with warm caches
    METRIC_PACE, // Launches in a window on waits and copies. variant: whether counted only here
    // The overhead ceiling adds these to a reading.
    METRIC_ESTIMATED_LAUNCHES,
    METRIC_ESTIMATED_WAITS, // sum: their time
    METRIC_ESTIMATED_COPIES,
    METRIC_UNPROBED_TIME, // variant: whether launches also lost their return probes
};

enum drop_reason { DROP_REASON_BUDGET, DROP_REASON_UNSAMPLED, DROP_REASON_BUFFER_FULL };

// Throughout, `process` is an id that is never reused, and `device` is the ordinal plus 1, or 0
// when unknown. Threads spread over lanes so that they do not share cache lines.
struct count_key {
    u64 process;
    u32 item;
    u8 metric;
    u8 variant;
    u8 device;
    u8 lane;
};

// Only launched kernels are counted in the kernel. The agent works out the others from notes.
enum origin { ORIGIN_LAUNCHED, ORIGIN_PUT_IN_GRAPH, ORIGIN_RUN_BY_GRAPH };

// Handles are reused after an unload, and each unload starts a new epoch. With `has_shape`, the
// entry also stands for the two size histograms, and its sum is that of the grids.
struct kernel_key {
    u64 process;
    u64 handle;
    u32 epoch;
    u32 block_size;
    u16 grid_bucket;
    u8 has_shape;
    u8 device;
    u8 lane;
    u8 origin;
    u8 padding[2];
};

enum measure {
    MEASURE_WAITS,     // sum: time
    MEASURE_ROWS,      // The waits that came in long rows. sum: the rows
    MEASURE_TO_HOST,   // sum: bytes
    MEASURE_ALLOCATED, // sum: bytes
    MEASURE_FREED,     // sum: bytes, by where they were allocated
};

struct site_key {
    u64 process;
    u64 site; // 0 if it is unknown.
    u8 measure;
    u8 device;
    u8 padding[6];
};

struct count {
    u64 events;
    u64 sum;
};

// The start of a slot that one thread has taken.
struct claim {
    u32 claimants;
    u32 owner; // Its id in the initial PID namespace.
};

// Anything that a process knows by a handle or an address.
struct handle_key {
    u64 process;
    u64 handle;
};

// A workload's processes on one GPU share the key of the first, whatever ordinals they have for it.
struct occupancy_key {
    u64 process;
    u64 device;
};

// Time with at least one waiter: `now - origin_ns` while there are waiters, else `busy_ns`.
struct occupancy {
    u64 origin_ns;
    u64 busy_ns;
    u64 since_ns; // When the first of the present waiters came.
    u64 until_ns; // The end of the last wait that `busy_ns` includes.
    s64 waiters;
};

struct allocation {
    u64 size;
    u64 physical; // The handle behind a mapped range, or 0.
    u64 context;  // 0 if it is not known.
    u64 made_ns;
    u64 site;
    s32 references;
    u8 device;
    u8 is_in_context; // Memory from a pool, and physical memory, outlive their context.
    u8 padding[2];
};

struct process_status {
    u64 id;
    u32 pid; // In the agent's PID namespace, as are thread ids.
    u32 epoch;
    s32 allocations; // Its entries in the map of that name.
    u32 captures_begun;
};

// How far the agent has excluded a process.
enum muting {
    MUTING_NONE,
    MUTING_ALL,   // Only whether it gives a device work is kept.
    MUTING_SPANS, // It is counted, but gets no spans, and no parent is sought in its memory.
};

enum waiting { WAITING_NO, WAITING_YES, WAITING_IF_SLOW, WAITING_POLLING };

struct thread_status {
    u64 process;
    u64 wait_start_ns;
    u64 polled_ns;     // While polling: the end of the latest query.
    u64 call_start_ns; // Of a launch or a free in progress, which may be blocked. Else 0.
    u64 site;          // Of its latest wait, copy to the host or allocation.
    u64 launches;      // Those that were counted.
    u64 other_calls;   // Probed ones, apart from the queries of a wait.
    u64 work_ns;       // In the programs that are timed.
    u64 sampled_ns;    // What the probes of its sampled functions have cost.
    u64 python_state;  // Its PyThreadState, as of then.
    u64 last_kernel;
    u32 last_kernel_epoch;
    u32 tid;
    u16 wait_function;
    u16 call_function;
    u8 device;
    u8 waiting;
    u8 wait_device;
    u8 call_device;
    u16 open_call; // The function of the wait or copy in progress.
    u8 padding[6];
};

struct wait_record {
    u64 process;
    u64 start_ns;
    u64 duration_ns;
    u64 stream;
    u64 kernel;
    u64 pending_bytes; // Its top bit is set if some copies may not have been seen.
    u64 copy_bytes;
    u64 site;
    u64 stack;
    u64 pending_ns;  // From the first launch that it waits for to its own start, or 0.
    u64 collective;  // The last that its process queued ahead of it: a sequence above a function.
    u8 trace_id[16]; // A root span has only the low half, which decided its sampling.
    u8 parent_id[8];
    u32 pending_launches; // LIMIT_UNKNOWN_LAUNCHES or more if some may not have been seen.
    u32 kernel_epoch;
    u32 tid;
    u32 result;
    u16 function;
    u8 device;
    u8 direction;
    u8 kind;
    u8 parent_source;
    u8 parent_sampling;
    u8 follows_drop; // A root span of its thread has been dropped since the last.
};

// Follows the record of a callback that has yet to run.
struct callback_state {
    s32 queued;      // With this function and argument.
    u8 will_be_seen; // Its function had a probe when it was queued.
    u8 padding[3];
};

struct graph {
    u64 serial;   // Tells it from others that have had its handle. 0 if it was not seen made.
    u64 launches; // Those not known to have failed.
    u64 fastest_launch_ns;
    u64 last_kernel;
    u32 kernels; // Disabling or destroying single nodes is not reflected here.
    u8 is_known;
    u8 device; // Of its last launch.
    u8 padding[2];
};

struct communicator {
    u64 sequence;
    u64 used_ns;
    u8 device;
    u8 padding[7];
    u8 recent[256]; // A ring of words: the bytes, above 16 bits of the function.
};

struct thread_registers {
    u64 instruction;
    u64 stack;
    u64 frame;
    u64 link;
    // The return addresses that return probes have replaced, the innermost first.
    u64 hidden_return;
    u64 hidden_return2;
    u64 hidden_return3;
    u32 tid;
    u8 padding[4];
};

// Notes carry the rare facts: who a process is, and what its handles mean. Each starts with its
// kind. Text follows the struct and ends with a zero byte.
enum note_kind {
    NOTE_KIND_VARIABLE,  // text_note: NAME=value
    NOTE_KIND_CGROUP,    // text_note: the path in one hierarchy, innermost name first
    NOTE_KIND_PROCESS,   // process_note, after that process's text notes: the executable's name
    NOTE_KIND_NAME,      // name_note: `handle` is the named kernel of module or library `owner`
    NOTE_KIND_ALIAS,     // name_note: `handle` stands for kernel `owner`
    NOTE_KIND_UNLOAD,    // name_note: `owner` is gone from `epoch` on
    NOTE_KIND_GPU,       // gpu_note: the UUID of a device, which may be a MIG instance
    NOTE_KIND_WHOLE_GPU, // gpu_note: the UUID of the GPU that a device is or is part of
    NOTE_KIND_CONTEXT,   // gpu_note, with no UUID: the process has a context on this device
    NOTE_KIND_LAUNCHING, // launching_note
    NOTE_KIND_GRAPH,     // graph_note
    NOTE_KIND_CALLBACK,  // callback_note
    NOTE_KIND_QUERYING,  // querying_note
    NOTE_KIND_CONTEXT_CHANGE, // context_note
    NOTE_KIND_SITE,           // site_note
    NOTE_KIND_STACK,          // stack_note
    NOTE_KIND_NO_MEMORY,      // no_memory_note
    NOTE_KIND_COMMUNICATOR,   // communicator_note
    NOTE_KIND_CAPACITY,       // capacity_note
};

struct text_note {
    u32 kind;
    u8 padding[4];
    u64 process;
};

struct process_note {
    u32 kind;
    u32 pid;
    u64 process;
    u64 start_boottime_ns;
    u64 first_call_ns;
    u32 uid;
    u8 environment_read;
    u8 padding[3];
};

struct name_note {
    u32 kind;
    u32 epoch;
    u64 process;
    u64 handle;
    u64 owner;
};

struct gpu_note {
    u32 kind;
    u32 ordinal;
    u64 process;
    u8 uuid[16];
};

// A context has been created, retained, released, reset or destroyed.
struct context_note {
    u32 kind;
    u8 action;
    u8 device;
    u8 padding[2];
    u64 process;
    u64 context; // 0 where the call names only a device.
    u64 time_ns;
};

// A process's launches began to succeed, or its runtime raised an error since.
struct launching_note {
    u32 kind;
    u32 pid;
    u8 healthy;
    u8 padding[7];
};

// A change to a graph. `source` is the kernel or graph put into it, or whether a node is enabled.
// A capture stands in for its graph, under an id of its own, until it ends.
struct graph_note {
    u32 kind;
    u32 epoch;
    u64 process;
    u64 graph; // 0 for the one that the node is in.
    u64 node;
    u64 source;
    u64 serial;
    u64 launches; // So far. At the end of a capture, the kernels captured.
    u32 block_size;
    u16 grid_bucket;
    u8 action;
    u8 device;
    u8 is_child;
    u8 padding[7];
};

// A process has queued a host callback that has no probe yet.
struct callback_note {
    u32 kind;
    u32 pid;
    u64 process;
    u64 function;
    u8 takes_stream;
    u8 padding[7];
};

// A process queries streams or events at a costly rate, and not to wait for them.
struct querying_note {
    u32 kind;
    u32 pid;
};

// For Python, a function's name and its file's follow, each in LIMIT_SITE_TEXT bytes, and then its
// table of lines.
struct site_note {
    u32 kind;
    u32 offset;
    u64 process;
    u64 id;
    u64 address; // For native code: where the call returns to.
    u32 first_line;
    u16 name_bytes;
    u16 file_bytes;
    u16 table_bytes;
    u8 name_width;
    u8 file_width;
    u8 python_minor;
    u8 padding[3];
};

// The ids of its sites follow, the innermost first.
struct stack_note {
    u32 kind;
    u32 frames;
    u64 process;
    u64 id;
};

// An allocation has failed.
struct no_memory_note {
    u32 kind;
    u32 device;
    u64 process;
    u64 size;
    u64 held;
    u64 site;
    u64 stack;
};

// What the driver told a process of a device's memory.
struct capacity_note {
    u32 kind;
    u16 device;
    u16 has_free;
    u64 process;
    u64 total;
    u64 free;
};

// The first use of an NCCL communicator.
struct communicator_note {
    u32 kind;
    u32 saw_its_start;
    u64 process;
    u64 handle;
    u64 instruction;
};

// What was lost because a map or ring was full.
enum loss {
    LOSS_PROCESSES,
    LOSS_THREADS,
    LOSS_COUNTS,
    LOSS_ALLOCATIONS,
    LOSS_OCCUPANCY,
    LOSS_NOTES,
    LOSS_BATCHED_COPIES,
    LOSS_GRAPHS,
    LOSS_SITES,
    LOSS_COMMUNICATORS,
    LOSS_DESCENDANTS,
};
