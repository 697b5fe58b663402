// Proves that requests may be joined along axis 0: whenever the joined run succeeds, each output is
// the requests' own outputs, one after another. The proof is static and conservative.
#ifndef OPGATE_PASSES_ROWS_H
#define OPGATE_PASSES_ROWS_H

#include "graph/graph.h"

// `model` has been through model_prepare, and is only read. The proof holds for requests that
// have the same trailing shapes, give all their inputs as many rows, and leave each input that has
// a default at it. Fails with INVALID_ARGUMENT, naming the first node, input or output in the way.
MUST_USE Status rows_prove_independent(const Model *model, Error *err);

#endif
