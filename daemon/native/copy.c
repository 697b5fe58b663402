#include "native/copy.h"

#include "base/checked.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"
#include "native/interleave.h"

#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    BLOCK_ELEMENTS = 4096, // both sides of a transposed block stay in the first-level cache
    BLOCK_SIDE = 64,
    SHORT_RUN = 8, // fewer elements than this are not worth a call or a loop of their own
    TILE = 8,      // the side of one vector transpose
};

typedef struct {
    int64_t size;
    int64_t from; // strides, in bytes
    int64_t to;
} Axis;

// A copy is cut into blocks of its two innermost axes.
typedef struct {
    Axis rows;
    Axis columns;
    const char *source;
    char *target;
} Block;

typedef struct {
    Block whole;
    int outer_count;
    Axis outer[MAX_RANK];
    int64_t block_rows;
    int64_t block_columns;
    int64_t element_size;
    bool tiled;
} Copy;

static Block block_part(const Block *block, int64_t row, int64_t rows, int64_t column,
                        int64_t columns) {
    Block part = *block;
    part.rows.size = min_i64(rows, block->rows.size - row);
    part.columns.size = min_i64(columns, block->columns.size - column);
    part.source += row * block->rows.from + column * block->columns.from;
    part.target += row * block->rows.to + column * block->columns.to;
    return part;
}

// Inlined for each `size`, so that a memcpy of one element is one move.
static inline __attribute__((always_inline)) void copy_rows_of(Block block, int64_t size) {
    const Axis columns = block.columns;
    for (int64_t row = 0; row < block.rows.size; row++) {
        const char *source = block.source + row * block.rows.from;
        char *target = block.target + row * block.rows.to;
        if (columns.to == size && columns.from == size) {
            memcpy(target, source, (size_t)(columns.size * size));
        } else if (columns.to == size && columns.from == 0) {
            uint64_t value = 0;
            memcpy(&value, source, (size_t)size);
            for (int64_t i = 0; i < columns.size; i++) {
                memcpy(target + i * size, &value, (size_t)size);
            }
        } else {
            for (int64_t i = 0; i < columns.size; i++) {
                memcpy(target + i * columns.to, source + i * columns.from, (size_t)size);
            }
        }
    }
}

static void copy_rows(Block block, int64_t element_size) {
    if (block.columns.size < SHORT_RUN && block.rows.size > block.columns.size) {
        block = (Block){block.columns, block.rows, block.source, block.target};
    }
    switch (element_size) {
    case 1:
        copy_rows_of(block, 1);
        break;
    case 2:
        copy_rows_of(block, 2);
        break;
    case 4:
        copy_rows_of(block, 4);
        break;
    default:
        copy_rows_of(block, 8);
    }
}

