// A recurrent layer's known operands, in oneDNN's order of gates. For rnn.c alone.
#ifndef OPGATE_DNN_RNN_WEIGHTS_H
#define OPGATE_DNN_RNN_WEIGHTS_H

#include "dnn/builder.h"
#include "native/recurrent.h"
#include "tensor/precision.h"

enum { PEEPHOLE_GATES = 3 };

static inline Shape rnn_weights_shape(const Recurrent *layer, int which) {
    return SHAPE(1, layer->directions, recurrent_depth(layer, which), layer->cell, layer->hidden);
}

static inline int rnn_bias_gates(const Recurrent *layer) {
    return (int)layer->cell + layer->linear_before_reset;
}

// Finds what turns the weights of each of [gates, hidden] into s8, and tells `attr`. The factors
// last as long as the build's arena.
MUST_USE Status rnn_scale_weights(DnnBuild *build, const Recurrent *layer, const Tensor *inputs,
                                  Scaling8 scaling, dnnl_primitive_attr_t attr, float **factors);

// Binds W, R, the bias and any peepholes of the newest stage. `factors` is NULL but for s8.
MUST_USE Status rnn_bind_weights(DnnBuild *build, const Recurrent *layer, const Tensor *inputs,
                                 const float *factors);

#endif
