// Both operands become 16-bit lines along k, less their zero points. Their dot products compile to
// the multiply-add of 16-bit pairs, which unlike that of bytes cannot saturate.
#include "native/integer_product.h"

#include "cpu/parallel.h"
#include "native/vectorised.h"
#include "native/walk.h"
#include "tensor/weight_cache.h"

#include <string.h>

enum {
    ROWS = 16, // of a block
    COLUMNS = 256,
    DOT_ROWS = 2,
    DOT_COLUMNS = 4,
    LINE_UNIT = 16,       // lines are padded with zeros to a multiple of this
    SAFE_DEPTH = 1 << 15, // so many products of 255 * 255 fit an int32_t
};

typedef struct {
    int64_t item;
    int64_t first_row, rows;
    int64_t first_column, columns;
    int64_t a_row;    // where it starts among all A's rows
    int64_t b_column; // and among all B's columns
    const int16_t *packed_b;
    uint32_t sums[ROWS][COLUMNS];
} Block;

// A byte's value less the zero point is (byte ^ flip) - offset, for both signs.
typedef struct {
    int flip, offset;
} Centre;

int32_t integer_zero_at(const Quantised *operand, int64_t index) {
    const Tensor *zero = operand->zero;
    return tensor_present(zero) ? (int32_t)tensor_int(zero, index % tensor_count(zero)) : 0;
}

static Centre centre_of(const Quantised *operand, int64_t index) {
    int flip = operand->values->dtype == DTYPE_S8 ? 0x80 : 0;
    return (Centre){flip, flip + integer_zero_at(operand, index)};
}

INLINED int16_t centred(Centre centre, uint8_t byte) {
    return (int16_t)((byte ^ centre.flip) - centre.offset);
}

bool integer_row_terms(const Quantised *a, int64_t first, int64_t count, RowTerms *terms) {
    const int64_t scales = tensor_present(a->scale) ? tensor_count(a->scale) : 0;
    bool by_row = scales > 1 || (tensor_present(a->zero) && tensor_count(a->zero) > 1);
    for (int64_t i = 0; i < (by_row ? count : 1); i++) {
        terms[i].scale = scales ? (float)tensor_real(a->scale, (first + i) % scales) : 1;
        terms[i].zero = centre_of(a, first + i).offset;
    }
    return by_row;
}

int64_t integer_a_item(const IntegerProduct *product, int64_t item) {
    return walk_offset(product->batch.dims, product->a_strides, product->batch.rank, item);
}

int64_t integer_b_item(const IntegerProduct *product, int64_t item) {
    const Shape *batch = &product->batch;
    return product->conv ? item : walk_offset(batch->dims, product->b_strides, batch->rank, item);
}

SumTile integer_tile_at(const IntegerProduct *product, int64_t item, int64_t row, int64_t column) {
    int64_t b_column = integer_b_item(product, item) * product->n + column;
    return (SumTile){.y_row = product->conv ? row : item * product->m + row,
                     .y_column = product->conv ? b_column : column,
                     .b_column = b_column};
}

uint64_t integer_recipe(const IntegerProduct *product, const Quantised *b) {
    int64_t taps = product->conv ? conv_taps(product->conv) : 0;
    int64_t form[] = {b->values->dtype, product->b_items,      product->n,
                      product->k,       product->transposes_b, taps};
    uint64_t recipe = weight_recipe(0, form, sizeof form);
    const Tensor *terms = b->values->dtype == DTYPE_F32 ? b->scale : b->zero;
    return terms->data ? weight_recipe(recipe, terms->data, tensor_bytes(terms)) : recipe;
}

static int64_t line_length(const IntegerProduct *product) {
    return ceil_div(product->k, LINE_UNIT) * LINE_UNIT;
}

int64_t integer_packed_count(const IntegerProduct *product) {
    return product->b_items * product->n * line_length(product);
}

int64_t integer_scratch_count(const IntegerProduct *product) {
    return line_length(product) * ROWS * parallel_width();
}

typedef struct {
    const IntegerProduct *product;
    const Quantised *b;
    int16_t *packed;
} Packing;

