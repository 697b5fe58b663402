#include "native/saturation.h"

#include "native/vectorised.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

typedef uint16_t __attribute__((may_alias, aligned(1))) Pair;

enum {
    SATURATES = 1 << 15, // the bit that a bound above INT16_MAX has
    LOWER_PART = 128,    // two such codes times two weights of -128 just fit
    PAIRS_AT_ONCE = EXCESS_OVERHANG,
    PAIRS_IN_RUN = 16 * PAIRS_AT_ONCE,
    // Setting a code aside takes as long as so many of the kernel's products, and so many more for
    // each column. Both are doubled, as the search is wasted if the codes turn out too many.
    ASIDE_COST = 2400,
    ASIDE_COLUMN_COST = 10,
};

int64_t guard_capacity(const Panels *panels, int64_t rows) {
    const int64_t columns = panels->count * panels->width;
    return rows * panels->depth * columns / (ASIDE_COST + ASIDE_COLUMN_COST * columns);
}

// No weight passes 128, nor a pair's sum 128 + excess. So the smaller code meets that sum at most,
// and what the larger one has beyond it meets one weight.
INLINED uint16_t pair_bound(uint16_t pair, uint16_t excess) {
    const uint16_t first = pair & UINT8_MAX;
    const uint16_t second = pair >> 8;
    const uint16_t smaller = LESSER_OF(first, second);
    const uint16_t larger = GREATER_OF(first, second);
    return (uint16_t)((uint16_t)(smaller * excess) + (uint16_t)(larger << 7));
}

INLINED bool any_may_saturate(const Pair *pairs, int64_t count, uint16_t excess) {
    uint16_t bits = 0;
    for (int64_t i = 0; i < count; i++) {
        bits |= pair_bound(pairs[i], excess);
    }
    return bits & SATURATES;
}

// Bit i is set if pair i of `count`, at most PAIRS_AT_ONCE, may saturate.
INLINED uint64_t which_may_saturate(const Pair *pairs, int64_t count, const uint16_t *excess) {
    _Alignas(BUFFER_ALIGNMENT) uint8_t tops[PAIRS_AT_ONCE] = {0};
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        tops[i] = (uint8_t)(pair_bound(pairs[i], excess[i]) >> 8);
    }
    uint64_t bits = 0;
#if defined(__x86_64__)
    for (int i = 0; i < PAIRS_AT_ONCE; i += (int)sizeof(__m128i)) {
        bits |= (uint64_t)_mm_movemask_epi8(_mm_load_si128((const __m128i *)(tops + i))) << i;
    }
#else
    for (int i = 0; i < PAIRS_AT_ONCE; i++) {
        bits |= (uint64_t)(tops[i] >> 7) << i;
    }
#endif
    return bits;
}

typedef struct {
    const uint16_t *excess;
    uint16_t most_excess;
    int64_t capacity;
    Band *band;
    BandGuard *guard;
} Guarding;

// Lists the second code of each of the band's pairs in that range that may saturate. False once
// there is no more room.
INLINED bool list_run(const Guarding *job, uint32_t first, uint32_t end) {
    BandGuard *guard = job->guard;
    const uint8_t *codes = job->band->codes;
    const uint32_t depth = (uint32_t)job->band->depth;
    for (; first < end; first += PAIRS_AT_ONCE) {
        const Pair *pairs = (const Pair *)codes + first;
        const uint16_t *excess = job->excess + first % (depth / 2);
        uint64_t bits = end - first >= PAIRS_AT_ONCE
                            ? which_may_saturate(pairs, PAIRS_AT_ONCE, excess)
                            : which_may_saturate(pairs, end - first, excess);
        for (; bits; bits &= bits - 1) {
            if (guard->aside_count == job->capacity) {
                return false;
            }
            const uint32_t at = 2 * (first + (uint32_t)__builtin_ctzll(bits)) + 1;
            guard->aside[guard->aside_count++] =
                (AsideCode){(uint16_t)(at / depth), (uint16_t)(at % depth), codes[at]};
        }
    }
    return true;
}

