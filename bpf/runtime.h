// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Errors that libcudart raises itself. One that it passes on from the driver is already counted.
#pragma once

#include "call_sites/locating.h"

SECTION("uprobe") int runtime_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    thread->runtime_function = 0;
    note_return_address(thread, registers);
    thread->runtime_function = count_call(registers).function;
    thread->driver_failed = false;
    return 0;
}

// Two links can cover one function while the agent swaps them. The first to run ends the call.
SECTION("uretprobe") int runtime_return(struct pt_regs *registers)
{
    struct thread *thread = known_thread();
    if (!thread || !thread->runtime_function)
        return 0;
    u16 function = thread->runtime_function;
    thread->runtime_function = thread->return_address = 0;
    if (!RESULT(registers) || thread->driver_failed)
        return 0;
    count_error(thread, function, RESULT(registers));
    return set_launching(false);
}
