// Layer and RMS normalisation of dense f32 rows. Uses the calling thread's team.
#ifndef OPGATE_NATIVE_LAYER_NORM_H
#define OPGATE_NATIVE_LAYER_NORM_H

#include <stdbool.h>
#include <stdint.h>

// Sums are kept in f32, which is accurate enough for rows up to this length.
enum { LAYER_NORM_MAX_LENGTH = 1 << 16 };

typedef struct {
    int64_t rows;
    int64_t length;
    bool centred; // false for RMS normalisation
    float epsilon;
    const float *source;
    const float *scale; // `length` values
    const float *bias;  // the same, or NULL
    float *target;      // may be `source`
} LayerNorm;

void layer_norm_f32(const LayerNorm *norm);

#endif
