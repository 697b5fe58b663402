#include "dnn/rnn.h"

#include "dnn/builder.h"

#include <math.h>
#include <string.h>

enum { PEEPHOLE_GATES = 3 };

typedef struct {
    dnnl_memory_desc_t x, y, state, w, r, bias, peepholes;
} Descriptions;

typedef struct {
    const Recurrent *layer;
    const float *weights;
    int64_t depth;
} Regrouping;

static bool is_known(const Tensor *input) {
    return !tensor_present(input) || input->data;
}

static bool functions_are_exact(const Recurrent *layer, const GateFunction *functions) {
    if (layer->cell == CELL_RNN) {
        const GateFunction *first = layer->functions[0];
        return functions->kind <= GATE_LEAKY_RELU && functions->kind == first->kind &&
               functions->alpha == first->alpha;
    }
    return functions[0].kind == GATE_SIGMOID && functions[1].kind == GATE_TANH &&
           (layer->cell == CELL_GRU || functions[2].kind == GATE_TANH);
}

bool dnn_rnn_is_exact(const Recurrent *layer, const Tensor *inputs) {
    bool exact = layer->clip == INFINITY && !layer->input_forget &&
                 is_known(&inputs[RECURRENT_W]) && is_known(&inputs[RECURRENT_R]) &&
                 is_known(&inputs[RECURRENT_BIAS]) && is_known(&inputs[RECURRENT_PEEPHOLES]) &&
                 is_known(&inputs[RECURRENT_LENGTHS]);
    for (int direction = 0; exact && direction < layer->directions; direction++) {
        exact = functions_are_exact(layer, layer->functions[direction]);
    }
    for (int64_t row = 0; exact && row < layer->batch; row++) {
        exact = recurrent_length(layer, inputs, row) == layer->steps;
    }
    return exact;
}

// Where ONNX keeps oneDNN's gate. oneDNN's LSTM has i, f, c, o against ONNX's i, o, f, c.
static int onnx_gate(const Recurrent *layer, int gate) {
    static const int lstm[] = {0, 2, 3, 1};
    return layer->cell == CELL_LSTM ? lstm[gate] : gate;
}

// From [directions, gates, hidden, depth] to [directions, depth, gates, hidden].
static void regroup(void *context, void *values) {
    const Regrouping *job = context;
    const Recurrent *layer = job->layer;
    int64_t width = recurrent_width(layer);
    float *target = values;
    for (int64_t row = 0; row < layer->directions * width; row++) {
        int64_t direction = row / width;
        int64_t unit = row % width;
        int64_t onnx_unit =
            onnx_gate(layer, (int)(unit / layer->hidden)) * layer->hidden + unit % layer->hidden;
        for (int64_t i = 0; i < job->depth; i++) {
            target[(direction * job->depth + i) * width + unit] =
                job->weights[(direction * width + onnx_unit) * job->depth + i];
        }
    }
}

static Status describe(DnnBuild *build, Shape shape, dnnl_memory_desc_t *desc) {
    return dnn_describe(build, &(Tensor){.dtype = DTYPE_F32, .shape = shape}, desc);
}

static Shape weights_shape(const Recurrent *layer, int64_t depth) {
    return SHAPE(1, layer->directions, depth, layer->cell, layer->hidden);
}

static int bias_gates(const Recurrent *layer) {
    return (int)layer->cell + layer->linear_before_reset;
}

