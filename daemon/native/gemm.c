// Blocking and threading. A block of C stays in cache from its first sum to its last post-op;
// within it, one panel of B meets every row before the next is read. A is never copied.
#include "native/gemm.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/gemm_pack.h"
#include "native/post_ops.h"

enum {
    BLOCK_ROWS = 24 * TILE_ROWS,
    BLOCK_COLUMNS = 256,
    // Up to here, packing B on the fly costs more than reading it where it lies.
    FEW_ROWS = 2 * TILE_ROWS,
    SHORTEST_DOT = 16,
    // Multiply-adds that outweigh waking a thread.
    WORK_WORTH_A_THREAD = 1 << 16,
};

// The size of the fewest equal steps that cover `total`: a multiple of `unit`, as `limit` is.
static int64_t even_step(int64_t total, int64_t limit, int64_t unit) {
    return total <= limit ? total : ceil_div(ceil_div(total, ceil_div(total, limit)), unit) * unit;
}

static bool reads_b_in_place(const Gemm *gemm, int64_t rows) {
    const Matrix *b = &gemm->b;
    return !gemm->packed_b && !gemm->scale && rows <= FEW_ROWS && !b->rows && !b->columns &&
           b->column_stride == 1;
}

// How many of the columns that are left the next call of the kernel takes.
static int64_t next_width(const TileKernels *kernels, int64_t rows, int64_t left, bool may_widen) {
    int64_t wide = kernels->lanes * (rows == 1 ? ONE_ROW_VECTORS : TWO_ROW_VECTORS);
    return may_widen && rows <= 2 && left >= wide ? wide : min_i64(left, kernels->panel_columns);
}

// Adds one span of k into a block of C. `block` has its A, and its output at the first column.
static void multiply_panels(const Gemm *gemm, TileBlock *block, Extent depth, Extent columns) {
    _Alignas(BUFFER_ALIGNMENT) float panel[BLOCK_DEPTH * MAX_PANEL_COLUMNS];
    const TileKernels *kernels = tile_kernels();
    int64_t width = kernels->panel_columns;
    int64_t end = columns.first + columns.count;
    bool in_place = depth.count > 0 && reads_b_in_place(gemm, block->rows);
    TileOutput out = block->out;
    for (int64_t j = columns.first; j < end; j += block->columns) {
        block->columns = next_width(kernels, block->rows, end - j, gemm->packed_b || in_place);
        block->b_stride = width;
        if (gemm->packed_b) {
            block->b = gemm->packed_b + j * gemm->k + depth.first * width;
            block->panel_stride = gemm->k * width;
            bool worth_fetching = block->rows > FEW_ROWS && j + width < gemm->n;
            block->next_b = worth_fetching ? block->b + block->panel_stride : NULL;
        } else if (in_place && block->columns % kernels->lanes == 0) {
            block->b = gemm->b.data + depth.first * gemm->b.row_stride + j;
            block->b_stride = gemm->b.row_stride;
            block->panel_stride = width;
        } else {
            // A narrow panel with gaps would use only some of the cache's sets.
            block->b_stride = ceil_div(block->columns, kernels->lanes) * kernels->lanes;
            gemm_pack_panel(&gemm->b, gemm->scale, depth, (Extent){j, block->columns}, panel,
                            block->b_stride);
            block->b = panel;
        }
        int64_t shift = j - columns.first;
        block->out.c = out.c + shift;
        block->out.bias = out.bias ? out.bias + shift : NULL;
        block->out.addend = out.addend ? out.addend + shift : NULL;
        kernels->multiply(block);
    }
}

// One or two rows or columns, with both operands adjacent along k: packing B would cost more than
// the product itself.
static bool is_few_dot_products(const Gemm *gemm) {
    return !gemm->packed_b && (gemm->m <= 2 || gemm->n <= 2) && gemm->k >= SHORTEST_DOT &&
           !gemm->a.columns && gemm->a.column_stride == 1 && !gemm->b.rows && !gemm->b.columns &&
           gemm->b.row_stride == 1;
}

static void compute_dot_products(const Gemm *gemm, const float *a, Extent columns, float *c_row) {
    const TileKernels *kernels = tile_kernels();
    for (int64_t j = columns.first; j < columns.first + columns.count; j++) {
        float sum = kernels->dot(a, gemm->b.data + j * gemm->b.column_stride, gemm->k);
        c_row[j] = sum * (gemm->scale ? gemm->scale[j] : 1) + (gemm->bias ? gemm->bias[j] : 0) +
                   (gemm->accumulate ? c_row[j] : 0);
    }
}

