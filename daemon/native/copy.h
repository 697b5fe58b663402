// Strided copies: the one loop behind transposing, slicing, broadcasting and changing layout.
// They use the calling thread's team. Source and target must not overlap.
#ifndef OPGATE_NATIVE_COPY_H
#define OPGATE_NATIVE_COPY_H

#include "tensor/tensor.h"

// For each index of `shape`, copies one element of 1, 2, 4 or 8 bytes. Strides count elements;
// the source's may be zero or negative.
void copy_strided(const Shape *shape, size_t element_size, const void *source,
                  const int64_t *source_strides, void *target, const int64_t *target_strides);

// Between two tensors of one type and shape, each in any layout.
void copy_tensor(const Tensor *source, const Tensor *target);

// Writes `count` copies of one element.
void copy_fill(const void *element, size_t element_size, void *target, int64_t count);

#endif
