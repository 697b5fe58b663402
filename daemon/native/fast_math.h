// exp, log, tanh and erf in f32, without branches or calls, so that loops over them vectorise. Each
// is within a few ulp, and right for NaN and the infinities.
//
// glibc's libmvec is not used: it has erf and tanh only from 2.35, and its exp leaves the vector
// path for large negative inputs, which is what every masked softmax feeds it.
#ifndef OPGATE_NATIVE_FAST_MATH_H
#define OPGATE_NATIVE_FAST_MATH_H

#include "base/status.h"
#include "native/vectorised.h"
#include "tensor/half.h"

#include <stdbool.h>

// The highest power's coefficient comes first. Those in decimals are fits for least relative error.
INLINED float polynomial(const float *coefficients, size_t count, float x) {
    float sum = coefficients[0];
#pragma GCC unroll 16
    for (size_t i = 1; i < count; i++) {
        sum = sum * x + coefficients[i];
    }
    return sum;
}

INLINED float power_of_two(int32_t exponent) {
    return f32_from_bits(((uint32_t)exponent + 127) << 23);
}

// Splits exp(x) into 2^exponent * (1 + result), for |x| up to about 100.
INLINED float split_exp(float x, int32_t *exponent) {
    static const float series[] = {0.000198581387F, 0.00139345031F, 0.00833336171F,
                                   0.0416664556F,   0.166666672F,   0.5F};
    // Adding this leaves the nearest integer in the low bits.
    const float rounder = 0x1.8p23F;
    float shifted = x * (float)M_LOG2E + rounder;
    float whole = shifted - rounder;
    *exponent = (int32_t)(f32_bits(shifted) - f32_bits(rounder));
    // ln 2 in two parts, the first so short that its product is exact.
    float rest = x - whole * 0x1.62e4p-1F - whole * (float)(M_LN2 - 0x1.62e4p-1);
    return rest + rest * rest * polynomial(series, COUNT_OF(series), rest);
}

INLINED float fast_exp(float x) {
    float bounded = x < -104 ? -104 : x;
    bounded = bounded > 89 ? 89 : bounded;
    int32_t exponent = 0;
    float fraction = 1 + split_exp(bounded, &exponent);
    // An exact zero, as underflowing to one is slow on some CPUs.
    fraction = x < -104 ? 0 : fraction;
    // Two factors reach both the subnormals and infinity.
    int32_t half = exponent >> 1;
    return fraction * power_of_two(half) * power_of_two(exponent - half);
}

// exp(x) - 1, for x <= 0.
INLINED float fast_expm1(float x) {
    int32_t exponent = 0;
    float fraction = split_exp(x < -20 ? -20 : x, &exponent);
    float scale = power_of_two(exponent);
    return scale * fraction + (scale - 1);
}

// log(1 + x), for x from -0.5 to 1, by the series of 2 atanh(x / (2 + x)).
INLINED float fast_log1p(float x) {
    static const float series[] = {2.0F / 15, 2.0F / 13, 2.0F / 11, 2.0F / 9,
                                   2.0F / 7,  2.0F / 5,  2.0F / 3,  2};
    float ratio = x / (2 + x);
    return ratio * polynomial(series, COUNT_OF(series), ratio * ratio);
}

INLINED float fast_log(float x) {
    bool subnormal = x < 0x1p-126F;
    uint32_t bits = f32_bits(x * (subnormal ? 0x1p24F : 1));
    // x = 2^exponent * fraction, with the fraction between the roots of 1/2 and 2.
    int32_t exponent = (int32_t)(bits - f32_bits((float)M_SQRT1_2)) >> 23;
    float fraction = f32_from_bits(bits - ((uint32_t)exponent << 23));
    float result =
        ((float)exponent - (subnormal ? 24.0F : 0)) * (float)M_LN2 + fast_log1p(fraction - 1);
    result = x < INFINITY ? result : x;
    result = x < 0 ? NAN : result;
    return x == 0 ? -INFINITY : result;
}

INLINED float fast_sigmoid(float x) {
    return 1 / (1 + fast_exp(-x));
}

INLINED float fast_tanh(float x) {
    float decay = fast_expm1(-2 * fabsf(x));
    return copysignf(decay / (decay + 2), x);
}

// 1 - erf(x), for x >= 0. The error grows with x squared, as the result falls.
INLINED float fast_erfc(float x) {
    static const float series[] = {-0.0591201521F, 0.0483461246F, 0.095327206F,
                                   -0.103003778F,  -0.17186752F,  0.145741045F,
                                   0.558939219F,   0.687160969F,  0.510791361F};
    float t = 2 / (2 + x);
    return fast_exp(-x * x) * t * polynomial(series, COUNT_OF(series), t - 0.5F);
}

INLINED float fast_erf(float x) {
    static const float series[] = {-0.00067493855F, 0.00511432998F, -0.0268346183F,
                                   0.112833768F,    -0.3761262F,    1.12837911F};
    float near_zero = x * polynomial(series, COUNT_OF(series), x * x);
    float far = copysignf(1 - fast_erfc(fabsf(x)), x);
    return fabsf(x) < 0.75F ? near_zero : far;
}

#endif