static Status describe_all(DnnBuild *build, const Recurrent *layer, const Tensor *inputs,
                           Descriptions *descs) {
    int64_t directions = layer->directions;
    Shape w = weights_shape(layer, layer->input_size);
    Shape r = weights_shape(layer, layer->hidden);
    TRY(describe(build, SHAPE(layer->steps, layer->batch, layer->input_size), &descs->x));
    TRY(describe(build, SHAPE(layer->steps, layer->batch, directions * layer->hidden), &descs->y));
    TRY(describe(build, SHAPE(1, directions, layer->batch, layer->hidden), &descs->state));
    TRY(describe(build, SHAPE(1, directions, bias_gates(layer), layer->hidden), &descs->bias));
    if (tensor_present(&inputs[RECURRENT_PEEPHOLES])) {
        TRY(describe(build, SHAPE(1, directions, PEEPHOLE_GATES, layer->hidden),
                     &descs->peepholes));
    }
    TRY(dnn_describe_strided(build, DTYPE_F32, &w, NULL, &descs->w));
    return dnn_describe_strided(build, DTYPE_F32, &r, NULL, &descs->r);
}

static dnnl_status_t create(const Recurrent *layer, const Descriptions *d,
                            const_dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *pd) {
    static const dnnl_alg_kind_t algorithms[] = {[GATE_SIGMOID] = dnnl_eltwise_logistic,
                                                 [GATE_TANH] = dnnl_eltwise_tanh,
                                                 [GATE_LEAKY_RELU] = dnnl_eltwise_relu};
    dnnl_rnn_direction_t direction =
        layer->reverse ? dnnl_unidirectional_right2left : dnnl_unidirectional_left2right;
    if (layer->directions == 2) {
        direction = dnnl_bidirectional_concat;
    }
    if (layer->cell == CELL_LSTM) {
        return dnnl_lstm_forward_primitive_desc_create(
            pd, dnn_engine(), dnnl_forward_inference, direction, d->x, d->state, d->state, d->w,
            d->r, d->peepholes, NULL, d->bias, d->y, d->state, d->state, 0, attr);
    }
    if (layer->cell == CELL_GRU) {
        return (layer->linear_before_reset ? dnnl_lbr_gru_forward_primitive_desc_create
                                           : dnnl_gru_forward_primitive_desc_create)(
            pd, dnn_engine(), dnnl_forward_inference, direction, d->x, d->state, d->w, d->r,
            d->bias, d->y, d->state, 0, attr);
    }
    const GateFunction *function = layer->functions[0];
    return dnnl_vanilla_rnn_forward_primitive_desc_create(
        pd, dnn_engine(), dnnl_forward_inference, algorithms[function->kind], direction, d->x,
        d->state, d->w, d->r, d->bias, d->y, d->state, 0, function->alpha, 0, attr);
}

static Status bind_weights(DnnBuild *build, const Recurrent *layer, int argument,
                           const Tensor *weights) {
    Regrouping job = {layer, weights->data, weights->shape.dims[2]};
    dnnl_memory_desc_t desc = NULL;
    TRY(describe(build, weights_shape(layer, job.depth), &desc));
    DnnWeights request = {weights->data, desc, regroup, &job,
                          weight_recipe(0, &layer->cell, sizeof layer->cell)};
    return dnn_bind_weights(build, argument, &request);
}

static Status bind_bias(DnnBuild *build, const Recurrent *layer, const Tensor *biases) {
    int64_t size = layer->hidden;
    size_t bytes = (size_t)size * sizeof(float);
    float *sum = ARENA_ARRAY(build->arena, float, recurrent_width(layer));
    float *bias = ARENA_ARRAY(build->arena, float, size * layer->directions * bias_gates(layer));
    if (!sum || !bias) {
        return FAIL_NO_MEMORY(build->err);
    }
    for (int direction = 0; direction < layer->directions; direction++) {
        float *target = bias + size * direction * bias_gates(layer);
        const float *apart = recurrent_sum_biases(layer, biases, direction, sum);
        for (int gate = 0; gate < (int)layer->cell; gate++) {
            memcpy(target + gate * size, sum + onnx_gate(layer, gate) * size, bytes);
        }
        if (apart) {
            memcpy(target + recurrent_width(layer), apart, bytes);
        }
    }
    dnn_bind(build, DNNL_ARG_BIAS, dnn_fixed(bias));
    return STATUS_OK;
}

