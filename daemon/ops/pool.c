// Max, average and Lp pooling, over a sliding window or over the whole image.
#include "native/pool.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"
#include "dnn/pooling.h"
#include "ops/support.h"
#include "ops/window.h"

enum { OUTPUT_INDICES = 1 };

static Status read_pool(OpCall *call, Pool *pool) {
    const Node *node = call->node;
    pool->kind = *(const PoolKind *)node->op->variant;
    pool->count_padding = attribute_int(node, "count_include_pad", 0) != 0;
    pool->column_major = attribute_int(node, "storage_order", 0) != 0;
    pool->power = (double)attribute_int(node, "p", 2);
    return pool->power >= 1 ? STATUS_OK
                            : OP_INVALID(call, "p is %g; expected 1 or more", pool->power);
}

static Status infer_sliding(OpCall *call) {
    Pool *pool = call->params;
    const Tensor *input = &call->inputs[0];
    TRY(read_pool(call, pool));
    TRY(op_window(call, &input->shape, NULL, &pool->window));
    Shape shape = window_output_shape(&pool->window, input->shape.dims[0], input->shape.dims[1]);
    op_set_output(call, 0, input->dtype, &shape);
    if (op_wants_output(call, OUTPUT_INDICES)) {
        op_set_output(call, OUTPUT_INDICES, DTYPE_S64, &shape);
    }
    return STATUS_OK;
}

static WindowAxis whole_axis(int64_t size) {
    return (WindowAxis){.input = size, .output = 1, .kernel = size, .stride = 1, .dilation = 1};
}

static Status infer_global(OpCall *call) {
    Pool *pool = call->params;
    Shape shape = call->inputs[0].shape;
    TRY(read_pool(call, pool));
    TRY(op_check_rank(call, 0, 2, MAX_RANK));
    int64_t pixels = shape_product(&shape, 2, shape.rank);
    if (pixels == 0) {
        return OP_INVALID(call, "the input has shape %s, with nothing to pool",
                          shape_text(&shape).text);
    }
    pool->window = (Window){1, {whole_axis(pixels)}};
    for (int axis = 2; axis < shape.rank; axis++) {
        shape.dims[axis] = 1;
    }
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return STATUS_OK;
}

static void set_layouts(OpCall *call, bool channels_last) {
    Tensor *input = &call->inputs[0];
    input->layout = channels_last ? layout_channels_last(input->shape.rank) : LAYOUT_PLAIN;
    for (int i = 0; i < call->output_count; i++) {
        call->outputs[i].layout = input->layout;
    }
}

static Status run_any(OpCall *call) {
    bool indexed = op_wants_output(call, OUTPUT_INDICES);
    pool_any(call->params, &call->inputs[0], &call->outputs[0],
             indexed ? call->outputs[OUTPUT_INDICES].data : NULL);
    return STATUS_OK;
}

static Status run_f32(OpCall *call) {
    pool_f32(call->params, call->inputs[0].data, call->outputs[0].data, call->scratch);
    return STATUS_OK;
}

static Status prepare_native(OpCall *call) {
    Pool *pool = call->params;
    const Shape *shape = &call->inputs[0].shape;
    bool channels_last = tensor_is_channels_last(&call->inputs[0]);
    set_layouts(call, channels_last);
    pool->images = shape_product(shape, 0, channels_last ? 1 : 2);
    pool->channels = channels_last ? shape->dims[1] : 1;
    if (!op_wants_output(call, 0)) {
        return OP_INVALID(call, "output 0 may not be omitted");
    }
    if (call->inputs[0].dtype != DTYPE_F32 || !pool_is_vectorised(pool) ||
        op_wants_output(call, OUTPUT_INDICES) || shape_count(shape) == 0) {
        return STATUS_OK;
    }
    call->kernel.run = run_f32;
    call->kernel.impl = isa_name(cpu_isa());
    return op_set_scratch(call, parallel_width() * pool_scratch_count(pool), sizeof(float));
}

static Status prepare_onednn(OpCall *call) {
    Pool pool = *(const Pool *)call->params;
    const Shape *shape = &call->inputs[0].shape;
    int rank = shape->rank - 2;
    if (op_wants_output(call, OUTPUT_INDICES) || rank < 1 || rank > MAX_WINDOW_RANK) {
        return op_decline(call, DECLINE_UNSUPPORTED);
    }
    if (pool.window.rank != rank) { // a global pool, which infer saw as one long axis
        pool.window.rank = rank;
        for (int i = 0; i < rank; i++) {
            pool.window.axes[i] = whole_axis(shape->dims[2 + i]);
        }
    }
    set_layouts(call, true); // oneDNN's loop for plain images costs more than converting them
    return op_use_dnn(call, dnn_pooling(&call->dnn, &pool, call->inputs, call->outputs));
}

static const PoolKind kinds[] = {POOL_MAX, POOL_AVERAGE, POOL_LP};

#define POOL_ROW(op_name, kind, infer_function)                                          \
    .name = (op_name), .min_inputs = 1, .max_inputs = 1,                                 \
    .flags = OP_ANY_LAYOUT | OP_HALF_AS_F32 | ((kind) == POOL_LP ? 0 : OP_BF16_FOLLOWS), \
    .params_size = sizeof(Pool), .variant = &kinds[kind], .infer = (infer_function),     \
    .run = run_any, .prepare_native = prepare_native

static const Op pool_ops[] = {
    {POOL_ROW("MaxPool", POOL_MAX, infer_sliding), .since = 1, .max_outputs = 2,
     .types = TYPES_FLOAT | DTYPE_BIT(DTYPE_S8) | DTYPE_BIT(DTYPE_U8),
     .attributes = WINDOW_ATTRIBUTES " ceil_mode:i storage_order:i",
     .onednn_types = TYPES_F32 | DTYPE_BIT(DTYPE_S8) | DTYPE_BIT(DTYPE_U8),
     .prepare_onednn = prepare_onednn},
    {POOL_ROW("AveragePool", POOL_AVERAGE, infer_sliding), .since = 1, .types = TYPES_FLOAT,
     .attributes = WINDOW_ATTRIBUTES " ceil_mode:i count_include_pad:i",
     .prepare_onednn = prepare_onednn},
    {POOL_ROW("LpPool", POOL_LP, infer_sliding), .since = 2, .types = TYPES_FLOAT,
     .attributes = WINDOW_ATTRIBUTES " ceil_mode:i p:i"},
    {POOL_ROW("GlobalMaxPool", POOL_MAX, infer_global), .since = 1, .types = TYPES_FLOAT,
     .prepare_onednn = prepare_onednn},
    {POOL_ROW("GlobalAveragePool", POOL_AVERAGE, infer_global), .since = 1, .types = TYPES_FLOAT,
     .prepare_onednn = prepare_onednn},
    {POOL_ROW("GlobalLpPool", POOL_LP, infer_global), .since = 2, .types = TYPES_FLOAT,
     .attributes = "p:i"},
};
REGISTER_OPS(pool_ops);
