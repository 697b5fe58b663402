// Tiles of 6 x 16: twelve of the sixteen registers hold sums.
#include "cpu/isa.h"

#if defined(__x86_64__)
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

#define TILE_KERNELS tiles_avx2
#define TILE_TARGET TARGET_AVX2
#define LANES 8
#define PANEL_VECTORS 2
#define VECTOR_MAX _mm256_max_ps
#define VECTOR_MIN _mm256_min_ps
#define FIRST_LANES(count) \
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define LOAD_PART(source, count) _mm256_maskload_ps(source, FIRST_LANES(count))
#define STORE_PART store_in_pieces
#include "native/tiles_template.h"
#endif
