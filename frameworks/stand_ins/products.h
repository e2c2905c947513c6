// A matrix product is one kernel, whose threads are in proportion to its arithmetic.
#pragma once

#include "named_kernel.h"

enum { REAL_32 = 0, EXECUTION_FAILED = 13 };
// At the speed that the frameworks' simulated devices have, about an A100's.
enum { SINGLE_OPERATIONS_PER_THREAD = 600, HALF_OPERATIONS_PER_THREAD = 8000 };

static inline int multiply(int type, double multiplications, CUstream stream)
{
    double operations = 2 * multiplications;
    CUresult result =
        type == REAL_32
            ? LAUNCH("stand_in_sgemm", operations / SINGLE_OPERATIONS_PER_THREAD, stream)
            : LAUNCH("stand_in_hgemm", operations / HALF_OPERATIONS_PER_THREAD, stream);
    return result ? EXECUTION_FAILED : 0;
}
