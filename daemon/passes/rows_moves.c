// The rules for ops that pick, join or reorder elements.
#include "passes/rows_step.h"

#include "base/checked.h"
#include "ops/op.h"

static Status transpose(RowStep *step) {
    const Fact *input = step->inputs[0];
    SizeList order;
    TRY(rows_list(step, "perm", -1, &order));
    if (order.given && order.count != input->rank) {
        return REFUSE(step, "its perm does not fit its input");
    }
    step->outputs[0].rank = input->rank;
    for (int i = 0; i < input->rank; i++) {
        int axis = input->rank - 1 - i;
        TRY(order.given ? rows_axis(step, order.items[i], input->rank, &axis) : STATUS_OK);
        step->outputs[0].dims[i] = input->dims[axis];
    }
    return STATUS_OK;
}

// The axis of input 0 that the node names, which must not hold the rows.
static Status free_axis(RowStep *step, int otherwise, int *axis) {
    TRY(rows_axis(step, SIZE_OF(attribute_int(step->node, "axis", otherwise)),
                  step->inputs[0]->rank, axis));
    return rows_avoid(step, step->inputs[0], 1U << *axis);
}

static Status concat(RowStep *step) {
    int axis = 0;
    TRY(free_axis(step, 1, &axis));
    Fact *output = step->outputs;
    *output = fact_shape(step->inputs[0]);
    for (int i = 1; i < step->node->input_count; i++) {
        const Fact *part = step->inputs[i];
        TRY(rows_avoid(step, part, 1U << axis));
        if (part->rank != output->rank || fact_row_axis(part) != fact_row_axis(output)) {
            return REFUSE(step, "its inputs do not all hold the rows on one axis");
        }
        output->dims[axis] =
            rows_dimension(step, size_add(step->unknowns, output->dims[axis], part->dims[axis]));
    }
    return STATUS_OK;
}

static Status split(RowStep *step) {
    int axis = 0;
    int count = step->node->output_count;
    SizeList sizes;
    TRY(free_axis(step, 0, &axis));
    TRY(rows_list(step, "split", 1, &sizes));
    Size equal_part = SIZE_OPAQUE;
    if (sizes.count || !size_divide(step->inputs[0]->dims[axis], SIZE_OF(count), &equal_part)) {
        equal_part = SIZE_OPAQUE;
    }
    for (int i = 0; i < count; i++) {
        step->outputs[i] = fact_shape(step->inputs[0]);
        step->outputs[i].dims[axis] =
            rows_dimension(step, i < sizes.count ? sizes.items[i] : equal_part);
    }
    return STATUS_OK;
}

static Status gather(RowStep *step) {
    const Fact *data = step->inputs[0];
    const Fact *indices = step->inputs[1];
    int axis = 0;
    TRY(free_axis(step, 0, &axis));
    Fact *output = step->outputs;
    if (data->rank - 1 + indices->rank > MAX_RANK) {
        return REFUSE(step, "its output has too many axes");
    }
    output->rank = data->rank - 1 + indices->rank;
    for (int i = 0; i < output->rank; i++) {
        output->dims[i] = i < axis                   ? data->dims[i]
                          : i < axis + indices->rank ? indices->dims[i - axis]
                                                     : data->dims[i - indices->rank + 1];
    }
    return STATUS_OK;
}

static Status gather_elements(RowStep *step) {
    int axis = 0;
    TRY(free_axis(step, 0, &axis));
    const Fact *indices = step->inputs[1];
    int rows = fact_row_axis(step->inputs[0]);
    // The indices may be the shorter along any axis, so the sizes must be the same.
    if (rows != fact_row_axis(indices) ||
        (rows != NO_AXIS && !size_equal(indices->dims[rows], step->inputs[0]->dims[rows]))) {
        return REFUSE(step, "its data and indices do not hold the same rows");
    }
    step->outputs[0] = fact_shape(indices);
    return STATUS_OK;
}

static int64_t clamped(int64_t index, int64_t size) {
    return min_i64(max_i64(index < 0 ? index + size : index, 0), size);
}

// No tensor is longer than the ends that exporters write for "to the end".
static bool takes_whole_axis(Size size, Size start, Size end, Size stride) {
    return size_is(start, 0) && size_is(stride, 1) &&
           (size_equal(end, size) || (size_is_number(end) && end.factor >= INT32_MAX));
}

