// Tiles of 6 x 16: twelve of the sixteen registers hold sums.
#include "native/tiles.h"

#if defined(__x86_64__)
#include "native/simd_avx2.h"

#define TILE_KERNELS tiles_avx2
#define PANEL_VECTORS 2
#include "native/tiles_template.h"
#endif
