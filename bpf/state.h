// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The maps, and the records of processes and threads that only the kernel sees whole.
#pragma once

#include "slots.h"

#define WAIT_RING_BYTES (2 << 20)
// Loading PyTorch eagerly looks up some 6 MiB of kernel names in a fraction of a second.
#define NOTE_RING_BYTES (8 << 20)
#define SIZE_CLASSES 32
#define CONTEXT_STACK 8
#define LANES 8
#define THREAD_SLOTS 1024

// The last call that failed, until a launch succeeds.
struct failure {
    u64 time_ns; // 0 if there is none.
    u32 error;   // As in METRIC_ERRORS.
    u32 device;
};

struct process {
    struct process_status status;
    struct failure failure; // The latest among its threads that have exited.
    s32 captures;
    u32 kernel_keys; // Added to `kernel_counts` in this epoch.
    u32 count_keys;  // Added to `counts`.
    u32 slots;       // Taken in this epoch.
    s32 threads;     // Those that have a record.
    s32 graphs;      // Its entries in the map of that name.
    u64 last_collective;
    u64 collectives;
    s32 communicators;
    u32 sites;     // Sites and stacks of which the agent has been told.
    u32 site_keys; // Added to `site_counts`.
    u8 launching;
    u8 first_device;
    u8 has_several_gpus;
    u8 has_died;
    u8 has_opened_communicator;
    u8 has_exited;
    u8 has_polled;
    u8 padding[5];
    u8 size_classes[SIZE_CLASSES]; // Which ones it has allocated in.
};

// A call between its entry and its return, with the arguments that its site names.
struct call {
    struct site site;
    u64 subject;
    u64 object;
    u64 size;
    u64 stream;
    u64 extra;
};

// A run of queries, which may turn out to be a wait.
struct poll {
    u64 awaited;
    u64 last_unfinished;
    u64 query_start_ns;
    u64 run_delay_ns; // This and `sleeps` are the thread's totals at its last query.
    u64 sleeps;
    u64 strays_since_ns;
    u32 strays;
    u32 strays_before_loop;
    u32 repeats; // 0 outside a run.
    u32 worth;
};

struct thread {
    struct thread_status status;

    // Copied from the process whenever `generation` moves, to spare launches a second look-up.
    u64 generation;
    u32 epoch;
    u8 process_captures;
    u8 process_launching;
    u8 muted;
    u8 launch_mode;

    u32 kernel_tid;
    u8 awaited_launch;
    u8 driver_failed;
    u8 process_has_several_gpus;
    u8 launches_since_stall;
    struct site launch_site;
    u64 slot_seed;
    u64 call_run_delay_ns;
    u64 launch_address;
    u64 launch_argument;
    u64 launch_stream;
    u64 fastest_launch_ns;
    u64 first_pending_ns;
    u64 pending_bytes;
    u32 pending_launches;
    u32 pid;
    struct poll poll;
    u64 launched_graph;
    struct failure failure;

    u64 return_address;      // Of the call in progress, in a thread that has no Python state.
    u64 stack;               // For the wait that is about to be reported.
    u64 collectives_awaited; // Its process's count, when this thread last found its queue empty.
    u64 unsampled_ns;
    u64 failed_waits;        // In a row.
    u64 failure_notes_until; // As for a budget of spans.
    u64 last_wait_ns;
    u64 waits_in_row;
    u64 to_host_bytes; // In the copy that is being decoded.
    u32 untimed_launches;
    u32 usual_program_ns; // Of its timed launches, lately.
    u64 entry_work_ns;    // What the entry probe of the wait or copy in progress took.

    // A profiler's callback can make one kind of call inside another, so each has its own place.
    struct call wait;
    struct call query;
    struct call other;
    struct wait_record record;
    struct occupancy_key occupied;
    struct span_parent parent;
    struct allocation freeing;
    u64 arguments[16];

    struct call getter;
    u64 context;                // The current one's handle, or 0 if that is not known.
    u8 contexts[CONTEXT_STACK]; // The devices of the contexts under the current one.
    u16 runtime_function;
    u8 context_depth;
    u8 counts_without_slots;
    u8 spanless; // Copied like `epoch`.
    u8 has_dropped_root;
    u8 window; // Copied like `epoch`.
    u8 mark;   // Of the wait or copy in progress.
};

