// native/simd.h for AVX-512. Only for x86-64.
#ifndef OPGATE_NATIVE_SIMD_AVX512_H
#define OPGATE_NATIVE_SIMD_AVX512_H

#include "cpu/isa.h"

#include <immintrin.h>

#define SIMD_TARGET TARGET_AVX512
#define LANES 16
#define VECTOR_MAX _mm512_max_ps
#define VECTOR_MIN _mm512_min_ps
#define FIRST_LANES(count) ((__mmask16)((1U << (count)) - 1))
#define LOAD_PART(source, count) _mm512_maskz_loadu_ps(FIRST_LANES(count), source)
#define STORE_PART(target, count, value) _mm512_mask_storeu_ps(target, FIRST_LANES(count), value)
#define MAX_OF_LANES _mm512_reduce_max_ps
#define SUM_OF_LANES _mm512_reduce_add_ps
#define BYTE_PRODUCTS(codes, weights)                                                         \
    ((IntVector)_mm512_madd_epi16(_mm512_maddubs_epi16((__m512i)(codes), (__m512i)(weights)), \
                                  _mm512_set1_epi16(1)))

#endif
