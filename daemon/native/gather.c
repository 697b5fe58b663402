#include "native/gather.h"

#include "cpu/parallel.h"
#include "native/convert.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const Runs *runs;
    const char *source;
    char *packed;
} Gather;

// The common short runs become single moves.
static inline void copy_run(char *target, const char *source, int64_t bytes) {
    if (bytes == 4) {
        memcpy(target, source, 4);
    } else if (bytes == 8) {
        memcpy(target, source, 8);
    } else {
        memcpy(target, source, (size_t)bytes);
    }
}

static void gather_some(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Gather gather = *(const Gather *)context;
    const Runs runs = *gather.runs;
    int64_t size = (int64_t)dtype_size(runs.dtype);
    int64_t base = begin / runs.count * runs.repeat_stride;
    int64_t run = begin % runs.count;
    for (int64_t item = begin; item < end; item++) {
        copy_run(gather.packed + item * runs.length * size,
                 gather.source + (base + runs.offsets[run]) * size, runs.length * size);
        if (++run == runs.count) {
            run = 0;
            base += runs.repeat_stride;
        }
    }
}

void gather_runs(const Runs *runs, const void *source, void *packed) {
    if (runs->length > 0) {
        parallel_for(runs->repeats * runs->count, parallel_grain(runs->length), gather_some,
                     &(Gather){runs, source, packed});
    }
}

typedef void (*Combine)(ScatterMode mode, const void *updates, void *values, int64_t count);

// Integers add and multiply as uint64_t, so that they wrap.
#define DEFINE_COMBINE(name, Type, Arithmetic)                                             \
    static void name(ScatterMode mode, const void *updates, void *values, int64_t count) { \
        for (int64_t i = 0; i < count; i++) {                                              \
            Type value = ((Type *)values)[i];                                              \
            Type update = ((const Type *)updates)[i];                                      \
            if (mode == SCATTER_ADD) {                                                     \
                value = (Type)((Arithmetic)value + (Arithmetic)update);                    \
            } else if (mode == SCATTER_MUL) {                                              \
                value = (Type)((Arithmetic)value * (Arithmetic)update);                    \
            } else if (isnan((double)update) ||                                            \
                       (mode == SCATTER_MAX ? update > value : update < value)) {          \
                value = update;                                                            \
            }                                                                              \
            ((Type *)values)[i] = value;                                                   \
        }                                                                                  \
    }

DEFINE_COMBINE(combine_f32, float, float)
DEFINE_COMBINE(combine_f64, double, double)
DEFINE_COMBINE(combine_s8, int8_t, uint64_t)
DEFINE_COMBINE(combine_s16, int16_t, uint64_t)
DEFINE_COMBINE(combine_s32, int32_t, uint64_t)
DEFINE_COMBINE(combine_s64, int64_t, uint64_t)
DEFINE_COMBINE(combine_u8, uint8_t, uint64_t)
DEFINE_COMBINE(combine_u16, uint16_t, uint64_t)
DEFINE_COMBINE(combine_u32, uint32_t, uint64_t)
DEFINE_COMBINE(combine_u64, uint64_t, uint64_t)

static const Combine COMBINE[DTYPE_COUNT] = {
    [DTYPE_F32] = combine_f32, [DTYPE_F64] = combine_f64, [DTYPE_S8] = combine_s8,
    [DTYPE_S16] = combine_s16, [DTYPE_S32] = combine_s32, [DTYPE_S64] = combine_s64,
    [DTYPE_U8] = combine_u8,   [DTYPE_U16] = combine_u16, [DTYPE_U32] = combine_u32,
    [DTYPE_U64] = combine_u64, [DTYPE_BOOL] = combine_u8,
};

void scatter_runs(const Runs *runs, ScatterMode mode, const void *packed, void *target) {
    if (runs->dtype == DTYPE_BOOL && (mode == SCATTER_ADD || mode == SCATTER_MUL)) {
        mode = mode == SCATTER_ADD ? SCATTER_MAX : SCATTER_MIN;
    }
    int64_t size = (int64_t)dtype_size(runs->dtype);
    for (int64_t run = 0; run < runs->count; run++) {
        const char *updates = (const char *)packed + run * runs->length * size;
        char *values = (char *)target + runs->offsets[run] * size;
        if (mode == SCATTER_REPLACE) {
            copy_run(values, updates, runs->length * size);
        } else {
            COMBINE[runs->dtype](mode, updates, values, runs->length);
        }
    }
}

// Wide enough for any sum of elements.
typedef struct {
    long double real;
    __int128 integer;
} Sum;

static void add_element(Sum *sum, DType dtype, const void *element) {
    if (dtype_in(dtype, TYPES_FLOAT)) {
        double value = 0;
        convert_span(dtype, element, DTYPE_F64, &value, 1);
        sum->real += value;
    } else {
        int64_t value = 0;
        convert_span(dtype, element, DTYPE_S64, &value, 1);
        sum->integer += dtype == DTYPE_U64 ? (__int128)(uint64_t)value : value;
    }
}

static void store_mean(const Sum *sum, int64_t count, DType dtype, void *element) {
    if (dtype_in(dtype, TYPES_FLOAT)) {
        store_real(dtype, element, 0, (double)(sum->real / count));
    } else {
        uint64_t bits = (uint64_t)(sum->integer / count - (sum->integer % count < 0));
        convert_span(DTYPE_U64, &bits, dtype, element, 1);
    }
}

static int by_offset_then_run(const void *left, const void *right, void *context) {
    const int64_t *offsets = context;
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    int64_t difference = offsets[a] != offsets[b] ? offsets[a] - offsets[b] : a - b;
    return (difference > 0) - (difference < 0);
}

void scatter_mean(const Runs *runs, const void *packed, void *target, int64_t *scratch) {
    int64_t size = (int64_t)dtype_size(runs->dtype);
    int64_t *order = scratch;
    for (int64_t run = 0; run < runs->count; run++) {
        order[run] = run;
    }
    qsort_r(order, (size_t)runs->count, sizeof *order, by_offset_then_run, (void *)runs->offsets);
    for (int64_t first = 0, end = 0; first < runs->count; first = end) {
        int64_t offset = runs->offsets[order[first]];
        while (end < runs->count && runs->offsets[order[end]] == offset) {
            end++;
        }
        for (int64_t i = 0; i < runs->length; i++) {
            char *element = (char *)target + (offset + i) * size;
            Sum sum = {0};
            add_element(&sum, runs->dtype, element);
            for (int64_t at = first; at < end; at++) {
                add_element(&sum, runs->dtype,
                            (const char *)packed + (order[at] * runs->length + i) * size);
            }
            store_mean(&sum, 1 + end - first, runs->dtype, element);
        }
    }
}
