// Rounding to 8-bit codes in vectorised loops. Ties go to even, and NaN to the lower bound.
#ifndef OPGATE_NATIVE_ROUNDING_H
#define OPGATE_NATIVE_ROUNDING_H

#include "native/vectorised.h"

#include <string.h>

// Adding this leaves no bits for a fraction, and the integer in the lowest ones.
#define ROUNDING_SHIFT 0x1.8p23F

INLINED float clamp_real(float value, float low, float high) {
    value = GREATER_OF(value, low);
    return LESSER_OF(value, high);
}

// For magnitudes below 2^22.
INLINED float round_small(float value) {
    return (value + ROUNDING_SHIFT) - ROUNDING_SHIFT;
}

// The byte of rint(value clamped) + zero, for either sign of code.
INLINED uint8_t round_to_byte(float value, float low, float high, int32_t zero) {
    float shifted = clamp_real(value, low, high) + ROUNDING_SHIFT;
    uint32_t bits = 0;
    memcpy(&bits, &shifted, sizeof bits);
    return (uint8_t)(bits + (uint32_t)zero);
}

#endif
