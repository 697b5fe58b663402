// Nearest and linear resampling on oneDNN.
#ifndef OPGATE_DNN_RESAMPLING_H
#define OPGATE_DNN_RESAMPLING_H

#include "dnn/kernel.h"
#include "native/resample.h"

// `wanted` lists the axes in their logical order, and has no negative weight. Declines unless
// oneDNN's own source positions and weights for these sizes are the same.
MUST_USE Status dnn_resampling(DnnBuild *build, const Resampling *wanted, const Tensor *source,
                               const Tensor *target);

#endif
