// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What probed calls cost, and the windows in which the overhead ceiling samples the frequent ones.
#pragma once

#include "thread.h"
#include "thread_counters.h"

// A wait or a copy of this size is scaled up only if its like keep coming.
#define LONG_WAIT_NS 10000000ULL
#define LARGE_COPY_BYTES (16ULL << 20)
// Programs that seem to take longer were preempted.
#define LONGEST_WORK_NS 100000

// By a process and a function that is probed only in its windows: what a call's traps cost.
MAP(sampled_functions, MAP_HASH, struct handle_key, u64, 4096);

INLINE const u64 *price_if_sampled(const struct thread *thread, u16 function)
{
    if (LIKELY(thread->window == WINDOW_NONE))
        return NULL;
    struct handle_key key = {thread->status.process, function};
    return bpf_map_lookup_elem(&sampled_functions, &key);
}

// `work_ns` is for programs whose time varies, as with the depth of a stack.
GLOBAL int count_probed_call(u32 function, u64 work_ns)
{
    struct thread *thread = known_thread();
    if (!thread)
        return 0;
    work_ns = work_ns < LONGEST_WORK_NS ? work_ns : LONGEST_WORK_NS;
    thread->status.other_calls++;
    thread->status.work_ns += work_ns;
    const u64 *price = price_if_sampled(thread, function);
    u8 mark = MARK_NONE;
    if (price) {
        thread->status.sampled_ns += *price + work_ns;
        mark = thread->window == WINDOW_OPEN ? MARK_SAMPLED : MARK_BETWEEN_WINDOWS;
    }
    count_in_slot(thread, METRIC_PROBED_CALLS, mark, function, work_ns);
    return 0;
}

// For a wait or a copy. If true, its return probe stays until `end_followed_call`.
GLOBAL int follows_call(u32 function)
{
    struct thread *thread = known_thread();
    if (!thread)
        return false;
    // The agent closes a window and then looks for open calls. Here the order is the reverse.
    *(volatile u16 *)&thread->status.open_call = function;
    if (thread->generation != *(volatile u64 *)&generation)
        copy_from_process();
    thread->mark = price_if_sampled(thread, function) ? MARK_SAMPLED : MARK_NONE;
    if (!thread->mark || thread->window == WINDOW_OPEN)
        return true;
    thread->status.open_call = thread->wait.site.function = 0;
    count_probed_call(function, 0);
    return false;
}

INLINE void end_followed_call(struct thread *thread, u64 returned_ns)
{
    u16 function = thread->status.open_call;
    thread->status.open_call = 0;
    count_probed_call(function, thread->entry_work_ns + bpf_ktime_get_ns() - returned_ns);
}

INLINE u8 mark_of(const struct thread *thread, bool is_large)
{
    return thread->mark && is_large ? MARK_SAMPLED | MARK_LARGE : thread->mark;
}
