// Pad and CenterCropPad. What is kept of the input is copied first. The borders then grow around
// it one axis at a time, from a constant or from what the output already holds.
#include "base/checked.h"
#include "ops/movement.h"

enum { PADS = 1, VALUE, AXES };
enum { MODE_CONSTANT, MODE_EDGE, MODE_REFLECT, MODE_WRAP };
static const char *const MODES[] = {"constant", "edge", "reflect", "wrap", NULL};

typedef struct {
    MoveList moves;
    int mode;
    Region constant;
    Shape kept;
    int64_t cropped[MAX_RANK]; // where the kept part starts in the input
    int64_t before[MAX_RANK];  // and in the output
} Pad;

// Sets one axis of the output. Negative amounts crop.
static Status pad_axis(OpCall *call, int axis, int64_t before, int64_t after) {
    Pad *params = call->params;
    int64_t size = call->inputs[0].shape.dims[axis];
    int64_t end = 0;
    int64_t length = 0;
    if (!checked_add(size, before, &end) || !checked_add(end, after, &length) || length < 0) {
        return OP_INVALID(call,
                          "cannot pad axis %d of size %" PRId64 " by %" PRId64 " and %" PRId64,
                          axis, size, before, after);
    }
    params->before[axis] = min_i64(max_i64(before, 0), length);
    params->cropped[axis] = -min_i64(max_i64(before, -size), 0);
    params->kept.dims[axis] =
        max_i64(min_i64(end, length), params->before[axis]) - params->before[axis];
    if (params->mode != MODE_CONSTANT && params->kept.dims[axis] == 0 && length > 0) {
        return OP_INVALID(call, "mode %s has no elements to pad axis %d with", MODES[params->mode],
                          axis);
    }
    call->outputs[0].shape.dims[axis] = length;
    call->view &= before == 0 && after == 0;
    return STATUS_OK;
}

static Status start_unpadded(OpCall *call) {
    Pad *params = call->params;
    params->kept = call->inputs[0].shape;
    params->constant.kind = REGION_OF_FILL;
    call->view = true;
    return op_infer_like_input(call);
}

static Status choose_constant(OpCall *call) {
    Pad *params = call->params;
    const Tensor *value = &call->inputs[VALUE];
    DType dtype = call->inputs[0].dtype;
    params->moves.fill = op_element(dtype, attribute_float(call->node, "value", 0));
    // Some exporters write an empty tensor for no value.
    if (tensor_present(value) && tensor_count(value) > 0) {
        TRY(op_check_scalar(call, VALUE, DTYPE_BIT(dtype)));
        params->constant = (Region){.kind = REGION_OF_INPUT, .index = VALUE};
    }
    return STATUS_OK;
}

static Status infer_pad(OpCall *call) {
    Pad *params = call->params;
    int rank = call->inputs[0].shape.rank;
    IntList pads;
    IntList axes;
    TRY(start_unpadded(call));
    TRY(op_choice(call, "mode", MODES, &params->mode));
    TRY(choose_constant(call));
    TRY(op_int_list(call, call->node->opset < 2 ? "paddings" : "pads", PADS, &pads));
    TRY(op_int_list(call, NULL, AXES, &axes));
    TRY(op_distinct_axes(call, &axes, rank, rank));
    if (pads.count != 2 * axes.count) {
        return OP_INVALID(call, "pads has %d entries; expected %d", pads.count, 2 * axes.count);
    }
    for (int i = 0; i < axes.count; i++) {
        TRY(pad_axis(call, (int)axes.items[i], pads.items[i], pads.items[axes.count + i]));
    }
    return STATUS_OK;
}

static Status infer_center_crop_pad(OpCall *call) {
    const Shape *input = &call->inputs[0].shape;
    IntList axes;
    TRY(start_unpadded(call));
    TRY(op_int_list(call, "axes", -1, &axes));
    TRY(op_distinct_axes(call, &axes, input->rank, input->rank));
    TRY(op_check_type(call, 1, TYPES_INDEX));
    TRY(op_check_shape(call, 1, &SHAPE(axes.count)));
    for (int i = 0; i < axes.count; i++) {
        int64_t length = tensor_int(&call->inputs[1], i);
        if (length < 0) {
            return OP_INVALID(call, "shape has the negative entry %" PRId64, length);
        }
        int64_t extra = length - input->dims[axes.items[i]];
        TRY(pad_axis(call, (int)axes.items[i], extra / 2, extra - extra / 2));
    }
    return STATUS_OK;
}

// The box of the output that is already written.
typedef struct {
    Region start;
    Shape shape;
} Filled;

