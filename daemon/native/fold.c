#include "native/fold.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/convert.h"
#include "native/fast_math.h"
#include "native/walk.h"

// Neighbouring totals that are made together, and elements converted at a time.
enum { BLOCK = 128 };

// Rows of elements. Either all go to totals[0], or each column goes to a total of its own.
typedef struct {
    const void *data;
    int64_t rows;
    int64_t row_stride;
    int64_t columns;
    bool by_column;
    const double *centres;
    void *totals;
} Patch;

typedef void (*PatchLoop)(const Patch *patch);

#define FOLD_LOOP(FORM, name, In, Total, start, TERM, JOIN)                          \
    FORM(name, Patch) {                                                              \
        typedef In Element;                                                          \
        typedef Total Sum;                                                           \
        const Patch patch = *job;                                                    \
        Sum *totals = patch.totals;                                                  \
        for (int64_t row = 0; row < patch.rows; row++) {                             \
            const Element *x = (const Element *)patch.data + row * patch.row_stride; \
            if (patch.by_column) {                                                   \
                INDEPENDENT                                                          \
                for (int64_t i = 0; i < patch.columns; i++) {                        \
                    const Sum term = TERM(x[i], patch.centres[i]);                   \
                    totals[i] = JOIN(totals[i], term);                               \
                }                                                                    \
                continue;                                                            \
            }                                                                        \
            Sum lanes[LANES];                                                        \
            for (int lane = 0; lane < LANES; lane++) {                               \
                lanes[lane] = (start);                                               \
            }                                                                        \
            FOR_LANES(patch.columns, const Sum term = TERM(x[i], patch.centres[0]);  \
                      lanes[lane] = JOIN(lanes[lane], term));                        \
            JOIN_LANES(lanes, JOIN)                                                  \
            totals[0] = JOIN(totals[0], lanes[0]);                                   \
        }                                                                            \
    }

