// The functions that a convolution or a product can take in, and the gated units built on them.
#include "native/binary.h"
#include "ops/elementwise.h"

#include <float.h>

typedef struct {
    Map map;
    Activation activation;
} Params;

static void use_activation(OpCall *call, Activation activation) {
    *(Params *)call->params = (Params){{activation_formula(activation.kind), call->inputs[0].dtype,
                                        activation.alpha, activation.beta},
                                       activation};
}

// The row's variant is the activation with its defaults.
static Status infer_activation(OpCall *call) {
    static const char *const approximations[] = {"none", "tanh", NULL};
    Activation activation = *(const Activation *)call->node->op->variant;
    activation.alpha = attribute_float(call->node, "alpha", activation.alpha);
    activation.beta = attribute_float(call->node, "beta", activation.beta);
    int approximate = 0;
    TRY(op_choice(call, "approximate", approximations, &approximate));
    activation.kind = approximate ? ACTIVATION_GELU_TANH : activation.kind;
    use_activation(call, activation);
    return op_infer_like_input(call);
}

static bool as_activation(const OpCall *call, Activation *activation) {
    *activation = ((const Params *)call->params)->activation;
    return tensor_stands_for_f32(call->inputs) && !isnan(activation->alpha) &&
           !isnan(activation->beta);
}

// Bounds that cross make everything the upper one.
static Activation clip_between(float low, float high) {
    return (Activation){ACTIVATION_CLIP, low > high ? high : low, high};
}

static Status infer_clip_by_attributes(OpCall *call) {
    use_activation(call, clip_between(attribute_float(call->node, "min", -FLT_MAX),
                                      attribute_float(call->node, "max", FLT_MAX)));
    return op_infer_like_input(call);
}

static Status infer_clip(OpCall *call) {
    const Tensor *inputs = call->inputs;
    TRY(op_check_same_type(call, 0, 2));
    for (int i = 1; i <= 2; i++) {
        if (tensor_present(&inputs[i]) && tensor_count(&inputs[i]) != 1) {
            return OP_INVALID(call, "the bound in input %d has shape %s; expected one value", i,
                              shape_text(&inputs[i].shape).text);
        }
    }
    const Formula *one_sided = tensor_present(&inputs[2]) ? &formula_min : &formula_max;
    bool two_sided = tensor_present(&inputs[1]) && tensor_present(&inputs[2]);
    *(Map *)call->params = (Map){two_sided ? &formula_clamp : one_sided, .type = inputs[0].dtype};
    return op_infer_like_input(call);
}

static Status run_clip(OpCall *call) {
    // With no bound at all, this is max(x, x).
    Tensor operands[3] = {call->inputs[0], call->inputs[0]};
    int bounds = 0;
    for (int i = 1; i <= 2; i++) {
        if (tensor_present(&call->inputs[i])) {
            operands[++bounds] = (Tensor){call->inputs[i].dtype, .data = call->inputs[i].data};
        }
    }
    map_tensors(call->params, operands, bounds == 2 ? 3 : 2, &call->outputs[0]);
    return STATUS_OK;
}

// NaN if the bound is not known yet.
static float known_bound(const Tensor *bound, float if_absent) {
    if (!tensor_present(bound)) {
        return if_absent;
    }
    return bound->data ? (float)tensor_real(bound, 0) : NAN;
}

static bool clip_as_activation(const OpCall *call, Activation *activation) {
    *activation = clip_between(known_bound(&call->inputs[1], -INFINITY),
                               known_bound(&call->inputs[2], INFINITY));
    return tensor_stands_for_f32(call->inputs) && activation->alpha <= activation->beta;
}

static Status infer_gated(OpCall *call) {
    TRY(op_check_same_type(call, 0, 1));
    TRY(op_check_shape(call, 1, &call->inputs[0].shape));
    return infer_activation(call);
}

