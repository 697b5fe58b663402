// Exact matrix products and convolutions of 8-bit integers. They use the calling thread's team.
#ifndef OPGATE_NATIVE_INTEGER_PRODUCT_H
#define OPGATE_NATIVE_INTEGER_PRODUCT_H

#include "native/conv.h"
#include "native/integer_result.h"

// `items` products of [m, k] by [k, n]. In a convolution the items are the groups, the rows are
// the output's pixels, and both A and the result are channels-last. The result is not empty.
typedef struct {
    int64_t items, m, n, k;
    int64_t b_items;
    const Convolution *conv; // NULL for a matrix product, which has these:
    bool transposes_b;       // it lies as [n, k]
    Shape batch;
    int64_t a_strides[MAX_RANK]; // in matrices
    int64_t b_strides[MAX_RANK];
} IntegerProduct;

// Scales and zero points may be absent. Row i of all A's, or column i of all B's, takes element
// i modulo their count.
typedef struct {
    const Tensor *values;
    const Tensor *scale;
    const Tensor *zero;
} Quantised;

typedef struct {
    const IntegerProduct *product;
    Quantised a, b;
    IntegerResult result;
    void *scratch;
} IntegerRun;

// Such a convolution runs across its channels, as one item.
static inline bool integer_is_depthwise(const IntegerProduct *product) {
    return product->conv && product->conv->group_inputs == 1 && product->n == 1 &&
           product->items > 1;
}

// The operand's zero point for that row or column; 0 if it has none.
int32_t integer_zero_at(const Quantised *operand, int64_t index);

// Which of A's matrices, and of B's, that item multiplies.
int64_t integer_a_item(const IntegerProduct *product, int64_t item);
int64_t integer_b_item(const IntegerProduct *product, int64_t item);

// A tile that starts at that row and column of the item, with only its places filled in.
SumTile integer_tile_at(const IntegerProduct *product, int64_t item, int64_t row, int64_t column);

// Writes the terms of `count` of all A's rows, with zero points as they are for u8 codes. False if
// all rows are alike, and then it writes one.
bool integer_row_terms(const Quantised *a, int64_t first, int64_t count, RowTerms *terms);

// A weight cache's recipe for all that decides a known B's codes, besides their source.
uint64_t integer_recipe(const IntegerProduct *product, const Quantised *b);

// How many int16_t the packed B and the team's scratch take.
int64_t integer_packed_count(const IntegerProduct *product);
int64_t integer_scratch_count(const IntegerProduct *product);

void integer_pack(const IntegerProduct *product, const Quantised *b, int16_t *packed);

// Sums wrap at 32 bits.
void integer_multiply(const IntegerRun *run, const int16_t *packed_b);

#endif
