#define _GNU_SOURCE
#include "copy.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "array.h"
#include "capture.h"
#include "context.h"
#include "handle.h"
#include "region.h"
#include "tally.h"

enum { SHORTEST_COPY_NS = 1000, BUS_BYTES_PER_NS = 10, DEVICE_BYTES_PER_NS = 500 };

// Larger than any allocation, and small enough that three multiply within 128 bits.
#define MAX_EXTENT (1ull << 42)
#define ADDRESS_LIMIT (1ull << 56)

// A place, checked and reduced to addresses.
struct box {
    uint64_t start, row_stride, layer_stride;
    bool on_device, pageable;
};

struct route {
    struct box target, source;
    enum direction direction;
    uint64_t bytes;
};

// Only mappings made by cuMemMap continue into their neighbours.
static bool is_allocated(uint64_t start, uint64_t end)
{
    for (const struct region *region; (region = region_at(&known_memory, start));) {
        start = region->start + region->size;
        if (start >= end)
            return true;
        const struct region *next = region_at(&known_memory, start);
        if (region->kind != REGION_MAPPED || !next || next->kind != REGION_MAPPED)
            break;
    }
    return false;
}

static result locate(struct place place, const struct copy *copy, struct box *box)
{
    REQUIRE(place.type >= MEMORY_HOST && place.type <= MEMORY_UNIFIED, INVALID_VALUE);
    REQUIRE((place.x | place.y | place.z | place.pitch | place.height) < MAX_EXTENT, INVALID_VALUE);
    if (place.type == MEMORY_ARRAY) {
        const struct array *array = (const struct array *)place.address;
        REQUIRE(handle_is(HANDLE_ARRAY, array), INVALID_HANDLE);
        REQUIRE(place.x + copy->width <= array->row_bytes &&
                    place.y + copy->height <= array->height,
                INVALID_VALUE);
        place.address = array->address;
        place.pitch = array->row_bytes;
        place.height = array->height;
    }
    const struct region *region = region_at(&known_memory, place.address);
    bool said_device = place.type == MEMORY_DEVICE || place.type == MEMORY_ARRAY;
    *box = (struct box){
        .on_device = said_device || (place.type == MEMORY_UNIFIED && region_is_on_device(region)),
        .pageable = !region,
    };
    if (!copy->width || !copy->height || !copy->depth)
        return SUCCESS;

    size_t rows = place.y + copy->height, layers = place.z + copy->depth;
    REQUIRE((rows == 1 && layers == 1) || place.x + copy->width <= place.pitch, INVALID_VALUE);
    REQUIRE(layers == 1 || rows <= place.height, INVALID_VALUE);
    unsigned __int128 row = place.pitch, layer = row * place.height;
    unsigned __int128 end =
        place.address + (layers - 1) * layer + (rows - 1) * row + place.x + copy->width;
    REQUIRE(place.address && end < ADDRESS_LIMIT, INVALID_VALUE);
    REQUIRE(region ? is_allocated(place.address, end) : !said_device, INVALID_VALUE);
    REQUIRE(place.type != MEMORY_HOST || !region || region->start == (uint64_t)region->bytes,
            INVALID_VALUE);
    box->start = place.address + place.z * layer + place.y * row + place.x;
    box->row_stride = row;
    box->layer_stride = layer;
    return SUCCESS;
}

static result find_route(const struct copy *copy, struct route *route)
{
    static const enum direction directions[2][2] = {
        {HOST_TO_HOST, HOST_TO_DEVICE},
        {DEVICE_TO_HOST, DEVICE_TO_DEVICE},
    };
    REQUIRE((copy->width | copy->height | copy->depth) < MAX_EXTENT, INVALID_VALUE);
    TRY(locate(copy->target, copy, &route->target));
    TRY(locate(copy->source, copy, &route->source));
    route->direction =
        copy->is_peer ? PEER : directions[route->source.on_device][route->target.on_device];
    route->bytes = copy->width * copy->height * copy->depth;
    return SUCCESS;
}

