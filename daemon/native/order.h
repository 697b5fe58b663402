// Ordering elements of any type: NaN is above all numbers, and -0 equals 0.
#ifndef OPGATE_NATIVE_ORDER_H
#define OPGATE_NATIVE_ORDER_H

#include "tensor/dtype.h"

// Keys that compare as the elements do, for `count` of them that lie `stride` elements apart.
void order_keys(DType dtype, const void *elements, int64_t stride, int64_t count, uint64_t *keys);

typedef struct {
    uint64_t key;
    int64_t index;
} Ranked;

// The best `k` along the middle axis of [outer, length, inner], best first, ties by lower index.
typedef struct {
    DType dtype;
    int64_t outer;
    int64_t length;
    int64_t inner;
    int64_t k; // 1 to `length`
    bool largest;
    const void *source;
    void *values; // either result may be NULL
    int64_t *indices;
    Ranked *scratch; // `k` for each line, or for each thread of the team if those are fewer
} TopK;

// Uses the calling thread's team.
void top_k(const TopK *job);

#endif
