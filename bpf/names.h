// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Kernel names, noted as the driver hands out handles for them.
#pragma once

#include "call.h"

#define SHORT_NAME_BYTES 480
#define LONG_NAME_BYTES 8160

// Reserves the note of the call that has just returned.
INLINE struct name_note *reserve_name_note(const struct thread *thread, u32 kind, u64 text_bytes)
{
    struct name_note *note = reserve_note(sizeof(*note) + text_bytes);
    if (note)
        *note = (struct name_note){
            .kind = kind,
            .epoch = thread->epoch,
            .process = thread->status.process,
            .handle = READ_USER(u64, thread->other.subject),
            .owner = thread->other.object,
        };
    return note;
}

// Returns false if the name needs more room. The driver has just read it, so it is resident.
INLINE bool note_name(const struct thread *thread, u64 room)
{
    struct name_note *note = reserve_name_note(thread, NOTE_KIND_NAME, room);
    if (!note)
        return true;
    long length = bpf_probe_read_user_str(note + 1, room, thread->other.extra);
    if (length == SHORT_NAME_BYTES && room == SHORT_NAME_BYTES) {
        bpf_ringbuf_discard(note, RING_NO_WAKEUP);
        return false;
    }
    SUBMIT_NOTE(note, false);
    return true;
}

SECTION("uprobe") int names_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    begin_call(thread, &thread->other, registers);
    thread->other.extra = argument(registers, 3);
    return 0;
}

SECTION("uretprobe") int names_return(struct pt_regs *registers)
{
    struct thread *thread = known_thread();
    struct process *process = known_process();
    if (!thread || !process || !end_call(thread, &thread->other, registers) || RESULT(registers))
        return 0;
    u8 action = thread->other.site.action;
    if (action == ACTION_UNLOAD) {
        ATOMIC_ADD(process->status.epoch, 1);
        process->kernel_keys = process->cells = 0;
        publish_process_change();
    }
    thread->epoch = process->status.epoch;
    if (action == ACTION_NAME_KERNEL) {
        if (!note_name(thread, SHORT_NAME_BYTES))
            note_name(thread, LONG_NAME_BYTES);
        return 0;
    }
    struct name_note *note =
        reserve_name_note(thread, action == ACTION_UNLOAD ? NOTE_KIND_UNLOAD : NOTE_KIND_ALIAS, 0);
    if (note)
        SUBMIT_NOTE(note, false);
    return 0;
}
