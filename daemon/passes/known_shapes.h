// Which nodes take their output's shape from an operand that only a request's data decides. It
// needs no shapes: just a known-or-unknown bit for each element of the short integer lists.
#ifndef OPGATE_PASSES_KNOWN_SHAPES_H
#define OPGATE_PASSES_KNOWN_SHAPES_H

#include "graph/graph.h"

// By node id: whether it has such an operand, no element of which follows from constants and the
// shapes of the model's inputs. The array is in `arena`; NULL when memory runs out.
const bool *find_unknown_shapes(const Model *model, Arena *arena);

#endif
