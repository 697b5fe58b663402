// The portable kernels, and the choice between all three.
#include "cpu/isa.h"

#define ATTENTION_KERNELS attention_portable
#include "native/attention_template.h"

const AttentionKernels *attention_kernels(void) {
    static const AttentionKernels *const by_isa[ISA_COUNT] = {
        &attention_portable,
#if defined(__x86_64__)
        &attention_avx2,
        &attention_avx512,
#endif
    };
    return by_isa[cpu_isa()];
}
