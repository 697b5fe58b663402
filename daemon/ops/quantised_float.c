#include "ops/quantised_float.h"

#include "native/byte_panels.h"
#include "ops/integer_product.h"

#include <math.h>

enum { A, B };

typedef struct {
    IntegerProduct product;
    Shape shape; // [batch..., m, n]
    Epilogue epilogue;
    Tensor scales; // of B's columns
    const DnnInt8 *dnn;
} Params;

static Status run(OpCall *call) {
    const Params *params = call->params;
    const Tensor *none = integer_input(call, NOWHERE);
    PostOps post;
    post_ops_bind(&post, &params->epilogue, call->inputs, &params->shape, LAYOUT_PLAIN);
    IntegerRun job = {
        .product = &params->product,
        .a = {&call->inputs[A], none, none},
        .b = {&call->inputs[B], &params->scales, none},
        .result = {.y = &call->outputs[0],
                   .width = params->product.n,
                   .b_scale = &params->scales,
                   .scale = params->epilogue.scale,
                   .shift = params->epilogue.shift,
                   .post = &post,
                   .y_scale = 1},
        .scratch = call->scratch,
    };
    return params->dnn->run(params->dnn, &job, call->err);
}

typedef struct {
    const IntegerProduct *product;
    const float *weights;
    bool common;
} Measuring;

static Status measure(void *context, void *packed, Error *err) {
    (void)err;
    const Measuring *job = context;
    float *scales = packed;
    if (!panel_scales(job->product, job->weights, job->common, scales)) {
        scales[0] = NAN;
    }
    return STATUS_OK;
}

static Status find_scales(OpCall *call, Params *params) {
    const IntegerProduct *product = &params->product;
    Measuring job = {product, call->inputs[B].data, call->scaling == SCALING_COMMON};
    int64_t form[] = {product->k, product->n, product->transposes_b, job.common};
    WeightRequest request = {job.weights,
                             weight_recipe(weight_recipe(0, "scales", 6), form, sizeof form),
                             (size_t)product->n * sizeof(float), measure, &job};
    params->scales = (Tensor){.dtype = DTYPE_F32, .shape = SHAPE(product->n)};
    return weight_cache_get(call->weights, call->arena, &request,
                            (const void **)&params->scales.data, call->err);
}

// The layout in which the rows of A, as it is multiplied, lie one after another.
static Layout by_rows(int rank, bool transposed) {
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = transposed && axis >= rank - 2 ? 2 * rank - 3 - axis : axis;
    }
    return layout_from_order(order, rank);
}

Status quantised_float_prepare(OpCall *call, const Product *product, const Epilogue *epilogue,
                               bool transposes_a) {
    Tensor *a = &call->inputs[A];
    const int rank = product->shape.rank;
    call->kernel.dtype_reason = DTYPE_REASON_NO_GAIN;
    if (!call->inputs[B].data || !product_shares_b(product)) {
        return STATUS_OK;
    }
    call->kernel.dtype_reason = DTYPE_REASON_UNSUPPORTED;
    Params *params = NULL;
    TRY(OP_ALLOCATE(call, params, 1));
    *params = (Params){.product = {.items = 1,
                                   .b_items = 1,
                                   .m = shape_product(&product->shape, 0, rank - 1),
                                   .n = product->n,
                                   .k = product->k,
                                   .transposes_b = product->b.strides[rank - 1] > 1},
                       .shape = product->shape,
                       .epilogue = *epilogue};
    TRY(find_scales(call, params));
    if (isnan(*(const float *)params->scales.data) || (transposes_a && a->shape.rank < 2)) {
        return STATUS_OK;
    }
    DnnBuild build = call->dnn;
    Quantised b = {&call->inputs[B], &params->scales, integer_input(call, NOWHERE)};
    TRY(dnn_int8(&build, &params->product, &b, &params->dnn));
    if (build.declined) {
        return STATUS_OK;
    }
    a->layout = by_rows(a->shape.rank, transposes_a);
    call->dnn = build;
    call->params = params;
    call->kernel.dtype = DTYPE_U8;
    call->kernel.dtype_reason = NULL;
    return integer_use_dnn(call, params->dnn, run);
}
