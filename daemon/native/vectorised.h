// Write a loop once, and have the compiler vectorise it for each instruction set.
#ifndef OPGATE_NATIVE_VECTORISED_H
#define OPGATE_NATIVE_VECTORISED_H

#include "cpu/isa.h"

#include <math.h>
#include <stdint.h>

// What a vectorised loop calls must be inlined, so that it takes on the loop's instruction set.
#define INLINED static inline __attribute__((always_inline))

// Says that no iteration of the next loop depends on another, even if its target is its source.
#define INDEPENDENT _Pragma("omp simd")

// Defines `static void name(const Job *job)`, which runs the body that follows as compiled for
// cpu_isa(): `PER_ISA(scale_row, Row) { ... job->count ... }`.
#define PER_ISA(name, Job)                                                                         \
    INLINED void name##_body(const Job *job);                                                      \
    static void name##_portable(const Job *job) {                                                  \
        name##_body(job);                                                                          \
    }                                                                                              \
    TARGET_AVX2 static void name##_avx2(const Job *job) {                                          \
        name##_body(job);                                                                          \
    }                                                                                              \
    TARGET_AVX512 static void name##_avx512(const Job *job) {                                      \
        name##_body(job);                                                                          \
    }                                                                                              \
    static void name(const Job *job) {                                                             \
        static void (*const forms[])(const Job *) = {name##_portable, name##_avx2, name##_avx512}; \
        forms[cpu_isa()](job);                                                                     \
    }                                                                                              \
    INLINED void name##_body(const Job *job)

// Defines `name` as a ParallelBody that runs, as compiled for cpu_isa(), the body that follows. The
// body sees `const Job *job`, `begin`, `end` and `thread`.
#define PER_ISA_RANGE(name, Job)                                                       \
    typedef struct {                                                                   \
        const Job *job;                                                                \
        int64_t begin, end;                                                            \
        int thread;                                                                    \
    } name##_range;                                                                    \
    INLINED void name##_items(const Job *job, int64_t begin, int64_t end, int thread); \
    PER_ISA(name##_part, name##_range) {                                               \
        name##_items(job->job, job->begin, job->end, job->thread);                     \
    }                                                                                  \
    static void name(void *context, int64_t begin, int64_t end, int thread) {          \
        name##_part(&(name##_range){context, begin, end, thread});                     \
    }                                                                                  \
    INLINED void name##_items(const Job *job, int64_t begin, int64_t end, int thread)

// The same as PER_ISA, for a body that is compiled only once.
#define PORTABLE(name, Job) static void name(const Job *job)

// A running total is kept as this many partial ones, so that the additions do not wait for each
// other. Their order is then the same on every instruction set.
enum { LANES = 32 };

// Runs the statements for each `i` below `count`, with `lane` = i % LANES.
#define FOR_LANES(count, ...)                                \
    do {                                                     \
        int64_t first_ = 0;                                  \
        for (; first_ + LANES <= (count); first_ += LANES) { \
            LANE_STEP(LANES, __VA_ARGS__)                    \
        }                                                    \
        LANE_STEP((count)-first_, __VA_ARGS__)               \
    } while (0)
#define LANE_STEP(width, ...)                        \
    INDEPENDENT                                      \
    for (int64_t lane = 0; lane < (width); lane++) { \
        const int64_t i = first_ + lane;             \
        __VA_ARGS__;                                 \
    }

// Leaves in lanes[0] all the lanes joined by the macro JOIN(a, b).
#define JOIN_LANES(lanes, JOIN)                                               \
    _Pragma("GCC unroll 8") for (int half = LANES / 2; half > 0; half /= 2) { \
        INDEPENDENT                                                           \
        for (int lane = 0; lane < half; lane++) {                             \
            (lanes)[lane] = JOIN((lanes)[lane], (lanes)[lane + half]);        \
        }                                                                     \
    }
#define PLUS(a, b) ((a) + (b))
#define GREATER_OF(a, b) ((a) > (b) ? (a) : (b))
#define LESSER_OF(a, b) ((a) < (b) ? (a) : (b))

// Unlike those two, these give NaN if either float is.
#define MAXIMUM(a, b) (((a) > (b)) | isunordered(a, a) ? (a) : (b))
#define MINIMUM(a, b) (((a) < (b)) | isunordered(a, a) ? (a) : (b))

#endif
