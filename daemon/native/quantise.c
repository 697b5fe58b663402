// Elements go a chunk at a time through f32 and s32, so that one loop serves every type.
#include "native/quantise.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/convert.h"
#include "native/vectorised.h"

enum { CHUNK = 1024 };

typedef struct {
    float scales[CHUNK];
    int32_t zeros[CHUNK];
    float reals[CHUNK];
    int32_t codes[CHUNK];
} Chunk;

// Gives each of `count` elements from `first` its own scale and zero point.
INLINED void spread(const Quantisation *job, int64_t first, int64_t count, Chunk *chunk) {
    const Lines lines = job->lines;
    const int64_t step = job->strides.inner;
    int64_t inner = first % lines.inner;
    int64_t place = first / lines.inner % lines.length;
    int64_t outer = first / lines.inner / lines.length;
    for (int64_t done = 0; done < count; inner = 0) {
        // Where blocks are adjacent elements, a run is the rest of a block.
        int64_t places =
            lines.inner > 1 ? 1 : min_i64(job->block - place % job->block, lines.length - place);
        int64_t run = min_i64(places * lines.inner - inner, count - done);
        int64_t at =
            outer * job->strides.outer + place / job->block * job->strides.length + inner * step;
        if (step == 0 || lines.inner == 1) {
            const float scale = job->scales[at];
            const int32_t zero = job->zeros[at];
            for (int64_t i = done; i < done + run; i++) {
                chunk->scales[i] = scale;
                chunk->zeros[i] = zero;
            }
        } else {
            for (int64_t i = 0; i < run; i++) {
                chunk->scales[done + i] = job->scales[at + i];
                chunk->zeros[done + i] = job->zeros[at + i];
            }
        }
        done += run;
        place += places;
        if (place == lines.length) {
            place = 0;
            outer++;
        }
    }
}

static void *element_at(const Tensor *tensor, int64_t index) {
    return (char *)tensor->data + (size_t)index * dtype_size(tensor->dtype);
}

static void round_to(DType precision, float *values, int64_t count) {
    if (precision != DTYPE_F32) {
        uint16_t halves[CHUNK];
        convert_span(DTYPE_F32, values, precision, halves, count);
        convert_span(precision, halves, DTYPE_F32, values, count);
    }
}

PER_ISA_RANGE(quantise_range, Quantisation) {
    (void)thread;
    const DType dtype = job->target->dtype;
    const int32_t levels = dtype_size(dtype) == 1 ? 1 << 8 : 1 << 16;
    const int32_t lowest = dtype_in(dtype, TYPES_SIGNED) ? -levels / 2 : 0;
    Chunk chunk;
    for (int64_t first = begin; first < end; first += CHUNK) {
        int64_t count = min_i64(CHUNK, end - first);
        spread(job, first, count, &chunk);
        convert_span(job->source->dtype, element_at(job->source, first), DTYPE_F32, chunk.reals,
                     count);
        round_to(job->precision, chunk.reals, count);
        round_to(job->precision, chunk.scales, count);
        for (int64_t i = 0; i < count; i++) {
            chunk.reals[i] /= chunk.scales[i];
        }
        round_to(job->precision, chunk.reals, count);
        for (int64_t i = 0; i < count; i++) {
            float code = rintf(chunk.reals[i]) + (float)chunk.zeros[i];
            code = GREATER_OF(code, (float)lowest);
            chunk.codes[i] = (int32_t)LESSER_OF(code, (float)(lowest + levels - 1));
        }
        convert_span(DTYPE_S32, chunk.codes, dtype, element_at(job->target, first), count);
    }
}

PER_ISA_RANGE(dequantise_range, Quantisation) {
    (void)thread;
    Chunk chunk;
    for (int64_t first = begin; first < end; first += CHUNK) {
        int64_t count = min_i64(CHUNK, end - first);
        spread(job, first, count, &chunk);
        convert_span(job->source->dtype, element_at(job->source, first), DTYPE_S32, chunk.codes,
                     count);
        for (int64_t i = 0; i < count; i++) {
            // In f64, where the difference of two s32 values is exact.
            chunk.reals[i] = (float)((double)chunk.codes[i] - chunk.zeros[i]) * chunk.scales[i];
        }
        convert_span(DTYPE_F32, chunk.reals, job->target->dtype, element_at(job->target, first),
                     count);
    }
}

void quantise(const Quantisation *job) {
    parallel_for(tensor_count(job->source), parallel_grain(1), quantise_range, (void *)job);
}

void dequantise(const Quantisation *job) {
    parallel_for(tensor_count(job->source), parallel_grain(1), dequantise_range, (void *)job);
}

typedef struct {
    const float *values;
    int64_t count;
    float *lowest;
    float *highest;
} Extremes;

PER_ISA(find_extremes, Extremes) {
    const float *x = job->values;
    float lows[LANES] = {0};
    float highs[LANES] = {0};
    FOR_LANES(job->count, lows[lane] = LESSER_OF(x[i], lows[lane]);
              highs[lane] = GREATER_OF(x[i], highs[lane]));
    JOIN_LANES(lows, LESSER_OF)
    JOIN_LANES(highs, GREATER_OF)
    *job->lowest = lows[0];
    *job->highest = highs[0];
}

void quantisation_for(const float *values, int64_t count, float *scale, int32_t *zero) {
    float lowest = 0;
    float highest = 0;
    find_extremes(&(Extremes){values, count, &lowest, &highest});
    *scale = highest == lowest ? 1 : (highest - lowest) / UINT8_MAX;
    *zero = (int32_t)rintf(fminf(fmaxf(-lowest / *scale, 0), UINT8_MAX));
}
