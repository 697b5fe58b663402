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

// Each axis splits every tap so far, in place and so from the last.
static void cross_axes(const Blend *blend, Taps *taps) {
    const Shape *shape = &blend->images->shape;
    taps->blend = blend;
    taps->count = 1;
    taps->offsets[0] = blend->image;
    taps->weights[0] = blend->scale;
    for (int axis = 2; axis < shape->rank; axis++) {
        const AxisTaps *along = &blend->axes[axis - 2];
        for (int old = taps->count - 1; old >= 0; old--) {
            int64_t offset = taps->offsets[old] * shape->dims[axis];
            double weight = taps->weights[old];
            for (int i = 0; i < along->count; i++) {
                taps->offsets[old * along->count + i] = offset + along->positions[i];
                taps->weights[old * along->count + i] = weight * along->weights[i];
            }
        }
        taps->count *= along->count;
    }
    for (int i = 0; i < taps->count; i++) {
        taps->offsets[i] = taps->offsets[i] * shape->dims[1] + blend->first_channel;
    }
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
