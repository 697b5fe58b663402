#include "native/matmul.h"

#include "base/checked.h"
#include "cpu/parallel.h"

typedef struct {
    Gemm first;
    Grid a;
    Grid b;
} Batch;

static Gemm describe_item(const void *context, int64_t index) {
    const Batch *batch = context;
    Gemm gemm = batch->first;
    gemm.a.data += grid_offset(&batch->a, index);
    gemm.b.data += grid_offset(&batch->b, index);
    gemm.first_row = index * gemm.m;
    gemm.c += gemm.first_row * gemm.n;
    return gemm;
}

void matmul_f32(const Product *product, const Gemm *operands) {
    const Shape *shape = &product->shape;
    int batch_rank = shape->rank - 2;
    int64_t count = shape_product(shape, 0, batch_rank);
    Gemm gemm = *operands;
    gemm.m = product->m;
    gemm.n = gemm.c_stride = product->n;
    gemm.k = product->k;
    gemm.a = factor_matrix(&product->a, operands->a.data);
    gemm.b = factor_matrix(&product->b, operands->b.data);
    if (product_shares_b(product)) {
        Grid rows = grid_of_axes(shape, product->a.strides, 0, batch_rank + 1);
        gemm.a.rows = &rows;
        gemm.m *= count;
        gemm_f32(&gemm);
        return;
    }
    Batch batch = {gemm, grid_of_axes(shape, product->a.strides, 0, batch_rank),
                   grid_of_axes(shape, product->b.strides, 0, batch_rank)};
    gemm_f32_batch(count, describe_item, &batch);
}

typedef struct {
    const Product *product;
    const GenericOperands *operands;
    Grid a_rows;
    Grid b_items;
    Grid c_rows;
} GenericJob;

// Signed integers go as unsigned ones: the bits come out the same, and overflow is defined.
#define DEFINE_ROWS(name, Element, Coefficient)                                                   \
    static void name(void *context, int64_t begin, int64_t end, int thread) {                     \
        typedef Element Number;                                                                   \
        (void)thread;                                                                             \
        const GenericJob *job = context;                                                          \
        const Product *product = job->product;                                                    \
        const GenericOperands *in = job->operands;                                                \
        int last = product->shape.rank - 1;                                                       \
        const int64_t *b_strides = product->b.strides + last - 1;                                 \
        for (int64_t row = begin; row < end; row++) {                                             \
            const Number *a = (const Number *)in->a + grid_offset(&job->a_rows, row);             \
            const Number *b =                                                                     \
                (const Number *)in->b + grid_offset(&job->b_items, row / product->m);             \
            for (int64_t j = 0; j < product->n; j++) {                                            \
                Number sum = 0;                                                                   \
                for (int64_t k = 0; k < product->k; k++) {                                        \
                    sum +=                                                                        \
                        a[k * product->a.strides[last]] * b[k * b_strides[0] + j * b_strides[1]]; \
                }                                                                                 \
                sum *= (Number)(Coefficient)in->alpha;                                            \
                if (in->c) {                                                                      \
                    int64_t at = grid_offset(&job->c_rows, row) + j * in->c_strides[last];        \
                    sum += (Number)(Coefficient)in->beta * ((const Number *)in->c)[at];           \
                }                                                                                 \
                ((Number *)in->result)[row * product->n + j] = sum;                               \
            }                                                                                     \
        }                                                                                         \
    }

DEFINE_ROWS(rows_f64, double, double)
DEFINE_ROWS(rows_32, uint32_t, int64_t)
DEFINE_ROWS(rows_64, uint64_t, int64_t)

void matmul_generic(const Product *product, const GenericOperands *operands) {
    const Shape *shape = &product->shape;
    int last = shape->rank - 1;
    GenericJob job = {
        .product = product,
        .operands = operands,
        .a_rows = grid_of_axes(shape, product->a.strides, 0, last),
        .b_items = grid_of_axes(shape, product->b.strides, 0, last - 1),
        .c_rows = grid_of_axes(shape, operands->c_strides, 0, last),
    };
    ParallelBody integers = dtype_size(operands->dtype) == sizeof(uint32_t) ? rows_32 : rows_64;
    parallel_for(shape_product(shape, 0, last), parallel_grain(product->n * product->k),
                 operands->dtype == DTYPE_F64 ? rows_f64 : integers, &job);
}