static void pack_columns(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Packing *job = context;
    const IntegerProduct *product = job->product;
    const int64_t k = product->k;
    const int64_t n = product->n;
    const int64_t length = line_length(product);
    const int64_t taps = product->conv ? conv_taps(product->conv) : 1;
    const bool by_column = product->conv || product->transposes_b;
    const int64_t step = by_column ? taps : n;
    const bool across = integer_is_depthwise(product); // packed as [tap, channel]
    const int64_t line_step = across ? product->items : 1;
    const uint8_t *bytes = job->b->values->data;
    for (int64_t column = begin; column < end; column++) {
        Centre centre = centre_of(job->b, column);
        int64_t start = by_column ? column * k : column / n * k * n + column % n;
        int16_t *line = job->packed + (across ? column : column * length);
        int64_t at = 0;
        for (int64_t tap = 0; at < k; tap++) {
            for (int64_t i = 0, depth = k / taps; i < depth; i++) {
                line[at++ * line_step] = centred(centre, bytes[start + tap + i * step]);
            }
        }
        for (; at < length; at++) {
            line[at * line_step] = 0;
        }
    }
}

void integer_pack(const IntegerProduct *product, const Quantised *b, int16_t *packed) {
    Packing job = {.product = product, .b = b};
    job.packed = packed;
    parallel_for(product->b_items * product->n, parallel_grain(product->k), pack_columns, &job);
}

// Runs the statements for each `tap` of an output pixel that is not padding; `pixel` is its input.
#define FOR_TAPS(conv, index, ...)                                                            \
    do {                                                                                      \
        const Window window = window_as_3d(&(conv)->window);                                  \
        const WindowAxis *axes = window.axes;                                                 \
        int64_t image = (index);                                                              \
        int64_t starts[MAX_WINDOW_RANK];                                                      \
        TapRange taps[MAX_WINDOW_RANK];                                                       \
        for (int axis = MAX_WINDOW_RANK - 1; axis >= 0; image /= axes[axis--].output) {       \
            starts[axis] = window_start(&axes[axis], image % axes[axis].output);              \
            taps[axis] = window_taps(&axes[axis], image % axes[axis].output);                 \
        }                                                                                     \
        for (int64_t d = taps[0].begin; d < taps[0].end; d++) {                               \
            int64_t plane = image * axes[0].input + starts[0] + d * axes[0].dilation;         \
            for (int64_t h = taps[1].begin; h < taps[1].end; h++) {                           \
                int64_t strip = plane * axes[1].input + starts[1] + h * axes[1].dilation;     \
                for (int64_t w = taps[2].begin; w < taps[2].end; w++) {                       \
                    int64_t pixel = strip * axes[2].input + starts[2] + w * axes[2].dilation; \
                    int64_t tap = (d * axes[1].kernel + h) * axes[2].kernel + w;              \
                    __VA_ARGS__;                                                              \
                }                                                                             \
            }                                                                                 \
        }                                                                                     \
    } while (0)

INLINED void centre_span(Centre centre, const uint8_t *bytes, int16_t *line, int64_t count) {
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        line[i] = centred(centre, bytes[i]);
    }
}

INLINED void gather_rows(const IntegerRun *run, const Block *block, int16_t *lines) {
    const IntegerProduct *product = run->product;
    const uint8_t *bytes = run->a.values->data;
    const int64_t length = line_length(product);
    memset(lines, 0, (size_t)(ceil_div(block->rows, DOT_ROWS) * DOT_ROWS * length) * sizeof *lines);
    for (int64_t i = 0; length > 0 && i < block->rows; i++) {
        int64_t row = block->a_row + i;
        Centre centre = centre_of(&run->a, row);
        int16_t *line = lines + i * length;
        if (product->conv) {
            int64_t depth = product->conv->group_inputs;
            FOR_TAPS(product->conv, row,
                     centre_span(centre, bytes + (pixel * product->items + block->item) * depth,
                                 line + tap * depth, depth));
        } else {
            centre_span(centre, bytes + row * product->k, line, product->k);
        }
    }
}

// Adds to the sums from (row, column) on. Past the block's edge it repeats the last column.
INLINED void dot_tile(const int16_t *a, const int16_t *b, int64_t length, int64_t depth,
                      Block *block, int64_t row, int64_t column) {
    const int16_t *columns[DOT_COLUMNS];
    for (int j = 0; j < DOT_COLUMNS; j++) {
        columns[j] = b + min_i64(column + j, block->columns - 1) * length;
    }
    int32_t dots[DOT_ROWS][DOT_COLUMNS] = {{0}};
    for (int64_t at = 0; at < depth; at++) {
        for (int i = 0; i < DOT_ROWS; i++) {
            for (int j = 0; j < DOT_COLUMNS; j++) {
                dots[i][j] += a[(row + i) * length + at] * columns[j][at];
            }
        }
    }
    for (int i = 0; i < DOT_ROWS; i++) {
        for (int j = 0; j < DOT_COLUMNS; j++) {
            block->sums[row + i][column + j] += (uint32_t)dots[i][j];
        }
    }
}

