#include "native/binary.h"

#include <stddef.h>

#define Y OPERAND(1)
#define Z OPERAND(2)

// Unsigned arithmetic gives the same bits as signed, and may wrap.
#define ARITHMETIC(name, sign)                   \
    FLOAT_LOOPS(name, x sign Y)                  \
    S64_LOOP(name, (uint64_t)x sign(uint64_t) Y) \
    const Formula formula_##name = {name##_f32, name##_f64, .s64 = name##_s64};

#define ALL_TYPES(name, real, signed_integer, unsigned_integer) \
    FLOAT_LOOPS(name, real)                                     \
    S64_LOOP(name, signed_integer)                              \
    U64_LOOP(name, unsigned_integer)                            \
    const Formula formula_##name = {name##_f32, name##_f64, name##_s64, .u64 = name##_u64};

// Every float type is done in f64.
#define SCALAR(name, real, signed_integer, unsigned_integer) \
    F64_LOOP(name, real)                                     \
    S64_LOOP(name, signed_integer)                           \
    U64_LOOP(name, unsigned_integer)                         \
    const Formula formula_##name = {NULL, name##_f64, name##_s64, name##_u64, .is_slow = true};

#define COMPARISON(name, sign)                                                      \
    SPAN_LOOP(PER_ISA, name##_f32, float, uint8_t, x sign Y)                        \
    SPAN_LOOP(PORTABLE, name##_f64, double, uint8_t, x sign Y)                      \
    SPAN_LOOP(PORTABLE, name##_s64, int64_t, uint8_t, x sign Y)                     \
    SPAN_LOOP(PORTABLE, name##_u64, uint64_t, uint8_t, x sign Y)                    \
    const Formula formula_##name = {name##_f32, name##_f64, name##_s64, name##_u64, \
                                    .gives_bool = true};

#define BITWISE(name, expression) \
    S64_LOOP(name, expression)    \
    const Formula formula_##name = {.s64 = name##_s64};

static double floored_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0) {
        return copysign(0, b);
    }
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

// INT64_MIN % -1 would trap.
static int64_t integer_remainder(int64_t a, int64_t b, bool floored) {
    int64_t rest = b == -1 ? 0 : a % b;
    return floored && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static uint64_t unsigned_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base) {
        power *= exponent & 1 ? base : 1;
    }
    return power;
}

// A negative exponent gives a fraction, which truncates to 0 unless the base is 1 or -1.
static uint64_t signed_power(int64_t base, int64_t exponent) {
    bool vanishes = exponent < 0 && base != 1 && base != -1;
    return vanishes ? 0 : unsigned_power((uint64_t)base, (uint64_t)exponent);
}

// Both sides are read first, so that the choice is a blend and not a branch.
#define SELECTION(FORM, name, Type)                                       \
    FORM(name, Span) {                                                    \
        typedef Type Operand;                                             \
        const Span span = *job;                                           \
        const uint8_t *conditions = span.operands[0];                     \
        INDEPENDENT                                                       \
        for (int64_t i = 0; i < span.count; i++) {                        \
            const Operand chosen = Y;                                     \
            const Operand other = Z;                                      \
            ((Operand *)span.result)[i] = conditions[i] ? chosen : other; \
        }                                                                 \
    }

INLINED float prelu(float x, float slope) {
    return x * (x < 0 ? slope : 1);
}

// clang-format off
ARITHMETIC(add, +)
ARITHMETIC(sub, -)
ARITHMETIC(mul, *)
ALL_TYPES(div, x / Y, Y == -1 ? -(uint64_t)x : (uint64_t)(x / Y), x / Y)
ALL_TYPES(min, MINIMUM(x, Y), LESSER_OF(x, Y), LESSER_OF(x, Y))
ALL_TYPES(max, MAXIMUM(x, Y), GREATER_OF(x, Y), GREATER_OF(x, Y))
ALL_TYPES(clamp, MINIMUM(Z, MAXIMUM(x, Y)), LESSER_OF(Z, GREATER_OF(x, Y)),
          LESSER_OF(Z, GREATER_OF(x, Y)))
SCALAR(mod, floored_remainder(x, Y), integer_remainder(x, Y, true), x % Y)
SCALAR(fmod, fmod(x, Y), integer_remainder(x, Y, false), x % Y)
SCALAR(pow, pow(x, Y), signed_power(x, Y), unsigned_power(x, Y))

COMPARISON(equal, ==)
COMPARISON(less, <)
COMPARISON(less_or_equal, <=)
COMPARISON(greater, >)
COMPARISON(greater_or_equal, >=)

BITWISE(and, x & Y)
BITWISE(or, x | Y)
BITWISE(xor, x ^ Y)
BITWISE(shift_left, (uint64_t)Y < 64 ? (uint64_t)x << Y : 0)

S64_LOOP(shift_right, x >> ((uint64_t)Y < 64 ? Y : 63))
U64_LOOP(shift_right, Y < 64 ? x >> Y : 0)
const Formula formula_shift_right = {.s64 = shift_right_s64, .u64 = shift_right_u64};

F32_LOOP(prelu, prelu(x, Y))
F64_LOOP(prelu, x < 0 ? x * Y : x)
S64_LOOP(prelu, (uint64_t)x * (uint64_t)(x < 0 ? Y : 1))
U64_LOOP(prelu, x)
const Formula formula_prelu = {prelu_f32, prelu_f64, prelu_s64, .u64 = prelu_u64};

SELECTION(PER_ISA, where_f32, float)
SELECTION(PORTABLE, where_f64, double)
SELECTION(PORTABLE, where_s64, int64_t)
const Formula formula_where = {where_f32, where_f64, where_s64, .is_selection = true};

FLOAT_LOOPS(standardise, (x - Y) * Z + OPERAND(3))
const Formula formula_standardise = {standardise_f32, .f64 = standardise_f64};
// clang-format on
