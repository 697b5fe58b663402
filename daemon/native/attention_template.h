// The body of native/attention_kernels.h. A source file includes it once, after choosing an
// instruction set (see simd.h) and defining ATTENTION_KERNELS as the name of the table.
//
// `attend` gives each query a lane, and so works on the transposes: scores' = K * Q', and
// Y' = V' * weights'. K and V are then read where they lie, and softmax never looks across lanes.
#include "native/gemm_pack.h"
#include "native/softmax_template.h"

#include <string.h>

enum { MOST_VECTORS = LANES == 16 ? 4 : 2, TALLEST = 8, SHORTEST = 4 };

// Sums over the keys start again from zero after so many, or their rounding errors would pile up.
enum { KEYS_A_PRODUCT = 128, KEYS_A_DENOMINATOR = 32 };

// target = A * B. B and the target have one line of `vectors` for each row.
typedef struct {
    const float *a;
    int64_t row_stride, depth_stride;
    int64_t rows, depth;
    const Vector *b;
    Vector *target;
} Product;

typedef Vector Sums[TALLEST][MOST_VECTORS];

#define FOR_EACH_SUM(rows, vectors) \
    UNROLLED for (int64_t i = 0; i < (rows); i++) UNROLLED for (int64_t v = 0; v < (vectors); v++)

// Past the last row it repeats that one.
TILE_INLINE void multiply_tile(const Product *product, int64_t first, int rows, int vectors,
                               Sums sums) {
    const float *a[TALLEST];
    FOR_EACH_SUM(rows, vectors) {
        a[i] = product->a + min_i64(first + i, product->rows - 1) * product->row_stride;
        sums[i][v] = (Vector){0};
    }
    const Vector *b = product->b;
    const int64_t step = product->depth_stride;
    const Vector *end = b + product->depth * vectors;
    for (int64_t at = 0; b < end; b += vectors, at += step) {
        FOR_EACH_SUM(rows, vectors) {
            sums[i][v] += SPLAT(a[i][at]) * b[v];
        }
    }
}

// A mask that differs between queries is in the target already.
TILE_INLINE void store_scores(const QueryBlock *block, const Product *product, int64_t first,
                              int rows, int vectors, Sums sums, Vector *restrict peaks) {
    const Attention *in = block->attention;
    const float *mask = block->mask;
    const bool is_placed = mask && in->mask.strides[HEADS_ROW];
    const bool hides_nan = mask && in->zeroes_blind_rows;
    const int64_t step = in->mask.strides[HEADS_COLUMN];
    const int64_t left = product->rows - first;
    const float scale = in->scale;
    Vector *restrict target = product->target + first * vectors;
    UNROLLED for (int64_t i = 0; i < rows; i++) {
        if (i >= left) {
            break;
        }
        Vector of_key = SPLAT(mask && !is_placed ? mask[(first + i) * step] : 0);
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            Vector bias = is_placed ? target[i * vectors + v] : of_key;
            Vector score = masked(sums[i][v] * scale, bias, hides_nan);
            target[i * vectors + v] = score;
            peaks[v] = VECTOR_MAX(score, peaks[v]);
        }
    }
}

// Scores if there is a `block`, whose peaks go in `lanes`. Else adds to the outputs, times `lanes`.
TILE_INLINE void compute_tile(const QueryBlock *block, const Product *product, int64_t first,
                              int rows, int vectors, Vector *lanes) {
    Sums sums;
    multiply_tile(product, first, rows, vectors, sums);
    if (block) {
        store_scores(block, product, first, rows, vectors, sums, lanes);
        return;
    }
    const int64_t left = product->rows - first;
    Vector *restrict target = product->target + first * vectors;
    FOR_EACH_SUM(rows, vectors) {
        if (i < left) {
            target[i * vectors + v] += sums[i][v] * lanes[v];
        }
    }
}

// A function of its own for each form keeps its pointers in registers.
#define DEFINE_TILE(name, rows, vectors)                                                         \
    SIMD_TARGET static void name(const QueryBlock *block, const Product *product, int64_t first, \
                                 Vector *lanes) {                                                \
        if ((vectors) <= MOST_VECTORS) {                                                         \
            compute_tile(block, product, first, rows, vectors, lanes);                           \
        }                                                                                        \
    }
