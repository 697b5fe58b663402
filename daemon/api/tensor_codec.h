// Tensors from the fields that describe them on the wire. Safe from any thread. The messages do not
// name the tensor; callers add that.
#ifndef OPGATE_API_TENSOR_CODEC_H
#define OPGATE_API_TENSOR_CODEC_H

#include "tensor/tensor.h"

#include "inference.pb-c.h"

// Sets a tensor's type and shape, and leaves it without data.
MUST_USE Status decode_tensor_header(const char *datatype, const int64_t *dims, size_t rank,
                                     Tensor *tensor, Error *err);

// Checks that the `size` bytes at `data` are the elements of `tensor`, and points it at them.
// Bools are made 0 or 1 in place.
MUST_USE Status decode_raw_contents(void *data, size_t size, Tensor *tensor, Error *err);

// How many values `contents` holds in all its fields. Accepts NULL.
size_t typed_contents_count(const Inference__InferTensorContents *contents);

// Gives `tensor` a copy of the values, which the caller releases, even after a failure.
// `contents` may be NULL.
MUST_USE Status decode_typed_contents(const Inference__InferTensorContents *contents,
                                      Tensor *tensor, Error *err);

#endif
