// Conversion between element types, as ONNX's Cast defines it. Uses the calling thread's team.
#ifndef OPGATE_NATIVE_CONVERT_H
#define OPGATE_NATIVE_CONVERT_H

#include "tensor/dtype.h"

void convert_elements(DType from, const void *source, DType to, void *target, int64_t count);

#endif
