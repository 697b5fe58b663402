// RNN, GRU and LSTM: their attributes and shapes.
#include "ops/recurrent.h"

#include "ops/support.h"

#include <math.h>
#include <strings.h>

enum { DIRECTION_FORWARD, DIRECTION_REVERSE, DIRECTION_BOTH };

typedef struct {
    const char *name;
    int parameters; // how many of alpha and beta it takes
    GateFunction defaults;
} NamedFunction;

static const NamedFunction named_functions[] = {
    {"Sigmoid", 0, {GATE_SIGMOID, 0, 0}},
    {"Tanh", 0, {GATE_TANH, 0, 0}},
    {"Relu", 0, {GATE_LEAKY_RELU, 0, 0}},
    {"Softsign", 0, {GATE_SOFTSIGN, 0, 0}},
    {"Softplus", 0, {GATE_SOFTPLUS, 0, 0}},
    {"LeakyRelu", 1, {GATE_LEAKY_RELU, 0.01F, 0}},
    {"ThresholdedRelu", 1, {GATE_THRESHOLDED_RELU, 1, 0}},
    {"Elu", 1, {GATE_ELU, 1, 0}},
    {"Affine", 2, {GATE_AFFINE, 1, 0}},
    {"ScaledTanh", 2, {GATE_SCALED_TANH, 1, 1}},
    {"HardSigmoid", 2, {GATE_HARD_SIGMOID, 0.2F, 0.5F}},
};

static const NamedFunction *find_function(const char *name) {
    for (size_t i = 0; i < COUNT_OF(named_functions); i++) {
        if (strcasecmp(name, named_functions[i].name) == 0) {
            return &named_functions[i];
        }
    }
    return NULL;
}

// Only the functions that take an alpha or a beta use one up.
static void take_parameter(const Attribute *list, int *used, float *value) {
    if (list && *used < list->count) {
        *value = list->floats[(*used)++];
    }
}

static Status read_functions(OpCall *call, Recurrent *layer) {
    const Attribute *names = node_attribute(call->node, "activations");
    const Attribute *alphas = node_attribute(call->node, "activation_alpha");
    const Attribute *betas = node_attribute(call->node, "activation_beta");
    int each = layer->cell == CELL_RNN ? 1 : (int)layer->cell - 1;
    int wanted = each * layer->directions;
    // RNN's own default lists two, whatever the direction.
    if (names && names->count != wanted && !(layer->cell == CELL_RNN && names->count == 2)) {
        return OP_INVALID(call, "activations has %d entries; expected %d", names->count, wanted);
    }
    int alphas_used = 0;
    int betas_used = 0;
    for (int i = 0; i < wanted; i++) {
        const char *usual = each > 1 && i % each == 0 ? "Sigmoid" : "Tanh";
        const char *name = names ? names->strings[i] : usual;
        const NamedFunction *found = find_function(name);
        if (!found) {
            return OP_UNSUPPORTED(call, "attribute activations = \"%s\" is not supported", name);
        }
        GateFunction *function = &layer->functions[i / each][i % each];
        *function = found->defaults;
        take_parameter(found->parameters > 0 ? alphas : NULL, &alphas_used, &function->alpha);
        take_parameter(found->parameters > 1 ? betas : NULL, &betas_used, &function->beta);
    }
    return STATUS_OK;
}

static Status read_layer(OpCall *call, RecurrentParams *params) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    const Node *node = call->node;
    const Shape *x = &call->inputs[RECURRENT_X].shape;
    const Shape *r = &call->inputs[RECURRENT_R].shape;
    int direction = 0;
    TRY(op_choice(call, "direction", directions, &direction));
    TRY(op_check_rank(call, RECURRENT_X, 3, 3));
    TRY(op_check_rank(call, RECURRENT_R, 3, 3));
    int64_t layout = attribute_int(node, "layout", 0);
    if (layout != 0 && layout != 1) {
        return OP_INVALID(call, "layout is %" PRId64 "; expected 0 or 1", layout);
    }
    params->batch_first = layout == 1;
    params->layer = (Recurrent){
        .cell = *(const CellKind *)node->op->variant,
        .steps = x->dims[layout],
        .batch = x->dims[1 - layout],
        .input_size = x->dims[2],
        .hidden = attribute_int(node, "hidden_size", r->dims[2]),
        .directions = direction == DIRECTION_BOTH ? 2 : 1,
        .reverse = direction == DIRECTION_REVERSE,
        .input_forget = attribute_int(node, "input_forget", 0) != 0,
        .linear_before_reset = attribute_int(node, "linear_before_reset", 0) != 0,
        .clip = attribute_float(node, "clip", INFINITY),
    };
    if (params->layer.hidden != r->dims[2]) {
        return OP_INVALID(call, "hidden_size is %" PRId64 ", but R has shape %s",
                          params->layer.hidden, shape_text(r).text);
    }
    if (!(params->layer.clip > 0)) {
        return OP_INVALID(call, "clip is %g; expected a positive value", params->layer.clip);
    }
    return read_functions(call, &params->layer);
}

