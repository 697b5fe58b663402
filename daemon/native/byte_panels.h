// B of an integer product as s8 panels of [depth, width], padded with zeros, and what there is to
// know of them before multiplying. Everything here runs on the calling thread alone.
//
// B is u8, which moves down by 128 with its zero points; or s8; or f32, which is divided by its
// scales and rounded.
#ifndef OPGATE_NATIVE_BYTE_PANELS_H
#define OPGATE_NATIVE_BYTE_PANELS_H

#include "native/integer_product.h"

enum { WIDEST_PANEL = 256 };

typedef struct {
    int64_t depth; // k, up to a multiple of 4; in a convolution it runs over [tap, channel]
    int64_t width;
    int64_t count; // for each of B's matrices
} Panels;

// The panels depend on B's shape alone, so that one packing serves every plan.
Panels panels_for(const IntegerProduct *product);

static inline size_t panel_bytes(const Panels *panels) {
    return (size_t)(panels->depth * panels->width);
}

// `index` counts through the panels of all B's matrices.
void panel_write(const IntegerProduct *product, const Panels *panels, const Quantised *b,
                 int64_t index, int8_t *panel);

// Of one of B's matrices. It starts a block of survey_bytes(), which the functions below divide.
typedef struct {
    bool has_zeros;       // some zero point is not 0
    bool may_be_wide;     // with some u8 codes a sum reaches WIDE_SUM
    uint16_t most_excess; // of survey_excess()
} Survey;

// From here on an f32 cannot hold every integer.
enum { WIDE_SUM = 1 << 24 };

size_t survey_bytes(const Panels *panels);

// Adds that panel to the survey of its matrix, which starts as zeros.
void survey_add(const IntegerProduct *product, const Panels *panels, const Quantised *b,
                int64_t index, const int8_t *panel, Survey *survey);

// By column: the sum of its values less their zero point, and that zero point.
const int32_t *survey_column_sums(const Survey *survey);
const int32_t *survey_zeros(const Survey *survey, const Panels *panels);

// By pair of rows 2i and 2i + 1: how far the magnitude of their sum passes 128 in any column. It
// then starts again, for EXCESS_OVERHANG more, so that a vector may run on into A's next row.
enum { EXCESS_OVERHANG = 64 };
const uint16_t *survey_excess(const Survey *survey, const Panels *panels);

// Writes scales that bring an f32 B into s8 with no excess: one for each column, all alike if
// `common`. False if B is not finite.
bool panel_scales(const IntegerProduct *product, const float *b, bool common, float *scales);

#endif
