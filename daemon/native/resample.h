// Separable resampling of a dense array, steered by one table an axis. Uses the calling thread's
// team.
#ifndef OPGATE_NATIVE_RESAMPLE_H
#define OPGATE_NATIVE_RESAMPLE_H

#include "tensor/tensor.h"

// The neighbouring source positions that make one target position. None: it lies outside.
typedef struct {
    int64_t first;
    int64_t count;
} ResampleSpan;

typedef struct {
    int64_t source_size;
    int64_t target_size;
    ResampleSpan *spans; // one for each target position; NULL if the axis stays as it is
    int64_t taps;        // the room that each span has in the two arrays below
    double *weights;
    float *weights_f32;
} ResampleAxis;

typedef struct {
    int rank;
    ResampleAxis axes[MAX_RANK]; // outermost in memory first
    bool nearest;                // spans are at most one long, so elements are moved, not mixed
    double outside;              // the value where a span is empty
} Resampling;

// The floats of scratch that each thread needs.
int64_t resample_scratch_count(const Resampling *resampling);

// The tensors are not empty. Mixed integers are rounded and saturate.
void resample(const Resampling *resampling, const Tensor *source, const Tensor *target,
              float *scratch);

// Keys' cubic convolution kernel with coefficient `a`, at a distance from its centre.
double cubic_weight(double distance, double a);

#endif