static void compute_block(const Gemm *gemm, Extent rows, const int64_t *row_offsets,
                          Extent columns) {
    int64_t depth_offsets[BLOCK_DEPTH];
    float *c = gemm->c + rows.first * gemm->c_stride + columns.first;
    OutputBlock whole = {.data = c,
                         .stride = gemm->c_stride,
                         .first_row = gemm->first_row + rows.first,
                         .rows = rows.count,
                         .first_column = gemm->first_column + columns.first,
                         .columns = columns.count};
    if (is_few_dot_products(gemm)) {
        for (int64_t i = 0; i < rows.count; i++) {
            compute_dot_products(gemm, gemm->a.data + row_offsets[i], columns,
                                 gemm->c + (rows.first + i) * gemm->c_stride);
        }
        post_ops_apply(gemm->post, 0, &whole);
        return;
    }
    TileOutput fused = {.addend = gemm->accumulate ? c : NULL, .addend_stride = gemm->c_stride};
    int fused_steps = post_ops_fuse(gemm->post, whole.first_row, whole.first_column, &fused);

    // The bias and the addend join the first span of k, and the clamp the last. k = 0 is one span.
    int64_t step = even_step(gemm->k, BLOCK_DEPTH, 1);
    int64_t k = 0;
    do {
        Extent depth = {k, min_i64(step, gemm->k - k)};
        matrix_offsets(gemm->a.columns, gemm->a.column_stride, depth, depth_offsets);
        TileBlock block = {.rows = rows.count,
                           .depth = depth.count,
                           .a = gemm->a.data,
                           .row_offsets = row_offsets,
                           .depth_offsets = depth_offsets,
                           .out = fused};
        block.out.c = c;
        block.out.c_stride = gemm->c_stride;
        if (k > 0) {
            block.out.addend = c;
            block.out.addend_stride = gemm->c_stride;
        } else if (gemm->bias) {
            block.out.bias = gemm->bias + columns.first;
        }
        k += depth.count;
        block.out.clamped &= k == gemm->k;
        multiply_panels(gemm, &block, depth, columns);
    } while (k < gemm->k);
    post_ops_apply(gemm->post, fused_steps, &whole);
}

static void compute_part(const Gemm *gemm, Extent rows, Extent columns) {
    int64_t row_offsets[BLOCK_ROWS];
    int64_t row_step = even_step(rows.count, BLOCK_ROWS, TILE_ROWS);
    for (int64_t i = 0; i < rows.count; i += row_step) {
        Extent block_rows = {rows.first + i, min_i64(row_step, rows.count - i)};
        matrix_offsets(gemm->a.rows, gemm->a.row_stride, block_rows, row_offsets);
        for (int64_t j = 0; j < columns.count; j += BLOCK_COLUMNS) {
            compute_block(gemm, block_rows, row_offsets,
                          (Extent){columns.first + j, min_i64(BLOCK_COLUMNS, columns.count - j)});
        }
    }
}

// C cut into one rectangle a thread.
typedef struct {
    const Gemm *gemm;
    int64_t row_parts;
    int64_t column_parts;
} Split;

// One of `parts` nearly equal spans of [0, total), cut at multiples of `unit`.
static Extent share_of(int64_t total, int64_t unit, int64_t parts, int64_t part) {
    int64_t units = ceil_div(total, unit);
    int64_t first = (part * units + parts - 1) / parts * unit;
    int64_t end = ((part + 1) * units + parts - 1) / parts * unit;
    return (Extent){first, max_i64(min_i64(end, total) - first, 0)};
}

// Finds the split whose largest rectangle is cheapest, counting the operands that it must fetch.
static Split choose_split(const Gemm *gemm, int64_t threads) {
    enum { FETCH_COST = 8 }; // of an element, in multiply-adds
    Split best = {gemm, 1, 1};
    int64_t least = INT64_MAX;
    for (int64_t row_parts = threads; row_parts >= 1; row_parts--) {
        int64_t column_parts = threads / row_parts;
        int64_t rows = share_of(gemm->m, TILE_ROWS, row_parts, 0).count;
        int64_t columns = share_of(gemm->n, tile_kernels()->panel_columns, column_parts, 0).count;
        int64_t cost = rows * columns + FETCH_COST * (rows + columns);
        if (cost < least) {
            least = cost;
            best = (Split){gemm, row_parts, column_parts};
        }
    }
    return best;
}

static void compute_parts(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Split *split = context;
    const Gemm *gemm = split->gemm;
    for (int64_t part = begin; part < end; part++) {
        compute_part(gemm,
                     share_of(gemm->m, TILE_ROWS, split->row_parts, part / split->column_parts),
                     share_of(gemm->n, tile_kernels()->panel_columns, split->column_parts,
                              part % split->column_parts));
    }
}

// In multiply-adds. Few rows take as long as several, because they wait for B.
static int64_t work_of(const Gemm *gemm) {
    int64_t work = 0;
    return checked_mul(max_i64(gemm->m, 2) * gemm->n, gemm->k + 1, &work) ? work : INT64_MAX;
}

static void compute_alone(const Gemm *gemm) {
    compute_part(gemm, (Extent){0, gemm->m}, (Extent){0, gemm->n});
}

void gemm_f32(const Gemm *gemm) {
    int64_t threads = min_i64(parallel_width(), work_of(gemm) / WORK_WORTH_A_THREAD);
    if (threads < 2) {
        compute_alone(gemm);
        return;
    }
    Split split = choose_split(gemm, threads);
    parallel_for(split.row_parts * split.column_parts, 1, compute_parts, &split);
}

typedef struct {
    Gemm (*describe)(const void *context, int64_t index);
    const void *context;
} Batch;

static void compute_batch(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Batch *batch = context;
    for (int64_t index = begin; index < end; index++) {
        Gemm gemm = batch->describe(batch->context, index);
        compute_alone(&gemm);
    }
}

// Whole products go to each thread while they come out even; the team shares each of the rest.
void gemm_f32_batch(int64_t count, Gemm (*describe)(const void *context, int64_t index),
                    const void *context) {
    if (count == 0) {
        return;
    }
    Gemm first = describe(context, 0);
    int64_t work = max_i64(work_of(&first), 1);
    bool worth_sharing = work / parallel_width() >= WORK_WORTH_A_THREAD;
    int64_t whole = worth_sharing ? count - count % parallel_width() : count;
    parallel_for(whole, ceil_div(WORK_WORTH_A_THREAD, work), compute_batch,
                 &(Batch){describe, context});
    for (int64_t index = whole; index < count; index++) {
        Gemm gemm = describe(context, index);
        gemm_f32(&gemm);
    }
}
