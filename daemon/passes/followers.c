#include "passes/followers.h"

#include "ops/call.h"

#include <math.h>
#include <string.h>

typedef enum { FOLLOWER_ADD, FOLLOWER_SUB, FOLLOWER_MUL, FOLLOWER_DIV, FOLLOWER_NORM } Arithmetic;

// A follower that computes x * scale + shift, with both known for each channel.
typedef struct {
    const OpCall *call;
    Arithmetic kind;
    int chained;
} Affine;

static bool arithmetic_of(const Node *node, Arithmetic *kind) {
    static const struct {
        const char *op;
        Arithmetic kind;
        int input_count;
    } rows[] = {
        {"Add", FOLLOWER_ADD, 2}, {"Sum", FOLLOWER_ADD, 2},
        {"Sub", FOLLOWER_SUB, 2}, {"Mul", FOLLOWER_MUL, 2},
        {"Div", FOLLOWER_DIV, 2}, {"BatchNormalization", FOLLOWER_NORM, 5},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (strcmp(node->op->name, rows[i].op) == 0 && node->input_count == rows[i].input_count) {
            *kind = rows[i].kind;
            // Before opset 7, `axis` gave broadcasting another meaning.
            return !node_attribute(node, "axis") && !attribute_int(node, "training_mode", 0) &&
                   attribute_int(node, "spatial", 1);
        }
    }
    return false;
}

bool can_follow(const Node *node) {
    Arithmetic kind;
    return node->output_count == 1 && (node->op->as_activation || arithmetic_of(node, &kind));
}

static int channel_axis(const OpCall *head) {
    return head->node->op->flags & OP_FUSES_CHANNELS ? 1 : head->outputs[0].shape.rank - 1;
}

static bool is_known_f32(const Tensor *tensor) {
    return tensor->dtype == DTYPE_F32 && tensor->data;
}

// Whether every other operand is known, and varies along the head's channels at most.
static bool varies_by_channel(const Affine *affine, const OpCall *head) {
    const Shape *output = &head->outputs[0].shape;
    const Tensor *inputs = affine->call->inputs;
    int axis = channel_axis(head);
    if (axis < 0) {
        return false;
    }
    if (affine->kind != FOLLOWER_NORM) {
        const Tensor *operand = &inputs[1 - affine->chained];
        return is_known_f32(operand) &&
               tensor_count(operand) == shape_with_rank(&operand->shape, output->rank).dims[axis];
    }
    bool fits = axis == 1 && affine->chained == 0;
    for (int i = 1; fits && i < affine->call->input_count; i++) {
        fits = is_known_f32(&inputs[i]) && tensor_count(&inputs[i]) == output->dims[1];
    }
    return fits;
}

// False unless both are finite: an infinite factor does not distribute over a sum.
static bool affine_at(const Affine *affine, int64_t channel, double *scale, double *shift) {
    const Tensor *inputs = affine->call->inputs;
    if (affine->kind == FOLLOWER_NORM) {
        double epsilon = attribute_float(affine->call->node, "epsilon", 1e-5F);
        *scale =
            tensor_real(&inputs[1], channel) / sqrt(tensor_real(&inputs[4], channel) + epsilon);
        *shift = tensor_real(&inputs[2], channel) - tensor_real(&inputs[3], channel) * *scale;
        return isfinite((float)*scale) && isfinite((float)*shift);
    }
    const Tensor *operand = &inputs[1 - affine->chained];
    double value = tensor_real(operand, tensor_count(operand) == 1 ? 0 : channel);
    bool first = affine->chained == 0;
    const double forms[][2] = {
        [FOLLOWER_ADD] = {1, value},
        [FOLLOWER_SUB] = {first ? 1 : -1, first ? -value : value},
        [FOLLOWER_MUL] = {value, 0},
        [FOLLOWER_DIV] = {first && value != 0 ? 1 / value : NAN, 0},
    };
    *scale = forms[affine->kind][0];
    *shift = forms[affine->kind][1];
    return isfinite((float)*scale) && isfinite((float)*shift);
}