// A thread's record is in the slot that its id selects, or in `threads` if that was taken.
struct thread_slot {
    struct claim claim;
    struct thread thread;
    u8 padding[CACHE_LINE_BYTES -
               (sizeof(struct claim) + sizeof(struct thread)) % CACHE_LINE_BYTES];
};

// User space supplies a histogram's bounds.
struct axis {
    u64 bounds[LIMIT_BOUNDS];
    u8 buckets[LIMIT_SMALL_VALUES];
};

struct config config SECTION(".data.config");
struct axis duration_axis SECTION(".data.durations");
struct axis size_axis SECTION(".data.sizes");
u64 generation;

MAP(processes, MAP_HASH, u32, struct process, 4096);
MAPPABLE_ARRAY(thread_slots, struct thread_slot, THREAD_SLOTS);
MAP(threads, MAP_HASH, u32, struct thread, 8192 - THREAD_SLOTS);
MAP(counts, MAP_HASH, struct count_key, struct count, 65536);
MAP(kernel_counts, MAP_HASH, struct kernel_key, struct count, 32768);
MAP(losses, MAP_ARRAY, u32, u64, LOSS_DESCENDANTS + 1);
RING(waits, WAIT_RING_BYTES);
RING(notes, NOTE_RING_BYTES);

INLINE void count_loss(u32 what)
{
    u64 *lost = bpf_map_lookup_elem(&losses, &what);
    if (lost)
        ATOMIC_ADD(*lost, 1);
}

INLINE void *find_or_add(void *map, const void *key, const void *initial)
{
    void *value = bpf_map_lookup_elem(map, key);
    if (value)
        return value;
    bpf_map_update_elem(map, key, initial, UPDATE_IF_ABSENT);
    return bpf_map_lookup_elem(map, key);
}

INLINE struct thread_slot *thread_slot_for(u32 tid)
{
    u32 index = tid % THREAD_SLOTS;
    return bpf_map_lookup_elem(&thread_slots, &index);
}

INLINE struct thread *thread_with_id(u32 tid)
{
    struct thread_slot *slot = thread_slot_for(tid);
    if (LIKELY(slot && slot->claim.owner == tid))
        return &slot->thread;
    u32 key = tid;
    return bpf_map_lookup_elem(&threads, &key);
}

INLINE void remove_thread(u32 tid)
{
    struct thread_slot *slot = thread_slot_for(tid);
    if (slot && slot->claim.owner == tid)
        release_claim(&slot->claim);
    else
        bpf_map_delete_elem(&threads, &tid);
}

INLINE struct thread *known_thread(void)
{
    return config.stopped ? NULL : thread_with_id(bpf_get_current_pid_tgid());
}

INLINE struct process *known_process(void)
{
    u32 tgid = bpf_get_current_pid_tgid() >> 32;
    return bpf_map_lookup_elem(&processes, &tgid);
}

// Call after changing a field of a process that its threads keep a copy of.
INLINE void publish_process_change(void)
{
    ATOMIC_ADD(generation, 1);
}

// Kernel handles may mean something else from here on, and have a fresh share of the maps.
INLINE void begin_epoch(struct process *process)
{
    ATOMIC_ADD(process->status.epoch, 1);
    process->kernel_keys = process->slots = 0;
    publish_process_change();
}

// Records wait for the agent's next tick, unless the ring is filling or they cannot wait.
INLINE void submit(void *ring, u64 wake_bytes, void *record, bool urgent)
{
    bool wake = urgent || bpf_ringbuf_query(ring, RING_UNREAD_BYTES) > wake_bytes;
    bpf_ringbuf_submit(record, wake ? RING_FORCE_WAKEUP : RING_NO_WAKEUP);
}

#define SUBMIT_NOTE(note, urgent) submit(&notes, NOTE_RING_BYTES / 64, note, urgent)

INLINE void *reserve_note(u64 bytes)
{
    void *note = bpf_ringbuf_reserve(&notes, bytes, 0);
    if (!note)
        count_loss(LOSS_NOTES);
    return note;
}
