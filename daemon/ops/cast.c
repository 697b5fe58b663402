// Changes of element type.
#include "native/convert.h"
#include "ops/support.h"

static Status infer_as(OpCall *call, DType type) {
    op_set_output(call, 0, type, &call->inputs[0].shape);
    call->view = type == call->inputs[0].dtype;
    return STATUS_OK;
}

static Status infer_cast(OpCall *call) {
    int64_t number = attribute_int(call->node, "to", 0);
    if (dtype_from_onnx(number) == DTYPE_NONE) {
        return OP_UNSUPPORTED(call, "attribute to = %s is not supported", dtype_onnx_name(number));
    }
    return infer_as(call, dtype_from_onnx(number));
}

static Status infer_cast_like(OpCall *call) {
    TRY(op_check_type(call, 1, TYPES_TENSOR));
    return infer_as(call, call->inputs[1].dtype);
}

static Status infer_bit_cast(OpCall *call) {
    TRY(infer_cast(call));
    DType from = call->inputs[0].dtype;
    DType to = call->outputs[0].dtype;
    if (dtype_size(from) != dtype_size(to)) {
        return OP_INVALID(call, "%s and %s differ in width", dtype_name(from), dtype_name(to));
    }
    return STATUS_OK;
}

static Status prepare_cast(OpCall *call) {
    call->outputs[0].layout = call->inputs[0].layout;
    return STATUS_OK;
}

static Status convert_from(OpCall *call, DType from) {
    const Tensor *output = &call->outputs[0];
    convert_elements(from, call->inputs[0].data, output->dtype, output->data, tensor_count(output));
    return STATUS_OK;
}

static Status run_cast(OpCall *call) {
    return convert_from(call, call->inputs[0].dtype);
}

// A copy; but every other kernel relies on a bool being 0 or 1.
static Status run_bit_cast(OpCall *call) {
    DType to = call->outputs[0].dtype;
    return convert_from(call, to == DTYPE_BOOL ? DTYPE_U8 : to);
}

#define CAST(op_name, opset, inputs, names, infer_function, run_function)                    \
    {                                                                                        \
        .name = (op_name), .since = (opset), .min_inputs = (inputs), .max_inputs = (inputs), \
        .types = TYPES_TENSOR, .flags = OP_ANY_LAYOUT, .attributes = (names),                \
        .infer = (infer_function), .prepare_native = prepare_cast, .run = (run_function)     \
    }

// `saturate` and `round_mode` bear only on the float8 types.
static const Op cast_ops[] = {
    CAST("Cast", 6, 1, "round_mode:s saturate:i to:i!", infer_cast, run_cast),
    CAST("CastLike", 15, 2, "round_mode:s saturate:i", infer_cast_like, run_cast),
    CAST("BitCast", 26, 1, "to:i!", infer_bit_cast, run_bit_cast),
};
REGISTER_OPS(cast_ops);
