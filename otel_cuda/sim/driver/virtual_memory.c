// Reserving addresses, creating physical memory, and mapping one onto the other.
#include <sys/mman.h>

#include "export.h"
#include "handle.h"
#include "region.h"
#include "tally.h"
#include "timeline.h"

enum { GRANULARITY = 2 * 1024 * 1024 };
enum { LOCATION_DEVICE = 1 };

// The start of CUmemAllocationProp.
struct properties {
    int type, shareable_handle_types;
    int location_type, device;
};

// Lives until it is both released and unmapped.
struct physical_memory {
    uint8_t *bytes;
    uint64_t size;
    int device;
    unsigned mappings;
    unsigned retained; // Releases that it takes, beyond the first.
    bool released;
};

static struct regions reservations;

static result reserve(uint64_t *address, size_t size, size_t alignment)
{
    REQUIRE(address && size && size % GRANULARITY == 0, INVALID_VALUE);
    REQUIRE((alignment & (alignment - 1)) == 0, INVALID_VALUE);
    alignment = MAX(alignment, GRANULARITY);
    uint8_t *padded = size + alignment > size ? map_pages(size + alignment, PROT_NONE) : NULL;
    REQUIRE(padded, OUT_OF_MEMORY);
    size_t before = -(uint64_t)padded & (alignment - 1);
    if (before)
        munmap(padded, before);
    munmap(padded + before + size, alignment - before);
    *address = (uint64_t)padded + before;
    result added = region_add(
        &reservations, (struct region){.start = *address, .size = size, .kind = REGION_RESERVED});
    if (added != SUCCESS)
        munmap(padded + before, size);
    return added;
}

static result free_reservation(uint64_t address, size_t size)
{
    struct region *reserved = region_at(&reservations, address);
    REQUIRE(reserved && reserved->start == address && reserved->size == size, INVALID_VALUE);
    REQUIRE(!region_overlapping(&known_memory, address, size), INVALID_VALUE);
    munmap((void *)address, size);
    region_remove(&reservations, reserved);
    return SUCCESS;
}

static result create(struct physical_memory **created, size_t size,
                     const struct properties *properties)
{
    REQUIRE(created && properties && size && size % GRANULARITY == 0, INVALID_VALUE);
    REQUIRE(properties->location_type == LOCATION_DEVICE, NOT_SUPPORTED);
    TRY(device_check(properties->device));
    TRY(timeline_take_memory(properties->device, size));
    uint8_t *bytes = map_pages(size, PROT_READ | PROT_WRITE);
    *created = bytes ? handle_create(HANDLE_PHYSICAL_MEMORY, sizeof **created) : NULL;
    if (!*created) {
        if (bytes)
            munmap(bytes, size);
        timeline_return_memory(properties->device, size);
        return OUT_OF_MEMORY;
    }
    **created =
        (struct physical_memory){.bytes = bytes, .size = size, .device = properties->device};
    tally.allocated_bytes += size;
    return SUCCESS;
}

static void destroy_if_unused(struct physical_memory *physical)
{
    if (!physical->released || physical->mappings)
        return;
    munmap(physical->bytes, physical->size);
    timeline_return_memory(physical->device, physical->size);
    handle_destroy(HANDLE_PHYSICAL_MEMORY, physical);
}

static bool is_held(const struct physical_memory *physical)
{
    return handle_is(HANDLE_PHYSICAL_MEMORY, physical) && !physical->released;
}

static result release(struct physical_memory *physical)
{
    REQUIRE(is_held(physical), INVALID_VALUE);
    if (physical->retained)
        physical->retained--;
    else
        physical->released = true;
    destroy_if_unused(physical);
    return SUCCESS;
}

static result retain(struct physical_memory **physical, uint64_t address)
{
    const struct region *region = region_at(&known_memory, address);
    REQUIRE(region && region->kind == REGION_MAPPED, INVALID_VALUE);
    TRY(STORE(physical, region->physical));
    region->physical->retained += !region->physical->released;
    region->physical->released = false;
    return SUCCESS;
}

static result map(uint64_t address, size_t size, size_t offset, struct physical_memory *physical)
{
    REQUIRE(is_held(physical) && size && size <= physical->size, INVALID_VALUE);
    REQUIRE(offset == 0, NOT_SUPPORTED);
    REQUIRE((address | size) % GRANULARITY == 0, INVALID_VALUE);
    struct region *reserved = region_at(&reservations, address);
    REQUIRE(reserved && size <= reserved->start + reserved->size - address, INVALID_VALUE);
    REQUIRE(!region_overlapping(&known_memory, address, size), INVALID_VALUE);
    TRY(region_add(&known_memory,
                   (struct region){address, size, REGION_MAPPED, physical->bytes, NULL, physical}));
    physical->mappings++;
    return SUCCESS;
}

static result check_whole_mappings(uint64_t address, size_t size)
{
    REQUIRE(size, INVALID_VALUE);
    for (uint64_t covered = 0; covered < size;) {
        struct region *region = region_at(&known_memory, address + covered);
        REQUIRE(region && region->kind == REGION_MAPPED, INVALID_VALUE);
        REQUIRE(region->start == address + covered && region->size <= size - covered,
                INVALID_VALUE);
        covered += region->size;
    }
    return SUCCESS;
}

static result unmap(uint64_t address, size_t size)
{
    TRY(check_whole_mappings(address, size));
    for (struct region *region; (region = region_overlapping(&known_memory, address, size));) {
        region->physical->mappings--;
        destroy_if_unused(region->physical);
        region_remove(&known_memory, region);
    }
    return SUCCESS;
}

EXPORT(cuMemAddressReserve, , 10020, NEEDS_INIT,
       (uint64_t *address, size_t size, size_t alignment, uint64_t hint, uint64_t flags),
       reserve(address, size, alignment));
EXPORT(cuMemAddressFree, , 10020, NEEDS_INIT, (uint64_t address, size_t size),
       free_reservation(address, size));
EXPORT(cuMemCreate, , 10020, NEEDS_INIT,
       (struct physical_memory * *physical, size_t size, const struct properties *properties,
        uint64_t flags),
       create(physical, size, properties));
EXPORT(cuMemRelease, , 10020, NEEDS_INIT, (struct physical_memory * physical), release(physical));
EXPORT(cuMemMap, , 10020, NEEDS_INIT,
       (uint64_t address, size_t size, size_t offset, struct physical_memory *physical,
        uint64_t flags),
       map(address, size, offset, physical));
EXPORT(cuMemUnmap, , 10020, NEEDS_INIT, (uint64_t address, size_t size), unmap(address, size));
EXPORT(cuMemSetAccess, , 10020, NEEDS_INIT,
       (uint64_t address, size_t size, const void *access, size_t count),
       check_whole_mappings(address, size));
EXPORT(cuMemGetAllocationGranularity, , 10020, NEEDS_INIT,
       (size_t *granularity, const struct properties *properties, int option),
       STORE(granularity, GRANULARITY));
EXPORT(cuMemRetainAllocationHandle, , 11000, NEEDS_INIT,
       (struct physical_memory * *physical, uint64_t address), retain(physical, address));
