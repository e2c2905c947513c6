// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// A program asks for an error's name or text only once a call has failed. That shows the failures
// of calls that have no probe at the time, and costs nothing until one does.
#pragma once

#include "call.h"

SECTION("uprobe") int error_text_enter(struct pt_regs *registers)
{
    struct thread *thread = copy_from_process() ? known_thread() : NULL;
    if (!thread || thread->muted)
        return 0;
    u16 function = count_call(registers).function;
    u32 error = argument32(registers, 1);
    bool is_sampled = thread->launch_mode != LAUNCH_MODE_FULL || misses_calls(thread);
    if (!error || error > 0xffff || error == ERROR_SHUTTING_DOWN || error == ERROR_NOT_READY ||
        !(is_sampled || thread->process_launching))
        return 0;
    if ((u16)thread->failure.error != error) {
        count_error(thread, function, error);
        return set_launching(false);
    }
    // It may be the failure that was counted, or one more of its kind.
    if (is_sampled)
        thread->failure.time_ns = bpf_ktime_get_ns();
    return 0;
}
