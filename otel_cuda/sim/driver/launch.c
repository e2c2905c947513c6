#include "launch.h"

#include <string.h>

#include "capture.h"
#include "context.h"
#include "export.h"
#include "region.h"

#define LAUNCH_NS 4000
#define SHORTEST_KERNEL_NS 1000
#define LONGEST_KERNEL_NS (24 * 3600 * 1000000000ull)

// The start of CUlaunchConfig.
struct launch_config {
    struct shape shape;
    struct stream *stream;
};

// CUDA_LAUNCH_PARAMS.
struct listed_launch {
    const struct function *function;
    struct launch_config config;
    void **arguments;
};

static unsigned __int128 volume(struct dimensions size)
{
    return (unsigned __int128)size.x * size.y * size.z;
}

result launch_plan(const struct kernel_parameters *kernel, struct operation *operation)
{
    REQUIRE(function_is_launchable(kernel->function), INVALID_HANDLE);
    struct dimensions grid = kernel->shape.grid, block = kernel->shape.block;
    REQUIRE(grid.x <= INT32_MAX && grid.y <= MAX_GRID_YZ && grid.z <= MAX_GRID_YZ, INVALID_VALUE);
    REQUIRE(volume(block) <= MAX_THREADS_PER_BLOCK && block.z <= MAX_BLOCK_Z, INVALID_VALUE);
    unsigned __int128 threads = volume(grid) * volume(block);
    REQUIRE(threads > 0 && kernel->shape.shared_bytes <= MAX_SHARED_BYTES, INVALID_VALUE);
    struct kernel_tally *name = kernel->function->tally;
    *operation = (struct operation){
        .nanoseconds = MIN(MAX(threads / topology.speed, SHORTEST_KERNEL_NS), LONGEST_KERNEL_NS),
        .name = name,
        .kernel = {kernel->function, kernel->shape, NULL},
    };
    if (kernel->arguments && strcmp(name->name, topology.ones) == 0)
        operation->ones = *(const uint64_t *)kernel->arguments[0];
    return SUCCESS;
}

static void store(uint64_t address, size_t count, uint32_t value)
{
    const struct region *region = region_at(&known_memory, address);
    if (!region)
        return;
    uint64_t offset = address - region->start;
    uint32_t *words = (uint32_t *)(region->bytes + offset);
    for (size_t index = 0; index < MIN(count, (region->size - offset) / sizeof value); index++)
        words[index] = value;
}

void launch_store_ones(const struct operation *operation)
{
    static uint64_t address, count;
    if (!operation->ones)
        return;
    // No other kernel overwrites the last ones, and their memory is soon another result's.
    store(address, count, 0);
    store(address = operation->ones, count = operation->kernel.shape.grid.x, 1);
}

void launch_queue(struct stream *stream, uint64_t nanoseconds)
{
    uint64_t until = timeline_now() + LAUNCH_NS;
    const struct context *context = stream->context;
    struct mark room = timeline_room(context->device);
    stream_queue(stream, nanoseconds);
    context_wait(context, room, WAIT_LAUNCH);
    while (timeline_now() < until)
        continue;
}

static result launch(const struct function *function, const struct launch_config *config,
                     void **arguments)
{
    struct stream *stream = config ? config->stream : NULL;
    result usable = device_count() == 0 ? NOT_INITIALIZED
                    : config            ? stream_use(&stream)
                                        : INVALID_VALUE;
    bool captured = usable == SUCCESS && capture_is_on(stream);
    if (!captured) {
        tally.kernel_launches++;
        if (function_is_launchable(function))
            function->tally->launches++;
    }
    TRY(usable);
    struct operation operation;
    TRY(launch_plan(&(struct kernel_parameters){function, config->shape, arguments}, &operation));
    REQUIRE(!function->context || function->context == stream->context, INVALID_HANDLE);
    if (captured)
        return capture_add(stream, &operation);
    launch_store_ones(&operation);
    launch_queue(stream, operation.nanoseconds);
    return SUCCESS;
}

static result set_block_shape(struct function *function, unsigned x, unsigned y, unsigned z)
{
    REQUIRE(function_is_launchable(function), INVALID_HANDLE);
    memcpy(function->block, (unsigned[]){x, y, z}, sizeof function->block);
    return SUCCESS;
}

static result launch_grid(const struct function *function, unsigned width, unsigned height,
                          struct stream *stream)
{
    struct launch_config config = {.shape.grid = {width, height, 1}, .stream = stream};
    if (function_is_launchable(function))
        memcpy(&config.shape.block, function->block, sizeof function->block);
    return launch(function, &config, NULL);
}

static result launch_listed(const struct listed_launch *list, unsigned devices)
{
    TRY(launch(list ? list->function : NULL, list ? &list->config : NULL, NULL));
    for (unsigned index = 1; index < devices; index++) {
        struct stream *stream = list[index].config.stream;
        struct operation operation;
        TRY(stream_use(&stream));
        struct kernel_parameters kernel = {list[index].function, list[index].config.shape, NULL};
        TRY(launch_plan(&kernel, &operation));
        stream_queue(stream, operation.nanoseconds);
    }
    return SUCCESS;
}

#define SHAPE_PARAMETERS                                                                           \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,         \
        unsigned block_z, unsigned shared_bytes, struct stream *stream
#define CONFIG                                                                                     \
    (&(struct launch_config){                                                                      \
        {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes}, stream})

// These check their own needs, so that a refused launch is tallied too.
EXPORT_PTSZ(cuLaunchKernel, , 4000, NEEDS_NOTHING,
            (struct function * function, SHAPE_PARAMETERS, void **arguments, void **extra),
            launch(function, CONFIG, arguments));
EXPORT_PTSZ(cuLaunchCooperativeKernel, , 9000, NEEDS_NOTHING,
            (struct function * function, SHAPE_PARAMETERS, void **arguments),
            launch(function, CONFIG, arguments));
EXPORT_PTSZ(cuLaunchKernelEx, , 11060, NEEDS_NOTHING,
            (const struct launch_config *config, struct function *function, void **arguments,
             void **extra),
            launch(function, config, arguments));

// Deprecated, and still in NVIDIA's driver.
EXPORT(cuFuncSetBlockShape, , 2000, NEEDS_INIT, (struct function * function, int x, int y, int z),
       set_block_shape(function, x, y, z));
EXPORT(cuLaunch, , 2000, NEEDS_NOTHING, (struct function * function),
       launch_grid(function, 1, 1, NULL));
EXPORT(cuLaunchGrid, , 2000, NEEDS_NOTHING, (struct function * function, int width, int height),
       launch_grid(function, width, height, NULL));
EXPORT(cuLaunchGridAsync, , 2000, NEEDS_NOTHING,
       (struct function * function, int width, int height, struct stream *stream),
       launch_grid(function, width, height, stream));
EXPORT(cuLaunchCooperativeKernelMultiDevice, , 9000, NEEDS_NOTHING,
       (const struct listed_launch *list, unsigned devices, unsigned flags),
       launch_listed(list, devices));
