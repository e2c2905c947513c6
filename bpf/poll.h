// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Polling. A thread that keeps asking after the same unfinished stream or event, and does nothing
// else between its queries, is in one wait.
#pragma once

#include "wait.h"

// The most that lies between two queries of a loop that spins. One that sleeps has the limit.
#define SPINNING_GAP_NS 250000
// An allocator or a watchdog can ask two or three times in a row.
#define LEAST_REPEATS 4
// This many queries outside waits, within this time, cost a thread about 1%.
#define STRAY_QUERIES 1000
#define STRAY_PERIOD_NS 200000000
#define STRAY_QUERIES_IF_SAMPLED 100

// How many queries the one that now begins is worth to the loop. 0 if it is no part of it.
INLINE u32 worth_to_loop(const struct thread *thread, u64 now)
{
    u64 gap = now - thread->status.polled_ns;
    if (gap <= SPINNING_GAP_NS)
        return 1;
    u64 delay = run_delay_ns() - thread->poll.run_delay_ns;
    if (gap <= delay + SPINNING_GAP_NS)
        return 1;
    bool has_slept = sleeps() != thread->poll.sleeps;
    return has_slept && gap <= delay + LIMIT_POLL_GAP_NS ? 2 : 0;
}

// A process that is over the ceiling bears fewer, unless it has polling waits to lose by that.
INLINE u32 bearable_strays(const struct thread *thread)
{
    const struct process *process = misses_calls(thread) ? known_process() : NULL;
    return process && !process->has_polled ? STRAY_QUERIES_IF_SAMPLED : STRAY_QUERIES;
}

// The agent takes the probes off a process whose queries are many and are no waits.
INLINE void count_stray_query(struct thread *thread, u64 now)
{
    struct poll *poll = &thread->poll;
    if (++poll->strays < bearable_strays(thread))
        return;
    bool are_costly = now - poll->strays_since_ns < STRAY_PERIOD_NS;
    poll->strays = poll->strays_before_loop = 0;
    poll->strays_since_ns = now;
    struct querying_note *note = are_costly ? reserve_note(sizeof(*note)) : NULL;
    if (!note)
        return;
    *note = (struct querying_note){NOTE_KIND_QUERYING, thread->pid};
    SUBMIT_NOTE(note, true);
}

INLINE void begin_loop(struct thread *thread, u64 handle)
{
    struct poll *poll = &thread->poll;
    poll->repeats = 1;
    poll->awaited = handle;
    poll->strays_before_loop = poll->strays;
    thread->status.wait_start_ns = poll->query_start_ns;
    thread->status.wait_function = thread->query.site.function;
    thread->status.wait_device = device_awaited(thread, &thread->query);
    thread->wait.stream = thread->query.stream;
}

SECTION("uprobe") int poll_enter(struct pt_regs *registers)
{
    struct thread *thread = calling_thread();
    if (!thread)
        return 0;
    read_call(thread, &thread->query, registers);
    struct poll *poll = &thread->poll;
    poll->query_start_ns = bpf_ktime_get_ns();
    if (poll->repeats && !(poll->worth = worth_to_loop(thread, poll->query_start_ns)))
        end_polling(0);
    return 0;
}

SECTION("uretprobe") int poll_return(struct pt_regs *registers)
{
    u64 now = bpf_ktime_get_ns();
    struct thread *thread = known_thread();
    u16 function = site_of(registers).function;
    if (!thread || thread->query.site.function != function)
        return 0;
    struct poll *poll = &thread->poll;
    u32 result = RESULT(registers);
    u64 handle = thread->query.subject | thread->query.stream;
    bool is_unfinished = result == ERROR_NOT_READY,
         is_awaited = poll->repeats && handle == poll->awaited;
    if (result && !is_unfinished)
        count_driver_error(thread, function, result);
    if (is_awaited)
        poll->repeats += poll->repeats < LEAST_REPEATS ? poll->worth : 0;
    else if (is_unfinished && !poll->repeats && thread->status.waiting == WAITING_NO)
        begin_loop(thread, handle);
    thread->query.site.function = 0;

    if (is_awaited && thread->status.waiting == WAITING_NO && poll->repeats >= LEAST_REPEATS &&
        now - thread->status.wait_start_ns >= config.blocking_ns) {
        identify_wait();
        struct process *process = known_process();
        if (process)
            process->has_polled = true;
        poll->strays = poll->strays_before_loop;
        thread->status.polled_ns = now;
        thread->status.waiting = WAITING_POLLING;
    }
    bool is_wait = thread->status.waiting == WAITING_POLLING;
    // The queries of a wait take time that the thread would spin away.
    if (!is_wait) {
        count_probed_call(function, 0);
        count_stray_query(thread, now);
    }
    if (!poll->repeats || !(is_awaited || is_unfinished))
        return 0;
    thread->status.polled_ns = now;
    if (is_wait)
        occupy_since(thread->status.wait_device, thread->status.wait_start_ns, now);
    if (is_unfinished) {
        poll->last_unfinished = handle;
        poll->run_delay_ns = run_delay_ns();
        poll->sleeps = sleeps();
    } else if (!result && poll->last_unfinished != handle) {
        // A loop over several events goes on until the last of them.
        poll->awaited = poll->last_unfinished;
    } else {
        end_polling(result);
        if (is_wait)
            forget_pending(thread);
    }
    return 0;
}
