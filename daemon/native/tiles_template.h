// The body of native/tiles.h's kernels. A source file includes it once, after choosing an
// instruction set (see simd.h) and defining
//
//     TILE_KERNELS    the name of the table to define
//     PANEL_VECTORS   2 or 4: TILE_ROWS times as many sums must fit the registers
#include "base/checked.h"
#include "native/simd.h"
#include "native/tiles.h"

enum { PANEL_COLUMNS = LANES * PANEL_VECTORS, LINE_FLOATS = BUFFER_ALIGNMENT / sizeof(float) };
enum { FEWEST_FETCHING_ROWS = 4 };

// Where a tile lies in its block. Only its last vector may hold fewer than LANES columns.
typedef struct {
    int64_t row;
    int64_t column;
    int rows;
    int vectors;
    bool partial;
    int last_lanes;
    bool fetches; // a cache line of `ahead` at each step
    const float *ahead;
} Tile;

typedef Vector Sums[TILE_ROWS][ONE_ROW_VECTORS];

ALWAYS_INLINED Vector load(Tile tile, const float *row, int64_t v) {
    if (tile.partial && v == tile.vectors - 1) {
        return LOAD_PART(row + v * LANES, tile.last_lanes);
    }
    return *(const UnalignedVector *)(row + v * LANES);
}

TILE_INLINE void store(Tile tile, float *row, int64_t v, const Vector *sum) {
    Vector value = *sum;
    if (tile.partial && v == tile.vectors - 1) {
        STORE_PART(row + v * LANES, tile.last_lanes, value);
    } else {
        *(UnalignedVector *)(row + v * LANES) = value;
    }
}

// Runs over each row `i` and vector `v` of a tile.
#define FOR_EACH_SUM(tile)                             \
    UNROLLED for (int64_t i = 0; i < (tile).rows; i++) \
        UNROLLED for (int64_t v = 0; v < (tile).vectors; v++)

TILE_INLINE void start_sums(const TileOutput *out, Tile tile, Sums sums) {
    UNROLLED for (int64_t v = 0; v < tile.vectors; v++) {
        Vector bias = out->bias ? load(tile, out->bias + tile.column, v) : (Vector){0};
        UNROLLED for (int i = 0; i < tile.rows; i++) {
            sums[i][v] = bias;
        }
    }
}

TILE_INLINE void store_sums(const TileOutput *out, Tile tile, Sums sums) {
    if (out->addend) {
        const float *addend = out->addend + tile.row * out->addend_stride + tile.column;
        FOR_EACH_SUM(tile) {
            sums[i][v] += load(tile, addend + i * out->addend_stride, v);
        }
    }
    if (out->clamped) {
        Vector low = SPLAT(out->low);
        Vector high = SPLAT(out->high);
        FOR_EACH_SUM(tile) {
            Vector raised = VECTOR_MAX(low, sums[i][v]);
            sums[i][v] = VECTOR_MIN(high, raised);
        }
    }
    int64_t stride = out->c_stride;
    float *c = out->c + tile.row * stride + tile.column;
    FOR_EACH_SUM(tile) {
        store(tile, c + i * stride, v, &sums[i][v]);
    }
}

TILE_INLINE void compute_tile(const TileBlock *block, Tile tile, bool depthwise) {
    Sums sums;
    const float *a[TILE_ROWS];
    start_sums(&block->out, tile, sums);
    UNROLLED for (int i = 0; i < tile.rows; i++) {
        a[i] = block->a + block->row_offsets[tile.row + i] + (depthwise ? tile.column : 0);
    }
    const float *b = block->b;
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < block->depth; k++) {
        int64_t offset = block->depth_offsets[k];
        const float *b_row =
            depthwise ? b + block->b_offsets[k] + tile.column : b + k * block->b_stride;
        if (tile.fetches) {
            __builtin_prefetch(tile.ahead + k * LINE_FLOATS, 0, 2);
        }
        Vector weights[ONE_ROW_VECTORS];
        UNROLLED for (int64_t v = 0; v < tile.vectors; v++) {
            weights[v] =
                *(const UnalignedVector *)(b_row + v / PANEL_VECTORS * block->panel_stride +
                                           v % PANEL_VECTORS * LANES);
        }
        FOR_EACH_SUM(tile) {
            Vector value = depthwise ? load(tile, a[i] + offset, v) : SPLAT(a[i][offset]);
            sums[i][v] += value * weights[v];
        }
    }
    store_sums(&block->out, tile, sums);
}

// `rows` is a constant here; this makes the width one too.
TILE_INLINE void compute_rows(const TileBlock *block, int64_t row, int rows, bool depthwise) {
    int64_t column = 0;
    for (; column + PANEL_COLUMNS <= block->columns; column += PANEL_COLUMNS) {
        compute_tile(block, (Tile){row, column, rows, PANEL_VECTORS, false, .last_lanes = LANES},
                     depthwise);
    }
    int left = (int)(block->columns - column);
    UNROLLED for (int vectors = 1; vectors <= PANEL_VECTORS; vectors++) {
        int lanes = left - (vectors - 1) * LANES;
        if (lanes > 0 && lanes <= LANES) {
            compute_tile(block,
                         (Tile){row, column, rows, vectors, lanes < LANES, .last_lanes = lanes},
                         depthwise);
        }
    }
}

// Nearly all the time is spent here. A function of its own keeps its pointers in registers.
SIMD_TARGET __attribute__((noinline)) static void multiply_whole_tile(const TileBlock *block,
                                                                      int64_t row) {
    compute_tile(block, (Tile){row, 0, TILE_ROWS, PANEL_VECTORS, false, .last_lanes = LANES},
                 false);
}

