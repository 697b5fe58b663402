// Recognises the groups of a quantised model's nodes that one 8-bit kernel computes:
//
//     Conv, MatMul or Gemm of dequantised codes  [Relu|Clip] Q  [DQ Add [Relu|Clip] Q]
//     MatMulInteger or ConvInteger, Cast, and Mul by the product of the scales
//     MaxPool or a change of shape, from dequantised codes to a Q with the same scale
//
// A group reads the codes before the DequantizeLinear (DQ) nodes that feed it. Those are no
// members, because others may read them too.
#ifndef OPGATE_PASSES_QUANTISED_PATTERNS_H
#define OPGATE_PASSES_QUANTISED_PATTERNS_H

#include "passes/patterns.h"

// As pattern_ending_in. A member may be a stand-in that has the id of the file's node.
MUST_USE Status quantised_pattern_ending_in(const Model *model, const int *uses, const Node *last,
                                            Arena *arena, const Pattern **pattern, Error *err);

// What runs in place of `node`: itself, unless it is a DequantizeLinear that groups have left with
// no readers. NULL when memory runs out.
const Node *quantised_stand_in(const int *uses, const Node *node, Arena *arena);

#endif
