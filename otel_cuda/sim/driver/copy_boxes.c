// The copy calls that take a list of boxes.
#include <stdlib.h>

#include "array.h"
#include "copy.h"
#include "export.h"
#include "handle.h"

enum operand_type { OPERAND_POINTER = 1, OPERAND_ARRAY };

// CUmemcpy3DOperand. Its sizes are in elements: an array's if the copy has one, and else bytes.
struct operand {
    enum operand_type type;
    union {
        struct {
            uint64_t address;
            size_t row_length, layer_height;
        };
        struct {
            const struct array *array;
            size_t x, y, z;
        };
    };
};

// CUDA_MEMCPY3D_BATCH_OP.
struct box_copy {
    struct operand source, target;
    size_t width, height, depth;
    unsigned access_order, flags;
};

_Static_assert(sizeof(struct box_copy) == 112, "CUDA's ABI");

static struct place place_of(const struct operand *side, const struct box_copy *box, size_t element)
{
    if (side->type == OPERAND_ARRAY)
        return (struct place){
            MEMORY_ARRAY, (uint64_t)side->array, side->x * element, side->y, side->z, 0, 0};
    return (struct place){
        .type = side->type == OPERAND_POINTER ? MEMORY_UNIFIED : 0,
        .address = side->address,
        .pitch = (side->row_length ? side->row_length : box->width) * element,
        .height = side->layer_height ? side->layer_height : box->height,
    };
}

static struct copy copy_of(const struct box_copy *box)
{
    const struct operand *side = box->source.type == OPERAND_ARRAY ? &box->source : &box->target;
    bool has_array = side->type == OPERAND_ARRAY && handle_is(HANDLE_ARRAY, side->array);
    size_t element = has_array ? side->array->element_bytes : 1;
    return (struct copy){place_of(&box->target, box, element),
                         place_of(&box->source, box, element),
                         box->width * element,
                         box->height,
                         box->depth,
                         false};
}

static result copy_boxes(const struct box_copy *boxes, size_t count, struct stream *stream)
{
    REQUIRE(boxes && count, INVALID_VALUE);
    struct copy *copies = calloc(count, sizeof *copies);
    REQUIRE(copies, OUT_OF_MEMORY);
    for (size_t index = 0; index < count; index++)
        copies[index] = copy_of(&boxes[index]);
    result outcome = copy_submit(copies, count, stream, COPY_ASYNCHRONOUS);
    free(copies);
    return outcome;
}

EXPORT_PTSZ(cuMemcpy3DBatchAsync, , 12080, NEEDS_INIT,
            (size_t count, const struct box_copy *boxes, size_t *failed, uint64_t flags,
             struct stream *stream),
            copy_boxes(boxes, count, stream));
EXPORT_PTSZ(cuMemcpy3DBatchAsync, _v2, 13000, NEEDS_INIT,
            (size_t count, const struct box_copy *boxes, uint64_t flags, struct stream *stream),
            copy_boxes(boxes, count, stream));
EXPORT_PTSZ(cuMemcpy3DWithAttributesAsync, , 13020, NEEDS_INIT,
            (const struct box_copy *box, uint64_t flags, struct stream *stream),
            copy_boxes(box, 1, stream));