INLINED void add_dots(const IntegerRun *run, Block *block, const int16_t *lines) {
    const int64_t length = line_length(run->product);
    for (int64_t first = 0; first < length; first += SAFE_DEPTH) {
        const int16_t *b = block->packed_b + block->b_column * length + first;
        int64_t depth = min_i64(SAFE_DEPTH, length - first) / LINE_UNIT * LINE_UNIT;
        for (int64_t j = 0; j < block->columns; j += DOT_COLUMNS) {
            for (int64_t i = 0; i < block->rows; i += DOT_ROWS) {
                dot_tile(lines + first, b, length, depth, block, i, j);
            }
        }
    }
}

INLINED void add_products(Centre centre, const uint8_t *bytes, const int16_t *weights,
                          uint32_t *sums, int64_t count) {
    INDEPENDENT
    for (int64_t j = 0; j < count; j++) {
        sums[j] += (uint32_t)(centred(centre, bytes[j]) * weights[j]);
    }
}

INLINED void add_depthwise(const IntegerRun *run, Block *block) {
    const uint8_t *bytes = (const uint8_t *)run->a.values->data + block->first_column;
    const int16_t *weights = block->packed_b + block->first_column;
    const int64_t channels = run->product->items;
    Centre centre = centre_of(&run->a, 0);
    for (int64_t i = 0; i < block->rows; i++) {
        FOR_TAPS(run->product->conv, block->a_row + i,
                 add_products(centre, bytes + pixel * channels, weights + tap * channels,
                              block->sums[i], block->columns));
    }
}

static void store_block(const IntegerRun *run, Block *block) {
    RowTerms terms[ROWS];
    SumTile tile =
        integer_tile_at(run->product, block->item, block->first_row, block->first_column);
    tile.sums = (int32_t *)block->sums;
    tile.stride = COLUMNS;
    tile.rows = block->rows;
    tile.columns = block->columns;
    tile.row_terms = terms;
    tile.terms_by_row = integer_row_terms(&run->a, block->a_row, block->rows, terms);
    integer_finish(&run->result, &tile);
}

// The blocks, as [items, down, across].
static Lines blocks_of(const IntegerProduct *product) {
    bool depthwise = integer_is_depthwise(product);
    return (Lines){depthwise ? 1 : product->items, ceil_div(product->m, ROWS),
                   ceil_div(depthwise ? product->items : product->n, COLUMNS)};
}

static void place_block(const IntegerProduct *product, int64_t index, Block *block) {
    Lines blocks = blocks_of(product);
    int64_t width = integer_is_depthwise(product) ? product->items : product->n;
    int64_t item = block->item = index / blocks.inner / blocks.length;
    block->first_row = index / blocks.inner % blocks.length * ROWS;
    block->first_column = index % blocks.inner * COLUMNS;
    block->rows = min_i64(ROWS, product->m - block->first_row);
    block->columns = min_i64(COLUMNS, width - block->first_column);
    block->a_row = integer_a_item(product, item) * product->m + block->first_row;
    block->b_column = integer_b_item(product, item) * product->n + block->first_column;
    memset(block->sums, 0,
           (size_t)ceil_div(block->rows, DOT_ROWS) * DOT_ROWS * sizeof *block->sums);
}

typedef struct {
    const IntegerRun *run;
    const int16_t *packed_b;
} Multiplying;

PER_ISA_RANGE(multiply_blocks, Multiplying) {
    const IntegerRun *run = job->run;
    int16_t *lines = (int16_t *)run->scratch + line_length(run->product) * ROWS * thread;
    Block block;
    block.packed_b = job->packed_b;
    for (int64_t index = begin; index < end; index++) {
        place_block(run->product, index, &block);
        if (integer_is_depthwise(run->product)) {
            add_depthwise(run, &block);
        } else {
            if (index == begin || block.first_column == 0) {
                gather_rows(run, &block, lines);
            }
            add_dots(run, &block, lines);
        }
        store_block(run, &block);
    }
}

void integer_multiply(const IntegerRun *run, const int16_t *packed_b) {
    const IntegerProduct *product = run->product;
    Lines blocks = blocks_of(product);
    int64_t cost = min_i64(product->m, ROWS) * min_i64(product->n, COLUMNS) * product->k;
    parallel_for(blocks.outer * blocks.length * blocks.inner, parallel_grain(cost), multiply_blocks,
                 &(Multiplying){run, packed_b});
}
