// LayerNormalization and RMSNormalization, over the axes from `axis` on.
#include "native/layer_norm.h"
#include "dnn/normalisation.h"
#include "native/binary.h"
#include "native/convert.h"
#include "native/fold.h"
#include "native/map.h"
#include "native/standardise.h"
#include "ops/support.h"

enum { SCALE = 1, BIAS = 2 };
enum { MEAN = 1, INVERSE_DEVIATION = 2 };

typedef struct {
    LayerNorm norm; // without its pointers
    uint32_t axes;
    bool simple; // all f32, one scale and bias for each column, and no statistics wanted
} Params;

static Status check_operands(OpCall *call, Params *params, int axis) {
    const Shape *shape = &call->inputs[0].shape;
    for (int i = SCALE; i < call->input_count; i++) {
        const Tensor *operand = &call->inputs[i];
        if (!tensor_present(operand)) {
            continue;
        }
        TRY(op_check_type(call, i, TYPES_FLOAT));
        if (!shape_broadcasts_to(&operand->shape, shape)) {
            return OP_INVALID(call, "input %d has shape %s, which does not broadcast to %s", i,
                              shape_text(&operand->shape).text, shape_text(shape).text);
        }
        Shape padded = shape_with_rank(&operand->shape, shape->rank);
        params->simple &= operand->dtype == DTYPE_F32 && shape_product(&padded, 0, axis) == 1 &&
                          tensor_count(operand) == params->norm.length;
    }
    return STATUS_OK;
}

static Status infer_layer_norm(OpCall *call) {
    Params *params = call->params;
    const Tensor *input = &call->inputs[0];
    const Shape *shape = &input->shape;
    int axis = 0;
    TRY(op_axis(call, attribute_int(call->node, "axis", -1), shape->rank, &axis));
    int64_t stash_number = attribute_int(call->node, "stash_type", DTYPE_F32);
    DType stash = dtype_from_onnx(stash_number);
    if (!dtype_in(stash, TYPES_FLOAT)) {
        return OP_UNSUPPORTED(call, "attribute stash_type = %s is not supported",
                              dtype_onnx_name(stash_number));
    }
    params->norm = (LayerNorm){.rows = shape_product(shape, 0, axis),
                               .length = shape_product(shape, axis, shape->rank),
                               .centred = *(const bool *)call->node->op->variant,
                               .epsilon = attribute_float(call->node, "epsilon", 1e-5F)};
    params->axes = UINT32_MAX << axis;
    params->simple = input->dtype == DTYPE_F32 && stash != DTYPE_F64 &&
                     params->norm.length <= LAYER_NORM_MAX_LENGTH && !op_wants_output(call, MEAN) &&
                     !op_wants_output(call, INVERSE_DEVIATION);
    TRY(check_operands(call, params, axis));
    op_set_output(call, 0, call->inputs[params->norm.centred ? 0 : SCALE].dtype, shape);
    Tensor statistics = fold_totals(input, params->axes, stash, NULL);
    for (int i = MEAN; i < call->output_count; i++) {
        op_set_output(call, i, stash, &statistics.shape);
    }
    return STATUS_OK;
}

static const Tensor *bias_of(const OpCall *call) {
    return call->input_count > BIAS && tensor_present(&call->inputs[BIAS]) ? &call->inputs[BIAS]
                                                                           : NULL;
}

static Status run_simple(OpCall *call) {
    LayerNorm norm = ((const Params *)call->params)->norm;
    norm.source = call->inputs[0].data;
    norm.scale = call->inputs[SCALE].data;
    norm.bias = bias_of(call) ? bias_of(call)->data : NULL;
    norm.target = call->outputs[0].data;
    layer_norm_f32(&norm);
    return STATUS_OK;
}

static void store_statistic(OpCall *call, int index, const double *values, int64_t count) {
    if (op_wants_output(call, index)) {
        convert_elements(DTYPE_F64, values, call->outputs[index].dtype, call->outputs[index].data,
                         count);
    }
}

static Status run_general(OpCall *call) {
    const Params *params = call->params;
    const Tensor *input = &call->inputs[0];
    const Tensor *output = &call->outputs[0];
    Coefficients rows = standardise_coefficients(input, params->axes, call->scratch);
    if (params->norm.centred) {
        fold_moments(input, &rows.slices, rows.gains);
    } else {
        fold_tensor(FOLD_SQUARES, input, NULL, &rows.slices);
    }
    for (int64_t i = 0; i < rows.count; i++) {
        if (!params->norm.centred) {
            rows.gains[i] = rows.centres[i] / (double)params->norm.length;
            rows.centres[i] = 0;
        }
        rows.gains[i] = 1 / sqrt(rows.gains[i] + params->norm.epsilon);
        rows.shifts[i] = 0;
    }
    store_statistic(call, MEAN, rows.centres, rows.count);
    store_statistic(call, INVERSE_DEVIATION, rows.gains, rows.count);
    if (op_wants_output(call, 0)) {
        standardise_seal(&rows, input->dtype);
        standardise(&rows, input, output);
        Tensor zero = {DTYPE_F32, .data = &(float){0}};
        Tensor operands[] = {*output, zero, call->inputs[SCALE],
                             bias_of(call) ? *bias_of(call) : zero};
        map_tensors(&(Map){&formula_standardise, .type = output->dtype}, operands, MAX_OPERANDS,
                    output);
    }
    return STATUS_OK;
}

static Status prepare_native(OpCall *call) {
    const Params *params = call->params;
    if (call->inputs[0].dtype != DTYPE_F64) {
        call->kernel.impl = isa_name(cpu_isa());
    }
    if (!params->simple) {
        return op_set_scratch(call, params->norm.rows, STANDARDISE_ROOM * sizeof(double));
    }
    call->kernel.run = run_simple;
    call->kernel.in_place = INPUT_BIT(0);
    return STATUS_OK;
}

static Status prepare_onednn(OpCall *call) {
    const Params *params = call->params;
    if (!params->simple) {
        return op_decline(call, DECLINE_UNSUPPORTED);
    }
    const LayerNorm *norm = &params->norm;
    call->kernel.in_place = INPUT_BIT(0);
    Tensor matrix = {call->inputs[0].dtype, .shape = SHAPE(norm->rows, norm->length)};
    return op_use_dnn(
        call, dnn_layer_norm(&call->dnn, &matrix, norm->centred, bias_of(call), norm->epsilon));
}

#define ROW(op_name, opset, centred)                                                             \
    .name = (op_name), .since = (opset), .min_inputs = 2, .types = TYPES_FLOAT,                  \
    .flags = OP_BF16_FOLLOWS, .attributes = "axis:i epsilon:f stash_type:i",                     \
    .params_size = sizeof(Params), .variant = &(const bool){centred}, .infer = infer_layer_norm, \
    .prepare_native = prepare_native, .run = run_general, .prepare_onednn = prepare_onednn

static const Op layer_norm_ops[] = {
    {ROW("LayerNormalization", 17, true), .max_inputs = 3, .max_outputs = 3},
    {ROW("RMSNormalization", 23, false), .max_inputs = 2},
};
REGISTER_OPS(layer_norm_ops);
