// Functions of one tensor, other than those of ops/activation.c.
#include "native/unary.h"
#include "dnn/elementwise.h"
#include "ops/elementwise.h"

// An attribute and its default.
typedef struct {
    const char *name;
    float otherwise;
} Parameter;

typedef struct {
    const Formula *formula;
    DnnUnary onednn;
    Parameter alpha;
    Parameter beta;
} Unary;

static float read_parameter(const Node *node, Parameter parameter) {
    const Attribute *found = parameter.name ? node_attribute(node, parameter.name) : NULL;
    if (!found) {
        return parameter.otherwise;
    }
    return found->kind == ATTRIBUTE_INT ? (float)found->ints[0] : found->floats[0];
}

static Status infer_unary(OpCall *call) {
    const Unary *unary = call->node->op->variant;
    DType type = call->inputs[0].dtype;
    *(Map *)call->params = (Map){unary->formula, type, read_parameter(call->node, unary->alpha),
                                 read_parameter(call->node, unary->beta)};
    return elementwise_infer(call, unary->formula->gives_bool ? DTYPE_BOOL : type);
}

static Status prepare_onednn(OpCall *call) {
    const Unary *unary = call->node->op->variant;
    TRY(elementwise_share_layout(call));
    return op_use_dnn(call, dnn_unary(&call->dnn, unary->onednn, call->inputs));
}

// Adding -0 leaves the sign of a zero as it is.
static bool neg_as_activation(const OpCall *call, Activation *activation) {
    *activation = (Activation){ACTIVATION_LINEAR, -1, -0.0F};
    return call->inputs[0].dtype == DTYPE_F32;
}

#define COMMON(op_name, opset, type_set, ...)                                                   \
    .name = (op_name), .since = (opset), .min_inputs = 1, .max_inputs = 1, .types = (type_set), \
    .flags = OP_ANY_LAYOUT, .params_size = sizeof(Map), .infer = infer_unary,                   \
    .prepare_native = elementwise_prepare, .run = elementwise_run, .variant = &(const Unary) {  \
        .formula = __VA_ARGS__                                                                  \
    }
#define NATIVE(op_name, opset, type_set, formula) \
    { COMMON(op_name, opset, type_set, &(formula)) }
#define BOTH(op_name, opset, type_set, formula, function)                   \
    {                                                                       \
        COMMON(op_name, opset, type_set, &(formula), .onednn = (function)), \
            .prepare_onednn = prepare_onednn                                \
    }

static const Op unary_ops[] = {
    BOTH("Abs", 6, TYPES_NUMBER, formula_abs, DNN_ABS),
    BOTH("Exp", 6, TYPES_FLOAT, formula_exp, DNN_EXP),
    BOTH("Mish", 18, TYPES_FLOAT, formula_mish, DNN_MISH),
    BOTH("Reciprocal", 6, TYPES_FLOAT, formula_reciprocal, DNN_RECIPROCAL),
    BOTH("Round", 11, TYPES_FLOAT, formula_round, DNN_ROUND),
    BOTH("Sqrt", 6, TYPES_FLOAT, formula_sqrt, DNN_SQRT),
    // oneDNN's logarithm loses most digits near 1, and its softplus can come out negative.
    NATIVE("Log", 6, TYPES_FLOAT, formula_log),
    NATIVE("Softplus", 1, TYPES_FLOAT, formula_softplus),
    NATIVE("Acos", 7, TYPES_FLOAT, formula_acos),
    NATIVE("Acosh", 9, TYPES_FLOAT, formula_acosh),
    NATIVE("Asin", 7, TYPES_FLOAT, formula_asin),
    NATIVE("Asinh", 9, TYPES_FLOAT, formula_asinh),
    NATIVE("Atan", 7, TYPES_FLOAT, formula_atan),
    NATIVE("Atanh", 9, TYPES_FLOAT, formula_atanh),
    NATIVE("BitwiseNot", 18, TYPES_INTEGER, formula_bitwise_not),
    NATIVE("Ceil", 6, TYPES_FLOAT, formula_ceil),
    NATIVE("Cos", 7, TYPES_FLOAT, formula_cos),
    NATIVE("Cosh", 9, TYPES_FLOAT, formula_cosh),
    NATIVE("Erf", 9, TYPES_NUMBER, formula_erf),
    NATIVE("Expm1", 29, TYPES_FLOAT, formula_expm1),
    NATIVE("Floor", 6, TYPES_FLOAT, formula_floor),
    NATIVE("IsNaN", 9, TYPES_FLOAT, formula_is_nan),
    NATIVE("Log1p", 29, TYPES_FLOAT, formula_log1p),
    NATIVE("Not", 1, TYPES_BOOL, formula_not),
    NATIVE("Sign", 9, TYPES_NUMBER, formula_sign),
    NATIVE("Sin", 7, TYPES_FLOAT, formula_sin),
    NATIVE("Sinh", 9, TYPES_FLOAT, formula_sinh),
    NATIVE("Softsign", 1, TYPES_FLOAT, formula_softsign),
    NATIVE("Tan", 7, TYPES_FLOAT, formula_tan),
    {COMMON("Neg", 6, TYPES_FLOAT | TYPES_SIGNED, &formula_neg), .as_activation = neg_as_activation,
     .prepare_onednn = elementwise_prepare_activation},
    {COMMON("Celu", 12, TYPES_FLOAT, &formula_celu, .alpha = {"alpha", 1}),
     .attributes = "alpha:f"},
    {COMMON("IsInf", 10, TYPES_FLOAT, &formula_is_inf, .alpha = {"detect_positive", 1},
            .beta = {"detect_negative", 1}),
     .attributes = "detect_negative:i detect_positive:i"},
    {COMMON("Selu", 6, TYPES_FLOAT, &formula_selu, .alpha = {"alpha", 1.67326319F},
            .beta = {"gamma", 1.05070102F}),
     .attributes = "alpha:f gamma:f"},
    {COMMON("Shrink", 9, TYPES_NUMBER, &formula_shrink, .alpha = {"lambd", 0.5F},
            .beta = {"bias", 0}),
     .attributes = "bias:f lambd:f"},
    {COMMON("ThresholdedRelu", 10, TYPES_FLOAT, &formula_thresholded_relu, .alpha = {"alpha", 1}),
     .attributes = "alpha:f"},
};
REGISTER_OPS(unary_ops);
