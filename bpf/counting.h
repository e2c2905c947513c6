// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Counters and histograms. A histogram is one sparse entry per bucket, each with its own sum.
#pragma once

#include "state.h"

// A quarter of the map, so that no process can take it from the others.
#define COUNT_KEYS 16384
// What calls return while their process exits, for whatever reason.
#define ERROR_SHUTTING_DOWN 4
#define ERROR_NOT_READY 600

// How many bounds lie below `value`, which must be under 2^63.
// Without branches, the processor has nothing to mispredict and the verifier has one path.
INLINE u32 bucket_of(const struct axis *axis, u64 value)
{
    u64 at = 0;
#pragma unroll
    for (u32 step = LIMIT_BOUNDS / 2; step; step /= 2) {
        u64 below = (axis->bounds[at + step - 1] - value) >> 63;
        PIN(below);
        below *= step;
        PIN(below);
        at += below;
    }
    return at;
}

INLINE u64 quick_bucket_of(const struct axis *axis, u64 value)
{
    PIN(value);
    return LIKELY(value < LIMIT_SMALL_VALUES) ? axis->buckets[value] : bucket_of(axis, value);
}

// Only garbage is this large.
INLINE u64 as_size(u64 value)
{
    return value & ~0ULL >> 1;
}

INLINE struct count *new_count(const struct count_key *key)
{
    struct process *process = known_process();
    if (process && process->count_keys >= COUNT_KEYS)
        return NULL;
    if (process)
        process->count_keys++;
    struct count zero = {};
    bpf_map_update_elem(&counts, key, &zero, UPDATE_IF_ABSENT);
    return bpf_map_lookup_elem(&counts, key);
}

INLINE void add_count(const struct thread *thread, u8 device, u8 metric, u8 variant, u32 item,
                      u64 amount)
{
    struct count_key key = {
        .process = thread->status.process,
        .item = item,
        .metric = metric,
        .variant = variant,
        .device = device,
        .lane = metric <= METRIC_LAUNCH_DURATION ? thread->status.tid % LANES : 0,
    };
    struct count *count = bpf_map_lookup_elem(&counts, &key) ?: new_count(&key);
    if (!count) {
        count_loss(LOSS_COUNTS);
        return;
    }
    ATOMIC_ADD(count->sum, amount);
    ATOMIC_ADD(count->events, 1);
}

INLINE void count_one(const struct thread *thread, u8 metric, u8 variant, u32 item)
{
    add_count(thread, thread->status.device, metric, variant, item, 0);
}

INLINE void observe_size(const struct thread *thread, u8 metric, u8 variant, u64 size)
{
    size = as_size(size);
    add_count(thread, thread->status.device, metric, variant, bucket_of(&size_axis, size), size);
}

// For a count that no thread of the process is at hand for.
INLINE void count_for_process(u64 process, u8 device, u8 metric, u32 item, u64 amount)
{
    struct count_key key = {.process = process, .item = item, .metric = metric, .device = device};
    struct count zero = {}, *count = find_or_add(&counts, &key, &zero);
    if (!count) {
        count_loss(LOSS_COUNTS);
        return;
    }
    ATOMIC_ADD(count->sum, amount);
    ATOMIC_ADD(count->events, 1);
}

// Returns the failure as METRIC_ERRORS has it.
INLINE u32 note_failure(struct thread *thread, u16 function, u32 result, u64 now)
{
    u32 error = (u32)function << 16 | (u16)result;
    if (result != ERROR_SHUTTING_DOWN)
        thread->failure = (struct failure){now, error, thread->status.device};
    return error;
}

INLINE void count_error(struct thread *thread, u16 function, u32 result)
{
    count_one(thread, METRIC_ERRORS, 0, note_failure(thread, function, result, bpf_ktime_get_ns()));
}

INLINE void count_driver_error(struct thread *thread, u16 function, u32 result)
{
    thread->driver_failed = true;
    count_error(thread, function, result);
}
