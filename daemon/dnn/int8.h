// Exact 8-bit matrix products and convolutions.
//
// oneDNN is asked for u8 x s8 sums alone, the one form that it has on every CPU with no rounding of
// its own. Each thread of the team takes a tile that fits its cache, lays its rows out, runs a
// one-thread primitive on it, and turns the sums into the result.
#ifndef OPGATE_DNN_INT8_H
#define OPGATE_DNN_INT8_H

#include "dnn/kernel.h"
#include "native/integer_product.h"

// It belongs to the build's arena, and keeps the thread count, as a DnnKernel does.
typedef struct DnnInt8 DnnInt8;
struct DnnInt8 {
    size_t scratch_bytes;
    // Fails with INTERNAL if oneDNN does.
    Status (*run)(const DnnInt8 *kernel, const IntegerRun *run, Error *err);
};

// B is packed once if its values and zero points are known. It may be f32 if it has a known scale
// for each column. Unless the build declines, its kernel is the primitive that each tile runs.
MUST_USE Status dnn_int8(DnnBuild *build, const IntegerProduct *product, const Quantised *b,
                         const DnnInt8 **kernel);

#endif