static uint64_t duration(const struct route *route)
{
    uint64_t speed = route->direction == DEVICE_TO_DEVICE ? DEVICE_BYTES_PER_NS : BUS_BYTES_PER_NS;
    return MAX(route->bytes / speed, SHORTEST_COPY_NS);
}

// Where an address's contents are, and how many of them follow on from there.
static struct iovec contents(const struct box *box, uint64_t address, size_t size)
{
    if (box->pageable)
        return (struct iovec){(void *)address, size};
    const struct region *region = region_at(&known_memory, address);
    uint64_t offset = address - region->start;
    return (struct iovec){region->bytes + offset, MIN(size, region->size - offset)};
}

// The kernel reports a bad pageable pointer where memmove would crash on it.
static ssize_t move_checked(struct iovec target, struct iovec source)
{
    ssize_t moved = process_vm_readv(getpid(), &target, 1, &source, 1, 0);
    if (moved >= 0 || (errno != ENOSYS && errno != EPERM))
        return moved;
    memmove(target.iov_base, source.iov_base, target.iov_len);
    return target.iov_len;
}

static result move_row(const struct route *route, size_t y, size_t z, size_t width)
{
    const struct box *to = &route->target, *from = &route->source;
    uint64_t target_row = to->start + z * to->layer_stride + y * to->row_stride;
    uint64_t source_row = from->start + z * from->layer_stride + y * from->row_stride;
    for (size_t done = 0; done < width;) {
        struct iovec target = contents(to, target_row + done, width - done);
        struct iovec source = contents(from, source_row + done, target.iov_len);
        ssize_t moved = target.iov_len = source.iov_len;
        if (to->pageable || from->pageable)
            moved = move_checked(target, source);
        else
            memmove(target.iov_base, source.iov_base, moved);
        REQUIRE(moved > 0, INVALID_VALUE);
        done += moved;
    }
    return SUCCESS;
}

static result move(const struct copy *copy, const struct route *route)
{
    if (route->bytes > topology.largest_move)
        return SUCCESS;
    for (size_t z = 0; route->bytes && z < copy->depth; z++) {
        for (size_t y = 0; y < copy->height; y++)
            TRY(move_row(route, y, z, copy->width));
    }
    return SUCCESS;
}

result copy_plan(const struct copy *copy, struct operation *operation)
{
    struct route route;
    TRY(find_route(copy, &route));
    *operation = (struct operation){duration(&route), true, .copy = *copy};
    return SUCCESS;
}

result copy_move_bytes(const struct copy *copy)
{
    struct route route;
    return find_route(copy, &route) ?: move(copy, &route);
}

static result capture_all(const struct copy *copies, size_t count, struct stream *stream)
{
    for (size_t index = 0; index < count; index++) {
        struct operation operation;
        TRY(copy_plan(&copies[index], &operation));
        TRY(capture_add(stream, &operation));
    }
    return SUCCESS;
}

result copy_submit(const struct copy *copies, size_t count, struct stream *stream,
                   enum copy_mode mode)
{
    TRY(stream_use(&stream));
    bool blocks = mode == COPY_SYNCHRONOUS;
    if (capture_is_on(stream))
        return blocks ? capture_forbid(stream) : capture_all(copies, count, stream);

    // Kernels change no memory, so bytes moved now end up as they would in their turn.
    for (size_t index = 0; index < count; index++)
        TRY(copy_move_bytes(&copies[index]));
    // Only now is the whole batch known to succeed.
    for (size_t index = 0; index < count; index++) {
        struct route route;
        TRY(find_route(&copies[index], &route));
        stream_queue(stream, duration(&route));
        tally.copies[route.direction]++;
        tally.copied_bytes[route.direction] += route.bytes;
        blocks |= route.bytes && route.target.pageable;
    }
    if (blocks)
        context_wait(stream->context, stream_pending(stream),
                     mode == COPY_SYNCHRONOUS ? WAIT_SYNCHRONOUS_COPY : WAIT_COPY);
    return SUCCESS;
}
