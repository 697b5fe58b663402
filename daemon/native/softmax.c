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
    if (job->logarithm) {
        FOR_LANES(count, y[i] = x[i] - peak; sums[lane] += fast_exp(y[i]));
    } else {
        FOR_LANES(count, y[i] = fast_exp(x[i] - peak); sums[lane] += y[i]);
    }
    JOIN_LANES(sums, PLUS)
    const float scale = job->logarithm ? 1 : (float)(1 / sums[0]);
    const float shift = job->logarithm ? (float)log(sums[0]) : 0;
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
        INDEPENDENT
        for (int64_t i = 0; i < block.width; i++) {
            float lowered = block.source[row + i] - peaks[i];
            float weight = fast_exp(lowered);
            sums[i] += weight;
            block.target[row + i] = block.logarithm ? lowered : weight;
        }
    }
    float scales[BLOCK];
    float shifts[BLOCK];
    for (int64_t i = 0; i < block.width; i++) {
        scales[i] = block.logarithm ? 1 : (float)(1 / sums[i]);
        shifts[i] = block.logarithm ? (float)log(sums[i]) : 0;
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
