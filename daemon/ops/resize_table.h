// What Resize means along one axis, as a table for native/resample.h.
#ifndef OPGATE_OPS_RESIZE_TABLE_H
#define OPGATE_OPS_RESIZE_TABLE_H

#include "native/resample.h"
#include "ops/op.h"

typedef enum { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC } ResizeMode;

typedef enum {
    TRANSFORM_HALF_PIXEL,
    TRANSFORM_HALF_PIXEL_SYMMETRIC,
    TRANSFORM_PYTORCH_HALF_PIXEL,
    TRANSFORM_ALIGN_CORNERS,
    TRANSFORM_ASYMMETRIC,
    TRANSFORM_TF_HALF_PIXEL_FOR_NN,
    TRANSFORM_TF_CROP_AND_RESIZE,
} ResizeTransform;

typedef enum {
    ROUND_PREFER_FLOOR,
    ROUND_PREFER_CEIL,
    ROUND_FLOOR,
    ROUND_CEIL,
    ROUND_BY_DIRECTION, // before opset 11: down when enlarging, up when shrinking
} ResizeRounding;

typedef struct {
    ResizeMode mode;
    ResizeTransform transform;
    ResizeRounding rounding;
    bool antialias;
    bool exclude_outside;
    double cubic_a;
} ResizeMethod;

typedef struct {
    int64_t source_size;
    int64_t target_size;
    // The scale is `grown / from`: a fraction, so that a ratio of sizes stays exact.
    double grown;
    double from;
    bool scale_is_f32;
    double roi_start;
    double roi_end;
} ResizeExtent;

// A product or quotient of an f32 scale, rounded to f32 as exporters expect: 10 * 0.7F is 7, and
// not just below. Values too large for f32 to tell neighbours apart are left alone.
double resize_round_f32(double value);

// Both sizes are positive. The table lives in the call's arena.
MUST_USE Status resize_table(OpCall *call, const ResizeMethod *method, const ResizeExtent *extent,
                             ResampleAxis *table);

#endif
