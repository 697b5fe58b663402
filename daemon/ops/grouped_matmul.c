// GroupedMatMul: each row of the input times the weights that it selects.
#include "native/gemm.h"
#include "ops/support.h"

enum { INPUT, WEIGHTS, INDICES, BIAS };

typedef struct {
    int64_t selections, k, n;
    int64_t k_stride, n_stride; // of the weights
} Params;

static Status infer(OpCall *call) {
    const int64_t *input = call->inputs[INPUT].shape.dims;
    const int64_t *weights = call->inputs[WEIGHTS].shape.dims;
    bool transposed = attribute_int(call->node, "transB", 0) != 0;
    TRY(op_check_same_type(call, INPUT, WEIGHTS));
    TRY(op_check_type(call, BIAS, DTYPE_BIT(call->inputs[INPUT].dtype)));
    TRY(op_check_type(call, INDICES, TYPES_INDEX));
    TRY(op_check_rank(call, INPUT, 2, 2));
    TRY(op_check_rank(call, WEIGHTS, 3, 3));
    TRY(op_check_rank(call, INDICES, 2, 2));
    int64_t selections = call->inputs[INDICES].shape.dims[1];
    int64_t k = input[1];
    int64_t n = weights[transposed ? 1 : 2];
    TRY(op_check_shape(call, WEIGHTS,
                       transposed ? &SHAPE(weights[0], n, k) : &SHAPE(weights[0], k, n)));
    TRY(op_check_shape(call, INDICES, &SHAPE(input[0], selections)));
    TRY(op_check_shape(call, BIAS, &SHAPE(weights[0], n)));
    *(Params *)call->params = (Params){selections, k, n, transposed ? 1 : n, transposed ? k : 1};
    op_set_output(call, 0, call->inputs[INPUT].dtype, &SHAPE(input[0], selections, n));
    return STATUS_OK;
}

static Gemm describe_selection(const void *context, int64_t index) {
    const OpCall *call = context;
    const Params *params = call->params;
    const float *input = call->inputs[INPUT].data;
    const float *weights = call->inputs[WEIGHTS].data;
    const float *bias = call->inputs[BIAS].data;
    int64_t group = tensor_int(&call->inputs[INDICES], index);
    return (Gemm){
        .m = 1,
        .n = params->n,
        .k = params->k,
        .a = matrix_strided(input + index / params->selections * params->k, params->k, 1),
        .b = matrix_strided(weights + group * params->k * params->n, params->k_stride,
                            params->n_stride),
        .bias = bias ? bias + group * params->n : NULL,
        .c = (float *)call->outputs[0].data + index * params->n,
        .c_stride = params->n,
    };
}

static void multiply_f64(const OpCall *call, int64_t index) {
    const Params *params = call->params;
    const double *input = call->inputs[INPUT].data;
    const double *weights = call->inputs[WEIGHTS].data;
    const double *bias = call->inputs[BIAS].data;
    int64_t group = tensor_int(&call->inputs[INDICES], index);
    for (int64_t j = 0; j < params->n; j++) {
        double sum = bias ? bias[group * params->n + j] : 0;
        for (int64_t i = 0; i < params->k; i++) {
            sum += input[index / params->selections * params->k + i] *
                   weights[group * params->k * params->n + i * params->k_stride +
                           j * params->n_stride];
        }
        ((double *)call->outputs[0].data)[index * params->n + j] = sum;
    }
}

static Status run(OpCall *call) {
    int64_t count = tensor_count(&call->inputs[INDICES]);
    for (int64_t i = 0; i < count; i++) {
        int64_t group = tensor_int(&call->inputs[INDICES], i);
        if (group < 0 || group >= call->inputs[WEIGHTS].shape.dims[0]) {
            return OP_INVALID(call, "there is no group %" PRId64, group);
        }
    }
    if (call->inputs[INPUT].dtype == DTYPE_F32) {
        gemm_f32_batch(count, describe_selection, call);
        return STATUS_OK;
    }
    for (int64_t i = 0; i < count; i++) {
        multiply_f64(call, i);
    }
    return STATUS_OK;
}

static const Op grouped_products[] = {
    {.name = "GroupedMatMul",
     .since = 29,
     .min_inputs = 3,
     .max_inputs = 4,
     .types = TYPES_FLOAT,
     .flags = OP_HALF_AS_F32,
     .attributes = "transB:i",
     .params_size = sizeof(Params),
     .infer = infer,
     .run = run},
};
REGISTER_OPS(grouped_products);
