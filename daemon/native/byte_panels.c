#include "native/byte_panels.h"

#include "native/rounding.h"

#include <float.h>
#include <stdlib.h>

enum {
    WIDTH_UNIT = 64,
    TOLERATED_PADDING = 32, // one part in so many
    SAFE_PAIR = 128,        // times 255, it fits an int16_t
    HEADER_BYTES = BUFFER_ALIGNMENT,
};

Panels panels_for(const IntegerProduct *product) {
    const int64_t n = product->n;
    int64_t width = min_i64(n, WIDEST_PANEL);
    while (width < n && width > WIDTH_UNIT &&
           ceil_div(n, width) * width >
               ceil_div(n, WIDTH_UNIT) * WIDTH_UNIT + n / TOLERATED_PADDING) {
        width -= WIDTH_UNIT;
    }
    return (Panels){ceil_div(product->k, 4) * 4, width, ceil_div(n, width)};
}

typedef struct {
    const IntegerProduct *product;
    const Panels *panels;
    const Quantised *b;
    int64_t index;
    int8_t *panel;
    Survey *survey;
} PanelJob;

INLINED int64_t first_column(const PanelJob *job) {
    return job->index % job->panels->count * job->panels->width;
}

INLINED int64_t column_count(const PanelJob *job) {
    return min_i64(job->panels->width, job->product->n - first_column(job));
}

INLINED void write_row(const PanelJob *job, int64_t start, int64_t step, int64_t count,
                       uint8_t *row) {
    const Tensor *values = job->b->values;
    if (values->dtype == DTYPE_F32) {
        const float *reals = (const float *)values->data + start;
        const float *scales = (const float *)job->b->scale->data + first_column(job);
        INDEPENDENT
        for (int64_t j = 0; j < count; j++) {
            row[j] = round_to_byte(reals[j * step] / scales[j], -INT8_MAX, INT8_MAX, 0);
        }
        return;
    }
    const uint8_t *bytes = (const uint8_t *)values->data + start;
    const uint8_t flip = values->dtype == DTYPE_U8 ? 0x80 : 0;
    INDEPENDENT
    for (int64_t j = 0; j < count; j++) {
        row[j] = bytes[j * step] ^ flip;
    }
}

PER_ISA(write_panel, PanelJob) {
    const IntegerProduct *product = job->product;
    const int64_t k = product->k;
    const int64_t count = column_count(job);
    const int64_t matrix = job->index / job->panels->count * k * product->n;
    const int64_t taps = product->conv ? conv_taps(product->conv) : 1;
    memset(job->panel, 0, panel_bytes(job->panels));
    uint8_t *panel = (uint8_t *)job->panel;
    for (int64_t i = 0; i < k; i++) {
        if (product->conv || product->transposes_b) {
            int64_t row = i % taps * (k / taps) + i / taps;
            write_row(job, matrix + first_column(job) * k + i, k, count,
                      panel + row * job->panels->width);
        } else {
            write_row(job, matrix + i * product->n + first_column(job), 1, count,
                      panel + i * job->panels->width);
        }
    }
}

void panel_write(const IntegerProduct *product, const Panels *panels, const Quantised *b,
                 int64_t index, int8_t *panel) {
    PanelJob job = {product, panels, b, .index = index};
    job.panel = panel;
    write_panel(&job);
}

static size_t column_bytes(const Panels *panels) {
    return align_up((size_t)(panels->count * panels->width) * sizeof(int32_t));
}

size_t survey_bytes(const Panels *panels) {
    return HEADER_BYTES + 2 * column_bytes(panels) +
           align_up((size_t)(panels->depth / 2 + EXCESS_OVERHANG) * sizeof(uint16_t));
}

static const void *survey_part(const Survey *survey, size_t offset) {
    return (const char *)survey + HEADER_BYTES + offset;
}

const int32_t *survey_column_sums(const Survey *survey) {
    return survey_part(survey, 0);
}

const int32_t *survey_zeros(const Survey *survey, const Panels *panels) {
    return survey_part(survey, column_bytes(panels));
}

