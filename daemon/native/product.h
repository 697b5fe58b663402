// Batched matrix products of any numeric type but the 16-bit floats. f32 goes to the GEMM; the
// others get a plain loop, in which integers wrap.
#ifndef OPGATE_NATIVE_PRODUCT_H
#define OPGATE_NATIVE_PRODUCT_H

#include "tensor/dtype.h"

// C[batch, m, n] = A[batch, m, k] * B[batch, k, n]. C is dense; strides count elements.
typedef struct {
    DType dtype;
    int64_t batch, m, n, k;
    const void *a;
    const void *b;
    void *c;
    int64_t a_strides[3];
    int64_t b_strides[3];
} Product;

// Uses the calling thread's team.
void product_run(const Product *product);

#endif
