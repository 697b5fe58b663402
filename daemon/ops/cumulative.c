// Running totals along one axis.
#include "ops/axes.h"

typedef enum { RUNNING_SUM, RUNNING_PRODUCT, RUNNING_LOG_SUM_EXP } RunningKind;

typedef struct {
    LineJob job;
    RunningKind kind;
    int axis;
    bool exclusive;
    bool reverse;
} Params;

#define RUNNING_TOTAL(name, Type)                                           \
    static void name(const Line *line) {                                    \
        typedef Type Total;                                                 \
        const Params *params = line->settings;                              \
        bool multiplies = params->kind == RUNNING_PRODUCT;                  \
        Total total = multiplies;                                           \
        for (int64_t step = 0; step < line->length; step++) {               \
            int64_t i = params->reverse ? line->length - 1 - step : step;   \
            Total value = ((const Total *)line->values)[i];                 \
            Total next = multiplies ? total * value : total + value;        \
            ((Total *)line->results)[i] = params->exclusive ? total : next; \
            total = next;                                                   \
        }                                                                   \
    }

RUNNING_TOTAL(total_reals, double)
// Unsigned sums and products have the same bits as signed ones, and may wrap.
RUNNING_TOTAL(total_integers, uint64_t)

static void log_sum_exponentials(const Line *line) {
    const double *values = line->values;
    double total = -INFINITY;
    for (int64_t i = 0; i < line->length; i++) {
        // Equal infinities have no difference.
        double gap = total == values[i] ? 0 : fabs(total - values[i]);
        total = fmax(total, values[i]) + log1p(exp(-gap));
        ((double *)line->results)[i] = total;
    }
}

static Status infer_cumulative(OpCall *call) {
    Params *params = call->params;
    const Tensor *input = &call->inputs[0];
    params->kind = *(const RunningKind *)call->node->op->variant;
    params->exclusive = attribute_int(call->node, "exclusive", 0) != 0;
    params->reverse = attribute_int(call->node, "reverse", 0) != 0;
    params->job.function = log_sum_exponentials;
    int64_t axis = attribute_int(call->node, "axis", 0);
    if (params->kind != RUNNING_LOG_SUM_EXP) {
        TRY(op_check_type(call, 1, TYPES_INDEX));
        if (tensor_count(&call->inputs[1]) != 1) {
            return OP_INVALID(call, "the axis has shape %s; expected one value",
                              shape_text(&call->inputs[1].shape).text);
        }
        axis = tensor_int(&call->inputs[1], 0);
        params->job.function = dtype_in(input->dtype, TYPES_FLOAT) ? total_reals : total_integers;
    }
    TRY(op_axis(call, axis, input->shape.rank, &params->axis));
    return op_infer_like_input(call);
}

static Status prepare_cumulative(OpCall *call) {
    return axes_prepare_lines(call, walk_along(call->inputs, ((const Params *)call->params)->axis));
}

#define CUMULATIVE(op_name, opset, inputs, type_set, names, kind)                        \
    .name = (op_name), .since = (opset), .min_inputs = (inputs), .max_inputs = (inputs), \
    .types = (type_set), .flags = OP_ANY_LAYOUT, .attributes = (names),                  \
    .params_size = sizeof(Params), .variant = &(const RunningKind){kind},                \
    .infer = infer_cumulative, .prepare_native = prepare_cumulative, .run = axes_run_lines

static const Op cumulative_ops[] = {
    {CUMULATIVE("CumSum", 11, 2, TYPES_NUMBER, "exclusive:i reverse:i", RUNNING_SUM),
     .shape_inputs = INPUT_BIT(1)},
    {CUMULATIVE("CumProd", 26, 2, TYPES_NUMBER, "exclusive:i reverse:i", RUNNING_PRODUCT),
     .shape_inputs = INPUT_BIT(1)},
    {CUMULATIVE("LogCumSumExp", 29, 1, TYPES_FLOAT, "axis:i", RUNNING_LOG_SUM_EXP)},
};
REGISTER_OPS(cumulative_ops);
