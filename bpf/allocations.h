// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The live device allocations, and finding the one that holds an address.
//
// BPF has no interval map. An allocation of 4^k bytes or more, but under 4^(k+1), holds one to
// four multiples of 4^k, and each gets a landmark naming its start. Any address inside is next
// to one of them. Landmarks are checked against `allocations`, so stale ones do no harm.
#pragma once

#include "state.h"

#define UPDATE_IF_PRESENT 2
#define LANDMARKS 4
// Half of the map, so that no process can take it from the others.
#define ALLOCATIONS_PER_PROCESS 32768

MAP(allocations, MAP_HASH, struct handle_key, struct allocation, 65536);
MAP(landmarks, MAP_LRU_HASH, struct handle_key, u64, 32768);

// False, with the loss counted, if there is no room.
INLINE bool remember_allocation(const struct handle_key *key, const struct allocation *allocation)
{
    struct process *process = known_process();
    if (!process)
        return false;
    if (process->status.allocations < ALLOCATIONS_PER_PROCESS &&
        !bpf_map_update_elem(&allocations, key, allocation, UPDATE_IF_ABSENT)) {
        ATOMIC_ADD(process->status.allocations, 1);
        return true;
    }
    if (!bpf_map_update_elem(&allocations, key, allocation, UPDATE_IF_PRESENT))
        return true;
    count_loss(LOSS_ALLOCATIONS);
    return false;
}

// Of threads that race here, one gets true.
INLINE bool forget_allocation(const struct handle_key *key)
{
    if (bpf_map_delete_elem(&allocations, key))
        return false;
    struct process *process = known_process();
    if (process)
        ATOMIC_ADD(process->status.allocations, -1);
    return true;
}

GLOBAL int add_landmarks(u64 start, u64 size)
{
    struct process *process = known_process();
    if (!process || !size)
        return 0;
    u64 size_class = 0;
#pragma unroll
    for (u32 step = SIZE_CLASSES / 2; step; step /= 2) {
        u64 reaches = -(size >> 2 * (size_class + step)) >> 63;
        PIN(reaches);
        size_class += reaches * step;
    }
    process->size_classes[size_class % SIZE_CLASSES] = true;
    u64 spacing = 1ULL << 2 * size_class;
    struct handle_key key = {process->status.id, (start + spacing - 1) & -spacing};
    for (u32 i = 0; i < LANDMARKS && key.handle - start < size; i++, key.handle += spacing)
        bpf_map_update_elem(&landmarks, &key, &start, UPDATE_ANY);
    return 0;
}

#define NOT_ALLOCATED (-1)

GLOBAL s64 device_by_landmark(u64 process, u64 landmark, u64 address)
{
    struct handle_key key = {process, landmark};
    u64 *start = bpf_map_lookup_elem(&landmarks, &key);
    if (start)
        key.handle = *start;
    struct allocation *allocation = start ? bpf_map_lookup_elem(&allocations, &key) : NULL;
    return allocation && address - key.handle < allocation->size ? allocation->device
                                                                 : NOT_ALLOCATED;
}

// The device of the allocation that holds an address, or NOT_ALLOCATED.
GLOBAL s64 device_holding(u64 address)
{
    struct process *process = known_process();
    if (!process)
        return NOT_ALLOCATED;
    struct handle_key key = {process->status.id, address};
    struct allocation *allocation = bpf_map_lookup_elem(&allocations, &key);
    if (allocation)
        return allocation->device;
    NO_UNROLL
    for (u32 size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        if (!process->size_classes[size_class])
            continue;
        u64 spacing = 1ULL << 2 * size_class, below = address & -spacing;
        s64 device = device_by_landmark(key.process, below, address);
        if (device == NOT_ALLOCATED)
            device = device_by_landmark(key.process, below + spacing, address);
        if (device != NOT_ALLOCATED)
            return device;
    }
    return NOT_ALLOCATED;
}
