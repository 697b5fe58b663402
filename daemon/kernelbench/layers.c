// Recurrent layers, one node each, stacked as exporters do: each reads all of the last one's
// result.
#include "kernelbench/case_model.h"

#include "ops/recurrent.h"

#include <math.h>

static void set_cell(Builder *builder, const BenchRnn *rnn) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional",
                                             "bidirectional"};
    static const char *const functions[] = {"Relu", "Tanh", "Sigmoid"};
    builder_int(builder, "hidden_size", rnn->state);
    builder_string(builder, "direction", directions[rnn->direction]);
    if (rnn->alg == ALG_RNN) {
        const char *both[] = {functions[rnn->function], functions[rnn->function]};
        builder_strings(builder, "activations", both, (int)rnn_directions(rnn));
    } else if (rnn->alg == ALG_LBR_GRU) {
        builder_int(builder, "linear_before_reset", 1);
    }
}

// R is small enough for a state to forget, so that rounding does not grow from step to step.
static int add_layer(Builder *builder, const BenchCase *bench, int x, int64_t input_size) {
    static const char *const ops[] = {"RNN", "LSTM", "GRU", "GRU"};
    const BenchRnn *rnn = &bench->rnn;
    int64_t directions = rnn_directions(rnn);
    int64_t width = rnn_gates(rnn) * rnn->state;
    Shape state = SHAPE(directions, rnn->batch, rnn->state);
    float of_w = sqrtf(3 / (float)input_size);
    float of_r = sqrtf(1 / (float)rnn->state);
    if (bench->types[ARG_WEI] == DTYPE_S8) { // oneDNN has one scale for both, so it must suit both
        of_w = of_r = fminf(of_w, of_r);
    }
    int w = builder_constant(builder, DTYPE_F32, SHAPE(directions, width, input_size), -of_w, of_w);
    int r = builder_constant(builder, DTYPE_F32, SHAPE(directions, width, rnn->state), -of_r, of_r);
    int bias = builder_constant(builder, DTYPE_F32, SHAPE(directions, 2 * width), -0.5F, 0.5F);
    int h = builder_input(builder, DTYPE_F32, state, -1, 1);
    int c = rnn->alg == ALG_LSTM ? builder_input(builder, DTYPE_F32, state, -1, 1) : NO_VALUE;
    int peepholes = NO_VALUE;
    if (rnn->has_peepholes) {
        peepholes =
            builder_constant(builder, DTYPE_F32, SHAPE(directions, 3 * rnn->state), -0.5F, 0.5F);
    }
    int y = builder_node(builder, ROLE_MAIN, ops[rnn->alg],
                         OPERANDS(x, w, r, bias, NO_VALUE, h, c, peepholes));
    set_cell(builder, rnn);
    builder_extra_output(builder);
    if (rnn->alg == ALG_LSTM) {
        builder_extra_output(builder);
    }
    return y;
}

// From [steps, directions, batch, state] to [steps, batch, width].
static int join_directions(Builder *builder, const BenchRnn *rnn, int y, const Shape *joined) {
    if (rnn->direction == BOTH_SUM) {
        int axes = builder_dims(builder, &SHAPE(1));
        y = builder_node(builder, ROLE_GLUE, "ReduceSum", OPERANDS(y, axes));
    }
    y = builder_node(builder, ROLE_GLUE, "Transpose", OPERANDS(y));
    builder_ints(builder, "perm", (const int64_t[]){0, 2, 1, 3}, 4);
    int shape = builder_dims(builder, joined);
    return builder_node(builder, ROLE_GLUE, "Reshape", OPERANDS(y, shape));
}

int add_layers(Builder *builder, const BenchCase *bench, const Problem *problem) {
    const BenchRnn *rnn = &bench->rnn;
    const Shape *joined = &problem->shapes[ARG_DST];
    int value = builder_input(builder, DTYPE_F32, problem->shapes[ARG_SRC], -1, 1);
    for (int64_t layer = 0; layer < rnn->layers; layer++) {
        value = add_layer(builder, bench, value, layer ? joined->dims[2] : rnn->input);
        value = join_directions(builder, rnn, value, joined);
    }
    return value;
}

typedef struct {
    Op op; // first, so that a node's op is this
    float range;
    bool u8_states;
} RangedLstm;

static Status prepare_ranged(OpCall *call) {
    const RangedLstm *lstm = (const RangedLstm *)call->node->op;
    recurrent_fix_int8_range(call, lstm->range, lstm->u8_states);
    return recurrent_prepare_onednn(call);
}

Status fix_int8_ranges(Builder *builder, const BenchCase *bench) {
    const Model *model = builder->model;
    for (int id = 0; id < model->node_count; id++) {
        Node *node = model->nodes[id];
        if (builder->roles[id] != ROLE_MAIN) {
            continue;
        }
        RangedLstm *lstm = ARENA_NEW(model->arena, RangedLstm);
        if (!lstm) {
            return FAIL_NO_MEMORY(builder->err);
        }
        bool reads_sums = bench->rnn.direction == BOTH_SUM && model->values[*node->inputs].producer;
        *lstm = (RangedLstm){*node->op, reads_sums ? 2 : 1, bench->types[ARG_DST] == DTYPE_U8};
        lstm->op.prepare_onednn = prepare_ranged;
        node->op = &lstm->op;
    }
    return STATUS_OK;
}