#if defined(__x86_64__)
// Half a tile: four elements from each of eight source lines become four target lines.
TARGET_AVX2 static inline void transpose_half_tile(const char *source, int64_t source_line,
                                                   char *target, int64_t target_line) {
    __m256 lines[4];
    for (int i = 0; i < 4; i++) {
        lines[i] = _mm256_loadu2_m128((const float *)(source + (i + 4) * source_line),
                                      (const float *)(source + i * source_line));
    }
    __m256 low01 = _mm256_unpacklo_ps(lines[0], lines[1]);
    __m256 low23 = _mm256_unpacklo_ps(lines[2], lines[3]);
    __m256 high01 = _mm256_unpackhi_ps(lines[0], lines[1]);
    __m256 high23 = _mm256_unpackhi_ps(lines[2], lines[3]);
    _mm256_storeu_ps((float *)target, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps((float *)(target + target_line), _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps((float *)(target + 2 * target_line), _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps((float *)(target + 3 * target_line), _mm256_shuffle_ps(high01, high23, 0xEE));
}

// For 4-byte elements and at least a tile each way. The last tiles overlap their neighbours.
TARGET_AVX2 static void transpose_tiles(Block block) {
    for (int64_t row = 0; row < block.rows.size; row += TILE) {
        for (int64_t column = 0; column < block.columns.size; column += TILE) {
            Block tile = block_part(&block, min_i64(row, block.rows.size - TILE), TILE,
                                    min_i64(column, block.columns.size - TILE), TILE);
            for (int64_t half = 0; half < TILE; half += TILE / 2) {
                transpose_half_tile(tile.source + half * (int64_t)sizeof(float), tile.columns.from,
                                    tile.target + half * tile.rows.to, tile.rows.to);
            }
        }
    }
}
#endif

static void copy_block(const Copy *copy, Block block) {
    int64_t size = copy->element_size;
    if (interleave_takes(block.columns.size, size) && block.rows.size >= SHORT_RUN &&
        block.rows.from == size && block.columns.to == size &&
        block.rows.to == block.columns.size * size) {
        interleave(&(Interleaving){block.source, block.columns.from, block.columns.size,
                                   block.rows.size, size, block.target});
        return;
    }
#if defined(__x86_64__)
    if (copy->tiled && block.rows.size >= TILE && block.columns.size >= TILE) {
        transpose_tiles(block);
        return;
    }
#endif
    copy_rows(block, copy->element_size);
}

static void copy_blocks(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Copy *copy = context;
    int64_t across = ceil_div(copy->whole.columns.size, copy->block_columns);
    int64_t down = ceil_div(copy->whole.rows.size, copy->block_rows);
    for (int64_t item = begin; item < end; item++) {
        Block block =
            block_part(&copy->whole, item / across % down * copy->block_rows, copy->block_rows,
                       item % across * copy->block_columns, copy->block_columns);
        int64_t rest = item / across / down;
        for (int i = copy->outer_count - 1; rest > 0; i--) {
            const Axis *axis = &copy->outer[i];
            block.source += rest % axis->size * axis->from;
            block.target += rest % axis->size * axis->to;
            rest /= axis->size;
        }
        copy_block(copy, block);
    }
}

// Keeps the outer axes in the target's order.
static void insert_axis(Copy *copy, Axis axis) {
    int place = copy->outer_count++;
    for (; place > 0 && copy->outer[place - 1].to < axis.to; place--) {
        copy->outer[place] = copy->outer[place - 1];
    }
    copy->outer[place] = axis;
}

// Joins neighbours that both sides walk as one.
static void merge_axes(Copy *copy) {
    int kept = 0;
    for (int i = 0; i < copy->outer_count; i++) {
        Axis axis = copy->outer[i];
        if (kept > 0 && copy->outer[kept - 1].from == axis.from * axis.size &&
            copy->outer[kept - 1].to == axis.to * axis.size) {
            axis.size *= copy->outer[--kept].size;
        }
        copy->outer[kept++] = axis;
    }
    copy->outer_count = kept;
}

static Axis take_axis(Copy *copy, int place) {
    if (place < 0) {
        return (Axis){.size = 1};
    }
    Axis axis = copy->outer[place];
    copy->outer_count--;
    memmove(&copy->outer[place], &copy->outer[place + 1],
            (size_t)(copy->outer_count - place) * sizeof axis);
    return axis;
}

// Columns run along the target's memory; rows along the source's, if columns do not.
static void choose_blocks(Copy *copy) {
    Axis columns = take_axis(copy, copy->outer_count - 1);
    int row_axis = copy->outer_count - 1;
    bool transposes = false;
    for (int i = 0; i < copy->outer_count; i++) {
        if (copy->outer[i].from == copy->element_size && columns.from > copy->element_size) {
            row_axis = i;
            transposes = true;
        }
    }
    Axis rows = take_axis(copy, row_axis);
    int64_t least_rows = transposes ? min_i64(rows.size, BLOCK_SIDE) : 1;
    copy->whole.rows = rows;
    copy->whole.columns = columns;
    copy->block_columns = min_i64(columns.size, BLOCK_ELEMENTS / least_rows);
    copy->block_rows = min_i64(rows.size, BLOCK_ELEMENTS / copy->block_columns);
    copy->tiled = transposes && copy->element_size == sizeof(float) &&
                  columns.to == sizeof(float) && cpu_isa() >= ISA_AVX2;
}

void copy_strided(const Shape *shape, size_t element_size, const void *source,
                  const int64_t *source_strides, void *target, const int64_t *target_strides) {
    if (shape_count(shape) == 0) {
        return;
    }
    int64_t size = (int64_t)element_size;
    Copy copy = {.whole = {.source = source, .target = target}, .element_size = size};
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] > 1) {
            insert_axis(&copy,
                        (Axis){shape->dims[i], source_strides[i] * size, target_strides[i] * size});
        }
    }
    merge_axes(&copy);
    choose_blocks(&copy);
    int64_t blocks = ceil_div(copy.whole.rows.size, copy.block_rows) *
                     ceil_div(copy.whole.columns.size, copy.block_columns);
    for (int i = 0; i < copy.outer_count; i++) {
        blocks *= copy.outer[i].size;
    }
    parallel_for(blocks, parallel_grain(copy.block_rows * copy.block_columns), copy_blocks, &copy);
}

void copy_tensor(const Tensor *source, const Tensor *target) {
    int64_t source_strides[MAX_RANK] = {0};
    int64_t target_strides[MAX_RANK] = {0};
    layout_strides(&source->layout, &source->shape, source_strides);
    layout_strides(&target->layout, &source->shape, target_strides);
    copy_strided(&source->shape, dtype_size(source->dtype), source->data, source_strides,
                 target->data, target_strides);
}

void copy_fill(const void *element, size_t element_size, void *target, int64_t count) {
    copy_strided(&SHAPE(count), element_size, element, (int64_t[MAX_RANK]){0}, target,
                 (int64_t[MAX_RANK]){1});
}
