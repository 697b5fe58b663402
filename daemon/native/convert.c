// A few common pairs of types have a loop of their own. The rest pass through f64 (floats) or s64
// (integers), either of which holds its sources exactly.
#include "native/convert.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/formula.h"
#include "tensor/half.h"

enum { PIECE = 512 };

// Rounds to odd, so that a second rounding to 16 bits gives what a single one would.
static float narrow_to_odd(double value) {
    float nearest = (float)value;
    if (nearest == value || isnan(value)) {
        return nearest;
    }
    return f32_from_bits((f32_bits(nearest) - (fabsf(nearest) > fabs(value))) | 1);
}

#define CONVERT(name, In, Out, expression) SPAN_LOOP(PORTABLE, name, In, Out, expression)
#define SATURATE(name, Out, low, high)   \
    CONVERT(f64_##name, double, Out,     \
            x >= (double)(high) ? (high) \
            : x > (double)(low) ? (Out)x \
            : isnan(x)          ? 0      \
                                : (low))
#define NARROW_INTEGER(name, Type, low, high) \
    SATURATE(name, Type, low, high)           \
    CONVERT(name##_s64, Type, int64_t, x)     \
    CONVERT(s64_##name, int64_t, Type, x)

// clang-format off
NARROW_INTEGER(s8, int8_t, INT8_MIN, INT8_MAX)
NARROW_INTEGER(s16, int16_t, INT16_MIN, INT16_MAX)
NARROW_INTEGER(s32, int32_t, INT32_MIN, INT32_MAX)
NARROW_INTEGER(u8, uint8_t, 0, UINT8_MAX)
NARROW_INTEGER(u16, uint16_t, 0, UINT16_MAX)
NARROW_INTEGER(u32, uint32_t, 0, UINT32_MAX)
SATURATE(s64, int64_t, INT64_MIN, INT64_MAX)
SATURATE(u64, uint64_t, 0, UINT64_MAX)
CONVERT(same_64_bits, int64_t, int64_t, x)
CONVERT(s64_bool, int64_t, uint8_t, x != 0)
CONVERT(f64_bool, double, uint8_t, x != 0)
CONVERT(s64_f32, int64_t, float, x)
CONVERT(s64_f64, int64_t, double, x)
CONVERT(s64_f16, int64_t, uint16_t, f32_to_f16(narrow_to_odd((double)x)))
CONVERT(s64_bf16, int64_t, uint16_t, f32_to_bf16(narrow_to_odd((double)x)))
CONVERT(u64_f32, uint64_t, float, x)
CONVERT(u64_f64, uint64_t, double, x)
CONVERT(f32_f64, float, double, x)
CONVERT(f64_f32, double, float, x)
CONVERT(f16_f64, uint16_t, double, f16_to_f32(x))
CONVERT(f64_f16, double, uint16_t, f32_to_f16(narrow_to_odd(x)))
CONVERT(bf16_f64, uint16_t, double, bf16_to_f32(x))
CONVERT(f64_bf16, double, uint16_t, f32_to_bf16(narrow_to_odd(x)))
SPAN_LOOP(PER_ISA, f16_f32, uint16_t, float, f16_to_f32(x))
SPAN_LOOP(PER_ISA, f32_f16, float, uint16_t, f32_to_f16(x))
SPAN_LOOP(PER_ISA, bf16_f32, uint16_t, float, bf16_to_f32(x))
SPAN_LOOP(PER_ISA, f32_bf16, float, uint16_t, f32_to_bf16(x))
SPAN_LOOP(PER_ISA, u8_f32, uint8_t, float, x)
SPAN_LOOP(PER_ISA, s32_f32, int32_t, float, x)

// By source, then target.
static const SpanLoop loops[DTYPE_COUNT][DTYPE_COUNT] = {
    [DTYPE_F64] = {
        [DTYPE_F32] = f64_f32, [DTYPE_F16] = f64_f16, [DTYPE_BF16] = f64_bf16,
        [DTYPE_S8] = f64_s8, [DTYPE_S16] = f64_s16, [DTYPE_S32] = f64_s32, [DTYPE_S64] = f64_s64,
        [DTYPE_U8] = f64_u8, [DTYPE_U16] = f64_u16, [DTYPE_U32] = f64_u32, [DTYPE_U64] = f64_u64,
        [DTYPE_BOOL] = f64_bool},
    [DTYPE_S64] = {
        [DTYPE_F64] = s64_f64, [DTYPE_F32] = s64_f32, [DTYPE_F16] = s64_f16,
        [DTYPE_BF16] = s64_bf16, [DTYPE_S8] = s64_s8, [DTYPE_S16] = s64_s16, [DTYPE_S32] = s64_s32,
        [DTYPE_U8] = s64_u8, [DTYPE_U16] = s64_u16, [DTYPE_U32] = s64_u32,
        [DTYPE_U64] = same_64_bits, [DTYPE_BOOL] = s64_bool},
    [DTYPE_F32] = {[DTYPE_F64] = f32_f64, [DTYPE_F16] = f32_f16, [DTYPE_BF16] = f32_bf16},
    [DTYPE_F16] = {[DTYPE_F64] = f16_f64, [DTYPE_F32] = f16_f32},
    [DTYPE_BF16] = {[DTYPE_F64] = bf16_f64, [DTYPE_F32] = bf16_f32},
    [DTYPE_S8] = {[DTYPE_S64] = s8_s64},
    [DTYPE_S16] = {[DTYPE_S64] = s16_s64},
    [DTYPE_S32] = {[DTYPE_S64] = s32_s64, [DTYPE_F32] = s32_f32},
    [DTYPE_U8] = {[DTYPE_S64] = u8_s64, [DTYPE_F32] = u8_f32},
    [DTYPE_U16] = {[DTYPE_S64] = u16_s64},
    [DTYPE_U32] = {[DTYPE_S64] = u32_s64},
    [DTYPE_U64] = {[DTYPE_S64] = same_64_bits, [DTYPE_F32] = u64_f32, [DTYPE_F64] = u64_f64},
    [DTYPE_BOOL] = {[DTYPE_S64] = u8_s64, [DTYPE_F32] = u8_f32},
};
// clang-format on

static void apply(SpanLoop loop, const void *source, void *target, int64_t count) {
    loop(&(Span){.operands = {source}, .result = target, .count = count});
}

void convert_span(DType from, const void *source, DType to, void *target, int64_t count) {
    if (from == to) {
        if (count > 0 && source != target) {
            memcpy(target, source, (size_t)count * dtype_size(to));
        }
        return;
    }
    if (loops[from][to]) {
        apply(loops[from][to], source, target, count);
        return;
    }
    bool real = dtype_in(from, TYPES_FLOAT) || (from == DTYPE_U64 && dtype_in(to, TYPES_FLOAT));
    DType wide = real ? DTYPE_F64 : DTYPE_S64;
    union {
        double reals[PIECE];
        int64_t integers[PIECE];
    } piece;
    for (int64_t done = 0; done < count; done += PIECE) {
        int64_t length = min_i64(PIECE, count - done);
        apply(loops[from][wide], (const char *)source + done * dtype_size(from), &piece, length);
        apply(loops[wide][to], &piece, (char *)target + done * dtype_size(to), length);
    }
}

typedef struct {
    DType from;
    DType to;
    const char *source;
    char *target;
} Conversion;

static void convert_range(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Conversion *job = context;
    convert_span(job->from, job->source + begin * dtype_size(job->from), job->to,
                 job->target + begin * dtype_size(job->to), end - begin);
}

void convert_elements(DType from, const void *source, DType to, void *target, int64_t count) {
    parallel_for(count, parallel_grain(1), convert_range, &(Conversion){from, to, source, target});
}
