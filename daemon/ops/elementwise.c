#include "ops/elementwise.h"

#include "dnn/elementwise.h"

Status elementwise_infer(OpCall *call, DType dtype) {
    Shape shape = call->inputs[0].shape;
    for (int i = 1; i < call->input_count; i++) {
        if (!shape_broadcast(&shape, &call->inputs[i].shape, &shape)) {
            return OP_INVALID(call, "input %d has shape %s, which does not broadcast with %s", i,
                              shape_text(&call->inputs[i].shape).text, shape_text(&shape).text);
        }
    }
    op_set_output(call, 0, dtype, &shape);
    return STATUS_OK;
}

static bool is_full_size(const OpCall *call, int input) {
    return tensor_present(&call->inputs[input]) &&
           shape_equal(&call->inputs[input].shape, &call->outputs[0].shape);
}

Status elementwise_share_layout(OpCall *call) {
    // Channels-last wins, as the next convolution will want it.
    const Tensor *leader = NULL;
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = &call->inputs[i];
        if (is_full_size(call, i) && (!leader || tensor_is_channels_last(input))) {
            leader = input;
        }
    }
    Layout layout = leader ? leader->layout : LAYOUT_PLAIN;
    call->outputs[0].layout = layout;
    for (int i = 0; i < call->input_count; i++) {
        if (is_full_size(call, i)) {
            call->inputs[i].layout = layout;
            call->kernel.in_place |= i < MAX_OPERANDS ? INPUT_BIT(i) : 0;
        }
    }
    return STATUS_OK;
}

Status elementwise_prepare(OpCall *call) {
    call->kernel.impl = isa_name(map_isa(call->params));
    return elementwise_share_layout(call);
}

Status elementwise_run(OpCall *call) {
    map_tensors(call->params, call->inputs, call->input_count, &call->outputs[0]);
    return STATUS_OK;
}

Status elementwise_prepare_activation(OpCall *call) {
    Activation activation;
    if (!call->node->op->as_activation(call, &activation)) {
        return op_decline(call, DECLINE_UNSUPPORTED);
    }
    TRY(elementwise_share_layout(call));
    call->kernel.in_place &= INPUT_BIT(0);
    return op_use_dnn(call, dnn_activation(&call->dnn, &activation, call->inputs));
}
