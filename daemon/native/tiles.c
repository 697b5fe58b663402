// The portable kernels, and the choice between all three.
#include "cpu/isa.h"

#define TILE_KERNELS tiles_portable
#define PANEL_VECTORS 2
#include "native/tiles_template.h"

static const TileKernels *replacement;

const TileKernels *tile_kernels(void) {
#if defined(__x86_64__)
    static const TileKernels *const by_isa[ISA_COUNT] = {&tiles_portable, &tiles_avx2,
                                                         &tiles_avx512};
#else
    static const TileKernels *const by_isa[ISA_COUNT] = {&tiles_portable};
#endif
    return replacement ? replacement : by_isa[cpu_isa()];
}

void tile_kernels_replace(const TileKernels *kernels) {
    replacement = kernels;
}
