// The formulas of two or more operands. Integer arithmetic is exact and wraps.
#ifndef OPGATE_NATIVE_BINARY_H
#define OPGATE_NATIVE_BINARY_H

#include "native/formula.h"

// For all numbers. Min and max give NaN if either operand is.
extern const Formula formula_add, formula_sub, formula_mul, formula_pow, formula_min, formula_max,
    formula_prelu;

// No integer divisor may be 0. Integer division truncates. The remainder of `formula_mod` has the
// divisor's sign, and that of `formula_fmod` the dividend's.
extern const Formula formula_div, formula_mod, formula_fmod;

extern const Formula formula_equal, formula_less, formula_less_or_equal, formula_greater,
    formula_greater_or_equal;

// For integers and bool. A shift by a negative amount, or by too much, moves every bit out.
extern const Formula formula_and, formula_or, formula_xor, formula_shift_left, formula_shift_right;

extern const Formula formula_where;       // a ? b : c
extern const Formula formula_clamp;       // min(max(a, b), c)
extern const Formula formula_standardise; // (a - b) * c + d, for floats

#endif
