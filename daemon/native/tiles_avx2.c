// Tiles of 6 x 16: twelve of the sixteen registers hold sums.
#include "cpu/isa.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TILE_KERNELS tiles_avx2
#define TILE_TARGET TARGET_AVX2
#define LANES 8
#define PANEL_VECTORS 2
#define VECTOR_MAX _mm256_max_ps
#define VECTOR_MIN _mm256_min_ps
#define FIRST_LANES(count) \
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define LOAD_PART(source, count) _mm256_maskload_ps(source, FIRST_LANES(count))
#define STORE_PART(target, count, value) _mm256_maskstore_ps(target, FIRST_LANES(count), value)
#include "native/tiles_template.h"
#endif
