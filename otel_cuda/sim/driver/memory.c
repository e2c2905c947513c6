#include "memory.h"

#include <sys/mman.h>

#include "capture.h"
#include "context.h"
#include "export.h"
#include "handle.h"
#include "tally.h"

enum { PITCH_ALIGNMENT = 512, SHORTEST_SET_NS = 1000, SET_BYTES_PER_NS = 1000 };

struct pool {
    int device;
};

static void release(const struct region *region)
{
    if (region->kind == REGION_DEVICE) {
        timeline_return_memory(region->context->device, region->size);
        if (region->start)
            munmap((void *)region->start, region->size);
    }
    if (region->bytes && region->kind != REGION_REGISTERED)
        munmap(region->bytes, region->size);
}

static result allocate_in(const struct context *context, enum region_kind kind, uint64_t *address,
                          uint64_t size)
{
    REQUIRE(address && size, INVALID_VALUE);
    // Managed memory may exceed the device's, so it is not charged.
    if (kind == REGION_DEVICE)
        TRY(timeline_take_memory(context->device, size));
    struct region region = {.size = size, .kind = kind, .context = context};
    region.bytes = map_pages(size, PROT_READ | PROT_WRITE);
    region.start = (uint64_t)(kind == REGION_DEVICE ? map_pages(size, PROT_NONE) : region.bytes);
    if (region.bytes && region.start && region_add(&known_memory, region) == SUCCESS)
        return STORE(address, region.start);
    release(&region);
    return OUT_OF_MEMORY;
}

result memory_allocate(enum region_kind kind, uint64_t *address, uint64_t size)
{
    return allocate_in(context_current(), kind, address, size);
}

static void forget(struct region *region)
{
    release(region);
    region_remove(&known_memory, region);
}

static result free_kind(enum region_kind kind, uint64_t address)
{
    struct region *region = region_at(&known_memory, address);
    REQUIRE(region && region->start == address && region->kind == kind, INVALID_VALUE);
    forget(region);
    return SUCCESS;
}

result memory_free(uint64_t address)
{
    if (address == 0 || free_kind(REGION_DEVICE, address) == SUCCESS)
        return SUCCESS;
    return free_kind(REGION_MANAGED, address);
}

static void await_users(uint64_t address)
{
    const struct region *region = region_at(&known_memory, address);
    context_drain(region ? region->context : NULL);
}

static result free_host(enum region_kind kind, void *bytes)
{
    await_users((uint64_t)bytes);
    return free_kind(kind, (uint64_t)bytes);
}

// Like a kernel, it takes its time and changes nothing.
static result set_bytes(uint64_t address, size_t size, struct stream *stream)
{
    TRY(stream_use(&stream));
    REQUIRE(!size || region_at(&known_memory, address), INVALID_VALUE);
    struct operation operation = {.nanoseconds = SHORTEST_SET_NS + size / SET_BYTES_PER_NS};
    if (capture_is_on(stream))
        return capture_add(stream, &operation);
    stream_queue(stream, operation.nanoseconds);
    return SUCCESS;
}

enum { POINTER_MEMORY_TYPE = 2, POINTER_ON_DEVICE = 3 };

static result describe_pointer(void *value, int attribute, uint64_t address)
{
    const struct region *region = region_at(&known_memory, address);
    REQUIRE(region, INVALID_VALUE);
    if (attribute == POINTER_MEMORY_TYPE)
        return STORE((unsigned *)value, region_is_on_device(region) ? MEMORY_DEVICE : MEMORY_HOST);
    return attribute == POINTER_ON_DEVICE ? STORE((uint64_t *)value, address) : NOT_SUPPORTED;
}

void memory_free_all(const struct context *context)
{
    for (size_t index = known_memory.count; index-- > 0;) {
        if (known_memory.sorted[index].context == context)
            forget(&known_memory.sorted[index]);
    }
}

static result allocate_tallied(const struct context *context, enum region_kind kind,
                               uint64_t *address, uint64_t size)
{
    TRY(allocate_in(context, kind, address, size));
    tally.allocated_bytes += size;
    return SUCCESS;
}

