// Einsum's equation, read against the shapes of its operands.
#ifndef OPGATE_OPS_EINSUM_EQUATION_H
#define OPGATE_OPS_EINSUM_EQUATION_H

#include "ops/op.h"

// A label is a letter, in ASCII order, or one of the axes that an ellipsis stands for.
enum { LETTER_LABELS = 52, LABEL_COUNT = LETTER_LABELS + MAX_RANK };

// The label of each axis of a tensor.
typedef struct {
    int rank;
    int labels[MAX_RANK];
} Term;

typedef struct {
    Term *inputs; // in the call's arena
    Term output;
    int64_t sizes[LABEL_COUNT]; // an operand's axis of size 1 broadcasts to this
} Equation;

MUST_USE Status einsum_read_equation(OpCall *call, Equation *equation);

#endif
