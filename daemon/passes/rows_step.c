#include "passes/rows_step.h"

#include <string.h>

bool rows_op_in(const Node *node, const char *names) {
    size_t length = strlen(node->op_type);
    while (*names) {
        size_t word = strcspn(names, " ");
        if (word == length && memcmp(names, node->op_type, length) == 0) {
            return true;
        }
        names += word + (names[word] == ' ');
    }
    return false;
}

int fact_row_axis(const Fact *fact) {
    for (int axis = 0; axis < fact->rank; axis++) {
        if (fact->dims[axis].has_rows) {
            return axis;
        }
    }
    return NO_AXIS;
}

int fact_list_length(const Fact *fact) {
    if (fact->rank == 0) {
        return 1;
    }
    bool is_list =
        fact->rank == 1 && size_is_number(fact->dims[0]) && fact->dims[0].factor <= MAX_ITEMS;
    return is_list ? (int)fact->dims[0].factor : -1;
}

Size fact_item(const Fact *fact, int index) {
    if (fact->items) {
        return fact->items[index];
    }
    bool is_known = fact->constant && dtype_in(fact->constant->dtype, TYPES_INDEX | TYPES_BOOL);
    return is_known ? SIZE_OF(tensor_int(fact->constant, index)) : SIZE_OPAQUE;
}

Fact fact_shape(const Fact *fact) {
    Fact shape = *fact;
    shape.items = NULL;
    shape.constant = NULL;
    return shape;
}

Fact fact_ones(int rank) {
    Fact ones = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        ones.dims[axis] = SIZE_OF(1);
    }
    return ones;
}

const Fact *rows_input(const RowStep *step, int index) {
    return index >= 0 && index < step->node->input_count ? step->inputs[index] : NULL;
}

void rows_repeat_output(RowStep *step) {
    for (int i = 1; i < step->node->output_count; i++) {
        step->outputs[i] = step->outputs[0];
    }
}

Status rows_list(RowStep *step, const char *attribute, int input, SizeList *list) {
    const Attribute *stated = attribute ? node_attribute(step->node, attribute) : NULL;
    const Fact *fact = rows_input(step, input);
    *list = (SizeList){.given = stated || fact};
    if (!list->given) {
        return STATUS_OK;
    }
    int count = stated ? stated->count : fact_list_length(fact);
    if (count < 0 || count > MAX_ITEMS) {
        return REFUSE(step, "the length of its input %d is not known at load", input);
    }
    for (; list->count < count; list->count++) {
        list->items[list->count] =
            stated ? SIZE_OF(stated->ints[list->count]) : fact_item(fact, list->count);
    }
    return STATUS_OK;
}

Status rows_axis(RowStep *step, Size number, int rank, int *axis) {
    if (!size_is_number(number)) {
        return REFUSE(step, "its axis is not known at load");
    }
    if (number.factor < -rank || number.factor >= rank) {
        return REFUSE(step, "its axis is out of range");
    }
    *axis = (int)(number.factor < 0 ? number.factor + rank : number.factor);
    return STATUS_OK;
}

Status rows_axes(RowStep *step, const SizeList *list, int rank, uint32_t *axes) {
    *axes = 0;
    for (int i = 0; i < list->count; i++) {
        int axis = 0;
        TRY(rows_axis(step, list->items[i], rank, &axis));
        *axes |= 1U << axis;
    }
    return STATUS_OK;
}

Status rows_avoid(RowStep *step, const Fact *fact, uint32_t axes) {
    for (int axis = 0; axis < fact->rank; axis++) {
        if (fact->dims[axis].has_rows && (axes >> axis & 1)) {
            return REFUSE(step, "it works along axis %d, which holds the rows", axis);
        }
    }
    return STATUS_OK;
}

// Two multiples of N that broadcast are equal, since a batch has at least two rows.
static Status merge_size(RowStep *step, Size *into, Size size) {
    if (size_is(size, 1) || size_equal(*into, size) || (into->has_rows && size.has_rows)) {
        return STATUS_OK;
    }
    if (size_is(*into, 1)) {
        *into = size;
    } else if (into->has_rows || size.has_rows) {
        return REFUSE(step, "it pairs the rows with an axis whose size may not be 1, so a row's "
                            "result depends on its place in the batch");
    } else if (!size_is_number(*into)) {
        *into = size_is_number(size) ? size : size_unknown(step->unknowns);
    }
    return STATUS_OK;
}

Status rows_merge(RowStep *step, Fact *result, const Fact *operand, const int *places) {
    for (int axis = 0; axis < operand->rank; axis++) {
        TRY(places[axis] == NO_AXIS
                ? rows_avoid(step, operand, 1U << axis)
                : merge_size(step, &result->dims[places[axis]], operand->dims[axis]));
    }
    return STATUS_OK;
}

Status rows_broadcast(RowStep *step, Fact *result, const Fact *operand) {
    if (!operand) {
        return STATUS_OK;
    }
    if (operand->rank > result->rank) {
        Fact raised = fact_ones(operand->rank);
        memcpy(raised.dims + raised.rank - result->rank, result->dims,
               (size_t)result->rank * sizeof(Size));
        *result = raised;
    }
    int places[MAX_RANK] = {0};
    for (int axis = 0; axis < operand->rank; axis++) {
        places[axis] = result->rank - operand->rank + axis;
    }
    return rows_merge(step, result, operand, places);
}

Size rows_dimension(RowStep *step, Size size) {
    return size_is_natural(size) ? size : size_unknown(step->unknowns);
}

Status rows_product(RowStep *step, const Fact *fact, int begin, int end, Size *product) {
    *product = SIZE_OF(1);
    for (int axis = begin; axis < end; axis++) {
        if (!size_multiply(step->unknowns, *product, fact->dims[axis], product)) {
            return REFUSE(step, "its size is no simple multiple of the batch size");
        }
        *product = rows_dimension(step, *product);
    }
    return STATUS_OK;
}