// The largest excess clears most runs at one look.
PER_ISA(list_band, Guarding) {
    const Pair *pairs = (const Pair *)job->band->codes;
    const int64_t count = job->band->rows * job->band->depth / 2;
    for (int64_t first = 0; first < count && !job->guard->is_split; first += PAIRS_IN_RUN) {
        const int64_t end = min_i64(first + PAIRS_IN_RUN, count);
        job->guard->is_split = any_may_saturate(pairs + first, end - first, job->most_excess) &&
                               !list_run(job, (uint32_t)first, (uint32_t)end);
    }
}

PER_ISA(split_band, Guarding) {
    const uint8_t *codes = job->band->codes;
    uint8_t *lower = job->band->room;
    uint8_t *upper = job->guard->upper;
    const int64_t count = job->band->rows * job->band->depth;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        const uint8_t code = codes[i];
        const uint8_t part = LESSER_OF(code, (uint8_t)LOWER_PART);
        lower[i] = part;
        upper[i] = (uint8_t)(code - part);
    }
}

void guard_band(const Panels *panels, const Survey *survey, Band *band, BandGuard *guard) {
    Guarding job = {survey_excess(survey, panels), survey->most_excess,
                    guard_capacity(panels, band->rows), band, guard};
    guard->aside_count = 0;
    guard->is_split = false;
    if (survey->most_excess) {
        list_band(&job);
    }
    if (guard->is_split) {
        guard->aside_count = 0;
        split_band(&job);
    } else if (!guard->aside_count) {
        return;
    } else if (band->codes != band->room) {
        memcpy(band->room, band->codes, (size_t)(band->rows * band->depth));
    }
    band->codes = band->room;
    for (int64_t i = 0; i < guard->aside_count; i++) {
        band->room[guard->aside[i].row * band->depth + guard->aside[i].place] = 0;
    }
}

INLINED void add_multiple(uint8_t code, const int8_t *weights, int32_t *sums, int64_t count) {
    INDEPENDENT
    for (int64_t j = 0; j < count; j++) {
        sums[j] += (int16_t)((int16_t)code * (int16_t)weights[j]);
    }
}

typedef struct {
    const Panels *panels;
    const int8_t *panel;
    int32_t *sums;
    const BandGuard *guard;
    const uint8_t *codes;
    int64_t rows;
} Mending;

PER_ISA(add_aside, Mending) {
    const int64_t width = job->panels->width;
    for (int64_t i = 0; i < job->guard->aside_count; i++) {
        const AsideCode aside = job->guard->aside[i];
        add_multiple(aside.code, job->panel + aside.place * width, job->sums + aside.row * width,
                     width);
    }
}

void guard_add_aside(const BandGuard *guard, const Panels *panels, const int8_t *panel,
                     int32_t *sums) {
    Mending job = {panels, panel, .guard = guard};
    job.sums = sums;
    add_aside(&job);
}

typedef struct {
    const int32_t *addends;
    int32_t *sums;
    int64_t count;
} Adding;

PER_ISA(add_sums, Adding) {
    const Adding adding = *job;
    INDEPENDENT
    for (int64_t i = 0; i < adding.count; i++) {
        adding.sums[i] += adding.addends[i];
    }
}

void sums_add(const int32_t *addends, int32_t *sums, int64_t count) {
    Adding job = {addends, .count = count};
    job.sums = sums;
    add_sums(&job);
}

PER_ISA(redo_rows, Mending) {
    const int64_t width = job->panels->width;
    const int64_t depth = job->panels->depth;
    for (int64_t row = 0; row < job->rows; row++) {
        int32_t *sums = job->sums + row * width;
        int32_t bits = 0;
        for (int64_t j = 0; j < width; j++) {
            bits |= abs(sums[j]);
        }
        if (bits < WIDE_SUM) {
            continue;
        }
        memset(sums, 0, (size_t)width * sizeof *sums);
        for (int64_t i = 0; i < depth; i++) {
            add_multiple(job->codes[row * depth + i], job->panel + i * width, sums, width);
        }
    }
}

void redo_wide_rows(const uint8_t *codes, int64_t rows, const Panels *panels, const int8_t *panel,
                    int32_t *sums) {
    Mending job = {panels, panel, .codes = codes, .rows = rows};
    job.sums = sums;
    redo_rows(&job);
}
