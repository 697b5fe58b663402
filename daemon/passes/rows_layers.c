// The rules for layers that have a batch axis of their own, and for Resize.
#include "passes/rows_step.h"

#include "ops/call.h"

#include <string.h>

static Status per_sample(RowStep *step) {
    if (step->inputs[0]->rank < 2) {
        return REFUSE(step, "its input has no channel axis");
    }
    TRY(rows_avoid(step, step->inputs[0], UINT32_MAX << 1));
    step->outputs[0] = fact_shape(step->inputs[0]);
    return STATUS_OK;
}

static Status batch_norm(RowStep *step) {
    return attribute_int(step->node, "training_mode", 0)
               ? REFUSE(step, "in training mode it takes its statistics from all the rows")
               : per_sample(step);
}

static Status global_pool(RowStep *step) {
    TRY(per_sample(step));
    for (int axis = 2; axis < step->outputs[0].rank; axis++) {
        step->outputs[0].dims[axis] = SIZE_OF(1);
    }
    return STATUS_OK;
}

// Asks the op itself for the shape of one row's output, which takes constant operands and an input
// whose other sizes are all numbers.
static bool infer_one_row(RowStep *step, Shape *shape) {
    Error ignored;
    OpCall call;
    if (op_call_open(&call, step->node, step->arena, step->arena, NULL, &ignored) != STATUS_OK) {
        return false;
    }
    for (int i = 1; i < step->node->input_count; i++) {
        if (step->inputs[i] && !step->inputs[i]->constant) {
            return false;
        }
        call.inputs[i] = step->inputs[i] ? *step->inputs[i]->constant : (Tensor){0};
    }
    const Fact *input = step->inputs[0];
    call.inputs[0] = (Tensor){.dtype = DTYPE_F32, .shape = {input->rank, {1}}};
    for (int axis = 1; axis < input->rank; axis++) {
        if (!size_is_number(input->dims[axis])) {
            return false;
        }
        call.inputs[0].shape.dims[axis] = input->dims[axis].factor;
    }
    bool inferred = shape_is_valid(&call.inputs[0].shape) && op_call_infer(&call) == STATUS_OK;
    *shape = call.outputs[0].shape;
    return inferred && shape->rank == input->rank;
}

// The axes from `first` on change size.
static Status windowed(RowStep *step, int first) {
    TRY(per_sample(step));
    Shape shape = {0};
    bool is_known = infer_one_row(step, &shape);
    for (int axis = first; axis < step->outputs[0].rank; axis++) {
        step->outputs[0].dims[axis] =
            is_known ? SIZE_OF(shape.dims[axis]) : size_unknown(step->unknowns);
    }
    return STATUS_OK;
}

static Status pool(RowStep *step) {
    return windowed(step, 2);
}

static Status resample_channels(RowStep *step) {
    return windowed(step, 1);
}

static Status convolve(RowStep *step) {
    TRY(windowed(step, 1));
    const Fact *weights = step->inputs[rows_op_in(step->node, "QLinearConv") ? 3 : 1];
    if (weights->rank > 0) {
        step->outputs[0].dims[1] = weights->dims[0];
    }
    return STATUS_OK;
}

// Whether an axis that keeps its size also keeps each element in its place.
static bool resizes_in_place(const Node *node) {
    const char *mode = attribute_string(node, "coordinate_transformation_mode", "");
    return strncmp(mode, "tf_", 3) != 0 &&
           strcmp(attribute_string(node, "keep_aspect_ratio_policy", "stretch"), "stretch") == 0;
}

static bool scale_is_one(const RowStep *step, int index) {
    const Node *node = step->node;
    const Attribute *stated = node_attribute(node, "scales");
    if (stated) {
        return index < stated->count && stated->floats[index] == 1;
    }
    const Fact *scales = rows_input(step, node->opset < 11 ? 1 : 2);
    return scales && scales->constant && index < tensor_count(scales->constant) &&
           tensor_real(scales->constant, index) == 1;
}

