#include "native/unary.h"

#include "native/fast_math.h"

// The same expression for both float types.
#define SIMPLE(name, expression)  \
    FLOAT_LOOPS(name, expression) \
    const Formula formula_##name = {name##_f32, .f64 = name##_f64};

#define VECTORISED(name, slow, single, twice) \
    F32_LOOP(name, single)                    \
    F64_LOOP(name, twice)                     \
    const Formula formula_##name = {name##_f32, name##_f64, .is_slow = (slow)};

// Left to the C library, in f64 whatever the type.
#define SCALAR(name, expression) \
    F64_LOOP(name, expression)   \
    const Formula formula_##name = {.f64 = name##_f64, .is_slow = true};

#define PREDICATE(name, expression)                              \
    SPAN_LOOP(PER_ISA, name##_f32, float, uint8_t, expression)   \
    SPAN_LOOP(PORTABLE, name##_f64, double, uint8_t, expression) \
    const Formula formula_##name = {name##_f32, name##_f64, .gives_bool = true};

static double softplus(double x) {
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

// tanh(log(1 + e)) = n / (n + 2), where n = e * (e + 2).
INLINED float fast_mish(float x) {
    float e = fast_exp(x > 20 ? 20 : x);
    float n = e * (e + 2);
    return x * (n / (n + 2));
}

// clang-format off
F32_LOOP(abs, fabsf(x))
F64_LOOP(abs, fabs(x))
S64_LOOP(abs, x < 0 ? -(uint64_t)x : (uint64_t)x)
U64_LOOP(abs, x)
const Formula formula_abs = {abs_f32, abs_f64, abs_s64, .u64 = abs_u64};

FLOAT_LOOPS(neg, -x)
S64_LOOP(neg, -(uint64_t)x)
const Formula formula_neg = {neg_f32, neg_f64, .s64 = neg_s64};

FLOAT_LOOPS(sign, x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x)
const Formula formula_sign = {sign_f32, .f64 = sign_f64};

S64_LOOP(not, !x)
const Formula formula_not = {.s64 = not_s64};

S64_LOOP(bitwise_not, ~x)
const Formula formula_bitwise_not = {.s64 = bitwise_not_s64};

SIMPLE(reciprocal, 1 / x)
SIMPLE(square, x * x)
SIMPLE(cube, x * x * x)
SIMPLE(thresholded_relu, x <= alpha ? 0 : x)
SIMPLE(shrink, x < -alpha ? x + beta : x <= alpha ? 0 : x - beta)

VECTORISED(ceil, false, ceilf(x), ceil(x))
VECTORISED(floor, false, floorf(x), floor(x))
VECTORISED(round, false, nearbyintf(x), nearbyint(x))
VECTORISED(sqrt, false, sqrtf(x), sqrt(x))
VECTORISED(half_power, false, x == -INFINITY ? INFINITY : sqrtf(x) + 0.0F,
           x == -INFINITY ? INFINITY : sqrt(x) + 0.0)
VECTORISED(softsign, false, x / (1 + fabsf(x)), x / (1 + fabs(x)))
VECTORISED(exp, true, fast_exp(x), exp(x))
VECTORISED(log, true, fast_log(x), log(x))
VECTORISED(softplus, true, (x > 0 ? x : 0) + fast_log1p(fast_exp(-fabsf(x))), softplus(x))
VECTORISED(erf, true, fast_erf(x), erf(x))
VECTORISED(mish, true, fast_mish(x), x * tanh(softplus(x)))
VECTORISED(selu, true, beta * (x < 0 ? alpha * fast_expm1(x) : x),
           beta * (x < 0 ? alpha * expm1(x) : x))

SCALAR(celu, x > 0 ? x : alpha * expm1(x / alpha))
SCALAR(expm1, expm1(x))
SCALAR(log1p, log1p(x))
SCALAR(sin, sin(x))
SCALAR(cos, cos(x))
SCALAR(tan, tan(x))
SCALAR(asin, asin(x))
SCALAR(acos, acos(x))
SCALAR(atan, atan(x))
SCALAR(sinh, sinh(x))
SCALAR(cosh, cosh(x))
SCALAR(asinh, asinh(x))
SCALAR(acosh, acosh(x))
SCALAR(atanh, atanh(x))

PREDICATE(is_nan, isunordered(x, x))
PREDICATE(is_inf, ((x == INFINITY) & (alpha != 0)) | ((x == -INFINITY) & (beta != 0)))
// clang-format on
