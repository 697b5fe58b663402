// Tiles of 6 x 64: twenty-four of the thirty-two registers hold sums.
#include "cpu/isa.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TILE_KERNELS tiles_avx512
#define TILE_TARGET TARGET_AVX512
#define LANES 16
#define PANEL_VECTORS 4
#define VECTOR_MAX _mm512_max_ps
#define VECTOR_MIN _mm512_min_ps
#define FIRST_LANES(count) ((__mmask16)((1U << (count)) - 1))
#define LOAD_PART(source, count) _mm512_maskz_loadu_ps(FIRST_LANES(count), source)
#define STORE_PART(target, count, value) _mm512_mask_storeu_ps(target, FIRST_LANES(count), value)
#include "native/tiles_template.h"
#endif
