#include "native/order.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/vectorised.h"

#include <string.h>

enum { KEYS_AT_ONCE = 256 };

static const uint64_t TOP_BIT = (uint64_t)1 << 63;

// Each float type's infinity, with its bits at the top of a word.
static const uint64_t INFINITY_BITS[DTYPE_COUNT] = {
    [DTYPE_F16] = (uint64_t)0x7C00 << 48,
    [DTYPE_BF16] = (uint64_t)0x7F80 << 48,
    [DTYPE_F32] = (uint64_t)0x7F80 << 48,
    [DTYPE_F64] = (uint64_t)0x7FF0 << 48,
};

typedef struct {
    DType dtype;
    const char *elements;
    int64_t stride;
    int64_t count;
    uint64_t *keys;
} Keys;

#define LOAD_AT_TOP(Bits)                                                         \
    for (int64_t i = 0; i < count; i++) {                                         \
        Bits bits;                                                                \
        memcpy(&bits, elements + i * stride * (int64_t)sizeof bits, sizeof bits); \
        keys[i] = (uint64_t)bits << (64 - 8 * sizeof bits);                       \
    }

INLINED void load_at_top(const char *elements, size_t size, int64_t stride, int64_t count,
                         uint64_t *restrict keys) {
    if (size == 1) {
        LOAD_AT_TOP(uint8_t)
    } else if (size == 2) {
        LOAD_AT_TOP(uint16_t)
    } else if (size == 4) {
        LOAD_AT_TOP(uint32_t)
    } else {
        LOAD_AT_TOP(uint64_t)
    }
}

PER_ISA(make_keys, Keys) {
    uint64_t *keys = job->keys;
    int64_t count = job->count;
    uint64_t infinity = INFINITY_BITS[job->dtype];
    load_at_top(job->elements, dtype_size(job->dtype), job->stride, count, keys);
    if (infinity) {
        for (int64_t i = 0; i < count; i++) {
            uint64_t magnitude = keys[i] & ~TOP_BIT;
            uint64_t key = keys[i] & TOP_BIT ? TOP_BIT - magnitude : TOP_BIT + magnitude;
            keys[i] = magnitude > infinity ? UINT64_MAX : key;
        }
    } else if (dtype_in(job->dtype, TYPES_SIGNED)) {
        for (int64_t i = 0; i < count; i++) {
            keys[i] ^= TOP_BIT;
        }
    }
}

void order_keys(DType dtype, const void *elements, int64_t stride, int64_t count, uint64_t *keys) {
    make_keys(&(Keys){dtype, elements, stride, count, keys});
}

static bool is_worse(Ranked a, Ranked b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index));
}

// The heap has its worst entry on top. Puts `entry` at `place` or below.
static void sift_down(Ranked *heap, int64_t size, int64_t place, Ranked entry) {
    for (int64_t child = 2 * place + 1; child < size; child = 2 * place + 1) {
        child += child + 1 < size && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entry)) {
            break;
        }
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = entry;
}

static void build_heap(Ranked *heap, int64_t size) {
    for (int64_t place = size / 2 - 1; place >= 0; place--) {
        sift_down(heap, size, place, heap[place]);
    }
}

// Most elements cost one comparison with the worst that is kept.
static void keep_best(const TopK *job, const char *line, Ranked *heap) {
    int64_t k = job->k;
    int64_t step = job->inner * (int64_t)dtype_size(job->dtype);
    uint64_t flip = job->largest ? 0 : UINT64_MAX;
    uint64_t keys[KEYS_AT_ONCE];
    for (int64_t start = 0; start < job->length; start += KEYS_AT_ONCE) {
        int64_t count = min_i64(KEYS_AT_ONCE, job->length - start);
        order_keys(job->dtype, line + start * step, job->inner, count, keys);
        for (int64_t i = 0; i < count; i++) {
            Ranked entry = {keys[i] ^ flip, start + i};
            if (entry.index < k) {
                heap[entry.index] = entry;
                if (entry.index == k - 1) {
                    build_heap(heap, k);
                }
            } else if (entry.key > heap[0].key) {
                sift_down(heap, k, 0, entry);
            }
        }
    }
}

static void rank_lines(void *context, int64_t begin, int64_t end, int thread) {
    const TopK *job = context;
    int64_t size = (int64_t)dtype_size(job->dtype);
    Ranked *heap = job->scratch + thread * job->k;
    for (int64_t line = begin; line < end; line++) {
        int64_t outer = line / job->inner * job->inner;
        int64_t inner = line % job->inner;
        const char *source = (const char *)job->source + (outer * job->length + inner) * size;
        keep_best(job, source, heap);
        for (int64_t rank = job->k - 1; rank >= 0; rank--) {
            int64_t index = heap[0].index;
            int64_t place = outer * job->k + rank * job->inner + inner;
            if (job->values) {
                memcpy((char *)job->values + place * size, source + index * job->inner * size,
                       (size_t)size);
            }
            if (job->indices) {
                job->indices[place] = index;
            }
            sift_down(heap, rank, 0, heap[rank]);
        }
    }
}

void top_k(const TopK *job) {
    parallel_for(job->outer * job->inner, parallel_grain(job->length), rank_lines, (void *)job);
}
