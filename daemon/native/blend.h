// Weighted sums of the pixels of a channels-last image: the step that GridSample, the RoI pools
// and DeformConv share. It all runs on the calling thread alone.
#ifndef OPGATE_NATIVE_BLEND_H
#define OPGATE_NATIVE_BLEND_H

#include "tensor/tensor.h"

enum { MAX_BLEND_RANK = 3, MAX_AXIS_TAPS = 4 };

// The positions along one axis that a sample is made from. All lie inside the image.
typedef struct {
    int count;
    int64_t positions[MAX_AXIS_TAPS];
    double weights[MAX_AXIS_TAPS];
} AxisTaps;

// Adds a tap, unless it lies outside [0, size).
static inline void axis_taps_add(AxisTaps *taps, double position, double weight, int64_t size) {
    if (position >= 0 && position < (double)size) {
        taps->positions[taps->count] = (int64_t)position;
        taps->weights[taps->count++] = weight;
    }
}

typedef enum {
    BLEND_SET, // target = the weighted sum
    BLEND_ADD, // target += the weighted sum
    BLEND_MAX, // target = the largest of itself and each weighted pixel; NaN wins
} BlendMode;

typedef struct {
    const Tensor *images; // [N, C, spatial...], lying channels-last
    int64_t image;
    int64_t first_channel;
    int64_t channels;
    AxisTaps axes[MAX_BLEND_RANK]; // one for each spatial axis; the pixels are their product
    double scale;                  // of every weight
    BlendMode mode;
    void *target; // `channels` adjacent elements of the images' type; integers are truncated
} Blend;

void blend_pixels(const Blend *blend);

// Rounds a coordinate as arithmetic in that type would, so that ties fall as they do elsewhere.
static inline double in_precision_of(DType dtype, double value) {
    return dtype == DTYPE_F64 ? value : (double)(float)value;
}

#endif
