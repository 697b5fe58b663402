// The normalisations that have no weights: LpNormalization, MeanVarianceNormalization and LRN.
#include "base/checked.h"
#include "dnn/normalisation.h"
#include "native/fold.h"
#include "native/standardise.h"
#include "ops/axes.h"

typedef struct {
    uint32_t axes;
    int order; // of the norm; 0 for the standard deviation
    float epsilon;
} SliceParams;

static Status infer_lp_norm(OpCall *call) {
    int64_t order = attribute_int(call->node, "p", 2);
    if (order != 1 && order != 2) {
        return OP_INVALID(call, "attribute p is %" PRId64 "; expected 1 or 2", order);
    }
    int axis = 0;
    TRY(op_axis(call, attribute_int(call->node, "axis", -1), call->inputs[0].shape.rank, &axis));
    *(SliceParams *)call->params = (SliceParams){.axes = (uint32_t)1 << axis, .order = (int)order};
    return op_infer_like_input(call);
}

static Status infer_mean_variance(OpCall *call) {
    SliceParams *params = call->params;
    IntList list;
    TRY(op_int_list(call, "axes", -1, &list));
    TRY(axes_from_list(call, list.given ? &list : &(IntList){true, 3, {0, 2, 3}}, &params->axes));
    params->axes = params->axes ? params->axes : UINT32_MAX;
    params->epsilon = attribute_float(call->node, "epsilon", 1e-9F);
    return op_infer_like_input(call);
}

static Status prepare_slices(OpCall *call) {
    const SliceParams *params = call->params;
    call->outputs[0].layout = call->inputs[0].layout;
    call->kernel.in_place = INPUT_BIT(0);
    call->kernel.impl = isa_name(call->inputs[0].dtype == DTYPE_F64 ? ISA_PORTABLE : cpu_isa());
    return op_set_scratch(call, standardise_coefficients(call->inputs, params->axes, NULL).count,
                          STANDARDISE_ROOM * sizeof(double));
}

static Status run_slices(OpCall *call) {
    const SliceParams *params = call->params;
    const Tensor *input = &call->inputs[0];
    Coefficients slices = standardise_coefficients(input, params->axes, call->scratch);
    if (params->order == 0) {
        fold_moments(input, &slices.slices, slices.gains);
    } else {
        fold_tensor(params->order == 1 ? FOLD_MAGNITUDES : FOLD_SQUARES, input, NULL,
                    &slices.slices);
    }
    for (int64_t i = 0; i < slices.count; i++) {
        if (params->order == 0) {
            slices.gains[i] = 1 / (sqrt(slices.gains[i]) + params->epsilon);
        } else {
            double norm = params->order == 1 ? slices.centres[i] : sqrt(slices.centres[i]);
            slices.gains[i] = norm == 0 ? 0 : 1 / norm;
            slices.centres[i] = 0;
        }
        slices.shifts[i] = 0;
    }
    standardise_seal(&slices, input->dtype);
    standardise(&slices, input, call->outputs);
    return STATUS_OK;
}

typedef struct {
    LineJob job;
    int64_t size;
    float alpha;
    float beta;
    float bias;
} LrnParams;

static void lrn_line(const Line *line) {
    const LrnParams *params = line->settings;
    const double *x = line->values;
    for (int64_t i = 0; i < line->length; i++) {
        int64_t last = min_i64(i + params->size / 2, line->length - 1);
        double squares = 0;
        for (int64_t j = max_i64(i - (params->size - 1) / 2, 0); j <= last; j++) {
            squares += x[j] * x[j];
        }
        double base = params->bias + params->alpha * squares / (double)params->size;
        // Nearly every model has the default exponent, and roots cost far less than pow.
        double divisor = params->beta == 0.75F ? sqrt(base * sqrt(base)) : pow(base, params->beta);
        ((double *)line->results)[i] = x[i] / divisor;
    }
}

static Status infer_lrn(OpCall *call) {
    const Node *node = call->node;
    int64_t size = attribute_int(node, "size", 0);
    if (size < 1) {
        return OP_INVALID(call, "attribute size is %" PRId64 "; expected at least 1", size);
    }
    TRY(op_check_rank(call, 0, 2, MAX_RANK));
    *(LrnParams *)call->params = (LrnParams){{.function = lrn_line},
                                             size,
                                             attribute_float(node, "alpha", 1e-4F),
                                             attribute_float(node, "beta", 0.75F),
                                             attribute_float(node, "bias", 1)};
    return op_infer_like_input(call);
}

static Status prepare_lrn(OpCall *call) {
    return axes_prepare_lines(call, walk_along(call->inputs, 1));
}

// oneDNN centres a window of even size differently.
static Status prepare_lrn_onednn(OpCall *call) {
    const LrnParams *params = call->params;
    const Tensor *input = &call->inputs[0];
    if (params->size % 2 == 0 || input->shape.rank != 4 || params->size > input->shape.dims[1]) {
        return op_decline(call, DECLINE_UNSUPPORTED);
    }
    call->outputs[0].layout = input->layout;
    return op_use_dnn(
        call, dnn_lrn(&call->dnn, input, params->size, params->alpha, params->beta, params->bias));
}

#define COMMON(op_name, opset, names, Params)                                                    \
    .name = (op_name), .since = (opset), .min_inputs = 1, .max_inputs = 1, .types = TYPES_FLOAT, \
    .flags = OP_ANY_LAYOUT, .attributes = (names), .params_size = sizeof(Params)

static const Op plain_norm_ops[] = {
    {COMMON("LpNormalization", 1, "axis:i p:i", SliceParams), .infer = infer_lp_norm,
     .prepare_native = prepare_slices, .run = run_slices},
    {COMMON("MeanVarianceNormalization", 9, "axes:is epsilon:f", SliceParams),
     .infer = infer_mean_variance, .prepare_native = prepare_slices, .run = run_slices},
    {COMMON("LRN", 1, "alpha:f beta:f bias:f size:i!", LrnParams), .infer = infer_lrn,
     .prepare_native = prepare_lrn, .run = axes_run_lines, .prepare_onednn = prepare_lrn_onednn},
};
REGISTER_OPS(plain_norm_ops);
