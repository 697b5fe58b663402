#include "native/activation.h"

#include "native/fast_math.h"

// NaN fails both comparisons, and so passes through.
#define CLAMP(value, low, high) ((value) < (low) ? (low) : (value) > (high) ? (high) : (value))

// gelu_tanh(x) = x * sigmoid(x * (LINEAR + CUBIC * x^2)), which does not cancel for x < 0.
#define GELU_LINEAR (M_2_SQRTPI * M_SQRT2)
#define GELU_CUBIC (GELU_LINEAR * 0.044715)

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

INLINED float fast_gelu(float x) {
    float tail = 0.5F * fast_erfc(fabsf(x) * (float)M_SQRT1_2);
    return x * (x < 0 ? tail : 1 - tail);
}

// clang-format off
FLOAT_LOOPS(relu, x < 0 ? (alpha == 0 ? 0 : alpha * x) : x) // 0 * -inf would be NaN
S64_LOOP(relu, x < 0 ? 0 : x)
FLOAT_LOOPS(clip, CLAMP(x, alpha, beta))
FLOAT_LOOPS(linear, alpha * x + beta)
F32_LOOP(sigmoid, fast_sigmoid(x))
F64_LOOP(sigmoid, sigmoid(x))
F32_LOOP(tanh, fast_tanh(x))
F64_LOOP(tanh, tanh(x))
F32_LOOP(elu, x < 0 ? alpha * fast_expm1(x) : x)
F64_LOOP(elu, x < 0 ? alpha * expm1(x) : x)
FLOAT_LOOPS(hard_sigmoid, CLAMP(alpha * x + beta, 0, 1))
FLOAT_LOOPS(hard_swish, x * CLAMP(alpha * x + beta, 0, 1))
F32_LOOP(swish, x * fast_sigmoid(alpha * x))
F64_LOOP(swish, x * sigmoid(alpha * x))
F32_LOOP(gelu_erf, fast_gelu(x))
F64_LOOP(gelu_erf, 0.5 * x * erfc(-x * M_SQRT1_2))
F32_LOOP(gelu_tanh, x * fast_sigmoid(x * ((float)GELU_LINEAR + (float)GELU_CUBIC * x * x)))
F64_LOOP(gelu_tanh, x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x)))

static const Formula formulas[] = {
    [ACTIVATION_RELU] = {relu_f32, relu_f64, .s64 = relu_s64},
    [ACTIVATION_CLIP] = {clip_f32, .f64 = clip_f64},
    [ACTIVATION_LINEAR] = {linear_f32, .f64 = linear_f64},
    [ACTIVATION_SIGMOID] = {sigmoid_f32, sigmoid_f64, .is_slow = true},
    [ACTIVATION_TANH] = {tanh_f32, tanh_f64, .is_slow = true},
    [ACTIVATION_ELU] = {elu_f32, elu_f64, .is_slow = true},
    [ACTIVATION_HARD_SIGMOID] = {hard_sigmoid_f32, .f64 = hard_sigmoid_f64},
    [ACTIVATION_HARD_SWISH] = {hard_swish_f32, .f64 = hard_swish_f64},
    [ACTIVATION_SWISH] = {swish_f32, swish_f64, .is_slow = true},
    [ACTIVATION_GELU_ERF] = {gelu_erf_f32, gelu_erf_f64, .is_slow = true},
    [ACTIVATION_GELU_TANH] = {gelu_tanh_f32, gelu_tanh_f64, .is_slow = true},
};
// clang-format on

const Formula *activation_formula(ActivationKind kind) {
    return &formulas[kind];
}

void activation_apply(const Activation *activation, const float *source, float *target,
                      int64_t count) {
    formulas[activation->kind].f32(
        &(Span){{source}, target, count, activation->alpha, activation->beta});
}
