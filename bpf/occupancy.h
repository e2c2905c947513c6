// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Back pressure: for how long at least one thread of a workload has been waiting.
//
// Uprobe programs get no locks. Threads that race here store nearly the same value, so the total
// is off by no more than the length of the race.
#pragma once

#include "state.h"

// Written by the agent once it knows that a process shares a container with an earlier one: the
// key that stands in for its own on each device.
MAP(shared_keys, MAP_HASH, struct occupancy_key, struct occupancy_key, 4096);
MAP(occupancies, MAP_HASH, struct occupancy_key, struct occupancy, 4096);

// Replaces the key with the one that is used for it.
INLINE struct occupancy *find_occupancy(struct occupancy_key *key)
{
    struct occupancy_key *shared = bpf_map_lookup_elem(&shared_keys, key);
    if (shared)
        *key = *shared;
    struct occupancy idle = {}, *occupancy = find_or_add(&occupancies, key, &idle);
    if (!occupancy)
        count_loss(LOSS_OCCUPANCY);
    return occupancy;
}

INLINE void occupy(struct thread *thread, u64 now)
{
    struct occupancy_key key = {thread->status.process, thread->status.wait_device};
    struct occupancy *occupancy = find_occupancy(&key);
    thread->occupied = key;
    if (!occupancy)
        return;
    if (occupancy->waiters <= 0) {
        occupancy->origin_ns = now - occupancy->busy_ns;
        occupancy->since_ns = now;
    }
    ATOMIC_ADD(occupancy->waiters, 1);
}

// An asynchronous copy that returned at once leaves without having waited.
INLINE void vacate(const struct thread *thread, u64 now, bool waited)
{
    struct occupancy_key key = thread->occupied;
    struct occupancy *occupancy = bpf_map_lookup_elem(&occupancies, &key);
    if (!occupancy || occupancy->waiters <= 0)
        return;
    if (waited) {
        occupancy->busy_ns = now - occupancy->origin_ns;
        occupancy->until_ns = now;
    }
    ATOMIC_ADD(occupancy->waiters, -1);
}

// For a wait that is known to be one only afterwards. What lies before the end of another wait is
// left out, as it may have been counted.
GLOBAL int occupy_since(u32 device, u64 start, u64 now)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    struct occupancy_key key = {thread->status.process, device};
    struct occupancy *occupancy = find_occupancy(&key);
    if (!occupancy)
        return 0;
    u64 from = start > occupancy->until_ns ? start : occupancy->until_ns;
    bool is_occupied = occupancy->waiters > 0;
    u64 to = is_occupied ? occupancy->since_ns : now;
    if (from >= to)
        return 0;
    if (is_occupied)
        occupancy->origin_ns -= to - from;
    occupancy->busy_ns += to - from;
    occupancy->until_ns = to;
    return 0;
}
