// Linear quantisation and its inverse. They use the calling thread's team.
#ifndef OPGATE_NATIVE_QUANTISE_H
#define OPGATE_NATIVE_QUANTISE_H

#include "native/walk.h"

// Which scale and zero point each element of `source` has. Nothing may be empty.
typedef struct {
    const Tensor *source;
    const Tensor *target; // lies as `source` does
    const float *scales;
    const int32_t *zeros;
    Lines lines;
    int64_t block;   // how many places along a line share a scale
    Lines strides;   // of the scales; the middle one is between blocks
    DType precision; // of the division: f32, f16 or bf16
} Quantisation;

// To 8- or 16-bit integers, rounding ties to even. NaN becomes the lowest value.
void quantise(const Quantisation *job);

void dequantise(const Quantisation *job);

// The u8 scale and zero point whose range just covers the values and 0. NaN is passed over.
void quantisation_for(const float *values, int64_t count, float *scale, int32_t *zero);

#endif
