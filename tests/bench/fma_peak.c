// Prints one core's f32 multiply-add rate, in FLOP/s, on the widest vectors that it has.
#include "base/clock.h"
#include "cpu/isa.h"

#include <stdio.h>

// Enough independent sums to fill two pipelines, and few enough to stay in 16 registers.
enum { SUMS = 12, STEPS = 2000000, TRIALS = 40 };

static volatile float opaque = 0.999F;

#define DEFINE_BURST(name, target, lanes)                             \
    target static double name(void) {                                 \
        typedef float Vector __attribute__((vector_size((lanes)*4))); \
        Vector factor = opaque + (Vector){0};                         \
        Vector sums[SUMS];                                            \
        for (int i = 0; i < SUMS; i++) {                              \
            sums[i] = opaque + (Vector){0};                           \
        }                                                             \
        for (int step = 0; step < STEPS; step++) {                    \
            _Pragma("GCC unroll 12") for (int i = 0; i < SUMS; i++) { \
                sums[i] = sums[i] * factor + factor;                  \
            }                                                         \
        }                                                             \
        for (int i = 1; i < SUMS; i++) {                              \
            sums[0] += sums[i];                                       \
        }                                                             \
        volatile Vector kept = sums[0];                               \
        (void)kept;                                                   \
        return 2.0 * (lanes)*SUMS * STEPS;                            \
    }

DEFINE_BURST(burst_portable, , 4)
DEFINE_BURST(burst_avx2, TARGET_AVX2, 8)
DEFINE_BURST(burst_avx512, TARGET_AVX512, 16)

int main(void) {
    double (*const bursts[ISA_COUNT])(void) = {burst_portable, burst_avx2, burst_avx512};
    double best = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        int64_t start = clock_monotonic_ns();
        double flops = bursts[cpu_isa()]();
        double rate = flops * 1e9 / (double)(clock_monotonic_ns() - start);
        best = rate > best ? rate : best;
    }
    printf("%.0f\n", best);
    return 0;
}
