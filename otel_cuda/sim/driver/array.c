#include "array.h"

#include "context.h"
#include "export.h"
#include "handle.h"
#include "memory.h"

enum { MAX_EXTENT = 1 << 17 };

// CUDA_ARRAY_DESCRIPTOR and CUDA_ARRAY3D_DESCRIPTOR.
struct descriptor_2d {
    size_t width, height;
    unsigned format, channels;
};

struct descriptor_3d {
    size_t width, height, depth;
    unsigned format, channels, flags;
};

// By CUarray_format: unsigned and signed integers, half and float.
static const uint8_t channel_bytes[] = {
    [0x01] = 1, [0x02] = 2, [0x03] = 4, [0x08] = 1, [0x09] = 2, [0x0a] = 4, [0x10] = 2, [0x20] = 4,
};

static result create_3d(struct array **created, const struct descriptor_3d *wanted)
{
    REQUIRE(created && wanted && wanted->format < sizeof channel_bytes, INVALID_VALUE);
    REQUIRE(wanted->channels == 1 || wanted->channels == 2 || wanted->channels == 4, INVALID_VALUE);
    REQUIRE(MAX(wanted->width, MAX(wanted->height, wanted->depth)) <= MAX_EXTENT, INVALID_VALUE);
    size_t element_bytes = wanted->channels * channel_bytes[wanted->format];
    struct array array = {
        .element_bytes = element_bytes,
        .row_bytes = wanted->width * element_bytes,
        .height = MAX(wanted->height, 1),
        .depth = MAX(wanted->depth, 1),
    };
    TRY(memory_allocate(REGION_DEVICE, &array.address,
                        array.row_bytes * array.height * array.depth));
    if (!(*created = handle_create(HANDLE_ARRAY, sizeof array))) {
        memory_free(array.address);
        return OUT_OF_MEMORY;
    }
    **created = array;
    return SUCCESS;
}

static result create_2d(struct array **created, const struct descriptor_2d *wanted)
{
    REQUIRE(wanted, INVALID_VALUE);
    struct descriptor_3d flat = {wanted->width,  wanted->height,   0,
                                 wanted->format, wanted->channels, 0};
    return create_3d(created, &flat);
}

static result destroy(struct array *array)
{
    context_drain(context_current());
    REQUIRE(handle_is(HANDLE_ARRAY, array), INVALID_HANDLE);
    memory_free(array->address);
    handle_destroy(HANDLE_ARRAY, array);
    return SUCCESS;
}

EXPORT(cuArrayCreate, _v2, 3020, NEEDS_CONTEXT,
       (struct array * *array, const struct descriptor_2d *descriptor),
       create_2d(array, descriptor));
EXPORT(cuArray3DCreate, _v2, 3020, NEEDS_CONTEXT,
       (struct array * *array, const struct descriptor_3d *descriptor),
       create_3d(array, descriptor));
EXPORT(cuArrayDestroy, , 2000, NEEDS_CONTEXT, (struct array * array), destroy(array));
