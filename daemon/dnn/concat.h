// Joining tensors along an axis.
#ifndef OPGATE_DNN_CONCAT_H
#define OPGATE_DNN_CONCAT_H

#include "dnn/kernel.h"

// The inputs have the output's layout. Any but the first may be empty.
MUST_USE Status dnn_concat(DnnBuild *build, const Tensor *inputs, int count, int axis,
                           const Tensor *output);

#endif