static Size sliced_size(RowStep *step, Size size, Size start, Size end, Size stride) {
    if (!size_is_number(size) || !size_is_number(start) || !size_is_number(end) ||
        !size_is_number(stride) || stride.factor <= 0) {
        return size_unknown(step->unknowns);
    }
    int64_t span = clamped(end.factor, size.factor) - clamped(start.factor, size.factor);
    return SIZE_OF(ceil_div(max_i64(span, 0), stride.factor));
}

enum { STARTS = 1, ENDS, AXES, STEPS };

static Status slice(RowStep *step) {
    const Fact *input = step->inputs[0];
    SizeList starts;
    SizeList ends;
    SizeList axes;
    SizeList steps;
    TRY(rows_list(step, "starts", STARTS, &starts));
    TRY(rows_list(step, "ends", ENDS, &ends));
    TRY(rows_list(step, "axes", AXES, &axes));
    TRY(rows_list(step, NULL, STEPS, &steps));
    step->outputs[0] = fact_shape(input);
    for (int i = 0; i < starts.count && i < ends.count; i++) {
        int axis = 0;
        Size stride = i < steps.count ? steps.items[i] : SIZE_OF(1);
        TRY(rows_axis(step, i < axes.count ? axes.items[i] : SIZE_OF(i), input->rank, &axis));
        Size size = input->dims[axis];
        if (!takes_whole_axis(size, starts.items[i], ends.items[i], stride)) {
            TRY(rows_avoid(step, input, 1U << axis));
            if (ends.items[i].has_rows) {
                return REFUSE(step, "its result depends on the batch size");
            }
            step->outputs[0].dims[axis] =
                sliced_size(step, size, starts.items[i], ends.items[i], stride);
        }
    }
    return STATUS_OK;
}

static Status pad(RowStep *step) {
    const Fact *input = step->inputs[0];
    SizeList pads;
    SizeList axes;
    TRY(rows_list(step, step->node->opset < 2 ? "paddings" : "pads", 1, &pads));
    TRY(rows_list(step, NULL, 3, &axes));
    int count = axes.given ? axes.count : input->rank;
    if (pads.count != 2 * count) {
        return REFUSE(step, "its pads do not fit its input");
    }
    step->outputs[0] = fact_shape(input);
    for (int i = 0; i < count; i++) {
        int axis = i;
        TRY(axes.given ? rows_axis(step, axes.items[i], input->rank, &axis) : STATUS_OK);
        Size before = pads.items[i];
        Size after = pads.items[count + i];
        if (before.has_rows || after.has_rows) {
            return REFUSE(step, "its result depends on the batch size");
        }
        if (!size_is(before, 0) || !size_is(after, 0)) {
            TRY(rows_avoid(step, input, 1U << axis));
            Size added = size_add(step->unknowns, before, after);
            step->outputs[0].dims[axis] =
                rows_dimension(step, size_add(step->unknowns, input->dims[axis], added));
        }
    }
    return STATUS_OK;
}

// N copies of what is shared are rows; copies of the rows are not.
static Status tile(RowStep *step) {
    const Fact *input = step->inputs[0];
    SizeList repeats;
    TRY(rows_list(step, NULL, 1, &repeats));
    if (repeats.count != input->rank || step->node->input_count != 2) {
        return REFUSE(step, "its repeats do not fit its input");
    }
    step->outputs[0].rank = input->rank;
    for (int axis = 0; axis < input->rank; axis++) {
        TRY(size_is(repeats.items[axis], 1) ? STATUS_OK : rows_avoid(step, input, 1U << axis));
        Fact both = {.rank = 2,
                     .dims = {input->dims[axis], rows_dimension(step, repeats.items[axis])}};
        TRY(rows_product(step, &both, 0, 2, &step->outputs[0].dims[axis]));
    }
    return STATUS_OK;
}

const RowRule ROW_MOVE_RULES[] = {
    {"Transpose", transpose, INPUT_BIT(0), 0},
    {"Concat", concat, ALL_INPUTS, 0},
    {"Split", split, INPUT_BIT(0), 0},
    {"Gather", gather, ALL_INPUTS, 0},
    {"GatherElements", gather_elements, ALL_INPUTS, 0},
    {"Slice", slice, INPUT_BIT(0), INPUT_BIT(ENDS)},
    {"Pad", pad, INPUT_BIT(0), 0},
    {"Tile", tile, INPUT_BIT(0), INPUT_BIT(1)},
    {0},
};
