// The driver's own count of what it was asked to do, to check a tracer against.
#pragma once

#include "result.h"

enum direction { HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, HOST_TO_HOST, PEER, DIRECTIONS };

// Those before WAIT_COPY are waits by their nature. The others are when they block.
enum wait_kind {
    WAIT_STREAM,
    WAIT_EVENT,
    WAIT_CONTEXT,
    WAIT_SYNCHRONOUS_COPY,
    WAIT_CALLBACK,
    WAIT_COPY,
    WAIT_LAUNCH,
    WAIT_MEMORY,
    WAIT_KINDS,
};

// One per name, however many modules hold it. Never freed.
struct kernel_tally {
    const char *name;
    struct kernel_tally *next;
    uint64_t look_ups, launches, runs_in_graphs;
};

extern struct tally {
    uint64_t kernel_launches, graph_launches, allocated_bytes;
    uint64_t copies[DIRECTIONS], copied_bytes[DIRECTIONS];
    uint64_t waits[WAIT_KINDS], brief_waits[WAIT_KINDS];
} tally;

// Null when the host is out of memory.
struct kernel_tally *tally_of_kernel(const char *name);
void tally_wait(enum wait_kind kind, uint64_t foreseen_ns);
void tally_reset(void);
void tally_write(void);
