#include "native/interleave.h"

#include "native/vectorised.h"

// With a constant number of planes, the compiler turns this into vector shuffles.
#define DEFINE_LOOP(name, Element)                                                 \
    INLINED void name(const Interleaving *job, int planes) {                       \
        typedef __typeof__(Element) __attribute__((aligned(1), may_alias)) Bits;   \
        const Bits *restrict source = (const Bits *)job->source;                   \
        Bits *restrict target = (Bits *)job->target;                               \
        const int64_t stride = job->plane_bytes / (int64_t)sizeof(Bits);           \
        const int64_t pixels = job->pixels;                                        \
        for (int64_t pixel = 0; pixel < pixels; pixel++) {                         \
            _Pragma("GCC unroll 4") for (int plane = 0; plane < planes; plane++) { \
                target[pixel * planes + plane] = source[plane * stride + pixel];   \
            }                                                                      \
        }                                                                          \
    }
DEFINE_LOOP(interleave_8, uint8_t)
DEFINE_LOOP(interleave_16, uint16_t)
DEFINE_LOOP(interleave_32, uint32_t)

PER_ISA(interleave_any, Interleaving) {
#pragma GCC unroll 3
    for (int planes = 2; planes <= 4; planes++) {
        if (planes != job->planes) {
            continue;
        }
        if (job->element_size == 1) {
            interleave_8(job, planes);
        } else if (job->element_size == 2) {
            interleave_16(job, planes);
        } else {
            interleave_32(job, planes);
        }
    }
}

void interleave(const Interleaving *job) {
    interleave_any(job);
}
