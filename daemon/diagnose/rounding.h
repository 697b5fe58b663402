// What decides how much an operator's result is rounded. Pure functions.
#ifndef OPGATE_DIAGNOSE_ROUNDING_H
#define OPGATE_DIAGNOSE_ROUNDING_H

#include "ops/op.h"

// After `infer`: about how many terms one element of the result adds up.
int64_t rounding_sum_length(const OpCall *call);

// The operands that "precision": "int8" quantises.
typedef enum { FACTOR_NONE, FACTOR_ACTIVATIONS, FACTOR_WEIGHTS, FACTOR_RECURRENT_WEIGHTS } Factor;
Factor rounding_factor(const Node *node, int input);

// Whether oneDNN computes the node by an approximation, whose error does not shrink with the
// result.
bool rounding_is_approximated(const Node *node);

#endif