// Grows the box by up to `wanted` along `axis`, towards its end if `forward`. Reflected and wrapped
// borders are periodic, so whole periods are copied and a long border needs few moves.
static Status grow_once(OpCall *call, Filled *filled, int axis, bool forward, int64_t wanted) {
    const Pad *params = call->params;
    int64_t kept = params->kept.dims[axis];
    int64_t have = filled->shape.dims[axis];
    int64_t period = params->mode == MODE_WRAP ? kept : 2 * (kept - 1);
    int64_t count = wanted;
    Region from;
    if (params->mode == MODE_CONSTANT) {
        from = params->constant;
    } else if (params->mode == MODE_EDGE || kept == 1) {
        from = region_from(filled->start, axis, forward ? have - 1 : 0);
        from.strides[axis] = 0;
    } else if (have >= period) {
        int64_t span = have / period * period;
        count = min_i64(wanted, span);
        from = region_from(filled->start, axis, forward ? have - span : span - count);
    } else {
        // Short of a period: mirror about the kept part's first or last element.
        count = min_i64(wanted, kept - 1);
        from = region_from(filled->start, axis, forward ? have - 2 : count);
        from.strides[axis] = -from.strides[axis];
    }
    Shape part = filled->shape;
    part.dims[axis] = count;
    Region to = region_from(filled->start, axis, forward ? have : -count);
    filled->start = forward ? filled->start : to;
    filled->shape.dims[axis] += count;
    return op_add_move(call, &part, from, to);
}

static Status grow_to(OpCall *call, Filled *filled, int axis, bool forward, int64_t length) {
    while (filled->shape.dims[axis] < length) {
        TRY(grow_once(call, filled, axis, forward, length - filled->shape.dims[axis]));
    }
    return STATUS_OK;
}

static Status plan_kept(OpCall *call, Filled *filled) {
    const Pad *params = call->params;
    op_keep_channels_last(call, 0);
    Region from = op_input_region(call, 0);
    *filled = (Filled){op_output_region(call, 0), params->kept};
    for (int axis = 0; axis < params->kept.rank; axis++) {
        from = region_from(from, axis, params->cropped[axis]);
        filled->start = region_from(filled->start, axis, params->before[axis]);
    }
    return op_add_move(call, &params->kept, from, filled->start);
}

// Innermost first, so that the larger borders are long runs.
static Status plan_borders(OpCall *call, Filled *filled) {
    const Pad *params = call->params;
    const Tensor *output = &call->outputs[0];
    for (int position = output->shape.rank - 1; position >= 0; position--) {
        int axis = layout_axis(&output->layout, position);
        TRY(grow_to(call, filled, axis, false, params->before[axis] + params->kept.dims[axis]));
        TRY(grow_to(call, filled, axis, true, output->shape.dims[axis]));
    }
    return STATUS_OK;
}

static Status plan_pad(OpCall *call) {
    Filled filled;
    TRY(plan_kept(call, &filled));
    return plan_borders(call, &filled);
}

static Status run_pad_on_onednn(OpCall *call) {
    TRY(op_run_moves(call));
    return dnn_kernel_run(call->kernel.dnn, call->inputs, call->outputs, call->scratch, call->err);
}

// oneDNN copies the kept part. It has no way to write a constant, so the borders stay plain fills.
static Status pad_on_onednn(OpCall *call) {
    Pad *params = call->params;
    if (params->mode != MODE_CONSTANT) {
        return op_decline(call, DECLINE_UNSUPPORTED);
    }
    Filled filled;
    TRY(plan_kept(call, &filled));
    TRY(op_moves_by_layout_rule(call));
    if (call->kernel.declined) {
        return STATUS_OK;
    }
    params->moves = (MoveList){.fill = params->moves.fill};
    call->kernel.run = run_pad_on_onednn;
    return plan_borders(call, &filled);
}

static const Op PAD_OPS[] = {
    {.name = "Pad",
     .since = 1,
     .min_inputs = 1,
     .max_inputs = 4,
     .types = TYPES_TENSOR,
     .flags = OP_ANY_LAYOUT | OP_MOVES_DATA,
     .attributes = "mode:s pads:is paddings:is value:f",
     .shape_inputs = INPUT_BIT(PADS) | INPUT_BIT(AXES),
     .params_size = sizeof(Pad),
     .infer = infer_pad,
     .run = op_run_moves,
     .prepare_native = plan_pad,
     .prepare_onednn = pad_on_onednn},
    {.name = "CenterCropPad",
     .since = 18,
     .min_inputs = 2,
     .max_inputs = 2,
     .types = TYPES_TENSOR,
     .flags = OP_ANY_LAYOUT | OP_MOVES_DATA,
     .attributes = "axes:is",
     .shape_inputs = INPUT_BIT(1),
     .params_size = sizeof(Pad),
     .infer = infer_center_crop_pad,
     .run = op_run_moves,
     .prepare_native = plan_pad},
};
REGISTER_OPS(PAD_OPS);
