// Softmax, LogSoftmax and Hardmax.
#include "native/softmax.h"
#include "dnn/reduction.h"
#include "ops/axes.h"

typedef enum { SOFTMAX, LOG_SOFTMAX, HARDMAX } SoftmaxKind;

typedef struct {
    LineJob job;
    SoftmaxKind kind;
    int axis;
} Params;

static void softmax_line(const Line *line) {
    bool logarithm = ((const Params *)line->settings)->kind == LOG_SOFTMAX;
    const double *x = line->values;
    int64_t winner = line_extreme(line, true, false);
    double peak = x[winner];
    double rest = 0; // the sum less the peak's 1, which would swamp it
    for (int64_t i = 0; i < line->length; i++) {
        rest += i == winner ? expm1(x[i] - peak) : exp(x[i] - peak);
    }
    double sum = 1 + rest;
    double log_sum = log1p(rest);
    for (int64_t i = 0; i < line->length; i++) {
        ((double *)line->results)[i] = logarithm ? x[i] - peak - log_sum : exp(x[i] - peak) / sum;
    }
}

static void hardmax_line(const Line *line) {
    int64_t winner = line_extreme(line, true, false);
    for (int64_t i = 0; i < line->length; i++) {
        ((double *)line->results)[i] = i == winner;
    }
}

// Before opset 13, the axis and all those after it count as one.
static bool flattens(const OpCall *call) {
    return call->node->opset < 13;
}

static Status infer_softmax(OpCall *call) {
    Params *params = call->params;
    params->kind = *(const SoftmaxKind *)call->node->op->variant;
    params->job.function = params->kind == HARDMAX ? hardmax_line : softmax_line;
    TRY(op_axis(call, attribute_int(call->node, "axis", flattens(call) ? 1 : -1),
                call->inputs[0].shape.rank, &params->axis));
    return op_infer_like_input(call);
}

static Lines choose_lines(OpCall *call) {
    Params *params = call->params;
    Tensor *input = &call->inputs[0];
    const Shape *shape = &input->shape;
    params->job.lines = walk_along(input, params->axis);
    if (flattens(call) && shape_product(shape, params->axis + 1, shape->rank) != 1) {
        input->layout = LAYOUT_PLAIN;
        params->job.lines = (Lines){shape_product(shape, 0, params->axis),
                                    shape_product(shape, params->axis, shape->rank), 1};
    }
    call->outputs[0].layout = input->layout;
    call->kernel.in_place = INPUT_BIT(0);
    return params->job.lines;
}

static Status run_f32(OpCall *call) {
    const Params *params = call->params;
    softmax_f32(params->job.lines, params->kind == LOG_SOFTMAX, call->inputs[0].data,
                call->outputs[0].data);
    return STATUS_OK;
}

static Status prepare_native(OpCall *call) {
    Lines lines = choose_lines(call);
    if (call->inputs[0].dtype != DTYPE_F32 || ((const Params *)call->params)->kind == HARDMAX) {
        return axes_prepare_lines(call, lines);
    }
    call->kernel.run = run_f32;
    call->kernel.impl = isa_name(cpu_isa());
    return STATUS_OK;
}

static Status prepare_onednn(OpCall *call) {
    return op_use_dnn(call, dnn_softmax(&call->dnn, call->inputs, choose_lines(call)));
}

#define ROW(op_name, kind, onednn, bf16)                                                       \
    {                                                                                          \
        .name = (op_name), .since = 1, .min_inputs = 1, .max_inputs = 1, .types = TYPES_FLOAT, \
        .flags = OP_ANY_LAYOUT | OP_HALF_AS_F32 | (bf16), .attributes = "axis:i",              \
        .params_size = sizeof(Params), .variant = &(const SoftmaxKind){kind},                  \
        .infer = infer_softmax, .prepare_native = prepare_native, .run = axes_run_lines,       \
        .prepare_onednn = (onednn)                                                             \
    }

static const Op softmax_ops[] = {
    ROW("Softmax", SOFTMAX, prepare_onednn, OP_BF16_FOLLOWS),
    ROW("LogSoftmax", LOG_SOFTMAX, NULL, 0), // oneDNN loses results near 0
    ROW("Hardmax", HARDMAX, NULL, 0),
};
REGISTER_OPS(softmax_ops);
