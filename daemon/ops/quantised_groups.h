// Operators that stand for groups of a quantised model's nodes. No model file can name them.
#ifndef OPGATE_OPS_QUANTISED_GROUPS_H
#define OPGATE_OPS_QUANTISED_GROUPS_H

#include "ops/op.h"

// The inputs of a product. Each tensor of codes is followed by its scale and zero point, but for
// the first two, whose places fusion expects. All after the weights' scale are optional.
enum {
    GROUP_X,
    GROUP_W,
    GROUP_X_SCALE,
    GROUP_X_ZERO,
    GROUP_W_SCALE,
    GROUP_W_ZERO,
    GROUP_BIAS,    // an f32 constant: one value, or one for each output channel
    GROUP_Y_SCALE, // with these two the product is quantised; else it is f32
    GROUP_Y_ZERO,
    GROUP_OTHER, // with these, codes of the same shape are then added, and the sum is quantised
    GROUP_OTHER_SCALE,
    GROUP_OTHER_ZERO,
    GROUP_SUM_SCALE,
    GROUP_SUM_ZERO,
    GROUP_INPUT_COUNT
};

// An optional attribute of four floats: the bounds that clip the product, and then the sum, before
// each is quantised.
#define GROUP_BOUNDS "opgate_bounds"

// They take the attributes of Conv, none, and Gemm's transB.
extern const Op quantised_conv_op, quantised_matmul_op, quantised_gemm_op;

// For a DequantizeLinear whose readers all take its codes instead. It needs no kernel.
extern const Op unread_dequantise_op;

#endif
