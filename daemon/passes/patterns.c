#include "passes/patterns.h"

#include "ops/registry.h"
#include "ops/spelled_attention.h"

#include <limits.h>
#include <math.h>
#include <string.h>

// The values that a pattern binds are numbered as the inputs of its node. One more is an attribute.
enum { INPUT, SCALE, BIAS, EPSILON = SPELLED_INPUT_COUNT, VARIABLE_COUNT };

typedef struct Expr Expr;
struct Expr {
    enum { EXPR_OP, EXPR_NUMBER, EXPR_VARIABLE, EXPR_VECTOR, EXPR_SCALAR } kind;
    const char *op;
    const Expr *operands[3];
    bool (*accepts)(const Model *model, const Node *node); // judges attributes and extra inputs
    float number;
    int variable;
};

#define PART(name, ...) .kind = EXPR_OP, .op = #name, .operands = {__VA_ARGS__}
#define OP(name, ...) (&(const Expr){PART(name, __VA_ARGS__)})
#define OP_IF(name, test, operand) \
    (&(const Expr){.kind = EXPR_OP, .op = #name, .operands = {operand}, .accepts = (test)})
#define NUMBER(value) (&(const Expr){.kind = EXPR_NUMBER, .number = (value)})
#define VARIABLE(which) (&(const Expr){.kind = EXPR_VARIABLE, .variable = (which)})
// Variables that must be f32 constants.
#define VECTOR(which) (&(const Expr){.kind = EXPR_VECTOR, .variable = (which)})
#define SCALAR(which) (&(const Expr){.kind = EXPR_SCALAR, .variable = (which)})
#define X VARIABLE(INPUT)

static bool is_about(float value, float expected) {
    return fabsf(value - expected) <= 1e-6F * fabsf(expected);
}

static bool averages_last_axis(const Model *model, const Node *node) {
    const Attribute *axes = node_attribute(node, "axes");
    if (attribute_int(node, "keepdims", 1) != 1) {
        return false;
    }
    if (axes) {
        return axes->count == 1 && axes->ints[0] == -1;
    }
    if (node->input_count != 2 || node->inputs[1] == NO_VALUE) {
        return false;
    }
    const Tensor *list = &model->values[node->inputs[1]].constant;
    return list->dtype == DTYPE_S64 && tensor_count(list) == 1 && tensor_int(list, 0) == -1;
}

static bool is_sixth_ramp(const Model *model, const Node *node) {
    (void)model;
    return is_about(attribute_float(node, "alpha", 0.2F), 1.0F / 6) &&
           is_about(attribute_float(node, "beta", 0.5F), 0.5F);
}

// The attention op takes operands of rank 4 only.
static bool normalises_keys(const Model *model, const Node *node) {
    (void)model;
    int64_t axis = attribute_int(node, "axis", node->opset < 13 ? 1 : -1);
    return axis == -1 || axis == 3;
}

// Deep trees are built from named parts: clang-tidy takes exponential time over nested literals.
static const Expr erf_by_div = {PART(Add, OP(Erf, OP(Div, X, NUMBER(1.41421356F))), NUMBER(1))};
static const Expr erf_by_mul = {PART(Add, OP(Erf, OP(Mul, X, NUMBER(0.70710678F))), NUMBER(1))};
static const Expr cubic = {PART(Add, X, OP(Mul, OP(Pow, X, NUMBER(3)), NUMBER(0.044715F)))};
static const Expr tanh_gate = {
    PART(Add, OP(Tanh, OP(Mul, &cubic, NUMBER(0.79788456F))), NUMBER(1))};
static const Expr relu6_gate = {PART(Clip, OP(Add, X, NUMBER(3)), NUMBER(0), NUMBER(6))};

#define MEAN(operand) OP_IF(ReduceMean, averages_last_axis, operand)
#define DEVIATION(square) PART(Sqrt, OP(Add, MEAN(square), SCALAR(EPSILON)))
#define LAYER_NORM(deviation) \
    OP(Add, OP(Mul, OP(Div, &centred, deviation), VECTOR(SCALE)), VECTOR(BIAS))
static const Expr centred = {PART(Sub, X, MEAN(X))};
static const Expr deviation_by_pow = {DEVIATION(OP(Pow, &centred, NUMBER(2)))};
static const Expr deviation_by_mul = {DEVIATION(OP(Mul, &centred, &centred))};

static const Expr scores = {PART(MatMul, VARIABLE(SPELLED_QUERIES), VARIABLE(SPELLED_KEYS))};
static const Expr scores_of_scaled = {
    PART(MatMul, OP(Mul, VARIABLE(SPELLED_QUERIES), VARIABLE(SPELLED_FACTOR)),
         OP(Mul, VARIABLE(SPELLED_KEYS), VARIABLE(SPELLED_KEY_FACTOR)))};
static const Expr scores_times = {PART(Mul, &scores, SCALAR(SPELLED_FACTOR))};
static const Expr scores_over = {PART(Div, &scores, SCALAR(SPELLED_DIVISOR))};
#define MASKED(scores) OP(Add, scores, VARIABLE(SPELLED_MASK))
#define ATTENTION(scores) \
    OP(MatMul, OP_IF(Softmax, normalises_keys, scores), VARIABLE(SPELLED_VALUES))

typedef struct {
    const char *op; // NULL for attention, which no ONNX op computes in this form
    const Expr *expr;
    const char *approximate; // Gelu's attribute
} Spelling;

static const Spelling spellings[] = {
    {"Gelu", OP(Mul, OP(Mul, X, &erf_by_div), NUMBER(0.5F)), NULL},
    {"Gelu", OP(Mul, OP(Mul, X, &erf_by_mul), NUMBER(0.5F)), NULL},
    {"Gelu", OP(Mul, OP(Mul, X, NUMBER(0.5F)), &erf_by_div), NULL},
    {"Gelu", OP(Mul, OP(Mul, X, NUMBER(0.5F)), &erf_by_mul), NULL},
    {"Gelu", OP(Mul, X, OP(Mul, &erf_by_div, NUMBER(0.5F))), NULL},
    {"Gelu", OP(Mul, X, OP(Mul, &erf_by_mul, NUMBER(0.5F))), NULL},
    {"Gelu", OP(Mul, OP(Mul, X, NUMBER(0.5F)), &tanh_gate), "tanh"},
    {"Gelu", OP(Mul, X, OP(Mul, &tanh_gate, NUMBER(0.5F))), "tanh"},
    {"Swish", OP(Mul, X, OP(Sigmoid, X)), NULL},
    {"HardSwish", OP(Mul, X, OP_IF(HardSigmoid, is_sixth_ramp, X)), NULL},
    {"HardSwish", OP(Div, OP(Mul, X, &relu6_gate), NUMBER(6)), NULL},
    {"HardSwish", OP(Mul, OP(Mul, X, &relu6_gate), NUMBER(1.0F / 6)), NULL},
    {"HardSwish", OP(Mul, X, OP(Div, &relu6_gate, NUMBER(6))), NULL},
    {"LayerNormalization", LAYER_NORM(&deviation_by_pow), NULL},
    {"LayerNormalization", LAYER_NORM(&deviation_by_mul), NULL},
    {NULL, ATTENTION(MASKED(&scores_over)), NULL},
    {NULL, ATTENTION(&scores_over), NULL},
    {NULL, ATTENTION(MASKED(&scores_times)), NULL},
    {NULL, ATTENTION(&scores_times), NULL},
    {NULL, ATTENTION(MASKED(&scores_of_scaled)), NULL},
    {NULL, ATTENTION(&scores_of_scaled), NULL},
    {NULL, ATTENTION(MASKED(&scores)), NULL},
    {NULL, ATTENTION(&scores), NULL},
};

typedef struct {
    const Model *model;
    int variables[VARIABLE_COUNT];
    Pattern found;
} Match;

static bool match_value(Match *match, const Expr *expr, int value);

// A constant of one f32. Broadcasting with it would raise the rank of a smaller input.
static bool read_scalar(Match *match, int value, float *number) {
    const Tensor *constant = &match->model->values[value].constant;
    if (constant->dtype != DTYPE_F32 || tensor_count(constant) != 1) {
        return false;
    }
    if (constant->shape.rank > match->found.min_rank) {
        match->found.min_rank = constant->shape.rank;
    }
    *number = *(const float *)constant->data;
    return true;
}

static bool match_variable(Match *match, const Expr *expr, int value) {
    const Tensor *constant = &match->model->values[value].constant;
    int variable = expr->variable;
    float number = 0;
    if ((expr->kind == EXPR_SCALAR && !read_scalar(match, value, &number)) ||
        (expr->kind == EXPR_VECTOR &&
         (constant->dtype != DTYPE_F32 || constant->shape.rank != 1))) {
        return false;
    }
    if (match->variables[variable] == NO_VALUE) {
        match->variables[variable] = value;
    }
    return match->variables[variable] == value;
}

static bool match_operands(Match *match, const Expr *expr, const Node *node, bool swapped) {
    Match before = *match;
    int count = 0;
    for (; count < (int)COUNT_OF(expr->operands) && expr->operands[count]; count++) {
        int input = swapped ? 1 - count : count;
        if (input >= node->input_count ||
            !match_value(match, expr->operands[count], node->inputs[input])) {
            *match = before;
            return false;
        }
    }
    return expr->accepts || count == node->input_count;
}

static bool is_member(const Pattern *pattern, const Node *node) {
    for (int i = 0; i < pattern->member_count; i++) {
        if (pattern->members[i] == node) {
            return true;
        }
    }
    return false;
}

static bool match_node(Match *match, const Expr *expr, const Node *node) {
    if (!node || node->folded || node->is_call || strcmp(node->op_type, expr->op) != 0 ||
        !(expr->accepts ? expr->accepts(match->model, node) : node->attribute_count == 0)) {
        return false;
    }
    bool commutes = strcmp(expr->op, "Add") == 0 || strcmp(expr->op, "Mul") == 0;
    if (!match_operands(match, expr, node, false) &&
        !(commutes && match_operands(match, expr, node, true))) {
        return false;
    }
    Pattern *found = &match->found;
    if (is_member(found, node)) {
        return true;
    }
    if (found->member_count == MAX_PATTERN_NODES) {
        return false;
    }
    found->members[found->member_count++] = node;
    return true;
}

static bool match_value(Match *match, const Expr *expr, int value) {
    float number = 0;
    if (value == NO_VALUE) {
        return false;
    }
    switch (expr->kind) {
    case EXPR_NUMBER:
        return read_scalar(match, value, &number) && is_about(number, expr->number);
    case EXPR_OP:
        return match_node(match, expr, match->model->values[value].producer);
    default:
        return match_variable(match, expr, value);
    }
}

static bool keeps_inner_values_inside(const Pattern *pattern, const int *uses) {
    for (int m = 0; m < pattern->member_count - 1; m++) {
        int value = pattern->members[m]->outputs[0];
        int inside = 0;
        for (int reader = 0; reader < pattern->member_count; reader++) {
            for (int i = 0; i < pattern->members[reader]->input_count; i++) {
                inside += pattern->members[reader]->inputs[i] == value;
            }
        }
        if (inside != uses[value]) {
            return false;
        }
    }
    return true;
}

static Pattern *build_pattern(const Match *match, const Spelling *spelling, Arena *arena) {
    Pattern *pattern = arena_copy(arena, &match->found, sizeof *pattern);
    int *inputs = arena_copy(arena, match->variables, sizeof match->variables);
    Attribute *attribute = ARENA_NEW(arena, Attribute);
    if (!pattern || !inputs || !attribute) {
        return NULL;
    }
    if (spelling->approximate) {
        *attribute =
            (Attribute){"approximate", ATTRIBUTE_STRING, 1, .strings = &spelling->approximate};
    } else if (inputs[EPSILON] != NO_VALUE) {
        *attribute = (Attribute){"epsilon", ATTRIBUTE_FLOAT, 1,
                                 .floats = match->model->values[inputs[EPSILON]].constant.data};
    }
    const Op *op = spelling->op ? op_find(spelling->op, INT_MAX) : &spelled_attention_op;
    // It borrows the id and the names of its first member, which stands for it in the trace.
    pattern->node = *pattern->members[0];
    pattern->node.op = op;
    pattern->node.op_type = op->name;
    pattern->node.opset = op->since;
    pattern->node.inputs = inputs;
    pattern->node.input_count = op->max_inputs;
    pattern->is_native = !spelling->op;
    pattern->node.outputs = pattern->members[pattern->member_count - 1]->outputs;
    pattern->node.attributes = attribute;
    pattern->node.attribute_count = attribute->name ? 1 : 0;
    return pattern;
}

Status pattern_ending_in(const Model *model, const int *uses, const Node *last, Arena *arena,
                         const Pattern **pattern, Error *err) {
    *pattern = NULL;
    Match start = {.model = model};
    for (int i = 0; i < VARIABLE_COUNT; i++) {
        start.variables[i] = NO_VALUE;
    }
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        Match match = start;
        if (match_node(&match, spellings[i].expr, last) &&
            keeps_inner_values_inside(&match.found, uses)) {
            *pattern = build_pattern(&match, &spellings[i], arena);
            return *pattern ? STATUS_OK : FAIL_NO_MEMORY(err);
        }
    }
    return STATUS_OK;
}