#define TALL_ROWS(vectors) (2 * (vectors) <= MOST_VECTORS ? TALLEST : 6)
#define DEFINE_TILES(vectors)                                \
    DEFINE_TILE(tall_##vectors, TALL_ROWS(vectors), vectors) \
    DEFINE_TILE(short_##vectors, SHORTEST, vectors)
DEFINE_TILES(1)
DEFINE_TILES(2)
DEFINE_TILES(3)
DEFINE_TILES(4)

SIMD_TARGET static void multiply(const QueryBlock *block, const Product *product, int vectors,
                                 Vector *lanes) {
    static void (*const tiles[][2])(const QueryBlock *, const Product *, int64_t, Vector *) = {
        {short_1, tall_1}, {short_2, tall_2}, {short_3, tall_3}, {short_4, tall_4}};
    for (int64_t first = 0; first < product->rows;) {
        int64_t left = product->rows - first;
        bool tall = left > 2 * SHORTEST || (left > SHORTEST && left <= TALL_ROWS(vectors));
        tiles[vectors - 1][tall](block, product, first, lanes);
        first += tall ? TALL_ROWS(vectors) : SHORTEST;
    }
}

// Turns scores into weights, and `lanes` from their peaks into the factors that make them sum to 1.
TILE_INLINE void weigh_keys(const Attention *in, Vector *scores, int vectors, Vector *lanes) {
    Vector peaks[MOST_VECTORS];
    Vector sums[MOST_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        peaks[v] = lanes[v];
        if (in->zeroes_blind_rows) {
            peaks[v] = SELECT(peaks[v] == -INFINITY, (Vector){0}, peaks[v]);
        }
        sums[v] = (Vector){0};
    }
    for (int64_t left = in->keys; left > 0; left -= KEYS_A_DENOMINATOR) {
        Vector parts[MOST_VECTORS] = {0};
        const Vector *end = scores + min_i64(left, KEYS_A_DENOMINATOR) * vectors;
        for (; scores < end; scores += vectors) {
            UNROLLED for (int v = 0; v < vectors; v++) {
                scores[v] = decay(scores[v] - peaks[v]);
                parts[v] += scores[v];
            }
        }
        UNROLLED for (int v = 0; v < vectors; v++) {
            sums[v] += parts[v];
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) {
        lanes[v] = SELECT(sums[v] == 0, (Vector){0}, 1 / sums[v]);
    }
}

// Writes a block's rows of Q or of the mask as columns.
SIMD_TARGET static void place_columns(const QueryBlock *block, const float *rows,
                                      const Heads *heads, int64_t length, Vector *target) {
    int64_t vectors = ceil_div(block->queries, LANES);
    Matrix matrix = matrix_strided(rows, heads->strides[HEADS_COLUMN], heads->strides[HEADS_ROW]);
    for (int64_t at = 0; at < length; at += BLOCK_DEPTH) {
        gemm_pack_panel(&matrix, NULL, (Extent){at, min_i64(BLOCK_DEPTH, length - at)},
                        (Extent){0, block->queries}, (float *)(target + at * vectors),
                        vectors * LANES);
    }
}

SIMD_TARGET static void store_outputs(const QueryBlock *block, const Vector *outputs) {
    const int64_t vectors = ceil_div(block->queries, LANES);
    const int64_t depth = block->attention->value_depth;
    const int64_t stride = block->attention->y.strides[HEADS_ROW];
    for (int64_t v = 0; v < vectors; v++) {
        const int64_t queries = block->queries - v * LANES;
        float *y = block->y + v * LANES * stride;
        FOR_VECTORS(depth, {
            Vector square[LANES];
            WHOLLY_UNROLLED for (int i = 0; i < LANES; i++) {
                square[i] = i < count ? outputs[(at + i) * vectors + v] : (Vector){0};
            }
            transpose_square(square);
            WHOLLY_UNROLLED for (int i = 0; i < LANES; i++) {
                if (i < queries) {
                    STORE_LANES(y + i * stride + at, count, square[i]);
                }
            }
        });
    }
}

TILE_INLINE void attend_in(const QueryBlock *block, int vectors) {
    const Attention *in = block->attention;
    const int64_t *k = in->k.strides;
    const int64_t *v = in->v.strides;
    Vector *queries = (Vector *)block->scratch;
    Vector *scores = queries + in->depth * vectors;
    Vector *outputs = scores + in->keys * vectors;
    Vector lanes[MOST_VECTORS];
    UNROLLED for (int i = 0; i < vectors; i++) {
        lanes[i] = SPLAT(-INFINITY);
    }
    place_columns(block, block->q, &in->q, in->depth, queries);
    if (block->mask && in->mask.strides[HEADS_ROW]) {
        place_columns(block, block->mask, &in->mask, in->keys, scores);
    }
    multiply(
        block,
        &(Product){block->k, k[HEADS_ROW], k[HEADS_COLUMN], in->keys, in->depth, queries, scores},
        vectors, lanes);
    weigh_keys(in, scores, vectors, lanes);
    memset(outputs, 0, (size_t)(in->value_depth * vectors) * sizeof *outputs);
    for (int64_t key = 0; key < in->keys; key += KEYS_A_PRODUCT) {
        multiply(NULL,
                 &(Product){block->v + key * v[HEADS_ROW], v[HEADS_COLUMN], v[HEADS_ROW],
                            in->value_depth, min_i64(KEYS_A_PRODUCT, in->keys - key),
                            scores + key * vectors, outputs},
                 vectors, lanes);
    }
    store_outputs(block, outputs);
}

SIMD_TARGET static void attend(const QueryBlock *block) {
    UNROLLED for (int vectors = 1; vectors <= MOST_VECTORS; vectors++) {
        if (vectors == ceil_div(block->queries, LANES)) {
            attend_in(block, vectors);
        }
    }
}

const AttentionKernels ATTENTION_KERNELS = {LANES, (int64_t)MOST_VECTORS *LANES, softmax_rows,
                                            attend};
