// A change of layout on oneDNN.
#ifndef OPGATE_DNN_REORDER_H
#define OPGATE_DNN_REORDER_H

#include "dnn/kernel.h"

// Copies input 0, which lies as `from`, to output 0, which lies as `to`. Their shapes are equal.
MUST_USE Status dnn_reorder(DnnBuild *build, const Tensor *from, const Tensor *to);

#endif
