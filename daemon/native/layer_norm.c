#include "native/layer_norm.h"

#include "cpu/parallel.h"
#include "native/vectorised.h"

enum { PASSES = 3 };

// The first pass only estimates the mean. The second finds the variance about that estimate, and
// how far off it was, so a mean far larger than the spread costs no accuracy.
PER_ISA(normalise_row, LayerNorm) {
    const LayerNorm row = *job;
    const float *x = row.source;
    const float count = (float)row.length;
    float sums[LANES] = {0};
    if (row.centred) {
        FOR_LANES(row.length, sums[lane] += x[i]);
        JOIN_LANES(sums, PLUS)
    }
    const float estimate = sums[0] / count;
    float offsets[LANES] = {0};
    float squares[LANES] = {0};
    FOR_LANES(row.length, float offset = x[i] - estimate; offsets[lane] += offset;
              squares[lane] += offset * offset);
    JOIN_LANES(offsets, PLUS)
    JOIN_LANES(squares, PLUS)
    const float error = row.centred ? offsets[0] / count : 0;
    const float variance = squares[0] / count - error * error;
    const float gain = 1 / sqrtf((variance < 0 ? 0 : variance) + row.epsilon);
    INDEPENDENT
    for (int64_t i = 0; i < row.length; i++) {
        float scaled = (x[i] - estimate - error) * gain * row.scale[i];
        row.target[i] = row.bias ? scaled + row.bias[i] : scaled;
    }
}

static void normalise_rows(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const LayerNorm *whole = context;
    LayerNorm row = *whole;
    for (int64_t i = begin; i < end; i++) {
        row.source = whole->source + i * whole->length;
        row.target = whole->target + i * whole->length;
        normalise_row(&row);
    }
}

void layer_norm_f32(const LayerNorm *norm) {
    LayerNorm whole = *norm;
    parallel_for(norm->rows, parallel_grain(norm->length * PASSES), normalise_rows, &whole);
}
