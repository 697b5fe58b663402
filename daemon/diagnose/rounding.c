#include "diagnose/rounding.h"

#include "base/checked.h"

#include <string.h>

static int64_t ratio(int64_t whole, int64_t parts) {
    return whole / max_i64(parts, 1);
}

static int64_t weights_of_a_channel(const OpCall *call) {
    return ratio(tensor_count(&call->inputs[1]), call->outputs[0].shape.dims[1]);
}

static int64_t last_axis(const OpCall *call) {
    const Shape *shape = &call->inputs[0].shape;
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

static int64_t one_sample(const OpCall *call) {
    return ratio(tensor_count(&call->inputs[0]), call->outputs[0].shape.dims[0]);
}

static int64_t scale_length(const OpCall *call) {
    return tensor_count(&call->inputs[1]);
}

static int64_t longest_axis(const OpCall *call) {
    int64_t longest = 1;
    for (int axis = 0; axis < call->inputs[0].shape.rank; axis++) {
        longest = max_i64(longest, call->inputs[0].shape.dims[axis]);
    }
    return longest;
}

// Each step of the sequence inherits the rounding of those before it.
static int64_t all_steps(const OpCall *call) {
    int64_t steps = call->inputs[0].shape.dims[attribute_int(call->node, "layout", 0) ? 1 : 0];
    return steps * (call->inputs[1].shape.dims[2] + call->inputs[2].shape.dims[2]);
}

typedef struct {
    const char *op;
    int64_t (*sum_length)(const OpCall *call);
    Factor factors[3]; // by input
    bool approximated;
} Traits;

#define PRODUCT .factors = {FACTOR_ACTIVATIONS, FACTOR_WEIGHTS}
#define RECURRENT                                                                        \
    .factors = {FACTOR_ACTIVATIONS, FACTOR_RECURRENT_WEIGHTS, FACTOR_RECURRENT_WEIGHTS}, \
    .approximated = true

static const Traits TRAITS[] = {
    {"Conv", weights_of_a_channel, PRODUCT},
    {"ConvTranspose", weights_of_a_channel, PRODUCT},
    {"MatMul", last_axis, PRODUCT},
    {"Gemm", one_sample, PRODUCT},
    {"LSTM", all_steps, RECURRENT},
    {"GRU", all_steps, RECURRENT},
    {"RNN", all_steps, RECURRENT},
    {"InstanceNormalization", .sum_length = one_sample},
    {"GroupNormalization", .sum_length = one_sample},
    {"LayerNormalization", .sum_length = scale_length},
    {"RMSNormalization", .sum_length = scale_length},
    {"Softmax", .sum_length = longest_axis},
    {"Celu", .approximated = true},
    {"Elu", .approximated = true},
    {"Erf", .approximated = true},
    {"Gelu", .approximated = true},
    {"Mish", .approximated = true},
    {"Selu", .approximated = true},
    {"Sigmoid", .approximated = true},
    {"Swish", .approximated = true},
    {"Tanh", .approximated = true},
};

static Traits traits_of(const Node *node) {
    for (size_t i = 0; i < COUNT_OF(TRAITS); i++) {
        if (strcmp(TRAITS[i].op, node->op_type) == 0) {
            return TRAITS[i];
        }
    }
    return (Traits){0};
}

int64_t rounding_sum_length(const OpCall *call) {
    Traits traits = traits_of(call->node);
    return traits.sum_length
               ? traits.sum_length(call)
               : ratio(tensor_count(&call->inputs[0]), tensor_count(&call->outputs[0]));
}

bool rounding_is_approximated(const Node *node) {
    return traits_of(node).approximated;
}

Factor rounding_factor(const Node *node, int input) {
    Traits traits = traits_of(node);
    return input < (int)COUNT_OF(traits.factors) ? traits.factors[input] : FACTOR_NONE;
}
