#include "topology.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

// otel_cuda/sim/node.py spells the same UUIDs. The first group differs so that prefixes work.
#define UUID_FORMAT "%s-%08x-51b0-4c0d-a000-00000000c0da"
enum { UUID_FIRST_GROUP = 0x51b00000, PARTITIONED_GPU = 0xff };

struct topology topology;

static result read_setting(const char *name, uint64_t most, uint64_t *value)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return SUCCESS;
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    if (!errno && !*end && *value <= most)
        return SUCCESS;
    fprintf(stderr, "simulated libcuda: %s must be a whole number from 0 to %lu\n", name, most);
    return INVALID_VALUE;
}

result topology_read(void)
{
    topology = (struct topology){.installed = 1, .capacity = 80ull << 30, .fast = MAX_DEVICES};
    TRY(read_setting("CUDA_SIM_DEVICES", MAX_DEVICES, &topology.installed));
    TRY(read_setting("CUDA_SIM_MEMORY", 1ull << 44, &topology.capacity));
    TRY(read_setting("CUDA_SIM_MIG", topology.installed, &topology.instances));
    TRY(read_setting("CUDA_SIM_SPEED", 1 << 20, &topology.speed));
    topology.largest_move = UINT64_MAX;
    TRY(read_setting("CUDA_SIM_LARGEST_MOVE", UINT64_MAX, &topology.largest_move));
    topology.speed = MAX(topology.speed, 1);
    // Copied, because setting a process's title overwrites its environment.
    snprintf(topology.ones, sizeof topology.ones, "%s", getenv("CUDA_SIM_ONES") ?: "");
    return read_setting("CUDA_SIM_FAST", MAX_DEVICES - 1, &topology.fast);
}

void topology_uuid(char text[UUID_TEXT_BYTES], int index)
{
    const char *kind = index < (int)topology.instances ? "MIG" : "GPU";
    snprintf(text, UUID_TEXT_BYTES, UUID_FORMAT, kind, UUID_FIRST_GROUP + index);
}

void topology_gpu_uuid(char text[UUID_TEXT_BYTES], int index)
{
    topology_uuid(text, index < (int)topology.instances ? PARTITIONED_GPU : index);
}

const char *topology_model(int index)
{
    return index == (int)topology.fast ? "Faster simulated GPU" : "Simulated GPU";
}
