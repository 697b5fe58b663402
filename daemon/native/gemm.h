// The f32 matrix product behind Conv, MatMul, Einsum, attention and the recurrent cells.
//
// These functions use the calling thread's team; inside a parallel_for body they run on that
// thread alone. They need no scratch: their working memory is under 160 KiB of stack. Each element
// is summed in an order that does not depend on the thread count.
#ifndef OPGATE_NATIVE_GEMM_H
#define OPGATE_NATIVE_GEMM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Grid Grid;       // native/grid.h
typedef struct PostOps PostOps; // native/post_ops.h

// Element (i, j) is data[i * row_stride + j * column_stride]. Any strides will do.
typedef struct {
    const float *data;
    int64_t row_stride;
    int64_t column_stride;
    // Optional, each in place of its stride: for an index that runs over several axes.
    const Grid *rows;
    const Grid *columns;
} Matrix;

static inline Matrix matrix_strided(const float *data, int64_t row_stride, int64_t column_stride) {
    return (Matrix){.data = data, .row_stride = row_stride, .column_stride = column_stride};
}

// C = post(A * B * scale + bias + C), where each part but the product is optional: leave it zero.
// Any size may be 0; k = 0 makes the product zeros. C must not overlap the other operands.
typedef struct {
    int64_t m, n, k;
    Matrix a;              // [m, k]
    Matrix b;              // [k, n], packed on the fly
    const float *scale;    // [n]
    const float *packed_b; // from gemm_pack; in place of `b` and `scale`
    const float *bias;     // [n]
    float *c;              // [m, n], with its columns adjacent
    int64_t c_stride;      // between rows
    bool accumulate;       // adds to what C holds

    const PostOps *post;
    int64_t first_row; // where C lies in the output that `post` describes
    int64_t first_column;
} Gemm;

void gemm_f32(const Gemm *gemm);

// `count` products of one size. `describe` is called from any thread of the team.
void gemm_f32_batch(int64_t count, Gemm (*describe)(const void *context, int64_t index),
                    const void *context);

// The bytes of a packed [k, n], a multiple of 64; SIZE_MAX if that overflows.
size_t gemm_packed_bytes(int64_t k, int64_t n);

// Packs B, times the optional `scale` of each column, into 64-byte aligned memory. The layout
// depends only on k, n and cpu_isa().
void gemm_pack(int64_t k, int64_t n, const Matrix *b, const float *scale, float *packed);

#endif
