// The rules for element-wise ops, products, and ops that work along chosen axes.
#include "passes/rows_step.h"

#include "ops/op.h"

#include <string.h>

static Status like_input(RowStep *step) {
    step->outputs[0] = fact_shape(step->inputs[0]);
    rows_repeat_output(step);
    return STATUS_OK;
}

static Status elementwise(RowStep *step) {
    const Node *node = step->node;
    if (node_attribute(node, "axis") || (node->opset < 7 && rows_op_in(node, "PRelu"))) {
        return REFUSE(step, "the proof does not cover broadcasting as it was before opset 7");
    }
    step->outputs[0] = fact_ones(0);
    for (int i = 0; i < node->input_count; i++) {
        TRY(rows_broadcast(step, step->outputs, step->inputs[i]));
    }
    return STATUS_OK;
}

static Status stated_axis(RowStep *step, int otherwise, int *axis) {
    return rows_axis(step, SIZE_OF(attribute_int(step->node, "axis", otherwise)),
                     step->inputs[0]->rank, axis);
}

static Status softmax(RowStep *step) {
    bool flattens = step->node->opset < 13;
    int axis = 0;
    TRY(stated_axis(step, flattens ? 1 : -1, &axis));
    TRY(rows_avoid(step, step->inputs[0], flattens ? UINT32_MAX << axis : 1U << axis));
    return like_input(step);
}

static Status along_stated_axis(RowStep *step) {
    int axis = 0;
    TRY(stated_axis(step, -1, &axis));
    TRY(rows_avoid(step, step->inputs[0], 1U << axis));
    return like_input(step);
}

static Status cumulative(RowStep *step) {
    SizeList list;
    uint32_t axes = 0;
    TRY(rows_list(step, NULL, 1, &list));
    TRY(rows_axes(step, &list, step->inputs[0]->rank, &axes));
    TRY(rows_avoid(step, step->inputs[0], axes));
    return like_input(step);
}

static Status triangle(RowStep *step) {
    int axis = 0;
    TRY(rows_axis(step, SIZE_OF(-2), step->inputs[0]->rank, &axis));
    TRY(rows_avoid(step, step->inputs[0], UINT32_MAX << axis));
    return like_input(step);
}

static Status layer_norm(RowStep *step) {
    int first = 0;
    TRY(stated_axis(step, -1, &first));
    TRY(rows_avoid(step, step->inputs[0], UINT32_MAX << first));
    TRY(like_input(step));
    TRY(rows_broadcast(step, step->outputs, rows_input(step, 1)));
    TRY(rows_broadcast(step, step->outputs, rows_input(step, 2)));
    for (int i = 1; i < step->node->output_count; i++) {
        for (int axis = first; axis < step->outputs[i].rank; axis++) {
            step->outputs[i].dims[axis] = SIZE_OF(1);
        }
    }
    return STATUS_OK;
}

static Status quantise(RowStep *step) {
    const Fact *scale = step->inputs[1];
    if (scale->rank > 1 || attribute_int(step->node, "block_size", 0) != 0) {
        TRY(rows_avoid(step, step->inputs[0], UINT32_MAX));
    } else if (fact_list_length(scale) != 1) {
        int axis = 0;
        TRY(stated_axis(step, 1, &axis));
        TRY(rows_avoid(step, step->inputs[0], 1U << axis));
    }
    return like_input(step);
}

static Status quantise_by_range(RowStep *step) {
    return REFUSE(step, "it takes its scale from the range of all the rows together");
}

static Status reduce_axes(RowStep *step, uint32_t axes) {
    const Fact *input = step->inputs[0];
    TRY(rows_avoid(step, input, axes));
    Fact *output = step->outputs;
    output->rank = 0;
    for (int axis = 0; axis < input->rank; axis++) {
        if (!(axes >> axis & 1)) {
            output->dims[output->rank++] = input->dims[axis];
        } else if (attribute_int(step->node, "keepdims", 1)) {
            output->dims[output->rank++] = SIZE_OF(1);
        }
    }
    return STATUS_OK;
}

static Status reduce(RowStep *step) {
    SizeList list;
    uint32_t axes = 0;
    TRY(rows_list(step, "axes", 1, &list));
    TRY(rows_axes(step, &list, step->inputs[0]->rank, &axes));
    bool takes_all = !list.count && !attribute_int(step->node, "noop_with_empty_axes", 0);
    return reduce_axes(step, takes_all ? UINT32_MAX : axes);
}

static Status arg_extreme(RowStep *step) {
    int axis = 0;
    TRY(stated_axis(step, 0, &axis));
    return reduce_axes(step, 1U << axis);
}

static Status top_k(RowStep *step) {
    int axis = 0;
    SizeList k;
    TRY(stated_axis(step, -1, &axis));
    TRY(rows_avoid(step, step->inputs[0], 1U << axis));
    TRY(rows_list(step, "k", 1, &k));
    step->outputs[0] = fact_shape(step->inputs[0]);
    step->outputs[0].dims[axis] = rows_dimension(step, k.count ? k.items[0] : SIZE_OPAQUE);
    rows_repeat_output(step);
    return STATUS_OK;
}

