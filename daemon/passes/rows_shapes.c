// The rules for ops that read a shape, change one, or make a tensor from one.
#include "passes/rows_step.h"

#include "base/checked.h"
#include "ops/op.h"

// The elements stay in order, so the rows stay whole and in order if as many elements' worth of
// axes comes before them as did.
static Status check_view(RowStep *step) {
    const Fact *input = step->inputs[0];
    int from = fact_row_axis(input);
    int to = fact_row_axis(step->outputs);
    if (from == NO_AXIS) {
        return to == NO_AXIS ? STATUS_OK : REFUSE(step, "its result depends on the batch size");
    }
    Size before = SIZE_OPAQUE;
    Size after = SIZE_OPAQUE;
    if (to != NO_AXIS) {
        TRY(rows_product(step, input, 0, from, &before));
        TRY(rows_product(step, step->outputs, 0, to, &after));
    }
    return size_equal(before, after)
               ? STATUS_OK
               : REFUSE(step, "it may mix rows: its new shape is not known to keep each whole");
}

// Sets the output's dimension `open`, now 1, to what is left of the input's elements.
static Status fill_open_axis(RowStep *step, int open) {
    Fact *output = step->outputs;
    Size total;
    Size rest;
    TRY(rows_product(step, step->inputs[0], 0, step->inputs[0]->rank, &total));
    TRY(rows_product(step, output, 0, output->rank, &rest));
    // If the division is not certain to be exact the axis gets no rows, which check_view refuses.
    if (!size_divide(total, rest, &output->dims[open])) {
        output->dims[open] = size_unknown(step->unknowns);
    }
    return STATUS_OK;
}

static Status reshape(RowStep *step) {
    const Fact *input = step->inputs[0];
    SizeList target;
    TRY(rows_list(step, "shape", 1, &target));
    if (target.count > MAX_RANK) {
        return REFUSE(step, "its output has too many axes");
    }
    bool zero_copies = !attribute_int(step->node, "allowzero", 0);
    int open = NO_AXIS;
    step->outputs[0].rank = target.count;
    for (int axis = 0; axis < target.count; axis++) {
        Size size = target.items[axis];
        if (size.opaque && axis == fact_row_axis(input)) {
            return REFUSE(step, "the size that it gives axis %d is not known at load", axis);
        }
        if (size_is(size, -1)) {
            open = axis;
            size = SIZE_OF(1);
        } else if (size_is(size, 0) && zero_copies && axis < input->rank) {
            size = input->dims[axis];
        }
        step->outputs[0].dims[axis] = rows_dimension(step, size);
    }
    TRY(open == NO_AXIS ? STATUS_OK : fill_open_axis(step, open));
    return check_view(step);
}

static Status flatten(RowStep *step) {
    const Fact *input = step->inputs[0];
    int64_t stated = attribute_int(step->node, "axis", 1);
    int axis = input->rank;
    TRY(stated == axis ? STATUS_OK : rows_axis(step, SIZE_OF(stated), input->rank, &axis));
    step->outputs[0].rank = 2;
    TRY(rows_product(step, input, 0, axis, &step->outputs[0].dims[0]));
    TRY(rows_product(step, input, axis, input->rank, &step->outputs[0].dims[1]));
    return check_view(step);
}

static Status squeeze(RowStep *step) {
    const Fact *input = step->inputs[0];
    SizeList list;
    uint32_t axes = 0;
    TRY(rows_list(step, "axes", 1, &list));
    TRY(rows_axes(step, &list, input->rank, &axes));
    TRY(rows_avoid(step, input, axes));
    Fact *output = step->outputs;
    output->rank = 0;
    for (int axis = 0; axis < input->rank; axis++) {
        if (!list.given && !size_is_number(input->dims[axis])) {
            return REFUSE(step, "it names no axes, so its rank depends on the sizes");
        }
        if (list.given ? !(axes >> axis & 1) : !size_is(input->dims[axis], 1)) {
            output->dims[output->rank++] = input->dims[axis];
        }
    }
    return STATUS_OK;
}

