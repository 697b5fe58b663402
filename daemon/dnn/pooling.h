// Max and average pooling on oneDNN.
#ifndef OPGATE_DNN_POOLING_H
#define OPGATE_DNN_POOLING_H

#include "dnn/kernel.h"
#include "native/pool.h"

// Reads the pool's kind (not POOL_LP), window and count_padding. The window has one axis for each
// spatial axis of the tensors.
MUST_USE Status dnn_pooling(DnnBuild *build, const Pool *pool, const Tensor *source,
                            const Tensor *target);

#endif
