// Preloaded into the daemon: tells it that an AVX-512 CPU has bf16 instructions. oneDNN knows
// better and emulates them, so bf16 kernels can be tested, slowly, where they would never be used.
#include <dlfcn.h>

#include <dnnl.h>

dnnl_cpu_isa_t dnnl_get_effective_cpu_isa(void) {
    __typeof__(dnnl_get_effective_cpu_isa) *real = dlsym(RTLD_NEXT, __func__);
    dnnl_cpu_isa_t isa = real();
    return isa == dnnl_cpu_isa_avx512_core || isa == dnnl_cpu_isa_avx512_core_vnni
               ? dnnl_cpu_isa_avx512_core_bf16
               : isa;
}