#define REAL_LOOPS(name, start, TERM, JOIN)                          \
    FOLD_LOOP(PER_ISA, name##_f32, float, double, start, TERM, JOIN) \
    FOLD_LOOP(PORTABLE, name##_f64, double, double, start, TERM, JOIN)

#define TIMES(a, b) ((a) * (b))
#define ITSELF(x, centre) (x)
#define MAGNITUDE(x, centre) fabs((double)(x))
#define SQUARE(x, centre) (((x) - (centre)) * ((x) - (centre)))
#define EXP_F32(x, centre) fast_exp((x) - (float)(centre))
#define EXP_F64(x, centre) exp((x) - (centre))
#define INTEGER_MAGNITUDE(x, centre) ((x) < 0 ? -(uint64_t)(x) : (uint64_t)(x))
#define INTEGER_SQUARE(x, centre) ((x) * (x))

// clang-format off
REAL_LOOPS(sum, 0, ITSELF, PLUS)
REAL_LOOPS(magnitudes, 0, MAGNITUDE, PLUS)
REAL_LOOPS(squares, 0, SQUARE, PLUS)
REAL_LOOPS(product, 1, ITSELF, TIMES)
REAL_LOOPS(max, -INFINITY, ITSELF, MAXIMUM)
REAL_LOOPS(min, INFINITY, ITSELF, MINIMUM)
FOLD_LOOP(PER_ISA, exponentials_f32, float, double, 0, EXP_F32, PLUS)
FOLD_LOOP(PORTABLE, exponentials_f64, double, double, 0, EXP_F64, PLUS)
// Unsigned sums and products have the same bits as signed ones, and may wrap.
FOLD_LOOP(PORTABLE, sum_u64, uint64_t, uint64_t, 0, ITSELF, PLUS)
FOLD_LOOP(PORTABLE, magnitudes_s64, int64_t, uint64_t, 0, INTEGER_MAGNITUDE, PLUS)
FOLD_LOOP(PORTABLE, squares_u64, uint64_t, uint64_t, 0, INTEGER_SQUARE, PLUS)
FOLD_LOOP(PORTABLE, product_u64, uint64_t, uint64_t, 1, ITSELF, TIMES)
FOLD_LOOP(PORTABLE, max_s64, int64_t, int64_t, INT64_MIN, ITSELF, GREATER_OF)
FOLD_LOOP(PORTABLE, max_u64, uint64_t, uint64_t, 0, ITSELF, GREATER_OF)
FOLD_LOOP(PORTABLE, min_s64, int64_t, int64_t, INT64_MAX, ITSELF, LESSER_OF)
FOLD_LOOP(PORTABLE, min_u64, uint64_t, uint64_t, UINT64_MAX, ITSELF, LESSER_OF)
// clang-format on

typedef struct {
    double start;
    PatchLoop f32, f64, s64, u64;
} Fold;

static const Fold folds[FOLD_COUNT] = {
    [FOLD_SUM] = {0, sum_f32, sum_f64, sum_u64, sum_u64},
    [FOLD_MAGNITUDES] = {0, magnitudes_f32, magnitudes_f64, magnitudes_s64, sum_u64},
    [FOLD_SQUARES] = {0, squares_f32, squares_f64, squares_u64, squares_u64},
    [FOLD_EXPONENTIALS] = {0, exponentials_f32, exponentials_f64, NULL, NULL},
    [FOLD_PRODUCT] = {1, product_f32, product_f64, product_u64, product_u64},
    [FOLD_MAX] = {-INFINITY, max_f32, max_f64, max_s64, max_u64},
    [FOLD_MIN] = {INFINITY, min_f32, min_f64, min_s64, min_u64},
};

// Some of the loops of a walk, with the input's strides.
typedef struct {
    Shape shape;
    int64_t strides[MAX_RANK];
} Loops;

typedef struct {
    const Tensor *input;
    const double *centres;
    const Tensor *totals;
    DType loop_type;
    PatchLoop loop;
    Patch patch; // the innermost loop, and the innermost folded one around it
    Loops kept;  // the others
    Loops folded;
    int64_t blocks; // to a row of totals
} Job;

DType fold_type(DType dtype) {
    if (dtype_in(dtype, TYPES_FLOAT)) {
        return DTYPE_F64;
    }
    return dtype == DTYPE_U64 ? DTYPE_U64 : DTYPE_S64;
}

Tensor fold_totals(const Tensor *input, uint32_t axes, DType dtype, void *data) {
    Tensor totals = {.dtype = dtype, .layout = input->layout, .shape = input->shape, .data = data};
    for (int axis = 0; axis < input->shape.rank; axis++) {
        if (axes >> axis & 1) {
            totals.shape.dims[axis] = 1;
        }
    }
    return totals;
}

static int64_t offset_in(const Loops *loops, int64_t index) {
    return walk_offset(loops->shape.dims, loops->strides, loops->shape.rank, index);
}

static void fold_converted(const Job *job, const Patch *patch) {
    union {
        float singles[BLOCK];
        double doubles[BLOCK];
        int64_t integers[BLOCK];
    } buffer;
    DType type = job->input->dtype;
    Patch piece = *patch;
    piece.data = &buffer;
    piece.rows = 1;
    for (int64_t row = 0; row < patch->rows; row++) {
        for (int64_t column = 0; column < patch->columns; column += BLOCK) {
            const char *source = patch->data;
            source += (row * patch->row_stride + column) * dtype_size(type);
            piece.columns = min_i64(BLOCK, patch->columns - column);
            convert_span(type, source, job->loop_type, &buffer, piece.columns);
            job->loop(&piece);
        }
    }
}

static void fold_blocks(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    static const double zeros[BLOCK];
    const Job *job = context;
    const Tensor *input = job->input;
    int64_t patches = shape_count(&job->folded.shape);
    for (int64_t block = begin; block < end; block++) {
        Patch patch = job->patch;
        int64_t total = block / job->blocks;
        int64_t origin = offset_in(&job->kept, total);
        if (patch.by_column) {
            int64_t column = block % job->blocks * BLOCK;
            total = total * patch.columns + column;
            origin += column;
            patch.columns = min_i64(BLOCK, patch.columns - column);
        }
        patch.totals = (int64_t *)job->totals->data + total;
        patch.centres = job->centres ? job->centres + total : zeros;
        for (int64_t i = 0; i < patches; i++) {
            int64_t offset = origin + offset_in(&job->folded, i);
            patch.data = (const char *)input->data + offset * dtype_size(input->dtype);
            if (input->dtype == job->loop_type) {
                job->loop(&patch);
            } else {
                fold_converted(job, &patch);
            }
        }
    }
}

static void arrange_loops(Job *job) {
    Walk walk = walk_over(job->input, (Tensor[]){*job->input, *job->totals}, 2);
    int last = walk.shape.rank - 1;
    for (int axis = 0; axis < last; axis++) {
        Loops *loops = walk.strides[1][axis] ? &job->kept : &job->folded;
        loops->strides[loops->shape.rank] = walk.strides[0][axis];
        loops->shape.dims[loops->shape.rank++] = walk.shape.dims[axis];
    }
    Patch *patch = &job->patch;
    *patch = (Patch){.rows = 1, .columns = walk.shape.dims[last]};
    patch->by_column = walk.strides[1][last] != 0;
    if (job->folded.shape.rank > 0) {
        int inner = --job->folded.shape.rank;
        patch->rows = job->folded.shape.dims[inner];
        patch->row_stride = job->folded.strides[inner];
    }
    job->blocks = patch->by_column ? ceil_div(patch->columns, BLOCK) : 1;
}

// The start saturates to the input's own range, so the maximum of no s8 values is -128.
static void start_totals(const Fold *fold, DType input_type, const Tensor *totals) {
    union {
        double real;
        int64_t integer;
    } narrow, wide = {.real = fold->start};
    if (totals->dtype != DTYPE_F64) {
        double start = input_type == DTYPE_BOOL ? fold->start > 0 : fold->start;
        convert_span(DTYPE_F64, &start, input_type, &narrow, 1);
        convert_span(input_type, &narrow, totals->dtype, &wide, 1);
    }
    walk_copy(sizeof wide, &wide, 0, totals->data, 1, tensor_count(totals));
}

void fold_tensor(FoldKind kind, const Tensor *input, const double *centres, const Tensor *totals) {
    const Fold *fold = &folds[kind];
    start_totals(fold, input->dtype, totals);
    if (tensor_count(input) == 0) {
        return;
    }
    const PatchLoop loops[] = {[DTYPE_F32] = fold->f32,
                               [DTYPE_F64] = fold->f64,
                               [DTYPE_S64] = fold->s64,
                               [DTYPE_U64] = fold->u64};
    DType type = dtype_in(input->dtype, TYPES_F32 | TYPES_HALF) ? DTYPE_F32 : totals->dtype;
    Job job = {input, centres, totals, type, .loop = loops[type]};
    arrange_loops(&job);
    int64_t blocks = shape_count(&job.kept.shape) * job.blocks;
    parallel_for(blocks, parallel_grain(tensor_count(input) / blocks), fold_blocks, &job);
}

static void divide_all(double *values, int64_t count, double divisor) {
    for (int64_t i = 0; i < count; i++) {
        values[i] /= divisor;
    }
}

void fold_moments(const Tensor *input, const Tensor *means, double *variances) {
    int64_t count = tensor_count(means);
    double samples = (double)tensor_count(input) / (double)count;
    fold_tensor(FOLD_SUM, input, NULL, means);
    divide_all(means->data, count, samples);
    Tensor squares = *means;
    squares.data = variances;
    fold_tensor(FOLD_SQUARES, input, means->data, &squares);
    divide_all(variances, count, samples);
}