static bool fold_into_weights(Epilogue *epilogue, const Affine *affine, const OpCall *head) {
    int64_t channels = head->outputs[0].shape.dims[channel_axis(head)];
    float *scales = ARENA_ARRAY(head->arena, float, channels);
    float *shifts = ARENA_ARRAY(head->arena, float, channels);
    bool scaled = false;
    for (int64_t c = 0; c < channels; c++) {
        double scale = 0;
        double shift = 0;
        if (!scales || !shifts || !affine_at(affine, c, &scale, &shift)) {
            return false;
        }
        scales[c] = (float)(scale * (epilogue->scale ? epilogue->scale[c] : 1));
        shifts[c] = (float)(scale * (epilogue->shift ? epilogue->shift[c] : 0) + shift);
        scaled |= scales[c] != 1;
    }
    epilogue->scale = scaled ? scales : NULL;
    epilogue->shift = shifts;
    return true;
}

static bool append(Epilogue *epilogue, PostOp op) {
    if (epilogue->post_op_count == MAX_POST_OPS) {
        return false;
    }
    epilogue->post_ops[epilogue->post_op_count++] = op;
    return true;
}

static bool append_linear(Epilogue *epilogue, double scale, double shift) {
    PostOp *last =
        epilogue->post_op_count ? &epilogue->post_ops[epilogue->post_op_count - 1] : NULL;
    if (last && last->kind == POST_ACTIVATION && last->activation.kind == ACTIVATION_LINEAR) {
        shift += scale * last->activation.beta;
        scale *= last->activation.alpha;
        epilogue->post_op_count--;
    }
    Activation linear = {ACTIVATION_LINEAR, (float)scale, (float)shift};
    return isfinite(linear.alpha) && isfinite(linear.beta) &&
           append(epilogue, (PostOp){.kind = POST_ACTIVATION, .activation = linear});
}

static bool append_operand(Fusion *fusion, const Affine *affine, const OpCall *head) {
    const Tensor *operand = &affine->call->inputs[1 - affine->chained];
    bool rank_fits = operand->shape.rank == head->outputs[0].shape.rank || tensor_is_plain(operand);
    PostOp op = {.kind = affine->kind == FOLLOWER_ADD ? POST_ADD : POST_MUL,
                 .input = op_input_room(head->node) + fusion->operand_count};
    if ((affine->kind != FOLLOWER_ADD && affine->kind != FOLLOWER_MUL) || !rank_fits ||
        !append(&fusion->epilogue, op)) {
        return false;
    }
    fusion->operands[fusion->operand_count++] = affine->call->node->inputs[1 - affine->chained];
    return true;
}

static bool extend_with_arithmetic(Fusion *fusion, const Affine *affine, const OpCall *head) {
    Epilogue *epilogue = &fusion->epilogue;
    bool by_channel = varies_by_channel(affine, head);
    bool weights_known = head->inputs[1].data != NULL;
    if (by_channel && weights_known && !epilogue->post_op_count &&
        fold_into_weights(epilogue, affine, head)) {
        return true;
    }
    if (affine->kind == FOLLOWER_NORM) {
        return false;
    }
    const Tensor *operand = &affine->call->inputs[1 - affine->chained];
    double scale = 0;
    double shift = 0;
    if (by_channel && tensor_count(operand) == 1 && affine_at(affine, 0, &scale, &shift)) {
        return append_linear(epilogue, scale, shift);
    }
    return append_operand(fusion, affine, head);
}

bool fusion_extend(Fusion *fusion, const OpCall *head, const OpCall *follower, int chained) {
    if (head->outputs[0].dtype != DTYPE_F32 || follower->outputs[0].dtype != DTYPE_F32 ||
        !shape_equal(&follower->outputs[0].shape, &head->outputs[0].shape)) {
        return false;
    }
    Affine affine = {.call = follower, .chained = chained};
    if (arithmetic_of(follower->node, &affine.kind)) {
        return extend_with_arithmetic(fusion, &affine, head);
    }
    PostOp op = {.kind = POST_ACTIVATION};
    return chained == 0 && follower->node->op->as_activation(follower, &op.activation) &&
           append(&fusion->epilogue, op);
}
