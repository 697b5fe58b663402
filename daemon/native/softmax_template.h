// The softmax under attention_template.h: its parts, and its form for whole rows.
#include "base/checked.h"
#include "native/attention_kernels.h"
#include "native/simd.h"

#include <math.h>
#include <stddef.h>

// Each pass ends in a long wait for one number. Several rows take it in turn, so the waits overlap.
enum { ROWS_TOGETHER = 8 };

ALWAYS_INLINED Vector pad_lanes(Vector value, int count, float padding) {
    static const float places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    IntVector kept = *(const UnalignedVector *)places < (float)count;
    return count == LANES ? value : SELECT(kept, value, SPLAT(padding));
}

// Runs the statements for each vector of a row, which is `count` lanes at `at`.
#define FOR_VECTORS(columns, ...)                      \
    do {                                               \
        int64_t at = 0;                                \
        for (; at + LANES <= (columns); at += LANES) { \
            const int count = LANES;                   \
            __VA_ARGS__;                               \
        }                                              \
        if (at < (columns)) {                          \
            const int count = (int)((columns)-at);     \
            __VA_ARGS__;                               \
        }                                              \
    } while (0)

// exp(x) for x <= 0, or NaN. Stopping far above the subnormals keeps them, and their cost, out of
// the product that follows too.
ALWAYS_INLINED Vector decay(Vector x) {
    // 2^f for |f| <= 0.5, fitted for least relative error: 1e-7.
    static const float series[] = {0.00132647271F, 0.00967151286F, 0.0555073375F,
                                   0.240222421F,   0.693146978F,   1};
    // Adding this leaves the nearest integer in the low bits, with the bias of an exponent.
    const float rounder = 0x1.8p23F + 127;
    const Vector lowest = SPLAT(-100.0F);
    Vector exponent = x * (float)M_LOG2E;
    Vector bounded = VECTOR_MAX(lowest, exponent);
    Vector shifted = bounded + rounder;
    Vector fraction = bounded - (shifted - rounder);
    Vector sum = SPLAT(series[0]);
    UNROLLED for (size_t i = 1; i < sizeof series / sizeof *series; i++) {
        sum = sum * fraction + series[i];
    }
    return sum * (Vector)((IntVector)((BitVector)shifted << 23) & (bounded > lowest));
}

ALWAYS_INLINED Vector masked(Vector score, Vector bias, bool hides_nan) {
    Vector sum = score + bias;
    return hides_nan ? SELECT(bias == -INFINITY, bias, sum) : sum;
}

// Scales and masks a row, and returns its peak, which NaN never is.
ALWAYS_INLINED float adjust_row(ScoreRows job, float *row, const float *mask) {
    Vector peaks = SPLAT(-INFINITY);
    FOR_VECTORS(job.columns, {
        Vector score = load_lanes(row + at, count) * job.scale;
        score = mask ? masked(score, load_lanes(mask + at, count), job.zeroes_blind_rows) : score;
        STORE_LANES(row + at, count, score);
        score = pad_lanes(score, count, -INFINITY);
        peaks = VECTOR_MAX(score, peaks);
    });
    float peak = MAX_OF_LANES(peaks);
    return job.zeroes_blind_rows && peak == -INFINITY ? 0 : peak;
}

// Turns a row into weights, and returns the factor that makes them sum to 1.
ALWAYS_INLINED float weigh_row(int64_t columns, float *row, float peak) {
    Vector sums = {0};
    FOR_VECTORS(columns, {
        Vector weights = decay(pad_lanes(load_lanes(row + at, count) - peak, count, -INFINITY));
        STORE_LANES(row + at, count, weights);
        sums += weights;
    });
    float sum = SUM_OF_LANES(sums);
    return sum == 0 ? 0 : 1 / sum;
}

SIMD_TARGET static void softmax_rows(const ScoreRows *rows) {
    const ScoreRows job = *rows;
    for (int64_t first = 0; first < job.rows; first += ROWS_TOGETHER) {
        const int64_t together = min_i64(ROWS_TOGETHER, job.rows - first);
        float *scores = job.scores + first * job.stride;
        float peaks[ROWS_TOGETHER];
        float factors[ROWS_TOGETHER];
        for (int64_t i = 0; i < together; i++) {
            const float *mask = job.mask ? job.mask + (first + i) * job.mask_stride : NULL;
            peaks[i] = adjust_row(job, scores + i * job.stride, mask);
        }
        for (int64_t i = 0; i < together; i++) {
            factors[i] = weigh_row(job.columns, scores + i * job.stride, peaks[i]);
        }
        for (int64_t i = 0; i < together; i++) {
            float *row = scores + i * job.stride;
            const float factor = factors[i];
            FOR_VECTORS(job.columns,
                        STORE_LANES(row + at, count, load_lanes(row + at, count) * factor));
        }
    }
}
