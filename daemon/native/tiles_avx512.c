// Tiles of 6 x 64: twenty-four of the thirty-two registers hold sums.
#include "native/tiles.h"

#if defined(__x86_64__)
#include "native/simd_avx512.h"

#define TILE_KERNELS tiles_avx512
#define PANEL_VECTORS 4
#include "native/tiles_template.h"
#endif
