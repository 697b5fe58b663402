#include "cpu/isa.h"

#include "base/log.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

static const char *const isa_names[ISA_COUNT] = {"portable", "avx2", "avx512"};
static Isa chosen;

static Isa best_of_this_cpu(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        return ISA_AVX512;
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return ISA_AVX2;
    }
#endif
    return ISA_PORTABLE;
}

static void choose(void) {
    chosen = best_of_this_cpu();
    const char *cap = getenv("OPGATE_NATIVE_ISA");
    if (!cap || !*cap) {
        return;
    }
    for (Isa isa = ISA_PORTABLE; isa < ISA_COUNT; isa++) {
        if (strcasecmp(cap, isa_names[isa]) == 0) {
            chosen = isa < chosen ? isa : chosen;
            return;
        }
    }
    LOG_WARNING("OPGATE_NATIVE_ISA is \"%s\", not portable, avx2 or avx512; using %s", cap,
                isa_names[chosen]);
}

Isa cpu_isa(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
    return chosen;
}

const char *isa_name(Isa isa) {
    return isa_names[isa];
}
