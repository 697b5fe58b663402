// RNN, GRU and LSTM layers on oneDNN.
#ifndef OPGATE_DNN_RNN_H
#define OPGATE_DNN_RNN_H

#include "dnn/kernel.h"
#include "native/recurrent.h"
#include "tensor/precision.h"

// What the primitive computes in. The node's tensors are f32 all the same, and the kernel converts.
typedef struct {
    DType dtype; // of X: f32, bf16 or, for an LSTM, u8

    // The rest are for u8. oneDNN fixes one scale for X and h when it creates the primitive, and
    // silently saturates what lies outside, so this form suits only data that is known beforehand.
    float range;    // no element of X or of the initial h is larger in magnitude
    bool u8_states; // h and Y pass through u8 on their way in and out, too
    Scaling8 scaling;
} DnnRnnTypes;

// Whether oneDNN computes exactly this layer, and all its weights are known. The arrays here have
// all RECURRENT_INPUTS and RECURRENT_OUTPUTS places.
bool dnn_rnn_is_exact(const Recurrent *layer, const Tensor *inputs);

// Only for a layer that is exact.
MUST_USE Status dnn_rnn(DnnBuild *build, const Recurrent *layer, const DnnRnnTypes *types,
                        const Tensor *inputs, const Tensor *outputs);

#endif
