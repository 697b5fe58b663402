#include "dnn/int8_parts.h"

#include "cpu/parallel.h"
#include "dnn/stages.h"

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
    Status status = dnn_add_stage(build, made, pd);
    parallel_set_width(width);
    return status;
}

bool int8_has_vnni(const DnnKernel *primitive) {
    const char *impl = dnn_kernel_impl(primitive);
    return strstr(impl, "vnni") || strstr(impl, "amx") || strstr(impl, "avx10");
}

enum { CODES, WEIGHTS, SUMS, SCRATCHPAD, ARGUMENT_COUNT };

struct Int8Thread {
    const Stage *stage;
    char *scratch;
    dnnl_stream_t stream;
    dnnl_exec_arg_t arguments[ARGUMENT_COUNT];
    int argument_count;
    const void *bound[SCRATCHPAD];
    Error *err;
};

char *int8_scratch(const Int8Thread *thread) {
    return thread->scratch;
}

static dnnl_status_t open_thread(Int8Thread *thread) {
    static const int names[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD};
    const int count = thread->stage->scratchpad ? ARGUMENT_COUNT : SCRATCHPAD;
    dnnl_status_t status =
        dnnl_stream_create(&thread->stream, dnn_engine(), dnnl_stream_default_flags);
    for (int i = 0; status == dnnl_success && i < count; i++) {
        thread->arguments[i].arg = names[i];
        status = dnnl_memory_create(
            &thread->arguments[i].memory,
            dnnl_primitive_desc_query_md(thread->stage->pd, dnnl_query_exec_arg_md, names[i]),
            dnn_engine(), i == SCRATCHPAD ? thread->scratch : DNNL_MEMORY_NONE);
        thread->argument_count += status == dnnl_success;
    }
    return status;
}

static void close_thread(const Int8Thread *thread) {
    for (int i = 0; i < thread->argument_count; i++) {
        dnnl_memory_destroy(thread->arguments[i].memory);
    }
    if (thread->stream) {
        dnnl_stream_destroy(thread->stream);
    }
}

Status int8_run_primitive(Int8Thread *thread, const uint8_t *codes, const void *weights,
                          int32_t *sums) {
    void *const places[] = {[CODES] = (void *)codes, [WEIGHTS] = (void *)weights, [SUMS] = sums};
    dnnl_status_t status = dnnl_success;
    for (int i = 0; status == dnnl_success && i < SCRATCHPAD; i++) {
        if (thread->bound[i] != places[i]) {
            thread->bound[i] = places[i];
            status = dnnl_memory_set_data_handle(thread->arguments[i].memory, places[i]);
        }
    }
    if (status == dnnl_success) {
        status = dnnl_primitive_execute(thread->stage->primitive, thread->stream,
                                        thread->argument_count, thread->arguments);
    }
    if (status == dnnl_success) {
        status = dnnl_stream_wait(thread->stream);
    }
    return dnn_check(status, "run its primitive", thread->err);
}

typedef struct {
    const Int8Tiles *tiles;
    atomic_int status;
    Error *err;
} Sharing;

static void compute_share(void *context, int64_t begin, int64_t end, int index) {
    Sharing *job = context;
    const Int8Tiles *tiles = job->tiles;
    Error err;
    Int8Thread thread = {tiles->primitive->stages,
                         tiles->scratch + (size_t)index * tiles->thread_bytes, .err = &err};
    // Some implementations count the threads again when they run.
    const int width = parallel_width();
    parallel_set_width(1);
    Status status = dnn_check(open_thread(&thread), "bind its memory", &err);
    if (status == STATUS_OK) {
        status = tiles->compute(tiles->context, begin, end, &thread);
    }
    close_thread(&thread);
    parallel_set_width(width);
    int none = STATUS_OK;
    if (status != STATUS_OK && atomic_compare_exchange_strong(&job->status, &none, (int)status)) {
        *job->err = err;
    }
}

Status int8_compute_tiles(const Int8Tiles *tiles, Error *err) {
    Sharing job = {tiles, STATUS_OK, err};
    parallel_for(tiles->count, parallel_grain(tiles->products / PRODUCTS_PER_OPERATION),
                 compute_share, &job);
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