// oneDNN has i, f, o against ONNX's i, o, f.
static Status bind_peepholes(DnnBuild *build, const Recurrent *layer, const Tensor *peepholes) {
    static const int onnx_place[PEEPHOLE_GATES] = {0, 2, 1};
    int64_t size = layer->hidden;
    float *regrouped = ARENA_ARRAY(build->arena, float, tensor_count(peepholes));
    if (!regrouped) {
        return FAIL_NO_MEMORY(build->err);
    }
    for (int row = 0; row < layer->directions * PEEPHOLE_GATES; row++) {
        int from = row - row % PEEPHOLE_GATES + onnx_place[row % PEEPHOLE_GATES];
        memcpy(regrouped + row * size, (const float *)peepholes->data + from * size,
               (size_t)size * sizeof(float));
    }
    dnn_bind(build, DNNL_ARG_WEIGHTS_PEEPHOLE, dnn_fixed(regrouped));
    return STATUS_OK;
}

// oneDNN wants an LSTM's two states together or not at all, so absent ones get stand-ins.
static Status bind_initial(DnnBuild *build, int argument, const Tensor *inputs, int index) {
    DnnPlace place = dnn_input(index);
    if (!tensor_present(&inputs[index])) {
        size_t bytes = dnnl_memory_desc_get_size(dnn_argument_desc(build, argument));
        place = dnn_fixed(arena_alloc(build->arena, bytes, 1));
        if (!place.fixed) {
            return FAIL_NO_MEMORY(build->err);
        }
    }
    dnn_bind(build, argument, place);
    return STATUS_OK;
}

static Status bind_output(DnnBuild *build, int argument, const Tensor *outputs, int index) {
    DnnPlace place = dnn_output(index);
    if (!tensor_present(&outputs[index])) {
        size_t bytes = dnnl_memory_desc_get_size(dnn_argument_desc(build, argument));
        TRY(dnn_temporary(build, bytes, &place));
    }
    dnn_bind(build, argument, place);
    return STATUS_OK;
}

Status dnn_rnn(DnnBuild *build, const Recurrent *layer, const Tensor *inputs,
               const Tensor *outputs) {
    dnnl_primitive_attr_t attr = NULL;
    Descriptions descs = {0};
    TRY(dnn_attr(build, NULL, NULL, &attr));
    TRY(describe_all(build, layer, inputs, &descs));
    dnnl_primitive_desc_t pd = NULL;
    dnnl_status_t made = create(layer, &descs, attr, &pd);
    TRY(dnn_add_stage(build, made, pd));
    if (build->declined) {
        return STATUS_OK;
    }
    dnn_bind(build, DNNL_ARG_SRC_LAYER, dnn_input(RECURRENT_X));
    TRY(bind_weights(build, layer, DNNL_ARG_WEIGHTS_LAYER, &inputs[RECURRENT_W]));
    TRY(bind_weights(build, layer, DNNL_ARG_WEIGHTS_ITER, &inputs[RECURRENT_R]));
    TRY(bind_bias(build, layer, &inputs[RECURRENT_BIAS]));
    if (descs.peepholes) {
        TRY(bind_peepholes(build, layer, &inputs[RECURRENT_PEEPHOLES]));
    }
    if (layer->cell == CELL_LSTM) {
        TRY(bind_initial(build, DNNL_ARG_SRC_ITER_C, inputs, RECURRENT_INITIAL_C));
        TRY(bind_output(build, DNNL_ARG_DST_ITER_C, outputs, RECURRENT_FINAL_C));
    }
    TRY(bind_initial(build, DNNL_ARG_SRC_ITER, inputs, RECURRENT_INITIAL_H));
    TRY(bind_output(build, DNNL_ARG_DST_ITER, outputs, RECURRENT_FINAL_H));
    return bind_output(build, DNNL_ARG_DST_LAYER, outputs, RECURRENT_Y);
}
