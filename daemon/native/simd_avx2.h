// native/simd.h for AVX2. Only for x86-64.
#ifndef OPGATE_NATIVE_SIMD_AVX2_H
#define OPGATE_NATIVE_SIMD_AVX2_H

#include "cpu/isa.h"

#include <immintrin.h>

// A masked store takes dozens of cycles on AMD's cores.
TARGET_AVX2 static inline void store_in_pieces(float *target, int count, __m256 value) {
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(target, rest);
        rest = _mm256_extractf128_ps(value, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(target + (count & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1) {
        _mm_store_ss(target + count - 1, rest);
    }
}

TARGET_AVX2 static inline float max_of_eight(__m256 value) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps(value, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

TARGET_AVX2 static inline float sum_of_eight(__m256 value) {
    __m128 four = _mm256_castps256_ps128(value) + _mm256_extractf128_ps(value, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

#define SIMD_TARGET TARGET_AVX2
#define LANES 8
#define VECTOR_MAX _mm256_max_ps
#define VECTOR_MIN _mm256_min_ps
#define FIRST_LANES(count) \
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define LOAD_PART(source, count) _mm256_maskload_ps(source, FIRST_LANES(count))
#define STORE_PART store_in_pieces
#define MAX_OF_LANES max_of_eight
#define SUM_OF_LANES sum_of_eight
#define BYTE_PRODUCTS(codes, weights)                                                         \
    ((IntVector)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)(codes), (__m256i)(weights)), \
                                  _mm256_set1_epi16(1)))

#endif
