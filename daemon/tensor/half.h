// The two 16-bit float formats, one value at a time. Narrowing rounds to nearest, ties to even.
#ifndef OPGATE_TENSOR_HALF_H
#define OPGATE_TENSOR_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float bf16_to_f32(uint16_t half) {
    return f32_from_bits((uint32_t)half << 16);
}

static inline uint16_t f32_to_bf16(float value) {
    uint32_t bits = f32_bits(value);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float f16_to_f32(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t shifted = (uint32_t)(half & 0x7FFF) << 13;
    if ((half & 0x7C00) == 0x7C00) {
        return f32_from_bits(sign | 0x7F800000 | shifted);
    }
    // Scaling corrects the exponent's bias, for subnormals too.
    return f32_from_bits(sign | f32_bits(f32_from_bits(shifted) * 0x1p112F));
}

static inline uint16_t f32_to_f16(float value) {
    uint32_t sign = f32_bits(value) >> 16 & 0x8000;
    float size = fabsf(value);
    if (!(size < 65520.0F)) {
        return (uint16_t)(sign | (isnan(value) ? 0x7E00 : 0x7C00));
    }
    if (size < 0x1p-14F) {
        return (uint16_t)(sign | (uint32_t)nearbyintf(size * 0x1p24F));
    }
    uint32_t bits = f32_bits(size) - ((uint32_t)112 << 23);
    return (uint16_t)(sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13);
}

#endif
