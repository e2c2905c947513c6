// Modules and libraries. Any image loads, and it holds a kernel of any name.
#pragma once

#include "tally.h"

// A CUfunction or a CUkernel.
struct function {
    struct kernel_tally *tally;
    const struct context *context; // Null for a library's, which run in any context.
    struct function *of_kernel;    // The CUfunction that stands for this CUkernel.
    unsigned block[3];             // For the launch calls that take none.
    struct function *next;
};

bool function_is_launchable(const struct function *function);
