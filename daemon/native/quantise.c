// Elements go a chunk at a time through f32 and s32, so that one loop serves every type.
#include "native/quantise.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/convert.h"
#include "native/rounding.h"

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

PER_ISA_RANGE(quantise_bytes, Quantisation) {
    (void)thread;
    const float *x = job->source->data;
    uint8_t *codes = job->target->data;
    const float scale = job->scales[0];
    const int32_t zero = job->zeros[0];
    const float low = (float)((job->target->dtype == DTYPE_S8 ? INT8_MIN : 0) - zero);
    INDEPENDENT
    for (int64_t i = begin; i < end; i++) {
        codes[i] = round_to_byte(x[i] / scale, low, low + UINT8_MAX, zero);
    }
}

PER_ISA_RANGE(dequantise_bytes, Quantisation) {
    (void)thread;
    const uint8_t *codes = job->source->data;
    float *y = job->target->data;
    const float scale = job->scales[0];
    const uint8_t flip = job->source->dtype == DTYPE_S8 ? 0x80 : 0;
    const int32_t zero = job->zeros[0] + flip;
    INDEPENDENT
    for (int64_t i = begin; i < end; i++) {
        y[i] = (float)((uint8_t)(codes[i] ^ flip) - zero) * scale;
    }
}

// The usual case has loops of its own: one scale, between f32 and 8 bits.
static bool is_usual(const Quantisation *job, const Tensor *reals, const Tensor *codes) {
    return !job->strides.outer && !job->strides.length && !job->strides.inner &&
           reals->dtype == DTYPE_F32 && dtype_size(codes->dtype) == 1;
}

void quantise(const Quantisation *job) {
    bool usual = is_usual(job, job->source, job->target) && job->precision == DTYPE_F32;
    parallel_for(tensor_count(job->source), parallel_grain(1),
                 usual ? quantise_bytes : quantise_range, (void *)job);
}

void dequantise(const Quantisation *job) {
    bool usual = is_usual(job, job->target, job->source);
    parallel_for(tensor_count(job->source), parallel_grain(1),
                 usual ? dequantise_bytes : dequantise_range, (void *)job);
}

enum { MOST_PARTS = 64 };

typedef struct {
    const float *values;
    int64_t count;
    int64_t part_length;
    float *lows; // by part
    float *highs;
} Extremes;

PER_ISA_RANGE(find_extremes, Extremes) {
    (void)thread;
    const float *x = job->values + begin * job->part_length;
    const int64_t count = min_i64(end * job->part_length, job->count) - begin * job->part_length;
    float lows[LANES] = {0};
    float highs[LANES] = {0};
    FOR_LANES(count, lows[lane] = LESSER_OF(x[i], lows[lane]);
              highs[lane] = GREATER_OF(x[i], highs[lane]));
    JOIN_LANES(lows, LESSER_OF)
    JOIN_LANES(highs, GREATER_OF)
    job->lows[begin] = lows[0];
    job->highs[begin] = highs[0];
}

void quantisation_for(const float *values, int64_t count, float *scale, int32_t *zero) {
    float lows[MOST_PARTS] = {0};
    float highs[MOST_PARTS] = {0};
    const int64_t length = ceil_div(max_i64(count, 1), (int64_t)MOST_PARTS * LANES) * LANES;
    parallel_for(ceil_div(count, length), parallel_grain(length), find_extremes,
                 &(Extremes){values, count, length, lows, highs});
    float lowest = 0;
    float highest = 0;
    for (int part = 0; part < MOST_PARTS; part++) {
        lowest = LESSER_OF(lows[part], lowest);
        highest = GREATER_OF(highs[part], highest);
    }
    *scale = highest == lowest ? 1 : (highest - lowest) / UINT8_MAX;
    *zero = (int32_t)rintf(fminf(fmaxf(-lowest / *scale, 0), UINT8_MAX));
}
