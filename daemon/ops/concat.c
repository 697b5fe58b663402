// Concat and Split: tensors laid end to end along an axis.
#include "dnn/concat.h"
#include "base/checked.h"
#include "ops/movement.h"

typedef struct {
    MoveList moves;
    int axis;
} Parts;

static Status infer_concat(OpCall *call) {
    Parts *params = call->params;
    const Tensor *first = &call->inputs[0];
    TRY(op_check_same_type(call, 0, call->input_count - 1));
    TRY(op_axis(call, attribute_int(call->node, "axis", 1), first->shape.rank, &params->axis));
    Shape shape = first->shape;
    int64_t length = 0;
    for (int i = 0; i < call->input_count; i++) {
        const Shape *part = &call->inputs[i].shape;
        shape.dims[params->axis] = part->dims[params->axis];
        if (!shape_equal(part, &shape) || !checked_add(length, part->dims[params->axis], &length)) {
            return OP_INVALID(call, "cannot join input %d of shape %s to %s on axis %d", i,
                              shape_text(part).text, shape_text(&first->shape).text, params->axis);
        }
    }
    shape.dims[params->axis] = length;
    op_set_output(call, 0, first->dtype, &shape);
    call->view = shape_equal(&shape, &first->shape);
    return STATUS_OK;
}

static void choose_concat_layout(OpCall *call) {
    for (int i = 0; i < call->input_count; i++) {
        op_keep_channels_last(call, i);
    }
}

static Status plan_concat(OpCall *call) {
    const Parts *params = call->params;
    choose_concat_layout(call);
    Region to = op_output_region(call, 0);
    for (int i = 0; i < call->input_count; i++) {
        const Shape *part = &call->inputs[i].shape;
        TRY(op_add_move(call, part, op_input_region(call, i), to));
        to = region_from(to, params->axis, part->dims[params->axis]);
    }
    return STATUS_OK;
}

static Status concat_on_onednn(OpCall *call) {
    const Parts *params = call->params;
    choose_concat_layout(call);
    for (int i = 0; i < call->input_count; i++) {
        call->inputs[i].layout = call->outputs[0].layout;
    }
    return op_use_dnn(call, dnn_concat(&call->dnn, call->inputs, call->input_count, params->axis,
                                       &call->outputs[0]));
}

// The lengths that the node gives, as a tensor: absent if it gives none.
static Tensor given_lengths(const OpCall *call) {
    const Attribute *split = node_attribute(call->node, "split");
    if (!split) {
        return call->inputs[1];
    }
    return (Tensor){.dtype = DTYPE_S64, .shape = SHAPE(split->count), .data = (void *)split->ints};
}

// `left` is what the outputs before this one have not taken.
static int64_t part_length(const OpCall *call, int output, int64_t whole, int64_t left) {
    Tensor lengths = given_lengths(call);
    if (tensor_present(&lengths)) {
        return tensor_int(&lengths, output);
    }
    int64_t even = ceil_div(whole, call->output_count);
    return call->node->opset >= 18 ? min_i64(even, left) : even;
}

static Status infer_split(OpCall *call) {
    Parts *params = call->params;
    Shape shape = call->inputs[0].shape;
    TRY(op_axis(call, attribute_int(call->node, "axis", 0), shape.rank, &params->axis));
    TRY(op_check_type(call, 1, TYPES_NUMBER));
    Tensor lengths = given_lengths(call);
    int64_t count = tensor_present(&lengths)
                        ? tensor_count(&lengths)
                        : attribute_int(call->node, "num_outputs", call->output_count);
    if (count != call->output_count) {
        return OP_INVALID(call, "is asked for %" PRId64 " parts but has %d outputs", count,
                          call->output_count);
    }
    int64_t whole = shape.dims[params->axis];
    int64_t left = whole;
    for (int i = 0; i < call->output_count && left >= 0; i++) {
        int64_t length = part_length(call, i, whole, left);
        left = length < 0 ? -1 : left - length;
        shape.dims[params->axis] = length;
        op_set_output(call, i, call->inputs[0].dtype, &shape);
    }
    if (left != 0) {
        return OP_INVALID(call, "the %d parts do not add up to axis %d of %s", call->output_count,
                          params->axis, shape_text(&call->inputs[0].shape).text);
    }
    call->view = call->output_count == 1;
    return STATUS_OK;
}

static Status plan_split(OpCall *call) {
    const Parts *params = call->params;
    op_keep_channels_last(call, 0);
    Region from = op_input_region(call, 0);
    Shape part = call->inputs[0].shape;
    int64_t whole = part.dims[params->axis];
    int64_t start = 0;
    for (int i = 0; i < call->output_count; i++) {
        part.dims[params->axis] = part_length(call, i, whole, whole - start);
        if (op_wants_output(call, i)) {
            TRY(op_add_move(call, &part, region_from(from, params->axis, start),
                            op_output_region(call, i)));
        }
        start += part.dims[params->axis];
    }
    return STATUS_OK;
}

static Status split_on_onednn(OpCall *call) {
    TRY(plan_split(call));
    return op_moves_by_layout_rule(call);
}

static const Op CONCAT_OPS[] = {
    {.name = "Concat",
     .since = 1,
     .min_inputs = 1,
     .max_inputs = VARIADIC,
     .types = TYPES_TENSOR,
     .flags = OP_ANY_LAYOUT | OP_MOVES_DATA,
     .attributes = "axis:i",
     .params_size = sizeof(Parts),
     .infer = infer_concat,
     .run = op_run_moves,
     .prepare_native = plan_concat,
     .prepare_onednn = concat_on_onednn},
    {.name = "Split",
     .since = 1,
     .min_inputs = 1,
     .max_inputs = 2,
     .max_outputs = VARIADIC,
     .types = TYPES_TENSOR,
     .flags = OP_ANY_LAYOUT | OP_MOVES_DATA,
     .attributes = "axis:i split:is num_outputs:i",
     .shape_inputs = INPUT_BIT(1),
     .params_size = sizeof(Parts),
     .infer = infer_split,
     .run = op_run_moves,
     .prepare_native = plan_split,
     .prepare_onednn = split_on_onednn},
};
REGISTER_OPS(CONCAT_OPS);
