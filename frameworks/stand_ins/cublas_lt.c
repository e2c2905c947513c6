// The stand-in libcublasLt.
#include <stdlib.h>

#include "products.h"

struct layout {
    int type;
    double rows, columns;
};

#define MATRIX(name) const void *name##_values, const struct layout *name

int cublasLtMatrixLayoutCreate(struct layout **layout, int type, size_t rows, size_t columns)
{
    *layout = malloc(sizeof **layout);
    **layout = (struct layout){type, rows, columns};
    return 0;
}

int cublasLtMatrixLayoutDestroy(struct layout *layout)
{
    free(layout);
    return 0;
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c,
                                   void *d, void *preference, int wanted, void *results, int *found)
{
    *found = 1;
    return 0;
}

int cublasLtMatmul(void *handle, void *operation, const void *alpha, MATRIX(a), MATRIX(b),
                   const void *beta, MATRIX(c), MATRIX(d), const void *algorithm, void *workspace,
                   size_t workspace_bytes, CUstream stream)
{
    return multiply(a->type, a->rows * a->columns * d->columns, stream);
}
