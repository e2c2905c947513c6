// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// NCCL's public calls. Each is counted as it is entered, whether or not it is in a group.
#pragma once

#include "call.h"

// A sixteenth of the map, so that no process can take it from the others.
#define COMMUNICATORS_PER_PROCESS 64
// Bytes in an element, a hex digit for each ncclDataType_t from the right.
#define ELEMENT_BYTES 0x112842884411ULL

MAP(communicators, MAP_HASH, struct handle_key, struct communicator, 1024);
static const struct communicator blank_communicator;

INLINE struct communicator *new_communicator(struct process *process, const struct handle_key *key,
                                             u64 instruction)
{
    if (process->communicators >= COMMUNICATORS_PER_PROCESS ||
        bpf_map_update_elem(&communicators, key, &blank_communicator, UPDATE_IF_ABSENT)) {
        count_loss(LOSS_COMMUNICATORS);
        return NULL;
    }
    ATOMIC_ADD(process->communicators, 1);
    struct communicator_note *note = reserve_note(sizeof(*note));
    if (note) {
        *note = (struct communicator_note){
            .kind = NOTE_KIND_COMMUNICATOR,
            .saw_its_start = process->has_opened_communicator,
            .process = key->process,
            .handle = key->handle,
            .instruction = instruction,
        };
        SUBMIT_NOTE(note, true);
    }
    return bpf_map_lookup_elem(&communicators, key);
}

SECTION("uprobe") int collective_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread();
    struct process *process = known_process();
    if (!thread || !process)
        return 0;
    struct site site = count_call(registers);
    load_arguments(thread, registers, site);
    struct handle_key key = {thread->status.process, loaded_argument(thread, site.subject)};
    if (site.action == ACTION_OPEN_COMMUNICATOR) {
        process->has_opened_communicator = true;
        return 0;
    }
    if (site.action == ACTION_CLOSE_COMMUNICATOR) {
        if (!bpf_map_delete_elem(&communicators, &key))
            ATOMIC_ADD(process->communicators, -1);
        return 0;
    }
    u64 type = loaded_argument(thread, site.object) & 15;
    u64 bytes = as_size(loaded_argument(thread, site.size) * (ELEMENT_BYTES >> 4 * type & 15));
    add_count(thread, thread->status.device, METRIC_COLLECTIVES, 0, site.function, bytes);
    struct communicator *communicator = bpf_map_lookup_elem(&communicators, &key);
    if (!communicator && key.handle)
        communicator = new_communicator(process, &key, INSTRUCTION(registers));
    if (!communicator)
        return 0;
    communicator->used_ns = bpf_ktime_get_ns();
    communicator->device = thread->status.device;
    // A send or a receive concerns two ranks, and has no place in the order that all must keep.
    u64 sequence = 0;
    if (site.action == ACTION_COLLECTIVE) {
        sequence = communicator->sequence + 1;
        u64 *recent = (u64 *)communicator->recent;
        recent[sequence % LIMIT_RECENT_COLLECTIVES] = bytes << 16 | site.function;
        communicator->sequence = sequence;
    }
    process->last_collective = sequence << 16 | site.function;
    process->collectives++;
    return 0;
}
