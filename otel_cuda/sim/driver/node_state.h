// The file through which processes share the devices. All zeroes is a valid, idle node.
//
// A process holds a record lock on byte N of the file while it has seat N, and on one more byte
// while it changes the state. The kernel drops such locks at death and does not pass them on at
// fork, and they need no process ids, so they work between containers.
#pragma once

#include "topology.h"

enum { MAX_SEATS = 1024, STATE_BYTE = MAX_SEATS };

// One process's use of one device.
struct share {
    uint64_t queued, done; // Nanoseconds of work
    uint64_t held_before;  // Unless 0, `done` stays below this.
    uint64_t bytes;
    uint64_t contexts;
};

struct node {
    uint64_t seats_used;
    uint64_t swept_at;
    uint64_t advanced_at[MAX_DEVICES];
    struct share shares[MAX_DEVICES][MAX_SEATS];
};