const uint16_t *survey_excess(const Survey *survey, const Panels *panels) {
    return survey_part(survey, 2 * column_bytes(panels));
}

INLINED void survey_columns(const PanelJob *job, const int32_t *magnitudes, int32_t *sums) {
    Survey *survey = job->survey;
    int32_t *zeros = (int32_t *)survey_zeros(survey, job->panels) + first_column(job);
    const int64_t b_column = job->index / job->panels->count * job->product->n + first_column(job);
    const int32_t moved = job->b->values->dtype == DTYPE_U8 ? 128 : 0;
    for (int64_t j = 0; j < column_count(job); j++) {
        // The larger of the sums of its positive and of its negative values.
        int64_t one_sign = ((int64_t)magnitudes[j] + abs(sums[j])) / 2;
        survey->may_be_wide |= one_sign * UINT8_MAX >= WIDE_SUM;
        zeros[j] = integer_zero_at(job->b, b_column + j) - moved;
        survey->has_zeros |= zeros[j] != 0;
        sums[j] -= (int32_t)job->product->k * zeros[j];
    }
}

PER_ISA(survey_panel, PanelJob) {
    Survey *survey = job->survey;
    const int64_t width = job->panels->width;
    int32_t *sums = (int32_t *)survey_column_sums(survey) + first_column(job);
    uint16_t *excess = (uint16_t *)survey_excess(survey, job->panels);
    int32_t magnitudes[WIDEST_PANEL] = {0};
    for (int64_t pair = 0; pair < job->panels->depth / 2; pair++) {
        const int8_t *even = job->panel + 2 * pair * width;
        const int8_t *odd = even + width;
        int32_t most = SAFE_PAIR + excess[pair];
        for (int64_t j = 0; j < width; j++) {
            sums[j] += even[j] + odd[j];
            magnitudes[j] += abs(even[j]) + abs(odd[j]);
            most = GREATER_OF(abs(even[j] + odd[j]), most);
        }
        excess[pair] = (uint16_t)(most - SAFE_PAIR);
        survey->most_excess = GREATER_OF(excess[pair], survey->most_excess);
    }
    for (int i = 0; i < EXCESS_OVERHANG; i++) {
        excess[job->panels->depth / 2 + i] = excess[i];
    }
    survey_columns(job, magnitudes, sums);
}

void survey_add(const IntegerProduct *product, const Panels *panels, const Quantised *b,
                int64_t index, const int8_t *panel, Survey *survey) {
    survey_panel(&(PanelJob){product, panels, b, index, (int8_t *)panel, survey});
}

// The largest magnitude of a pair's two values and of their sum, in steps of which there are 127.
static float pair_reach(float even, float odd) {
    even /= INT8_MAX;
    odd /= INT8_MAX;
    return MAXIMUM(MAXIMUM(fabsf(even), fabsf(odd)), fabsf(even + odd));
}

// Rounding moves a pair's sum by 1 at most, from 127 to SAFE_PAIR.
bool panel_scales(const IntegerProduct *product, const float *b, bool common, float *scales) {
    const int64_t k = product->k;
    const int64_t n = product->n;
    const int64_t row_step = product->transposes_b ? 1 : n;
    const int64_t column_step = product->transposes_b ? k : 1;
    float largest = FLT_MIN;
    for (int64_t first = 0; first < n; first += WIDTH_UNIT) {
        const int64_t end = min_i64(first + WIDTH_UNIT, n);
        for (int64_t j = first; j < end; j++) {
            scales[j] = FLT_MIN;
        }
        for (int64_t i = 0; i < k; i += 2) {
            for (int64_t j = first; j < end; j++) {
                const float *even = b + i * row_step + j * column_step;
                float reach = pair_reach(*even, i + 1 < k ? even[row_step] : 0);
                scales[j] = MAXIMUM(reach, scales[j]);
            }
        }
        for (int64_t j = first; j < end; j++) {
            largest = MAXIMUM(scales[j], largest);
        }
    }
    for (int64_t j = 0; common && j < n; j++) {
        scales[j] = largest;
    }
    return isfinite(largest);
}
