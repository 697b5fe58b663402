#include "native/blend.h"

#include "native/convert.h"
#include "native/vectorised.h"

#include <math.h>
#include <string.h>

enum { MAX_TAPS = MAX_AXIS_TAPS * MAX_AXIS_TAPS * MAX_AXIS_TAPS };

typedef struct {
    const Blend *blend;
    int count;
    int64_t offsets[MAX_TAPS]; // in elements
    double weights[MAX_TAPS];
} Taps;

// Axes of size 1 stand in for those that the images lack, so that one loop nest serves every rank.
static void cross_axes(const Blend *blend, Taps *taps) {
    static const AxisTaps unit = {1, {0}, {1}};
    const Shape *shape = &blend->images->shape;
    const AxisTaps *axes[MAX_BLEND_RANK];
    int64_t sizes[MAX_BLEND_RANK];
    for (int i = 0; i < MAX_BLEND_RANK; i++) {
        axes[i] = 2 + i < shape->rank ? &blend->axes[i] : &unit;
        sizes[i] = 2 + i < shape->rank ? shape->dims[2 + i] : 1;
    }
    int count = 0;
    for (int i = 0; i < axes[0]->count; i++) {
        int64_t slice = blend->image * sizes[0] + axes[0]->positions[i];
        for (int j = 0; j < axes[1]->count; j++) {
            int64_t line = slice * sizes[1] + axes[1]->positions[j];
            double weight = blend->scale * axes[0]->weights[i] * axes[1]->weights[j];
            for (int k = 0; k < axes[2]->count; k++) {
                int64_t pixel = line * sizes[2] + axes[2]->positions[k];
                taps->offsets[count] = pixel * shape->dims[1] + blend->first_channel;
                taps->weights[count++] = weight * axes[2]->weights[k];
            }
        }
    }
    taps->blend = blend;
    taps->count = count;
}

PER_ISA(blend_f32, Taps) {
    const Blend *blend = job->blend;
    float *restrict target = blend->target;
    int64_t channels = blend->channels;
    if (blend->mode == BLEND_SET) {
        memset(target, 0, (size_t)channels * sizeof(float));
    }
    for (int tap = 0; tap < job->count; tap++) {
        const float *restrict pixel = (const float *)blend->images->data + job->offsets[tap];
        float weight = (float)job->weights[tap];
        if (blend->mode == BLEND_MAX) {
            for (int64_t i = 0; i < channels; i++) {
                float value = weight * pixel[i];
                target[i] = MAXIMUM(value, target[i]);
            }
        } else {
            for (int64_t i = 0; i < channels; i++) {
                target[i] += weight * pixel[i];
            }
        }
    }
}

static void blend_any(const Taps *taps) {
    const Blend *blend = taps->blend;
    Tensor target = {.dtype = blend->images->dtype, .data = blend->target};
    for (int64_t i = 0; i < blend->channels; i++) {
        double total = blend->mode == BLEND_SET ? 0 : tensor_real(&target, i);
        for (int tap = 0; tap < taps->count; tap++) {
            double value = taps->weights[tap] * tensor_real(blend->images, taps->offsets[tap] + i);
            if (blend->mode != BLEND_MAX) {
                total += value;
            } else if (value > total || isnan(value)) {
                total = value;
            }
        }
        store_real(target.dtype, target.data, i, total);
    }
}

void blend_pixels(const Blend *blend) {
    Taps taps;
    cross_axes(blend, &taps);
    const Tensor *images = blend->images;
    if (blend->mode == BLEND_SET && taps.count == 1 && taps.weights[0] == 1) {
        size_t size = dtype_size(images->dtype); // a copy keeps 64-bit integers exact
        memcpy(blend->target, (const char *)images->data + (size_t)taps.offsets[0] * size,
               (size_t)blend->channels * size);
    } else if (images->dtype == DTYPE_F32) {
        blend_f32(&taps);
    } else {
        blend_any(&taps);
    }
}
