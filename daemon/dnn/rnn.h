// RNN, GRU and LSTM layers on oneDNN.
#ifndef OPGATE_DNN_RNN_H
#define OPGATE_DNN_RNN_H

#include "dnn/kernel.h"
#include "native/recurrent.h"

// Whether oneDNN computes exactly this layer, and all its weights are known. The arrays here have
// all RECURRENT_INPUTS and RECURRENT_OUTPUTS places.
bool dnn_rnn_is_exact(const Recurrent *layer, const Tensor *inputs);

// Only for a layer that is exact.
MUST_USE Status dnn_rnn(DnnBuild *build, const Recurrent *layer, const Tensor *inputs,
                        const Tensor *outputs);

#endif