// The same for FEWEST_FETCHING_ROWS or more.
SIMD_TARGET __attribute__((noinline)) static void
multiply_and_fetch(const TileBlock *block, int64_t row, int64_t wanted, const float *ahead) {
    UNROLLED for (int rows = FEWEST_FETCHING_ROWS; rows <= TILE_ROWS; rows++) {
        if (rows == wanted) {
            compute_tile(block, (Tile){row, 0, rows, PANEL_VECTORS, false, LANES, true, ahead},
                         false);
        }
    }
}

// A last tile of one or two rows would wait on its own sums, so the last two share what is left.
ALWAYS_INLINED int64_t next_height(const TileBlock *block, int64_t row) {
    int64_t left = block->rows - row;
    return left <= TILE_ROWS ? left : left < TILE_ROWS + 4 ? left / 2 : TILE_ROWS;
}

// Computes the next rows and returns how many.
TILE_INLINE int compute_next_rows(const TileBlock *block, int64_t row, bool depthwise) {
    int64_t wanted = next_height(block, row);
    if (!depthwise && wanted == TILE_ROWS && block->columns == PANEL_COLUMNS) {
        multiply_whole_tile(block, row);
        return TILE_ROWS;
    }
    UNROLLED for (int rows = 1; rows <= TILE_ROWS; rows++) {
        if (rows == wanted) {
            compute_rows(block, row, rows, depthwise);
        }
    }
    return (int)wanted;
}

SIMD_TARGET static void multiply(const TileBlock *block) {
    if (block->columns > PANEL_COLUMNS) {
        if (block->rows == 1) {
            compute_tile(block, (Tile){0, 0, 1, ONE_ROW_VECTORS, false, .last_lanes = LANES},
                         false);
        } else {
            compute_tile(block, (Tile){0, 0, 2, TWO_ROW_VECTORS, false, .last_lanes = LANES},
                         false);
        }
        return;
    }
    // Weights come from far memory, so the first tiles fetch the next panel while they compute.
    int64_t row = 0;
    int64_t ahead =
        block->next_b && block->columns == PANEL_COLUMNS ? block->depth * PANEL_COLUMNS : 0;
    for (int64_t fetched = 0; fetched < ahead && next_height(block, row) >= FEWEST_FETCHING_ROWS;
         fetched += block->depth * LINE_FLOATS, row += next_height(block, row)) {
        multiply_and_fetch(block, row, next_height(block, row), block->next_b + fetched);
    }
    while (row < block->rows) {
        row += compute_next_rows(block, row, false);
    }
}

SIMD_TARGET static void depthwise(const TileBlock *block) {
    for (int64_t row = 0; row < block->rows;) {
        row += compute_next_rows(block, row, true);
    }
}

SIMD_TARGET static float dot(const float *a, const float *b, int64_t count) {
    enum { CHAINS = 4, STEP = CHAINS * LANES };
    Vector sums[CHAINS] = {0};
    int64_t i = 0;
    for (; i + STEP <= count; i += STEP) {
        UNROLLED for (int v = 0; v < CHAINS; v++) {
            sums[v] +=
                ((const UnalignedVector *)(a + i))[v] * ((const UnalignedVector *)(b + i))[v];
        }
    }
    Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i + LANES <= count; i += LANES) {
        sum += *(const UnalignedVector *)(a + i) * *(const UnalignedVector *)(b + i);
    }
    float total = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane += 4) {
        total += (sum[lane] + sum[lane + 1]) + (sum[lane + 2] + sum[lane + 3]);
    }
    for (; i < count; i++) {
        total += a[i] * b[i];
    }
    return total;
}

// The compiler makes a vector version of these for a stride of 1.
SIMD_TARGET static void add_row(float *restrict target, const float *restrict source,
                                int64_t stride, float factor, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        target[i] += factor * (stride ? source[i * stride] : *source);
    }
}

SIMD_TARGET static void mul_row(float *restrict target, const float *restrict source,
                                int64_t stride, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        target[i] *= stride ? source[i * stride] : *source;
    }
}

SIMD_TARGET static void copy_rows(const PanelCopy *copy) {
    const PanelCopy job = *copy;
    for (int64_t j = 0; j < job.columns; j += LANES) {
        const int count = (int)min_i64(LANES, job.columns - j);
        for (int64_t k = 0; k < job.depth; k++) {
            STORE_LANES(job.panel + k * job.stride + j, LANES,
                        load_lanes(job.source + job.offsets[k] + j, count));
        }
    }
}

ALWAYS_INLINED void copy_square(PanelCopy job, int64_t k, int depth, int64_t j, int columns) {
    Vector square[LANES];
    WHOLLY_UNROLLED for (int i = 0; i < LANES; i++) {
        square[i] =
            i < columns ? load_lanes(job.source + job.offsets[j + i] + k, depth) : (Vector){0};
    }
    transpose_square(square);
    WHOLLY_UNROLLED for (int i = 0; i < LANES; i++) {
        if (i < depth) {
            STORE_LANES(job.panel + (k + i) * job.stride + j, LANES, square[i]);
        }
    }
}

SIMD_TARGET static void copy_columns(const PanelCopy *copy) {
    const PanelCopy job = *copy;
    for (int64_t j = 0; j < job.columns; j += LANES) {
        const int columns = (int)min_i64(LANES, job.columns - j);
        int64_t k = 0;
        for (; k + LANES <= job.depth; k += LANES) {
            copy_square(job, k, LANES, j, columns);
        }
        if (k < job.depth) {
            copy_square(job, k, (int)(job.depth - k), j, columns);
        }
    }
}

const TileKernels TILE_KERNELS = {LANES,   PANEL_COLUMNS, multiply,  depthwise,   dot,
                                  add_row, mul_row,       copy_rows, copy_columns};
