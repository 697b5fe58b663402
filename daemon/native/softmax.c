#include "native/softmax.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/fast_math.h"

// Lines that lie side by side are done this many at a time.
enum { BLOCK = 64, ELEMENT_COST = 8 };

typedef struct {
    Lines lines;
    bool logarithm;
    const float *source;
    float *target;
    int64_t width; // of a block
} Softmax;

// A peak's weight of 1 would round away a small rest, and with it a log-probability near 0. So for
// logarithms the peaks are counted apart from the other weights.
INLINED float weight_off_peak(float lowered) {
    float weight = fast_exp(lowered);
    return lowered == 0 ? 0 : weight;
}

static float log_of_sum(double peak_count, double rest) {
    return (float)log1p(peak_count - 1 + rest);
}

PER_ISA(softmax_row, Softmax) {
    const float *x = job->source;
    float *y = job->target;
    const int64_t count = job->lines.length;
    float peaks[LANES];
    double sums[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        peaks[lane] = -INFINITY;
        sums[lane] = 0;
    }
    FOR_LANES(count, peaks[lane] = GREATER_OF(x[i], peaks[lane]));
    JOIN_LANES(peaks, GREATER_OF)
    const float peak = peaks[0];
    double ties[LANES];
    if (job->logarithm) {
        memset(ties, 0, sizeof ties);
        FOR_LANES(count, y[i] = x[i] - peak; ties[lane] += y[i] == 0 ? 1.0F : 0;
                  sums[lane] += weight_off_peak(y[i]));
        JOIN_LANES(ties, PLUS)
    } else {
        FOR_LANES(count, y[i] = fast_exp(x[i] - peak); sums[lane] += y[i]);
    }
    JOIN_LANES(sums, PLUS)
    const float scale = job->logarithm ? 1 : (float)(1 / sums[0]);
    const float shift = job->logarithm ? log_of_sum(ties[0], sums[0]) : 0;
    for (int64_t i = 0; i < count; i++) {
        y[i] = y[i] * scale - shift;
    }
}

PER_ISA(softmax_columns, Softmax) {
    const Softmax block = *job;
    const int64_t step = block.lines.inner;
    const int64_t end = block.lines.length * step;
    float peaks[BLOCK];
    double sums[BLOCK];
    double ties[BLOCK] = {0};
    for (int64_t i = 0; i < BLOCK; i++) {
        peaks[i] = -INFINITY;
        sums[i] = 0;
    }
    for (int64_t row = 0; row < end; row += step) {
        for (int64_t i = 0; i < block.width; i++) {
            peaks[i] = GREATER_OF(block.source[row + i], peaks[i]);
        }
    }
    for (int64_t row = 0; row < end; row += step) {
        const float *x = block.source + row;
        float *y = block.target + row;
        if (block.logarithm) {
            INDEPENDENT
            for (int64_t i = 0; i < block.width; i++) {
                y[i] = x[i] - peaks[i];
                ties[i] += y[i] == 0 ? 1.0F : 0;
                sums[i] += weight_off_peak(y[i]);
            }
        } else {
            INDEPENDENT
            for (int64_t i = 0; i < block.width; i++) {
                y[i] = fast_exp(x[i] - peaks[i]);
                sums[i] += y[i];
            }
        }
    }
    float scales[BLOCK];
    float shifts[BLOCK];
    for (int64_t i = 0; i < block.width; i++) {
        scales[i] = block.logarithm ? 1 : (float)(1 / sums[i]);
        shifts[i] = block.logarithm ? log_of_sum(ties[i], sums[i]) : 0;
    }
    for (int64_t row = 0; row < end; row += step) {
        for (int64_t i = 0; i < block.width; i++) {
            block.target[row + i] = block.target[row + i] * scales[i] - shifts[i];
        }
    }
}

static void softmax_blocks(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Softmax *whole = context;
    Lines lines = whole->lines;
    int64_t across = ceil_div(lines.inner, BLOCK);
    for (int64_t block = begin; block < end; block++) {
        int64_t column = block % across * BLOCK;
        int64_t offset = block / across * lines.length * lines.inner + column;
        Softmax part = {lines, whole->logarithm, whole->source + offset, whole->target + offset,
                        min_i64(BLOCK, lines.inner - column)};
        (lines.inner == 1 ? softmax_row : softmax_columns)(&part);
    }
}

void softmax_f32(Lines lines, bool logarithm, const float *source, float *target) {
    Softmax whole = {lines, logarithm, source, target, min_i64(BLOCK, lines.inner)};
    parallel_for(lines.outer * ceil_div(lines.inner, BLOCK),
                 parallel_grain(lines.length * whole.width * ELEMENT_COST), softmax_blocks, &whole);
}