static Status unsqueeze(RowStep *step) {
    const Fact *input = step->inputs[0];
    SizeList list;
    uint32_t axes = 0;
    TRY(rows_list(step, "axes", 1, &list));
    int rank = input->rank + list.count;
    if (rank > MAX_RANK) {
        return REFUSE(step, "its output has too many axes");
    }
    TRY(rows_axes(step, &list, rank, &axes));
    step->outputs[0] = fact_ones(rank);
    for (int axis = 0, next = 0; axis < rank && next < input->rank; axis++) {
        if (!(axes >> axis & 1)) {
            step->outputs[0].dims[axis] = input->dims[next++];
        }
    }
    return STATUS_OK;
}

static Status shape_from_input(RowStep *step, int input) {
    SizeList shape;
    TRY(rows_list(step, NULL, input, &shape));
    if (shape.count > MAX_RANK) {
        return REFUSE(step, "its output has too many axes");
    }
    step->outputs[0].rank = shape.count;
    for (int axis = 0; axis < shape.count; axis++) {
        step->outputs[0].dims[axis] = rows_dimension(step, shape.items[axis]);
    }
    return STATUS_OK;
}

static Status constant_of_shape(RowStep *step) {
    return shape_from_input(step, 0);
}

static Status expand(RowStep *step) {
    TRY(shape_from_input(step, 1));
    return rows_broadcast(step, step->outputs, step->inputs[0]);
}

static Status range(RowStep *step) {
    bool counts_up = true;
    for (int i = 0; i < 3; i++) {
        counts_up &= fact_list_length(step->inputs[i]) == 1;
    }
    counts_up = counts_up && size_is(fact_item(step->inputs[0], 0), 0) &&
                size_is(fact_item(step->inputs[2], 0), 1);
    Size length = counts_up ? fact_item(step->inputs[1], 0) : SIZE_OPAQUE;
    step->outputs[0] = (Fact){.rank = 1, .dims = {rows_dimension(step, length)}};
    return STATUS_OK;
}

static Status give_items(RowStep *step, const Size *items, int count) {
    step->outputs[0].items = arena_copy(step->arena, items, (size_t)count * sizeof *items);
    return step->outputs[0].items ? STATUS_OK : FAIL_NO_MEMORY(step->err);
}

static int shape_bound(const RowStep *step, const char *name, int otherwise) {
    int rank = step->inputs[0]->rank;
    int64_t bound = attribute_int(step->node, name, otherwise);
    return (int)min_i64(max_i64(bound < 0 ? bound + rank : bound, 0), rank);
}

static Status read_shape(RowStep *step) {
    const Fact *input = step->inputs[0];
    int start = shape_bound(step, "start", 0);
    int count = (int)max_i64(shape_bound(step, "end", input->rank) - start, 0);
    step->outputs[0] = (Fact){.rank = 1, .dims = {SIZE_OF(count)}};
    return give_items(step, input->dims + start, count);
}

static Status read_size(RowStep *step) {
    Size count;
    TRY(rows_product(step, step->inputs[0], 0, step->inputs[0]->rank, &count));
    step->outputs[0].rank = 0;
    return give_items(step, &count, 1);
}

const RowRule ROW_SHAPE_RULES[] = {
    {"Reshape", reshape, INPUT_BIT(0), INPUT_BIT(1)},
    {"Flatten", flatten, INPUT_BIT(0), 0},
    {"Squeeze", squeeze, INPUT_BIT(0), 0},
    {"Unsqueeze", unsqueeze, INPUT_BIT(0), 0},
    {"ConstantOfShape", constant_of_shape, 0, INPUT_BIT(0)},
    {"Expand", expand, INPUT_BIT(0), INPUT_BIT(1)},
    {"Range", range, 0, 0},
    {"Shape", read_shape, INPUT_BIT(0), 0},
    {"Size", read_size, INPUT_BIT(0), 0},
    {0},
};
