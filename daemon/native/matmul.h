// Batched, broadcast matrix products of strided operands. They use the calling thread's team.
#ifndef OPGATE_NATIVE_MATMUL_H
#define OPGATE_NATIVE_MATMUL_H

#include "native/gemm.h"
#include "native/post_ops.h"

// An operand as [batch..., rows, columns], at the product's rank. Axes of size 1 have stride 0.
typedef struct {
    Shape shape;
    int64_t strides[MAX_RANK];
} Factor;

// The sizes of a product, for both back ends. The result is plain.
typedef struct {
    Shape shape; // [batch..., m, n]
    int64_t m, n, k;
    Factor a;
    Factor b;
} Product;

// Whether one B serves the whole batch, which is then just more rows.
static inline bool product_shares_b(const Product *product) {
    return shape_product(&product->b.shape, 0, product->shape.rank - 2) == 1;
}

static inline Matrix factor_matrix(const Factor *factor, const float *data) {
    const int64_t *last_two = factor->strides + factor->shape.rank - 2;
    return matrix_strided(data, last_two[0], last_two[1]);
}

// `operands` gives the data of A, B and C, and the optional parts. `packed_b` needs a shared B.
// The result must not be empty.
void matmul_f32(const Product *product, const Gemm *operands);

// result = alpha * A * B + beta * C for f64, and for 32- and 64-bit integers, which wrap.
typedef struct {
    DType dtype;
    const void *a;
    const void *b;
    const void *c; // optional
    int64_t c_strides[MAX_RANK];
    double alpha; // for integers, both are whole and fit an int64_t
    double beta;
    void *result;
} GenericOperands;
void matmul_generic(const Product *product, const GenericOperands *operands);

#endif
