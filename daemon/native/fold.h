// Totals over any axes of a tensor of any type and layout. Uses the calling thread's team; the
// results do not depend on its size.
#ifndef OPGATE_NATIVE_FOLD_H
#define OPGATE_NATIVE_FOLD_H

#include "tensor/tensor.h"

typedef enum {
    FOLD_SUM,
    FOLD_MAGNITUDES,
    FOLD_SQUARES,      // of x - centre
    FOLD_EXPONENTIALS, // of x - centre; totals must be f64
    FOLD_PRODUCT,
    FOLD_MAX, // NaN if any element is
    FOLD_MIN,
    FOLD_COUNT
} FoldKind;

// The type that holds totals of `dtype`: f64, s64 or u64.
DType fold_type(DType dtype);

// A tensor over `data` with the input's rank and layout, but size 1 on `axes`, a bit for each.
Tensor fold_totals(const Tensor *input, uint32_t axes, DType dtype, void *data);

// `totals` comes from fold_totals, and is f64 or the input's fold_type. `centres` is NULL for
// zeros, or has one entry for each f64 total.
void fold_tensor(FoldKind kind, const Tensor *input, const double *centres, const Tensor *totals);

// The mean and the biased variance, in two passes so that a large mean does no harm. `means` is
// as `totals` above, in f64, and `variances` lie alike.
void fold_moments(const Tensor *input, const Tensor *means, double *variances);

#endif
