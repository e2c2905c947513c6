// What processes share on a device: its time and its memory. Devices here are ordinals.
//
// A device runs each process's work in the order queued, and splits its time evenly between the
// processes that have any. Nothing runs in the background: progress is worked out from the clock.
#pragma once

#include "device.h"

// A point in this process's work: per device, the nanoseconds of work queued up to that point.
struct mark {
    uint64_t work[MAX_DEVICES];
};

void mark_merge(struct mark *into, const struct mark *other);

// Without a path, the devices are this process's own.
result timeline_open(const char *path);
// A forked child is a new process, with none of its parent's work or memory.
void timeline_forget_seat(void);

uint64_t timeline_now(void);
// Adds work and moves the mark to its end.
void timeline_queue(int device, uint64_t nanoseconds, struct mark *mark);
uint64_t timeline_queued(int device);
// Once this is reached, the queue has room for what was last added.
struct mark timeline_room(int device);
// The process's work stops at this position until another is given.
#define NOT_HELD UINT64_MAX
void timeline_hold(int device, uint64_t position);
// Nanoseconds until the mark is reached if no process joins in; zero once it has been.
uint64_t timeline_time_left(const struct mark *mark);
// Lets go of the driver lock meanwhile, so any object may be gone afterwards.
void timeline_wait(struct mark mark, bool spin);

// NVML lists a process on each device where it has a context.
void timeline_count_context(int device, int change);

result timeline_take_memory(int device, uint64_t bytes);
void timeline_return_memory(int device, uint64_t bytes);
uint64_t timeline_free_memory(int device);
