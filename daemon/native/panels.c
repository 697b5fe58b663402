// The portable product, and the choice between all three.
#include "cpu/isa.h"

#define PANELS_MULTIPLY panels_multiply_portable
#include "native/panels_template.h"

void panels_multiply(const PanelProduct *product) {
    static void (*const by_isa[ISA_COUNT])(const PanelProduct *) = {
        panels_multiply_portable,
#if defined(__x86_64__)
        panels_multiply_avx2,
        panels_multiply_avx512,
#endif
    };
    by_isa[cpu_isa()](product);
}
