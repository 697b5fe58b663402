// The result is cut into tiles that fit the first-level cache. An operand that is not already
// dense over a tile, in the loop's type, is gathered into a buffer. Where it repeats from one tile
// to the next, as a scalar or a bias does, the buffer is filled only once.
#include "native/map.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/convert.h"
#include "native/walk.h"

enum { TILE = 1024, SLOW_FORMULA_COST = 8 };

typedef union {
    _Alignas(BUFFER_ALIGNMENT) float singles[TILE];
    double doubles[TILE];
    int64_t integers[TILE];
} TileBuffer;

// Either whole rows of the walk's two inner loops, or part of one row.
typedef struct {
    int64_t offset;
    int64_t rows;
    int64_t columns;
} Tile;

typedef struct {
    const Map *map;
    const Tensor *operands;
    int count;
    const Tensor *result;
    DType work_type;
    SpanLoop loop;
    Walk walk;
} Job;

static DType work_type(const Map *map) {
    const Formula *formula = map->formula;
    if (dtype_in(map->type, TYPES_FLOAT)) {
        return map->type != DTYPE_F64 && formula->f32 ? DTYPE_F32 : DTYPE_F64;
    }
    if (map->type == DTYPE_U64 && formula->u64) {
        return DTYPE_U64;
    }
    return formula->s64 ? DTYPE_S64 : DTYPE_F64;
}

static SpanLoop loop_for(const Formula *formula, DType type) {
    const SpanLoop loops[] = {[DTYPE_F32] = formula->f32,
                              [DTYPE_F64] = formula->f64,
                              [DTYPE_S64] = formula->s64,
                              [DTYPE_U64] = formula->u64};
    return loops[type];
}

Isa map_isa(const Map *map) {
    return work_type(map) == DTYPE_F32 ? cpu_isa() : ISA_PORTABLE;
}

// Operand `index` over the tile. `held` says what `buffer` has from before.
static const void *fetch(const Job *job, int index, Tile tile, Tile *held, TileBuffer *buffer,
                         TileBuffer *spare) {
    const Tensor *operand = &job->operands[index];
    DType wanted = job->map->formula->is_selection && index == 0 ? DTYPE_BOOL : job->work_type;
    size_t size = dtype_size(operand->dtype);
    const int64_t *step = &job->walk.strides[index][job->walk.shape.rank - 1];
    const char *source = (const char *)operand->data + tile.offset * size;
    bool dense = *step == 1 && (tile.rows == 1 || step[-1] == tile.columns);
    if (dense && operand->dtype == wanted) {
        return source;
    }
    if (held->offset == tile.offset && held->rows >= tile.rows &&
        (held->columns == tile.columns || (tile.rows == 1 && held->columns > tile.columns))) {
        return buffer;
    }
    *held = tile;
    if (!dense) {
        char *gathered = (char *)(operand->dtype == wanted ? buffer : spare);
        for (int64_t row = 0; row < tile.rows; row++) {
            walk_copy(size, row ? source + row * step[-1] * size : source, *step,
                      gathered + row * tile.columns * size, 1, tile.columns);
        }
        source = gathered;
    }
    convert_span(operand->dtype, source, wanted, buffer, tile.rows * tile.columns);
    return buffer;
}

// The largest tile that starts at element `begin` and stops by `end`.
static Tile tile_at(const Shape *shape, int64_t begin, int64_t end) {
    int64_t width = shape->dims[shape->rank - 1];
    int64_t column = begin % width;
    int64_t room = min_i64(TILE, end - begin);
    if (shape->rank == 1 || column > 0 || width > room) {
        return (Tile){.rows = 1, .columns = min_i64(width - column, room)};
    }
    int64_t height = shape->dims[shape->rank - 2];
    return (Tile){.rows = min_i64(room / width, height - begin / width % height), .columns = width};
}

static void map_range(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Job *job = context;
    const Shape *shape = &job->walk.shape;
    DType made = job->map->formula->gives_bool ? DTYPE_BOOL : job->work_type;
    DType stored = job->result->dtype;
    TileBuffer buffers[MAX_OPERANDS];
    TileBuffer spare;
    Tile held[MAX_OPERANDS] = {0};
    Span span = {.alpha = job->map->alpha, .beta = job->map->beta};
    for (; begin < end; begin += span.count) {
        Tile tile = tile_at(shape, begin, end);
        for (int i = 0; i < job->count; i++) {
            tile.offset = walk_offset(shape->dims, job->walk.strides[i], shape->rank, begin);
            span.operands[i] = fetch(job, i, tile, &held[i], &buffers[i], &spare);
        }
        void *target = (char *)job->result->data + begin * dtype_size(stored);
        span.result = made == stored ? target : &spare;
        span.count = tile.rows * tile.columns;
        job->loop(&span);
        if (made != stored) {
            convert_span(made, &spare, stored, target, span.count);
        }
    }
}

void map_tensors(const Map *map, const Tensor *operands, int count, const Tensor *result) {
    int64_t elements = tensor_count(result);
    if (elements == 0) {
        return;
    }
    DType type = work_type(map);
    Job job = {map,
               operands,
               count,
               result,
               type,
               loop_for(map->formula, type),
               walk_over(result, operands, count)};
    int64_t grain = parallel_grain(map->formula->is_slow ? SLOW_FORMULA_COST : 1);
    parallel_for(elements, grain, map_range, &job);
}
