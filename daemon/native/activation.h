// The element-wise functions that can follow a convolution or a product inside one kernel.
// Safe from any thread.
#ifndef OPGATE_NATIVE_ACTIVATION_H
#define OPGATE_NATIVE_ACTIVATION_H

#include "native/formula.h"

typedef enum {
    ACTIVATION_RELU,         // x < 0 ? alpha * x : x
    ACTIVATION_CLIP,         // between alpha and beta, alpha <= beta
    ACTIVATION_LINEAR,       // alpha * x + beta
    ACTIVATION_SIGMOID,      // 1 / (1 + exp(-x))
    ACTIVATION_TANH,         // tanh(x)
    ACTIVATION_ELU,          // x < 0 ? alpha * (exp(x) - 1) : x
    ACTIVATION_HARD_SIGMOID, // clip(alpha * x + beta, 0, 1)
    ACTIVATION_HARD_SWISH,   // x * clip(alpha * x + beta, 0, 1)
    ACTIVATION_SWISH,        // x * sigmoid(alpha * x)
    ACTIVATION_GELU_ERF,
    ACTIVATION_GELU_TANH,
} ActivationKind;

typedef struct {
    ActivationKind kind;
    float alpha;
    float beta;
} Activation;

// Vectorised, on the calling thread alone. `target` may be `source`. NaN stays NaN.
void activation_apply(const Activation *activation, const float *source, float *target,
                      int64_t count);

// The same function for every float type. It takes the activation's alpha and beta.
const Formula *activation_formula(ActivationKind kind);

#endif
