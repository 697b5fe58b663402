// Attention as models spell it out, on operands of rank 4:
//
//     softmax(queries * keys * factor * key_factor / divisor + mask) * values
//
// It stands for a pattern of nodes, and no model file can name it.
#ifndef OPGATE_OPS_SPELLED_ATTENTION_H
#define OPGATE_OPS_SPELLED_ATTENTION_H

#include "ops/op.h"

// All from the mask on are optional. The last three hold one number each.
enum {
    SPELLED_QUERIES,
    SPELLED_KEYS, // already transposed: [batch, heads, depth, keys]
    SPELLED_VALUES,
    SPELLED_MASK,
    SPELLED_FACTOR,
    SPELLED_KEY_FACTOR,
    SPELLED_DIVISOR,
    SPELLED_INPUT_COUNT
};

extern const Op spelled_attention_op;

#endif
