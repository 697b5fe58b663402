// Pooling over [images, spatial..., channels]. A plain [N, C, spatial...] is N * C images of one
// channel. Uses the calling thread's team. NaN wins every window that holds one.
#ifndef OPGATE_NATIVE_POOL_H
#define OPGATE_NATIVE_POOL_H

#include "native/window.h"
#include "tensor/tensor.h"

typedef enum { POOL_MAX, POOL_AVERAGE, POOL_LP } PoolKind;

// A window that holds only padding gives the type's lowest value at index -1 for POOL_MAX, else 0.
typedef struct {
    PoolKind kind;
    Window window;
    int64_t images;
    int64_t channels;
    bool count_padding; // POOL_AVERAGE: declared padding is among what it divides by
    bool column_major;  // POOL_MAX: how indices count within one plane
    double power;       // POOL_LP
} Pool;

// Whether pool_f32 computes it.
static inline bool pool_is_vectorised(const Pool *pool) {
    return pool->kind != POOL_LP || pool->power == 2;
}

// The floats of scratch that each thread needs for pool_f32.
int64_t pool_scratch_count(const Pool *pool);

void pool_f32(const Pool *pool, const float *source, float *target, float *scratch);

// Any type that a double holds exactly. `indices` may be NULL; else it lies as `target` does, and
// receives places in the plain source.
void pool_any(const Pool *pool, const Tensor *source, const Tensor *target, int64_t *indices);

#endif
