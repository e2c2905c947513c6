// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Kernel names, noted as the driver hands out handles for them.
#pragma once

#include "blocking.h"

#define LONGEST_NAME_BYTES 8160

// Written only to learn a name's length, so threads may race here.
char name_scratch[LONGEST_NAME_BYTES];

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
INLINE bool note_name(const struct thread *thread, long length, long room)
{
    if (length > room)
        return false;
    struct name_note *note = reserve_name_note(thread, NOTE_KIND_NAME, room);
    if (note) {
        bpf_probe_read_user_str(note + 1, room, thread->other.extra);
        SUBMIT_NOTE(note, false);
    }
    return true;
}

// A note's size must be a constant, and the ring must hold a burst of them.
GLOBAL int note_name_snugly(void)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    long length = bpf_probe_read_user_str(name_scratch, LONGEST_NAME_BYTES, thread->other.extra);
#define FITS(room) note_name(thread, length, room)
    (void)(FITS(96) || FITS(160) || FITS(224) || FITS(288) || FITS(384) || FITS(576) ||
           FITS(1024) || FITS(2048) || FITS(LONGEST_NAME_BYTES));
    return 0;
}

SECTION("uprobe") int names_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    begin_call(thread, &thread->other, registers);
    thread->other.extra = argument(registers, 3);
    begin_draining(thread, thread->other.site, thread->status.device);
    return 0;
}

// Apart from its caller, whose stack and that of a wait's search for its parent must fit 512 bytes.
GLOBAL int note_handle(void)
{
    struct thread *thread = known_thread();
    struct process *process = known_process();
    if (!thread || !process)
        return 0;
    u8 action = thread->other.site.action;
    if (action == ACTION_UNLOAD)
        begin_epoch(process);
    thread->epoch = process->status.epoch;
    if (action == ACTION_NAME_KERNEL)
        return note_name_snugly();
    struct name_note *note =
        reserve_name_note(thread, action == ACTION_UNLOAD ? NOTE_KIND_UNLOAD : NOTE_KIND_ALIAS, 0);
    if (note)
        SUBMIT_NOTE(note, false);
    return 0;
}

SECTION("uretprobe") int names_return(struct pt_regs *registers)
{
    struct thread *thread = known_thread();
    if (!thread || !end_call(thread, &thread->other, registers))
        return 0;
    end_draining(thread, thread->other.site, RESULT(registers));
    return RESULT(registers) ? 0 : note_handle();
}
