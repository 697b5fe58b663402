// RNN, GRU and LSTM: what recurrent.c, which reads the node, shares with the kernels' file.
#ifndef OPGATE_OPS_RECURRENT_H
#define OPGATE_OPS_RECURRENT_H

#include "native/recurrent.h"
#include "ops/op.h"

typedef struct {
    Recurrent layer;
    bool batch_first;
    RecurrentWeights packed;
    float int8_range; // 0 unless recurrent_fix_int8_range was called
    bool u8_states;
} RecurrentParams;

MUST_USE Status recurrent_prepare_native(OpCall *call);
MUST_USE Status recurrent_prepare_onednn(OpCall *call);
MUST_USE Status recurrent_run(OpCall *call);

// For a caller that knows its data, between `infer` and prepare_onednn: promises that no element of
// X or of the initial h is larger in magnitude than `range`. Only then can an LSTM with
// PRECISION_INT8 and `prefer_onednn` use oneDNN's int8 primitive. See DnnRnnTypes in dnn/rnn.h.
void recurrent_fix_int8_range(OpCall *call, float range, bool u8_states);

#endif