static Status resize(RowStep *step) {
    const Fact *input = step->inputs[0];
    SizeList axes;
    SizeList sizes;
    TRY(rows_list(step, "axes", -1, &axes));
    TRY(rows_list(step, NULL, 3, &sizes));
    step->outputs[0] = fact_shape(input);
    for (int i = 0; i < (axes.count ? axes.count : input->rank); i++) {
        int axis = i;
        TRY(axes.count ? rows_axis(step, axes.items[i], input->rank, &axis) : STATUS_OK);
        Size size = i < sizes.count ? sizes.items[i] : SIZE_OPAQUE;
        bool keeps = sizes.count ? size_equal(size, input->dims[axis]) : scale_is_one(step, i);
        if (!keeps || !resizes_in_place(step->node)) {
            TRY(rows_avoid(step, input, 1U << axis));
            if (size.has_rows) {
                return REFUSE(step, "its result depends on the batch size");
            }
            step->outputs[0].dims[axis] =
                rows_dimension(step, resizes_in_place(step->node) ? size : SIZE_OPAQUE);
        }
    }
    return STATUS_OK;
}

// The operand, if there is one, has its rows on `axis` exactly if input 0 has rows.
static Status check_follows(RowStep *step, int index, int axis) {
    const Fact *operand = rows_input(step, index);
    int expected = fact_row_axis(step->inputs[0]) == NO_AXIS ? NO_AXIS : axis;
    return !operand || fact_row_axis(operand) == expected
               ? STATUS_OK
               : REFUSE(step, "its input %d does not hold the rows on axis %d", index, axis);
}

enum { LENGTHS = 4, INITIAL_H, INITIAL_C };

static Status recurrent(RowStep *step) {
    const Node *node = step->node;
    const Fact *x = step->inputs[0];
    const Fact *recurrence = step->inputs[2];
    if (x->rank != 3 || recurrence->rank != 3) {
        return REFUSE(step, "its inputs are not of rank 3");
    }
    int axis = attribute_int(node, "layout", 0) ? 0 : 1;
    TRY(rows_avoid(step, x, ~(1U << axis)));
    TRY(check_follows(step, LENGTHS, 0));
    TRY(check_follows(step, INITIAL_H, axis));
    TRY(check_follows(step, INITIAL_C, axis));
    Size batch = x->dims[axis];
    Size steps = x->dims[1 - axis];
    Size ways = recurrence->dims[0];
    Size width = recurrence->dims[2];
    step->outputs[0] = axis ? (Fact){.rank = 4, .dims = {steps, ways, batch, width}}
                            : (Fact){.rank = 4, .dims = {batch, steps, ways, width}};
    for (int i = 1; i < node->output_count; i++) {
        step->outputs[i] = axis ? (Fact){.rank = 3, .dims = {ways, batch, width}}
                                : (Fact){.rank = 3, .dims = {batch, ways, width}};
    }
    return STATUS_OK;
}

enum { KEY = 1, VALUE, MASK };

static Status attention(RowStep *step) {
    for (int i = MASK + 1; i < step->node->input_count; i++) {
        if (step->inputs[i]) {
            return REFUSE(step, "the proof does not cover its input %d", i);
        }
    }
    TRY(per_sample(step));
    TRY(check_follows(step, KEY, 0));
    TRY(check_follows(step, VALUE, 0));
    Fact *output = step->outputs;
    Fact scores = fact_ones(4);
    scores.dims[0] = output->dims[0];
    TRY(rows_broadcast(step, &scores, rows_input(step, MASK)));
    TRY(rows_avoid(step, &scores, UINT32_MAX << 1));
    bool has_heads_apart = output->rank == 4 && step->inputs[VALUE]->rank == 4;
    output->dims[output->rank - 1] =
        has_heads_apart ? step->inputs[VALUE]->dims[3] : size_unknown(step->unknowns);
    return STATUS_OK;
}

const RowRule ROW_LAYER_RULES[] = {
    {"InstanceNormalization GroupNormalization LRN", per_sample, INPUT_BIT(0), 0},
    {"BatchNormalization", batch_norm, INPUT_BIT(0), 0},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool, INPUT_BIT(0), 0},
    {"AveragePool LpPool MaxPool", pool, INPUT_BIT(0), 0},
    {"Conv ConvInteger QLinearConv", convolve, INPUT_BIT(0), 0},
    {"ConvTranspose DepthToSpace SpaceToDepth", resample_channels, INPUT_BIT(0), 0},
    {"Resize Upsample", resize, INPUT_BIT(0), INPUT_BIT(3)},
    {"LSTM GRU RNN", recurrent,
     INPUT_BIT(0) | INPUT_BIT(LENGTHS) | INPUT_BIT(INITIAL_H) | INPUT_BIT(INITIAL_C), 0},
    {"Attention", attention, ALL_INPUTS, 0},
    {0},
};
