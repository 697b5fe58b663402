// How the matrix product reads its operands. For gemm.c and attention.
#ifndef OPGATE_NATIVE_GEMM_PACK_H
#define OPGATE_NATIVE_GEMM_PACK_H

#include "native/gemm.h"

// The most steps of k that a tile takes at once: a panel of B this deep stays in the nearest cache.
// Each such span is summed from zero, which also keeps rounding errors from piling up.
enum { BLOCK_DEPTH = 256 };

typedef struct {
    int64_t first;
    int64_t count;
} Extent;

// The offsets of a span of a Matrix's rows or columns.
void matrix_offsets(const Grid *grid, int64_t stride, Extent span, int64_t *offsets);

// Writes at most BLOCK_DEPTH rows of one panel of B, `stride` apart and padded with zeros to whole
// vectors.
void gemm_pack_panel(const Matrix *b, const float *scale, Extent rows, Extent columns, float *panel,
                     int64_t stride);

#endif