// `leading` axes of the result come before those of the matrix. The operand's own axis of the
// matrix goes to `place`, and it is the last or the one before.
static Status merge_factor(RowStep *step, const Fact *operand, int leading, int place,
                           bool own_is_last) {
    int places[MAX_RANK] = {NO_AXIS};
    int rank = operand->rank;
    for (int axis = 0; axis < rank - 2; axis++) {
        places[axis] = leading - (rank - 2) + axis;
    }
    if (rank >= 2) {
        places[rank - 2] = own_is_last ? NO_AXIS : place;
        places[rank - 1] = own_is_last ? place : NO_AXIS;
    }
    return rows_merge(step, step->outputs, operand, places);
}

static Status multiply(RowStep *step, const Fact *a, const Fact *b) {
    if (a->rank < 1 || b->rank < 1) {
        return REFUSE(step, "one of its factors is a scalar");
    }
    int rank = a->rank > b->rank ? a->rank : b->rank;
    int leading = rank > 2 ? rank - 2 : 0;
    step->outputs[0] = fact_ones(leading + (a->rank > 1) + (b->rank > 1));
    TRY(merge_factor(step, a, leading, leading, attribute_int(step->node, "transA", 0)));
    return merge_factor(step, b, leading, step->outputs[0].rank - 1,
                        !attribute_int(step->node, "transB", 0));
}

static Status matmul(RowStep *step) {
    TRY(multiply(step, step->inputs[0], step->inputs[1]));
    return rows_broadcast(step, step->outputs, rows_input(step, 2));
}

// A scale or zero point for each row of the first factor would tie a row to its place.
static Status integer_matmul(RowStep *step) {
    int second = rows_op_in(step->node, "QLinearMatMul") ? 3 : 1;
    for (int i = 1; i < step->node->input_count; i++) {
        const Fact *scale = i == second ? NULL : step->inputs[i];
        bool is_for_columns = scale && scale->rank == 1 && (i == 3 || i == 4 || i == 5);
        if (scale && !is_for_columns && fact_list_length(scale) != 1) {
            return REFUSE(step, "its input %d may differ with a row's place in the batch", i);
        }
    }
    return multiply(step, step->inputs[0], step->inputs[second]);
}

static Status einsum(RowStep *step) {
    char equation[256] = {0};
    size_t length = 0;
    const char *stated = attribute_string(step->node, "equation", "");
    for (; *stated && length < sizeof equation - 1; stated++) {
        equation[length] = *stated;
        length += *stated != ' ';
    }
    equation[length] = '\0';
    const char *arrow = strstr(equation, "->");
    if (*stated || !arrow || strchr(equation, '.') || strlen(arrow + 2) > MAX_RANK) {
        return REFUSE(step, "the proof covers only equations with \"->\" and without \"...\"");
    }
    const char *result = arrow + 2;
    const char *term = equation;
    step->outputs[0] = fact_ones((int)strlen(result));
    for (int i = 0; i < step->node->input_count; i++) {
        int rank = step->inputs[i]->rank;
        if (term > arrow || strcspn(term, ",-") != (size_t)rank) {
            return REFUSE(step, "its equation does not fit input %d", i);
        }
        int places[MAX_RANK] = {0};
        for (int axis = 0; axis < rank; axis++) {
            const char *kept = strchr(result, term[axis]);
            places[axis] = kept ? (int)(kept - result) : NO_AXIS;
        }
        TRY(rows_merge(step, step->outputs, step->inputs[i], places));
        term += rank + 1;
    }
    return STATUS_OK;
}

const RowRule ROW_ARITHMETIC_RULES[] = {
    {"Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Dropout Elu Erf "
     "Exp Expm1 Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Log1p Mish Neg "
     "Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan "
     "Tanh ThresholdedRelu",
     like_input, INPUT_BIT(0), 0},
    {"Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less "
     "LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor",
     elementwise, ALL_INPUTS, 0},
    {"CastLike", like_input, INPUT_BIT(0), 0},
    {"Softmax LogSoftmax Hardmax", softmax, INPUT_BIT(0), 0},
    {"LpNormalization", along_stated_axis, INPUT_BIT(0), 0},
    {"CumSum CumProd", cumulative, INPUT_BIT(0), 0},
    {"Trilu", triangle, INPUT_BIT(0), 0},
    {"LayerNormalization RMSNormalization", layer_norm, INPUT_BIT(0), 0},
    {"QuantizeLinear DequantizeLinear", quantise, INPUT_BIT(0), 0},
    {"DynamicQuantizeLinear", quantise_by_range, INPUT_BIT(0), 0},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     reduce, INPUT_BIT(0), 0},
    {"ArgMax ArgMin", arg_extreme, INPUT_BIT(0), 0},
    {"TopK", top_k, INPUT_BIT(0), 0},
    {"MatMul Gemm", matmul, ALL_INPUTS, 0},
    {"MatMulInteger QLinearMatMul", integer_matmul, INPUT_BIT(0), 0},
    {"Einsum", einsum, ALL_INPUTS, 0},
    {0},
};
