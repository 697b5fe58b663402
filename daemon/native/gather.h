// Reading and writing runs of elements at offsets that the caller has checked.
#ifndef OPGATE_NATIVE_GATHER_H
#define OPGATE_NATIVE_GATHER_H

#include "tensor/dtype.h"

// `count` runs of `length` elements. They lie end to end on the packed side, and at `offsets` on
// the other. All that happens `repeats` times, `repeat_stride` elements apart.
typedef struct {
    DType dtype;
    const int64_t *offsets;
    int64_t count;
    int64_t length;
    int64_t repeats;
    int64_t repeat_stride;
} Runs;

// Uses the calling thread's team.
void gather_runs(const Runs *runs, const void *source, void *packed);

typedef enum { SCATTER_REPLACE, SCATTER_ADD, SCATTER_MUL, SCATTER_MAX, SCATTER_MIN } ScatterMode;

// In order and on one thread, since offsets may repeat. `repeats` must be 1, and the 16-bit floats
// can only be replaced.
void scatter_runs(const Runs *runs, ScatterMode mode, const void *packed, void *target);

// Makes each addressed number the mean of itself and all its updates; integers round down and
// never overflow. `repeats` must be 1, and `scratch` hold `count` items.
void scatter_mean(const Runs *runs, const void *packed, void *target, int64_t *scratch);

#endif