static result allocate_pitched(uint64_t *address, size_t *pitch, size_t width, size_t height,
                               unsigned element_size)
{
    REQUIRE(element_size == 4 || element_size == 8 || element_size == 16, INVALID_VALUE);
    REQUIRE(width <= INT32_MAX && height <= UINT32_MAX, OUT_OF_MEMORY);
    TRY(STORE(pitch, (width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT));
    return allocate_tallied(context_current(), REGION_DEVICE, address, *pitch * height);
}

static result allocate_on_stream(uint64_t *address, size_t size, struct stream *stream)
{
    TRY(stream_use(&stream));
    return size ? allocate_tallied(stream->context, REGION_DEVICE, address, size)
                : STORE(address, 0);
}

static result get_default_pool(struct pool **pool, int device)
{
    static struct pool *pools[MAX_DEVICES];
    TRY(device_check(device));
    if (!pools[device]) {
        REQUIRE(pools[device] = handle_create(HANDLE_POOL, sizeof **pool), OUT_OF_MEMORY);
        pools[device]->device = device;
    }
    return STORE(pool, pools[device]);
}

static result allocate_from_pool(uint64_t *address, size_t size, const struct pool *pool,
                                 struct stream *stream)
{
    REQUIRE(handle_is(HANDLE_POOL, pool), INVALID_VALUE);
    struct stream *found = stream;
    TRY(stream_find(&found));
    REQUIRE(pool->device == found->context->device, NOT_SUPPORTED);
    return allocate_on_stream(address, size, stream);
}

static result register_host(uint8_t *bytes, size_t size)
{
    uint64_t start = (uint64_t)bytes;
    REQUIRE(bytes && start + size > start, INVALID_VALUE);
    REQUIRE(!region_overlapping(&known_memory, start, size), HOST_MEMORY_ALREADY_REGISTERED);
    struct region region = {start, size, REGION_REGISTERED, bytes, context_current(), NULL};
    return region_add(&known_memory, region);
}

EXPORT(cuMemAlloc, _v2, 3020, NEEDS_CONTEXT, (uint64_t *address, size_t size),
       allocate_tallied(context_current(), REGION_DEVICE, address, size));
EXPORT(cuMemAllocPitch, _v2, 3020, NEEDS_CONTEXT,
       (uint64_t *address, size_t *pitch, size_t width, size_t height, unsigned element_size),
       allocate_pitched(address, pitch, width, height, element_size));
EXPORT(cuMemAllocManaged, , 6000, NEEDS_CONTEXT, (uint64_t *address, size_t size, unsigned flags),
       allocate_tallied(context_current(), REGION_MANAGED, address, size));
EXPORT_PTSZ(cuMemAllocAsync, , 11020, NEEDS_INIT,
            (uint64_t *address, size_t size, struct stream *stream),
            allocate_on_stream(address, size, stream));
EXPORT_PTSZ(cuMemAllocFromPoolAsync, , 11020, NEEDS_INIT,
            (uint64_t *address, size_t size, struct pool *pool, struct stream *stream),
            allocate_from_pool(address, size, pool, stream));
EXPORT(cuDeviceGetDefaultMemPool, , 11020, NEEDS_INIT, (struct pool * *pool, int device),
       get_default_pool(pool, device));
EXPORT(cuMemFree, _v2, 3020, NEEDS_INIT, (uint64_t address),
       (await_users(address), memory_free(address)));
EXPORT_PTSZ(cuMemFreeAsync, , 11020, NEEDS_INIT, (uint64_t address, struct stream *stream),
            stream_use(&stream) ?: memory_free(address));
EXPORT(cuMemGetInfo, _v2, 3020, NEEDS_CONTEXT, (size_t *available, size_t *total),
       STORE(available, timeline_free_memory(context_current()->device))
           ?: STORE(total, device_capacity()));
EXPORT(cuMemHostAlloc, , 2020, NEEDS_CONTEXT, (uint64_t *address, size_t size, unsigned flags),
       memory_allocate(REGION_PINNED, address, size));
EXPORT(cuMemAllocHost, _v2, 3020, NEEDS_CONTEXT, (uint64_t *address, size_t size),
       memory_allocate(REGION_PINNED, address, size));
EXPORT(cuMemFreeHost, , 2000, NEEDS_INIT, (void *bytes),
       bytes ? free_host(REGION_PINNED, bytes) : SUCCESS);
EXPORT(cuMemHostRegister, _v2, 6050, NEEDS_CONTEXT, (void *bytes, size_t size, unsigned flags),
       register_host(bytes, size));
EXPORT(cuMemHostUnregister, , 4000, NEEDS_INIT, (void *bytes),
       free_host(REGION_REGISTERED, bytes) ? HOST_MEMORY_NOT_REGISTERED : SUCCESS);
EXPORT_PTSZ(cuMemsetD8Async, , 3020, NEEDS_INIT,
            (uint64_t address, uint8_t value, size_t size, struct stream *stream),
            set_bytes(address, size, stream));
EXPORT(cuPointerGetAttribute, , 4000, NEEDS_INIT, (void *value, int attribute, uint64_t address),
       describe_pointer(value, attribute, address));
