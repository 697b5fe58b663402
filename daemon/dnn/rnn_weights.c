#include "dnn/rnn_weights.h"

#include <float.h>
#include <math.h>
#include <string.h>

// Without VNNI, oneDNN adds two products of bytes in 16 bits and saturates silently. Weights of
// seven bits cannot reach that.
enum { LARGEST_WEIGHT = 63 };

typedef struct {
    const Recurrent *layer;
    const float *weights;
    int64_t depth;
    const float *factors;
} Regrouping;

// Where ONNX keeps oneDNN's gate. oneDNN's LSTM has i, f, c, o against ONNX's i, o, f, c.
static int onnx_gate(const Recurrent *layer, int gate) {
    static const int lstm[] = {0, 2, 3, 1};
    return layer->cell == CELL_LSTM ? lstm[gate] : gate;
}

// The weights of one of oneDNN's [directions, gates, hidden].
static const float *weights_of(const Regrouping *job, int64_t row) {
    const Recurrent *layer = job->layer;
    int gate = (int)(row / layer->hidden % layer->cell);
    return job->weights + (row + (onnx_gate(layer, gate) - gate) * layer->hidden) * job->depth;
}

// From [directions, gates, hidden, depth] to [directions, depth, gates, hidden].
static void regroup(void *context, void *values) {
    const Regrouping *job = context;
    int64_t width = recurrent_width(job->layer);
    for (int64_t row = 0; row < job->layer->directions * width; row++) {
        const float *weights = weights_of(job, row);
        int64_t unit = row % width;
        int64_t at = row / width * job->depth * width + unit;
        for (int64_t i = 0; i < job->depth; i++, at += width) {
            if (job->factors) {
                ((int8_t *)values)[at] = (int8_t)lrintf(weights[i] * job->factors[unit]);
            } else {
                ((float *)values)[at] = weights[i];
            }
        }
    }
}

static Regrouping regrouping(const Recurrent *layer, const Tensor *inputs, int which) {
    return (Regrouping){layer, inputs[which].data, recurrent_depth(layer, which), NULL};
}

// oneDNN has one set of scales for W, R and both directions.
Status rnn_scale_weights(DnnBuild *build, const Recurrent *layer, const Tensor *inputs,
                         Scaling8 scaling, dnnl_primitive_attr_t attr, float **factors) {
    enum { GATE_AND_UNIT_AXES = 1 << 3 | 1 << 4 };
    int64_t width = recurrent_width(layer);
    int64_t count = scaling == SCALING_PER_OC ? width : 1;
    float *largest = *factors = ARENA_ARRAY(build->arena, float, width);
    if (!largest) {
        return FAIL_NO_MEMORY(build->err);
    }
    for (int which = RECURRENT_W; which <= RECURRENT_R; which++) {
        Regrouping job = regrouping(layer, inputs, which);
        for (int64_t row = 0; row < layer->directions * width; row++) {
            const float *weights = weights_of(&job, row);
            for (int64_t i = 0; i < job.depth; i++) {
                largest[row % count] = fmaxf(largest[row % count], fabsf(weights[i]));
            }
        }
    }
    for (int64_t unit = width - 1; unit >= 0; unit--) {
        (*factors)[unit] = LARGEST_WEIGHT / fmaxf(largest[unit % count], FLT_EPSILON);
    }
    return dnn_check(dnnl_primitive_attr_set_rnn_weights_qparams(
                         attr, count, count > 1 ? GATE_AND_UNIT_AXES : 0, *factors),
                     "set the weights' scales", build->err);
}

static Status bind_matrix(DnnBuild *build, const Recurrent *layer, const Tensor *inputs, int which,
                          const float *factors) {
    Regrouping job = regrouping(layer, inputs, which);
    job.factors = factors;
    Tensor regrouped = {.dtype = factors ? DTYPE_S8 : DTYPE_F32,
                        .shape = rnn_weights_shape(layer, which)};
    dnnl_memory_desc_t desc = NULL;
    TRY(dnn_describe(build, &regrouped, &desc));
    uint64_t recipe = weight_recipe(0, &layer->cell, sizeof layer->cell);
    if (factors) {
        recipe = weight_recipe(recipe, factors, (size_t)recurrent_width(layer) * sizeof *factors);
    }
    return dnn_bind_weights(build,
                            which == RECURRENT_W ? DNNL_ARG_WEIGHTS_LAYER : DNNL_ARG_WEIGHTS_ITER,
                            &(DnnWeights){job.weights, desc, regroup, &job, recipe});
}

static Status bind_bias(DnnBuild *build, const Recurrent *layer, const Tensor *biases) {
    int gates = rnn_bias_gates(layer);
    float *bias = ARENA_ARRAY(build->arena, float, layer->hidden * layer->directions * gates);
    if (!bias) {
        return FAIL_NO_MEMORY(build->err);
    }
    for (int row = 0; row < layer->directions * gates; row++) {
        recurrent_gate_bias(layer, biases, row / gates, onnx_gate(layer, row % gates),
                            bias + row * layer->hidden);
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

Status rnn_bind_weights(DnnBuild *build, const Recurrent *layer, const Tensor *inputs,
                        const float *factors) {
    const Tensor *peepholes = &inputs[RECURRENT_PEEPHOLES];
    TRY(bind_matrix(build, layer, inputs, RECURRENT_W, factors));
    TRY(bind_matrix(build, layer, inputs, RECURRENT_R, factors));
    TRY(bind_bias(build, layer, &inputs[RECURRENT_BIAS]));
    return tensor_present(peepholes) ? bind_peepholes(build, layer, peepholes) : STATUS_OK;
}
