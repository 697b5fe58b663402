// Conversion between element types, as ONNX's Cast defines it. Uses the calling thread's team.
#ifndef OPGATE_NATIVE_CONVERT_H
#define OPGATE_NATIVE_CONVERT_H

#include "tensor/dtype.h"

// Integers wrap. A float that an integer type cannot hold becomes the nearest value that it can,
// and NaN becomes 0. `target` may be `source` if both types have the same size.
void convert_elements(DType from, const void *source, DType to, void *target, int64_t count);

// The same on the calling thread alone.
void convert_span(DType from, const void *source, DType to, void *target, int64_t count);

// Sets element `index` of an array of that type. For slow paths.
static inline void store_real(DType dtype, void *target, int64_t index, double value) {
    convert_span(DTYPE_F64, &value, dtype, (char *)target + (size_t)index * dtype_size(dtype), 1);
}

#endif
