#include "ops/mixed_floats.h"

#include "native/convert.h"

static Status stand_in(const Tensor *tensors, int count, Tensor *wide, Error *err) {
    for (int i = 0; i < count; i++) {
        if (dtype_in(tensors[i].dtype, TYPES_HALF)) {
            TRY(tensor_allocate(&wide[i], DTYPE_F32, &tensors[i].shape, err));
        } else {
            wide[i] = tensor_retain(&tensors[i]);
        }
    }
    return STATUS_OK;
}

static void convert_each(const Tensor *from, const Tensor *to, int count) {
    for (int i = 0; i < count; i++) {
        if (from[i].dtype != to[i].dtype) {
            convert_elements(from[i].dtype, from[i].data, to[i].dtype, to[i].data,
                             tensor_count(&from[i]));
        }
    }
}

static Status run_widened(const OpCall *call, OpCall *wide, OpFunction run) {
    TRY(stand_in(call->inputs, call->input_count, wide->inputs, call->err));
    TRY(stand_in(call->outputs, call->output_count, wide->outputs, call->err));
    convert_each(call->inputs, wide->inputs, call->input_count);
    TRY(run(wide));
    convert_each(wide->outputs, call->outputs, call->output_count);
    return STATUS_OK;
}

Status op_run_as_f32(OpCall *call, OpFunction run) {
    Tensor inputs[MAX_MIXED_OPERANDS] = {0};
    Tensor outputs[MAX_MIXED_OPERANDS] = {0};
    OpCall wide = *call;
    wide.inputs = inputs;
    wide.outputs = outputs;
    Status status = run_widened(call, &wide, run);
    for (int i = 0; i < MAX_MIXED_OPERANDS; i++) {
        tensor_release(&inputs[i]);
        tensor_release(&outputs[i]);
    }
    return status;
}