static Status infer_recurrent(OpCall *call) {
    RecurrentParams *params = call->params;
    const Recurrent *layer = &params->layer;
    TRY(read_layer(call, params));
    int64_t directions = layer->directions;
    int64_t width = recurrent_width(layer);
    Shape y = SHAPE(layer->steps, directions, layer->batch, layer->hidden);
    Shape state = SHAPE(directions, layer->batch, layer->hidden);
    if (params->batch_first) {
        y = SHAPE(layer->batch, layer->steps, directions, layer->hidden);
        state = SHAPE(layer->batch, directions, layer->hidden);
    }
    const Shape expected[RECURRENT_INPUTS] = {
        [RECURRENT_W] = SHAPE(directions, width, layer->input_size),
        [RECURRENT_R] = SHAPE(directions, width, layer->hidden),
        [RECURRENT_BIAS] = SHAPE(directions, 2 * width),
        [RECURRENT_LENGTHS] = SHAPE(layer->batch),
        [RECURRENT_INITIAL_H] = state,
        [RECURRENT_INITIAL_C] = state,
        [RECURRENT_PEEPHOLES] = SHAPE(directions, 3 * layer->hidden),
    };
    DType dtype = call->inputs[RECURRENT_X].dtype;
    for (int i = RECURRENT_W; i < call->node->op->max_inputs; i++) {
        TRY(op_check_shape(call, i, &expected[i]));
        TRY(op_check_type(call, i, DTYPE_BIT(i == RECURRENT_LENGTHS ? DTYPE_S32 : dtype)));
    }
    // Wanted or not, Y bounds the work: an X of no features can claim any number of steps.
    TRY(tensor_check_size(dtype, &y, call->err));
    call->flops = layer->cell *
                  (op_product_flops(&y, layer->input_size) + op_product_flops(&y, layer->hidden));
    for (int i = 0; i < call->output_count; i++) {
        if (op_wants_output(call, i)) {
            op_set_output(call, i, dtype, i == RECURRENT_Y ? &y : &state);
        }
    }
    return STATUS_OK;
}

#define RECURRENT_ROW(op_name, cell, most_inputs, most_outputs, more_attributes)                  \
    {                                                                                             \
        .name = (op_name), .since = 1, .min_inputs = 3, .max_inputs = (most_inputs),              \
        .max_outputs = (most_outputs), .types = TYPES_FLOAT,                                      \
        .flags = OP_ANY_LAYOUT | OP_HALF_AS_F32,                                                  \
        .attributes = "activation_alpha:fs activation_beta:fs activations:ss clip:f direction:s " \
                      "hidden_size:i layout:i output_sequence:i" more_attributes,                 \
        .params_size = sizeof(RecurrentParams), .variant = &(const CellKind){cell},               \
        .infer = infer_recurrent, .run = recurrent_run,                                           \
        .prepare_native = recurrent_prepare_native, .prepare_onednn = recurrent_prepare_onednn    \
    }

static const Op recurrent_ops[] = {
    RECURRENT_ROW("RNN", CELL_RNN, RECURRENT_INITIAL_C, RECURRENT_FINAL_C, ""),
    RECURRENT_ROW("GRU", CELL_GRU, RECURRENT_INITIAL_C, RECURRENT_FINAL_C,
                  " linear_before_reset:i"),
    RECURRENT_ROW("LSTM", CELL_LSTM, RECURRENT_INPUTS, RECURRENT_OUTPUTS, " input_forget:i"),
};
REGISTER_OPS(recurrent_ops);
