// Explicit vectors, for the *_template.h kernels, which are compiled once for each instruction set.
// A source file includes simd_avx2.h or simd_avx512.h first, or neither for the portable forms.
//
//     SIMD_TARGET                 the functions' target attribute
//     LANES                       floats in a vector
//     VECTOR_MAX, VECTOR_MIN      give their second operand if either is NaN
//     LOAD_PART, STORE_PART       touch only the first lanes, fewer than LANES; the rest load as 0
//     MAX_OF_LANES, SUM_OF_LANES
//     BYTE_PRODUCTS               in each lane, four codes up to 127 times four s8 weights, summed
#ifndef OPGATE_NATIVE_SIMD_H
#define OPGATE_NATIVE_SIMD_H

#include <stdint.h>

#ifndef LANES
#define LANES 4
#endif
#ifndef SIMD_TARGET
#define SIMD_TARGET
#endif

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef Vector UnalignedVector __attribute__((aligned(sizeof(float)), may_alias));
typedef int32_t IntVector __attribute__((vector_size(sizeof(Vector))));
typedef uint32_t BitVector __attribute__((vector_size(sizeof(Vector))));

#define ALWAYS_INLINED SIMD_TARGET static inline __attribute__((always_inline))

// Tile sizes reach such functions as constants, so the loops unroll and the sums are registers.
// Where speed is not the point, that would only take minutes to compile.
#if defined(TILE_NOT_UNROLLED) || defined(__SANITIZE_ADDRESS__)
#define TILE_INLINE SIMD_TARGET static
#define UNROLLED
#else
#define TILE_INLINE ALWAYS_INLINED
#define UNROLLED _Pragma("GCC unroll 8")
#endif

#define WHOLLY_UNROLLED _Pragma("GCC unroll 16") // over lanes

#define SPLAT(value) ((value) - (Vector){0})
#define SELECT(mask, a, b) ((Vector)(((mask) & (IntVector)(a)) | (~(mask) & (IntVector)(b))))

// The lanes of `a` and `b` in turn, from lane `first` on.
#define PAIRS_2(first) (first), (first) + LANES, (first) + 1, (first) + 1 + LANES
#define PAIRS_4(first) PAIRS_2(first), PAIRS_2((first) + 2)
#if LANES == 4
#define PAIRS PAIRS_2
#elif LANES == 8
#define PAIRS PAIRS_4
#else
#define PAIRS(first) PAIRS_4(first), PAIRS_4((first) + 4)
#endif
#if defined(__clang__)
#define INTERLEAVE(a, b, first) __builtin_shufflevector(a, b, PAIRS(first))
#else
#define INTERLEAVE(a, b, first) __builtin_shuffle(a, b, (IntVector){PAIRS(first)})
#endif

#ifndef VECTOR_MAX
#define VECTOR_MAX(a, b) SELECT((a) > (b), a, b)
#define VECTOR_MIN(a, b) SELECT((a) < (b), a, b)
#define LOAD_PART load_part
#define STORE_PART(target, count, value) store_part(target, count, &(value))
#define MAX_OF_LANES max_of_lanes
#define SUM_OF_LANES sum_of_lanes
#define BYTE_PRODUCTS byte_products

ALWAYS_INLINED Vector load_part(const float *source, int count) {
    Vector value = {0};
    for (int lane = 0; lane < count; lane++) {
        value[lane] = source[lane];
    }
    return value;
}

SIMD_TARGET __attribute__((unused)) static void store_part(float *target, int count,
                                                           const Vector *value) {
    for (int lane = 0; lane < count; lane++) {
        target[lane] = (*value)[lane];
    }
}

ALWAYS_INLINED float max_of_lanes(Vector value) {
    float most = value[0];
    for (int lane = 1; lane < LANES; lane++) {
        most = value[lane] > most ? value[lane] : most;
    }
    return most;
}

ALWAYS_INLINED float sum_of_lanes(Vector value) {
    float sum = value[0];
    for (int lane = 1; lane < LANES; lane++) {
        sum += value[lane];
    }
    return sum;
}

ALWAYS_INLINED IntVector byte_products(BitVector codes, BitVector weights) {
    typedef int16_t Halves __attribute__((vector_size(sizeof(Vector))));
    typedef uint16_t HalfBits __attribute__((vector_size(sizeof(Vector))));
    Halves pairs = ((Halves)codes & 0xFF) * ((Halves)((HalfBits)weights << 8) >> 8) +
                   ((Halves)codes >> 8) * ((Halves)weights >> 8);
    return ((IntVector)((BitVector)pairs << 16) >> 16) + ((IntVector)pairs >> 16);
}
#endif

// These take `count` lanes, from 1 to LANES.
ALWAYS_INLINED Vector load_lanes(const float *source, int count) {
    if (count == LANES) {
        return *(const UnalignedVector *)source;
    }
    return LOAD_PART(source, count);
}

#define STORE_LANES(target, count, value)          \
    do {                                           \
        Vector value_ = (value);                   \
        if ((count) == LANES) {                    \
            *(UnalignedVector *)(target) = value_; \
        } else {                                   \
            STORE_PART(target, count, value_);     \
        }                                          \
    } while (0)

// Element (i, j) changes places with (j, i). Each pass interleaves the two halves of the rows.
ALWAYS_INLINED void transpose_square(Vector rows[LANES]) {
    WHOLLY_UNROLLED for (int pass = 1; pass < LANES; pass *= 2) {
        Vector mixed[LANES];
        WHOLLY_UNROLLED for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = INTERLEAVE(rows[i], rows[i + LANES / 2], 0);
            mixed[2 * i + 1] = INTERLEAVE(rows[i], rows[i + LANES / 2], LANES / 2);
        }
        WHOLLY_UNROLLED for (int i = 0; i < LANES; i++) {
            rows[i] = mixed[i];
        }
    }
}

#endif
