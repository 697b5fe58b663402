// Follows shape arithmetic element by element. An element is either exact or, if it does not depend
// on the batch size, opaque; where neither can be said, the list gets no items at all.
#include "passes/rows_step.h"

#include "base/checked.h"

// Writes element `index` of output 0. Every input is a list and holds no rows.
typedef bool (*ItemRule)(RowStep *step, int index, Size *item);

// With broadcasting. A list of the wrong length makes the node fail when it runs.
static Size operand(const RowStep *step, int input, int index) {
    const Fact *list = step->inputs[input];
    int length = fact_list_length(list);
    return length == 1 || index < length ? fact_item(list, length == 1 ? 0 : index) : SIZE_OPAQUE;
}

static bool pick(const RowStep *step, Size place, Size *item) {
    int length = fact_list_length(step->inputs[0]);
    if (!size_is_number(place) || place.factor < -length || place.factor >= length) {
        return false;
    }
    *item = fact_item(step->inputs[0], (int)(place.factor + (place.factor < 0 ? length : 0)));
    return true;
}

static bool same(RowStep *step, int index, Size *item) {
    *item = operand(step, 0, index);
    return true;
}

static bool cast(RowStep *step, int index, Size *item) {
    int64_t to = attribute_int(step->node, "to", DTYPE_NONE);
    *item = operand(step, 0, index);
    return to == DTYPE_S64 ||
           (to == DTYPE_S32 && item->factor >= INT32_MIN && item->factor <= INT32_MAX);
}

static bool fill(RowStep *step, int index, Size *item) {
    (void)index;
    const Attribute *value = node_attribute(step->node, "value");
    if (!value || !dtype_in(value->tensor->dtype, TYPES_INDEX) ||
        tensor_count(value->tensor) != 1) {
        return false;
    }
    *item = SIZE_OF(tensor_int(value->tensor, 0));
    return true;
}

static bool gather(RowStep *step, int index, Size *item) {
    return pick(step, operand(step, 1, index), item);
}

// The output's length is known, so the slice is the whole list or has numbers for its bounds.
static bool slice(RowStep *step, int index, Size *item) {
    SizeList starts;
    SizeList steps;
    if (rows_list(step, "starts", 1, &starts) != STATUS_OK || starts.count != 1 ||
        rows_list(step, NULL, 4, &steps) != STATUS_OK || !size_is_number(starts.items[0]) ||
        (steps.count && !size_is(steps.items[0], 1))) {
        return false;
    }
    int length = fact_list_length(step->inputs[0]);
    int64_t start = starts.items[0].factor;
    start = start < 0 ? max_i64(start + length, 0) : min_i64(start, length);
    return pick(step, SIZE_OF(start + index), item);
}

static bool concat(RowStep *step, int index, Size *item) {
    for (int i = 0; i < step->node->input_count; i++) {
        int length = fact_list_length(step->inputs[i]);
        if (index < length) {
            *item = fact_item(step->inputs[i], index);
            return true;
        }
        index -= length;
    }
    return false;
}

static bool add(RowStep *step, int index, Size *item) {
    Size a = operand(step, 0, index);
    Size b = operand(step, 1, index);
    if (rows_op_in(step->node, "Sub") && !b.has_rows) {
        b = size_is_number(b) && b.factor > INT64_MIN ? SIZE_OF(-b.factor) : SIZE_OPAQUE;
    }
    if (a.has_rows || b.has_rows) {
        *item = a;
        return size_is(b, 0);
    }
    *item = size_add(step->unknowns, a, b);
    return true;
}

static bool multiply(RowStep *step, int index, Size *item) {
    return size_multiply(step->unknowns, operand(step, 0, index), operand(step, 1, index), item);
}

static bool product(RowStep *step, int index, Size *item) {
    if (fact_list_length(step->outputs) != 1 || index != 0) {
        return false;
    }
    *item = SIZE_OF(1);
    bool is_exact = true;
    for (int i = 0; is_exact && i < fact_list_length(step->inputs[0]); i++) {
        is_exact = size_multiply(step->unknowns, *item, fact_item(step->inputs[0], i), item);
    }
    return is_exact;
}

static bool divide(RowStep *step, int index, Size *item) {
    Size a = operand(step, 0, index);
    Size b = operand(step, 1, index);
    if (size_divide(a, b, item)) {
        return true;
    }
    bool are_natural = size_is_natural(a) && size_is_natural(b) && b.factor > 0;
    if (are_natural && size_is_number(a) && size_is_number(b)) {
        *item = SIZE_OF(a.factor / b.factor);
    } else {
        *item = are_natural ? size_unknown(step->unknowns) : SIZE_OPAQUE;
    }
    return !a.has_rows && !b.has_rows;
}

static bool equal(RowStep *step, int index, Size *item) {
    Size a = operand(step, 0, index);
    Size b = operand(step, 1, index);
    bool is_certain = size_equal(a, b) || (size_is_number(a) && size_is_number(b)) ||
                      (!a.opaque && !b.opaque && size_is_natural(a) != size_is_natural(b));
    *item = is_certain ? SIZE_OF(size_equal(a, b)) : SIZE_OPAQUE;
    return is_certain || (!a.has_rows && !b.has_rows);
}

static bool where(RowStep *step, int index, Size *item) {
    Size condition = operand(step, 0, index);
    Size a = operand(step, 1, index);
    Size b = operand(step, 2, index);
    if (size_is_number(condition)) {
        *item = condition.factor ? a : b;
        return true;
    }
    *item = SIZE_OPAQUE;
    return !condition.has_rows && !a.has_rows && !b.has_rows;
}

static const struct {
    const char *ops;
    ItemRule rule;
} ITEM_RULES[] = {
    {"Identity Reshape Squeeze Unsqueeze Expand", same},
    {"Cast", cast},
    {"ConstantOfShape", fill},
    {"Gather", gather},
    {"Slice", slice},
    {"Concat", concat},
    {"Add Sub", add},
    {"Mul", multiply},
    {"ReduceProd", product},
    {"Div", divide},
    {"Equal", equal},
    {"Where", where},
};

static ItemRule find_item_rule(const RowStep *step) {
    for (int i = 0; i < step->node->input_count; i++) {
        if (step->inputs[i] && fact_list_length(step->inputs[i]) < 0) {
            return NULL;
        }
    }
    for (size_t i = 0; i < COUNT_OF(ITEM_RULES); i++) {
        if (rows_op_in(step->node, ITEM_RULES[i].ops)) {
            return ITEM_RULES[i].rule;
        }
    }
    return NULL;
}

Status rows_compute_items(RowStep *step) {
    int length = fact_list_length(step->outputs);
    ItemRule rule = length < 0 ? NULL : find_item_rule(step);
    if (!rule) {
        return STATUS_OK;
    }
    Size *items = ARENA_ARRAY(step->arena, Size, length);
    if (!items) {
        return FAIL_NO_MEMORY(step->err);
    }
    for (int i = 0; i < length; i++) {
        if (!rule(step, i, &items[i])) {
            return STATUS_OK;
        }
    }
    step->outputs[0].items = items;
    return STATUS_OK;
}
