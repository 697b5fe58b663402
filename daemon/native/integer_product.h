// Exact matrix products and convolutions of 8-bit integers. They use the calling thread's team.
#ifndef OPGATE_NATIVE_INTEGER_PRODUCT_H
#define OPGATE_NATIVE_INTEGER_PRODUCT_H

#include "native/conv.h"

// `items` products of [m, k] by [k, n]. In a convolution the items are the groups, the rows are
// the output's pixels, and both A and the result are channels-last. The result is not empty.
typedef struct {
    int64_t items, m, n, k;
    int64_t b_items;
    const Convolution *conv; // NULL for a matrix product, which has these:
    Shape batch;
    int64_t a_strides[MAX_RANK]; // in matrices
    int64_t b_strides[MAX_RANK];
} IntegerProduct;

// Scales and zero points may be absent. Row i of all A's, or column i of all B's, takes element
// i modulo their count. The result has one of each, or is s32 and has neither.
typedef struct {
    const Tensor *values;
    const Tensor *scale;
    const Tensor *zero;
} Quantised;

typedef struct {
    const IntegerProduct *product;
    Quantised a, b, y;
    const int32_t *bias; // optional, for each column
    const int16_t *packed_b;
    int16_t *scratch;
} IntegerRun;

// How many int16_t the packed B and the team's scratch take.
int64_t integer_packed_count(const IntegerProduct *product);
int64_t integer_scratch_count(const IntegerProduct *product);

void integer_pack(const IntegerProduct *product, const Quantised *b, int16_t *packed);

// Sums wrap at 32 bits.
void integer_multiply(const IntegerRun *run);

#endif
