// CUDA arrays, kept as plain rows of device memory.
#pragma once

#include "result.h"

struct array {
    uint64_t address;
    size_t element_bytes, row_bytes, height, depth;
};
