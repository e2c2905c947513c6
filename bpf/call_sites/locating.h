// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Which line of the application made the call in progress.
#pragma once

#include "call.h"
#include "call_sites/counts.h"
#include "call_sites/python.h"

// A thread's stack is taken each time that it has waited this much more.
#define STACK_INTERVAL_NS 100000000ULL
// Once a context is lost every wait fails, and a loop of them must not pay for a stack each.
#define FAILURES_WITH_STACKS 32
// Waits are in a row while so few launches lie between them or, if that is not known, so little
// time.
#define ROW_LAUNCHES 16
#define ROW_GAP_NS 1000000ULL
#define SHORTEST_ROW 32

// Inside the runtime, the caller that matters is the runtime's own.
INLINE void note_return_address(struct thread *thread, struct pt_regs *registers)
{
    if (!thread->runtime_function && !thread->status.python_state)
        thread->return_address = RETURN_ADDRESS(registers);
}

GLOBAL u64 native_site(u64 process, u64 address)
{
    u64 id = mixed(process, address) | 1;
    if (is_announced(id))
        return id;
    struct site_note *note = reserve_site_note(id, 0);
    if (!note)
        return 0;
    note->address = address;
    SUBMIT_NOTE(note, true);
    return remember_announced(id);
}

// Sets the thread's site, and in a backward thread finds the caller that it works for.
GLOBAL int locate_call(void)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    u64 address = thread->return_address;
    thread->status.site = thread->return_address = 0;
    if (thread->spanless)
        return 0;
    thread->status.python_state = own_thread_state(thread->pid);
    struct python_thread *memo = this_python_thread();
    if (memo && memo->is_backward_thread)
        memo->backward_caller = backward_caller(thread->pid);
    if (!config.finds_sites)
        return 0;
    if (thread->status.python_state || (memo && memo->backward_caller))
        thread->status.site = find_python_site(thread->pid, thread->status.process);
    else if (address)
        thread->status.site = native_site(thread->status.process, address);
    return 0;
}

// Call while the thread is still inside the call that `locate_call` looked at.
INLINE u64 stack_of_call(const struct thread *thread)
{
    return thread->status.site && !thread->spanless ? python_stack(thread->pid) : 0;
}

// Stacks are thereby sampled in proportion to the time waited, and every long wait has one.
INLINE void sample_stack(struct thread *thread, u64 ns, u32 result)
{
    thread->unsampled_ns += ns;
    thread->failed_waits = result ? thread->failed_waits + 1 : 0;
    if ((!result || thread->failed_waits > FAILURES_WITH_STACKS) &&
        thread->unsampled_ns < STACK_INTERVAL_NS)
        return;
    thread->unsampled_ns = 0;
    thread->stack = stack_of_call(thread);
}

GLOBAL int count_wait_at_site(u64 now, u32 mark)
{
    struct thread *thread = known_thread();
    if (!thread || !config.finds_sites)
        return 0;
    const struct wait_record *wait = &thread->record;
    COUNT_AT_SITE(wait->process, wait->site, MEASURE_WAITS | mark, wait->device, wait->duration_ns);
    bool is_in_row = wait->pending_launches < LIMIT_UNKNOWN_LAUNCHES
                         ? wait->pending_launches <= ROW_LAUNCHES
                         : now - thread->last_wait_ns < ROW_GAP_NS;
    thread->last_wait_ns = now;
    thread->waits_in_row = is_in_row ? thread->waits_in_row + 1 : 1;
    if (thread->waits_in_row < SHORTEST_ROW)
        return 0;
    bool is_new = thread->waits_in_row == SHORTEST_ROW;
    return count_at_site(wait->process, wait->site, (MEASURE_ROWS | mark) << 8 | wait->device,
                         is_new ? SHORTEST_ROW : 1, is_new);
}
