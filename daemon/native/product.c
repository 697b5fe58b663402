#include "native/product.h"

#include "cpu/parallel.h"
#include "native/gemm.h"

static Gemm describe_gemm(const void *context, int64_t index) {
    const Product *job = context;
    const int64_t *a = job->a_strides;
    const int64_t *b = job->b_strides;
    return (Gemm){
        .m = job->m,
        .n = job->n,
        .k = job->k,
        .a = matrix_strided((const float *)job->a + index * a[0], a[1], a[2]),
        .b = matrix_strided((const float *)job->b + index * b[0], b[1], b[2]),
        .c = (float *)job->c + index * job->m * job->n,
        .c_stride = job->n,
    };
}

// Defines a ParallelBody over the elements of C.
#define DEFINE_PRODUCT(name, Type, Sum)                                                   \
    static void name(void *context, int64_t begin, int64_t end, int thread) {             \
        (void)thread;                                                                     \
        const Product job = *(const Product *)context;                                    \
        for (int64_t item = begin; item < end; item++) {                                  \
            int64_t row = item / job.n;                                                   \
            int64_t a = row / job.m * job.a_strides[0] + row % job.m * job.a_strides[1];  \
            int64_t b = row / job.m * job.b_strides[0] + item % job.n * job.b_strides[2]; \
            Sum sum = 0;                                                                  \
            for (int64_t i = 0; i < job.k; i++) {                                         \
                sum += (Sum)((const Type *)job.a)[a + i * job.a_strides[2]] *             \
                       (Sum)((const Type *)job.b)[b + i * job.b_strides[1]];              \
            }                                                                             \
            ((Type *)job.c)[item] = (Type)sum;                                            \
        }                                                                                 \
    }

DEFINE_PRODUCT(multiply_f64, double, double)
DEFINE_PRODUCT(multiply_8, uint8_t, uint64_t)
DEFINE_PRODUCT(multiply_16, uint16_t, uint64_t)
DEFINE_PRODUCT(multiply_32, uint32_t, uint64_t)
DEFINE_PRODUCT(multiply_64, uint64_t, uint64_t)

void product_run(const Product *product) {
    static const ParallelBody INTEGERS_BY_SIZE[] = {
        [1] = multiply_8, [2] = multiply_16, [4] = multiply_32, [8] = multiply_64};
    if (product->dtype == DTYPE_F32) {
        gemm_f32_batch(product->batch, describe_gemm, product);
        return;
    }
    parallel_for(product->batch * product->m * product->n, parallel_grain(product->k),
                 product->dtype == DTYPE_F64 ? multiply_f64
                                             : INTEGERS_BY_SIZE[dtype_size(product->dtype)],
                 (void *)product);
}
