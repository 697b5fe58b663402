// The Reduce* operators, ArgMax and ArgMin.
#include "cpu/isa.h"
#include "dnn/reduction.h"
#include "native/convert.h"
#include "native/fold.h"
#include "ops/axes.h"

typedef struct {
    FoldKind fold;
    DnnReduction onednn;
    double (*finish)(double total); // if set, even integers are totalled in f64
} Reduction;

typedef struct {
    uint32_t axes;
} ReduceParams;

static Status infer_reduce(OpCall *call) {
    ReduceParams *params = call->params;
    IntList list;
    TRY(op_int_list(call, "axes", 1, &list));
    TRY(axes_from_list(call, &list, &params->axes));
    if (list.count == 0 && !attribute_int(call->node, "noop_with_empty_axes", 0)) {
        params->axes = UINT32_MAX;
    }
    Tensor output = axes_reduced(call, params->axes, call->inputs[0].dtype);
    op_set_output(call, 0, output.dtype, &output.shape);
    return STATUS_OK;
}

static void lay_out_result(OpCall *call, uint32_t axes) {
    call->outputs[0].layout = axes_reduced(call, axes, DTYPE_NONE).layout;
}

static Status prepare_reduce(OpCall *call) {
    const Reduction *reduction = call->node->op->variant;
    lay_out_result(call, ((const ReduceParams *)call->params)->axes);
    if (dtype_in(call->inputs[0].dtype, TYPES_F32 | TYPES_HALF)) {
        call->kernel.impl = isa_name(cpu_isa());
    }
    size_t arrays = reduction->fold == FOLD_EXPONENTIALS ? 2 : 1;
    return op_set_scratch(call, tensor_count(call->outputs), arrays * sizeof(double));
}

static Status prepare_reduce_onednn(OpCall *call) {
    const Reduction *reduction = call->node->op->variant;
    uint32_t axes = ((const ReduceParams *)call->params)->axes;
    lay_out_result(call, axes);
    Tensor totals = fold_totals(call->inputs, axes, DTYPE_F32, NULL);
    return op_use_dnn(call, dnn_reduction(&call->dnn, reduction->onednn, call->inputs, &totals));
}

// Each slice's largest value, so that no exponential overflows.
static const double *find_peaks(const Tensor *input, const Tensor *totals) {
    int64_t count = tensor_count(totals);
    double *values = (double *)totals->data + count;
    Tensor peaks = *totals;
    peaks.data = values;
    fold_tensor(FOLD_MAX, input, NULL, &peaks);
    for (int64_t i = 0; i < count; i++) {
        values[i] = isfinite(values[i]) ? values[i] : 0;
    }
    return values;
}

static void average(const Tensor *totals, int64_t samples) {
    int64_t count = tensor_count(totals);
    for (int64_t i = 0; i < count; i++) {
        if (totals->dtype == DTYPE_F64) {
            ((double *)totals->data)[i] /= (double)samples;
        } else if (samples > 0 && totals->dtype == DTYPE_U64) {
            ((uint64_t *)totals->data)[i] /= (uint64_t)samples;
        } else if (samples > 0) {
            ((int64_t *)totals->data)[i] /= samples;
        }
    }
}

static Status run_reduce(OpCall *call) {
    const Reduction *reduction = call->node->op->variant;
    const Tensor *input = &call->inputs[0];
    Tensor totals =
        fold_totals(input, ((const ReduceParams *)call->params)->axes,
                    reduction->finish ? DTYPE_F64 : fold_type(input->dtype), call->scratch);
    int64_t count = tensor_count(&totals);
    const double *peaks = reduction->fold == FOLD_EXPONENTIALS ? find_peaks(input, &totals) : NULL;
    fold_tensor(reduction->fold, input, peaks, &totals);
    if (reduction->onednn == DNN_REDUCE_MEAN) {
        average(&totals, tensor_count(input) / count);
    }
    double *reals = totals.data;
    for (int64_t i = 0; reduction->finish && i < count; i++) {
        reals[i] = reduction->finish(reals[i]) + (peaks ? peaks[i] : 0);
    }
    convert_elements(totals.dtype, totals.data, input->dtype, call->outputs[0].data, count);
    return STATUS_OK;
}

