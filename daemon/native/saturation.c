#include "native/saturation.h"

#include "native/vectorised.h"

#include <stdlib.h>
#include <string.h>

typedef uint16_t __attribute__((may_alias, aligned(1))) Pair;

enum {
    SATURATES = 1 << 15, // the bit that a bound above INT16_MAX has
    LOWER_PART = 128,    // two such codes times two weights of -128 just fit
    PAIRS_AT_ONCE = 32,
    BYTES_AT_ONCE = 2048,
    // Setting a code aside costs about what so many products do in the kernel.
    ASIDE_COST = 8192,
    MOST_ASIDE = 16, // one code in so many
};

int64_t guard_capacity(const Panels *panels, int64_t rows) {
    int64_t codes = rows * panels->depth;
    return min_i64(codes * panels->count * panels->width / ASIDE_COST, codes / MOST_ASIDE);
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

INLINED bool any_may_saturate(const Pair *pairs, int64_t count, const uint16_t *excess,
                              int64_t excess_step) {
    uint16_t bits = 0;
    for (int64_t i = 0; i < count; i++) {
        bits |= pair_bound(pairs[i], excess[i * excess_step]);
    }
    return bits & SATURATES;
}

typedef struct {
    const Panels *panels;
    const Survey *survey;
    Band *band;
    BandGuard *guard;
} Guarding;

// Lists the second code of each pair of that row that may saturate, while there is room.
INLINED void list_row(const Guarding *job, int64_t row, int64_t capacity) {
    BandGuard *guard = job->guard;
    const uint8_t *codes = job->band->codes + row * job->band->depth;
    const Pair *pairs = (const Pair *)codes;
    const uint16_t *excess = survey_excess(job->survey, job->panels);
    const int64_t count = job->band->depth / 2;
    for (int64_t first = 0; first < count; first += PAIRS_AT_ONCE) {
        const int64_t end = min_i64(first + PAIRS_AT_ONCE, count);
        if (end - first == PAIRS_AT_ONCE &&
            !any_may_saturate(pairs + first, PAIRS_AT_ONCE, excess + first, 1)) {
            continue;
        }
        for (int64_t i = first; i < end; i++) {
            if (!(pair_bound(pairs[i], excess[i]) & SATURATES)) {
                continue;
            }
            if (guard->aside_count == capacity) {
                guard->is_split = true;
                return;
            }
            guard->aside[guard->aside_count++] =
                (AsideCode){(uint16_t)row, (uint16_t)(2 * i + 1), codes[2 * i + 1]};
        }
    }
}

// The largest excess clears most runs of rows at one look.
PER_ISA(list_band, Guarding) {
    const Band *band = job->band;
    const int64_t capacity = guard_capacity(job->panels, band->rows);
    const int64_t step = ceil_div(BYTES_AT_ONCE, band->depth);
    for (int64_t first = 0; first < band->rows && !job->guard->is_split; first += step) {
        const int64_t end = min_i64(first + step, band->rows);
        if (!any_may_saturate((const Pair *)(band->codes + first * band->depth),
                              (end - first) * band->depth / 2, &job->survey->most_excess, 0)) {
            continue;
        }
        for (int64_t row = first; row < end && !job->guard->is_split; row++) {
            list_row(job, row, capacity);
        }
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
    Guarding job = {panels, survey, band, guard};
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