// The output holds the gate before input 1 is read.
static Status prepare_gated(OpCall *call) {
    TRY(elementwise_prepare(call));
    call->kernel.in_place = INPUT_BIT(0);
    return STATUS_OK;
}

static Status run_gated(OpCall *call) {
    const Tensor *output = &call->outputs[0];
    map_tensors(call->params, call->inputs, 1, output);
    map_tensors(&(Map){&formula_mul, .type = output->dtype}, (Tensor[]){*output, call->inputs[1]},
                2, output);
    return STATUS_OK;
}

#define FUSABLE(op_name, opset, type_set, names)                               \
    .name = (op_name), .since = (opset), .min_inputs = 1, .types = (type_set), \
    .flags = OP_ANY_LAYOUT | OP_BF16_FOLLOWS, .attributes = (names),           \
    .params_size = sizeof(Params), .prepare_native = elementwise_prepare,      \
    .prepare_onednn = elementwise_prepare_activation
#define ACTIVATION(op_name, opset, type_set, names, ...)                        \
    {                                                                           \
        FUSABLE(op_name, opset, type_set, names),                               \
            .max_inputs = 1, .infer = infer_activation, .run = elementwise_run, \
            .as_activation = as_activation, .variant = &(const Activation) {    \
            __VA_ARGS__                                                         \
        }                                                                       \
    }
#define GATED(op_name, opset, names, ...)                                                     \
    {                                                                                         \
        .name = (op_name), .since = (opset), .min_inputs = 2, .max_inputs = 2,                \
        .types = TYPES_FLOAT, .flags = OP_ANY_LAYOUT | OP_HALF_AS_F32, .attributes = (names), \
        .params_size = sizeof(Params), .variant = &(const Activation){__VA_ARGS__},           \
        .infer = infer_gated, .prepare_native = prepare_gated, .run = run_gated               \
    }

static const Op activation_ops[] = {
    ACTIVATION("Relu", 6, TYPES_FLOAT | TYPES_SIGNED, NULL, ACTIVATION_RELU, 0, 0),
    ACTIVATION("LeakyRelu", 6, TYPES_FLOAT, "alpha:f", ACTIVATION_RELU, 0.01F, 0),
    ACTIVATION("Elu", 6, TYPES_FLOAT, "alpha:f", ACTIVATION_ELU, 1, 0),
    ACTIVATION("Sigmoid", 6, TYPES_FLOAT, NULL, ACTIVATION_SIGMOID, 0, 0),
    ACTIVATION("Tanh", 6, TYPES_FLOAT, NULL, ACTIVATION_TANH, 0, 0),
    ACTIVATION("HardSigmoid", 6, TYPES_FLOAT, "alpha:f beta:f", ACTIVATION_HARD_SIGMOID, 0.2F,
               0.5F),
    ACTIVATION("HardSwish", 14, TYPES_FLOAT, NULL, ACTIVATION_HARD_SWISH, 1.0F / 6, 0.5F),
    ACTIVATION("Swish", 24, TYPES_FLOAT, "alpha:f", ACTIVATION_SWISH, 1, 0),
    ACTIVATION("Gelu", 20, TYPES_FLOAT, "approximate:s", ACTIVATION_GELU_ERF, 0, 0),
    {FUSABLE("Clip", 6, TYPES_FLOAT, "max:f min:f"), .max_inputs = 1,
     .infer = infer_clip_by_attributes, .run = elementwise_run, .as_activation = as_activation},
    {FUSABLE("Clip", 11, TYPES_NUMBER, NULL), .max_inputs = 3, .infer = infer_clip, .run = run_clip,
     .as_activation = clip_as_activation},
    GATED("SwiGLU", 28, "alpha:f", ACTIVATION_SWISH, 1, 0),
    GATED("GeGLU", 29, "approximate:s", ACTIVATION_GELU_ERF, 0, 0),
};
REGISTER_OPS(activation_ops);
