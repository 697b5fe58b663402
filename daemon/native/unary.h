// The formulas of one operand that are not in native/activation.h.
#ifndef OPGATE_NATIVE_UNARY_H
#define OPGATE_NATIVE_UNARY_H

#include "native/formula.h"

// For all numbers. Integers wrap.
extern const Formula formula_abs, formula_neg, formula_sign;

// For bool, and for integers.
extern const Formula formula_not, formula_bitwise_not;

// For floats. Rounding takes ties to even. `formula_half_power` is pow(x, 0.5), which differs from
// the square root at -0 and -inf.
extern const Formula formula_ceil, formula_floor, formula_round, formula_reciprocal, formula_sqrt,
    formula_half_power, formula_square, formula_cube, formula_exp, formula_expm1, formula_log,
    formula_log1p, formula_erf, formula_sin, formula_cos, formula_tan, formula_asin, formula_acos,
    formula_atan, formula_sinh, formula_cosh, formula_asinh, formula_acosh, formula_atanh,
    formula_softplus, formula_softsign, formula_mish, formula_is_nan;

// For floats, with parameters.
extern const Formula formula_thresholded_relu; // x > alpha ? x : 0
extern const Formula formula_selu;             // beta * elu(x, alpha)
extern const Formula formula_celu;             // x > 0 ? x : alpha * (exp(x / alpha) - 1)
extern const Formula formula_shrink;           // 0 within alpha of 0, else moved inwards by beta
extern const Formula formula_is_inf;           // +inf if alpha is not 0, -inf if beta is not

#endif
