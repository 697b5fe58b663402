#include "dnn/int8_parts.h"

#include "cpu/parallel.h"

#include <stdatomic.h>
#include <string.h>

// So many products take about as long as one simple operation on an element.
enum { PRODUCTS_PER_OPERATION = 16 };

Status int8_add_primitive(DnnBuild *build, const Int8Primitive *primitive) {
    static const dnnl_dims_t no_padding = {0};
    dnnl_primitive_attr_t attr = NULL;
    TRY(dnn_attr(build, NULL, NULL, &attr));
    const int width = parallel_width();
    parallel_set_width(1);
    dnnl_primitive_desc_t pd = NULL;
    dnnl_status_t made =
        primitive->is_convolution
            ? dnnl_convolution_forward_primitive_desc_create(
                  &pd, dnn_engine(), dnnl_forward_inference, dnnl_convolution_direct,
                  primitive->codes, primitive->weights, NULL, primitive->sums, primitive->strides,
                  primitive->gaps, no_padding, no_padding, attr)
            : dnnl_matmul_primitive_desc_create(&pd, dnn_engine(), primitive->codes,
                                                primitive->weights, NULL, primitive->sums, attr);
    Status status = dnn_add_unary_stage(build, made, pd);
    parallel_set_width(width);
    TRY(status);
    dnn_bind(build, DNNL_ARG_WEIGHTS, dnn_input(1));
    return STATUS_OK;
}

Status int8_run_primitive(const DnnKernel *primitive, const uint8_t *codes, const void *weights,
                          int32_t *sums, void *scratch, Error *err) {
    const Tensor inputs[] = {{.data = (void *)codes}, {.data = (void *)weights}};
    Tensor output = {0};
    output.data = sums;
    return dnn_kernel_run(primitive, inputs, &output, scratch, err);
}

bool int8_has_vnni(const DnnKernel *primitive) {
    const char *impl = dnn_kernel_impl(primitive);
    return strstr(impl, "vnni") || strstr(impl, "amx") || strstr(impl, "avx10");
}

typedef struct {
    TileRange body;
    const void *context;
    atomic_int status;
    Error *err;
} Sharing;

static void run_share(void *context, int64_t begin, int64_t end, int thread) {
    Sharing *job = context;
    Error err;
    // Some implementations count the threads again when they run.
    const int width = parallel_width();
    parallel_set_width(1);
    Status status = job->body(job->context, begin, end, thread, &err);
    parallel_set_width(width);
    int none = STATUS_OK;
    if (status != STATUS_OK && atomic_compare_exchange_strong(&job->status, &none, (int)status)) {
        *job->err = err;
    }
}

Status int8_share_tiles(int64_t count, int64_t products, TileRange body, const void *context,
                        Error *err) {
    Sharing job = {body, context, STATUS_OK, err};
    parallel_for(count, parallel_grain(products / PRODUCTS_PER_OPERATION), run_share, &job);
    return (Status)atomic_load(&job.status);
}

Status dnn_int8(DnnBuild *build, const IntegerProduct *product, const Quantised *b,
                const DnnInt8 **kernel) {
    TRY((integer_is_depthwise(product) ? int8_depthwise : int8_tiled)(build, product, b, kernel));
    if (!build->declined && (*kernel)->scratch_bytes > MAX_TENSOR_BYTES) {
        build->declined = DECLINE_UNSUPPORTED;
    }
    return STATUS_OK;
}