typedef struct {
    LineJob job;
    int axis;
    bool largest;
    bool last;
} ArgParams;

static void find_extreme(const Line *line) {
    const ArgParams *params = line->settings;
    *(int64_t *)line->results = line_extreme(line, params->largest, params->last);
}

static Status infer_arg(OpCall *call) {
    ArgParams *params = call->params;
    const Shape *shape = &call->inputs[0].shape;
    params->job = (LineJob){.function = find_extreme, .gives_index = true};
    params->largest = *(const bool *)call->node->op->variant;
    params->last = attribute_int(call->node, "select_last_index", 0) != 0;
    TRY(op_axis(call, attribute_int(call->node, "axis", 0), shape->rank, &params->axis));
    Tensor output = axes_reduced(call, (uint32_t)1 << params->axis, DTYPE_S64);
    if (shape->dims[params->axis] == 0 && tensor_count(&output) > 0) {
        return OP_INVALID(call, "axis %d of shape %s is empty", params->axis,
                          shape_text(shape).text);
    }
    op_set_output(call, 0, DTYPE_S64, &output.shape);
    return STATUS_OK;
}

static Status prepare_arg(OpCall *call) {
    int axis = ((const ArgParams *)call->params)->axis;
    TRY(axes_prepare_lines(call, walk_along(call->inputs, axis)));
    lay_out_result(call, (uint32_t)1 << axis);
    return STATUS_OK;
}

#define REDUCE(op_name, type_set, ...)                                                        \
    .name = (op_name), .since = 1, .min_inputs = 1, .max_inputs = 2, .types = (type_set),     \
    .flags = OP_ANY_LAYOUT, .attributes = "axes:is keepdims:i noop_with_empty_axes:i",        \
    .shape_inputs = INPUT_BIT(1), .params_size = sizeof(ReduceParams), .infer = infer_reduce, \
    .prepare_native = prepare_reduce, .run = run_reduce, .variant = &(const Reduction) {      \
        .fold = __VA_ARGS__                                                                   \
    }
#define BOTH(op_name, type_set, kind, function)                \
    {                                                          \
        REDUCE(op_name, type_set, kind, .onednn = (function)), \
            .prepare_onednn = prepare_reduce_onednn            \
    }
#define ARG(op_name, largest)                                                                    \
    {                                                                                            \
        .name = (op_name), .since = 1, .min_inputs = 1, .max_inputs = 1, .types = TYPES_NUMBER,  \
        .flags = OP_ANY_LAYOUT, .attributes = "axis:i keepdims:i select_last_index:i",           \
        .params_size = sizeof(ArgParams), .variant = &(const bool){largest}, .infer = infer_arg, \
        .prepare_native = prepare_arg, .run = axes_run_lines                                     \
    }

static const Op reduce_ops[] = {
    BOTH("ReduceSum", TYPES_NUMBER, FOLD_SUM, DNN_REDUCE_SUM),
    BOTH("ReduceMean", TYPES_NUMBER, FOLD_SUM, DNN_REDUCE_MEAN),
    BOTH("ReduceProd", TYPES_NUMBER, FOLD_PRODUCT, DNN_REDUCE_PRODUCT),
    // oneDNN starts these from the largest finite value, so it is wrong for a row of infinities.
    {REDUCE("ReduceMax", TYPES_TENSOR, FOLD_MAX)},
    {REDUCE("ReduceMin", TYPES_TENSOR, FOLD_MIN)},
    {REDUCE("ReduceL1", TYPES_NUMBER, FOLD_MAGNITUDES)},
    {REDUCE("ReduceL2", TYPES_NUMBER, FOLD_SQUARES, .finish = sqrt)},
    {REDUCE("ReduceSumSquare", TYPES_NUMBER, FOLD_SQUARES)},
    {REDUCE("ReduceLogSum", TYPES_NUMBER, FOLD_SUM, .finish = log)},
    {REDUCE("ReduceLogSumExp", TYPES_NUMBER, FOLD_EXPONENTIALS, .finish = log)},
    ARG("ArgMax", true),
    ARG("ArgMin", false),
};
REGISTER_OPS(reduce_ops);
