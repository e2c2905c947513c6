// The node's devices as its settings describe them, by index. The driver and NVML share this.
#pragma once

#include "result.h"

enum { MAX_DEVICES = 16, UUID_TEXT_BYTES = 41 };

struct topology {
    uint64_t installed;
    uint64_t capacity;
    uint64_t instances;    // The first so many devices are MIG instances of one GPU.
    uint64_t fast;         // The one device of a faster model, or MAX_DEVICES.
    uint64_t speed;        // Threads of a kernel that run in a nanosecond.
    uint64_t largest_move; // A larger copy takes its time and changes nothing.
    char ones[256];        // The one kernel that has a result: a 1 for each block.
};

extern struct topology topology;

result topology_read(void);
void topology_uuid(char text[UUID_TEXT_BYTES], int index);
// The same, except for a MIG instance.
void topology_gpu_uuid(char text[UUID_TEXT_BYTES], int index);
const char *topology_model(int index);
