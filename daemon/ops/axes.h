// What the operators that work along chosen axes share. A set of axes has a bit for each.
#ifndef OPGATE_OPS_AXES_H
#define OPGATE_OPS_AXES_H

#include "native/each_line.h"
#include "ops/support.h"

// The listed axes of input 0.
MUST_USE Status axes_from_list(OpCall *call, const IntList *list, uint32_t *axes);

// Input 0's shape and layout once `axes` are reduced: to size 1 if the node's `keepdims` says so,
// else away.
Tensor axes_reduced(const OpCall *call, uint32_t axes, DType dtype);

// For ops whose params begin with a LineJob. The first readies it to run over `lines` of input 0,
// into an output that lies alike; the second is their `run`.
MUST_USE Status axes_prepare_lines(OpCall *call, Lines lines);
MUST_USE Status axes_run_lines(OpCall *call);

#endif
