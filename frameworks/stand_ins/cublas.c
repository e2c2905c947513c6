// The stand-in libcublas. Arguments after the last one that matters are left out.
#include <stdlib.h>

#include "products.h"

struct handle {
    CUstream stream;
};

#define SHAPE const struct handle *handle, int transpose_a, int transpose_b, int m, int n, int k
#define MATRIX(name) const void *name, int name##_leading
#define TYPED_MATRIX(name) const void *name, int name##_type, int name##_leading

int cublasCreate_v2(struct handle **handle)
{
    *handle = calloc(1, sizeof **handle);
    return 0;
}

int cublasSetStream_v2(struct handle *handle, CUstream stream)
{
    handle->stream = stream;
    return 0;
}

int cublasSgemv_v2(const struct handle *handle, int transpose, int m, int n)
{
    return multiply(REAL_32, (double)m * n, handle->stream);
}

int cublasSgemm_v2(SHAPE)
{
    return multiply(REAL_32, (double)m * n * k, handle->stream);
}

int cublasSgemmStridedBatched(SHAPE, const void *alpha, MATRIX(a), long a_stride, MATRIX(b),
                              long b_stride, const void *beta, MATRIX(c), long c_stride, int count)
{
    return multiply(REAL_32, (double)m * n * k * count, handle->stream);
}

int cublasGemmEx(SHAPE, const void *alpha, TYPED_MATRIX(a))
{
    return multiply(a_type, (double)m * n * k, handle->stream);
}

int cublasGemmStridedBatchedEx(SHAPE, const void *alpha, TYPED_MATRIX(a), long a_stride,
                               TYPED_MATRIX(b), long b_stride, const void *beta, TYPED_MATRIX(c),
                               long c_stride, int count)
{
    return multiply(a_type, (double)m * n * k * count, handle->stream);
}
