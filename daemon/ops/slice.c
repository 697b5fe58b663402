#include "base/checked.h"
#include "ops/movement.h"

enum { STARTS = 1, ENDS, AXES, STEPS };

typedef struct {
    MoveList moves;
    int64_t starts[MAX_RANK];
    int64_t steps[MAX_RANK];
} Slice;

static int64_t clamp_index(int64_t index, int64_t size, int64_t lowest, int64_t highest) {
    return min_i64(max_i64(index < 0 ? index + size : index, lowest), highest);
}

// Clamps `start` and `step` to the axis, and returns how many elements they select.
static int64_t slice_axis(int64_t size, int64_t *start, int64_t end, int64_t *step) {
    if (size == 0) {
        *start = 0;
        *step = 1;
        return 0;
    }
    *step = min_i64(max_i64(*step, -size), size);
    if (*step > 0) {
        *start = clamp_index(*start, size, 0, size);
        return ceil_div(max_i64(clamp_index(end, size, 0, size) - *start, 0), *step);
    }
    *start = clamp_index(*start, size, 0, size - 1);
    return ceil_div(max_i64(*start - clamp_index(end, size, -1, size - 1), 0), -*step);
}

static Status infer_slice(OpCall *call) {
    Slice *params = call->params;
    Shape shape = call->inputs[0].shape;
    IntList starts;
    IntList ends;
    IntList axes;
    IntList steps;
    TRY(op_int_list(call, "starts", STARTS, &starts));
    TRY(op_int_list(call, "ends", ENDS, &ends));
    TRY(op_int_list(call, "axes", AXES, &axes));
    TRY(op_int_list(call, NULL, STEPS, &steps));
    TRY(op_distinct_axes(call, &axes, shape.rank, starts.count));
    if (!starts.given || ends.count != starts.count || axes.count != starts.count ||
        (steps.given && steps.count != starts.count)) {
        return OP_INVALID(call, "starts and ends, and axes and steps if given, need equal lengths");
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        params->steps[axis] = 1;
    }
    bool reverses = false;
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.items[i];
        params->starts[axis] = starts.items[i];
        params->steps[axis] = steps.given ? steps.items[i] : 1;
        if (params->steps[axis] == 0) {
            return OP_INVALID(call, "the step for axis %" PRId64 " is 0", axis);
        }
        reverses |= params->steps[axis] < 0;
        shape.dims[axis] = slice_axis(shape.dims[axis], &params->starts[axis], ends.items[i],
                                      &params->steps[axis]);
    }
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    call->view = !reverses && shape_equal(&shape, &call->inputs[0].shape);
    return STATUS_OK;
}

static Status plan_slice(OpCall *call) {
    const Slice *params = call->params;
    const Shape *shape = &call->outputs[0].shape;
    op_keep_channels_last(call, 0);
    Region from = op_input_region(call, 0);
    for (int axis = 0; axis < shape->rank; axis++) {
        from = region_from(from, axis, params->starts[axis]);
        from.strides[axis] *= params->steps[axis];
    }
    return op_add_move(call, shape, from, op_output_region(call, 0));
}

static Status slice_on_onednn(OpCall *call) {
    TRY(plan_slice(call));
    return op_moves_by_layout_rule(call);
}

static const Op SLICE_OPS[] = {
    {.name = "Slice",
     .since = 1,
     .min_inputs = 1,
     .max_inputs = 5,
     .types = TYPES_TENSOR,
     .flags = OP_ANY_LAYOUT | OP_MOVES_DATA,
     .attributes = "starts:is ends:is axes:is",
     .shape_inputs = INPUT_BIT(STARTS) | INPUT_BIT(ENDS) | INPUT_BIT(AXES) | INPUT_BIT(STEPS),
     .params_size = sizeof(Slice),
     .infer = infer_slice,
     .run = op_run_moves,
     .prepare_native = plan_slice,
     .prepare_onednn = slice_on_onednn},
};
REGISTER_OPS(SLICE_OPS);
