// Takes out the nodes that no request needs to run.
#ifndef OPGATE_PASSES_FOLD_H
#define OPGATE_PASSES_FOLD_H

#include "graph/graph.h"

// Computes the nodes whose inputs are all constant, and drops those whose outputs nothing uses;
// both are marked `folded`. Weights that only 8-bit products read are not dequantised. The model's
// nodes are bound and checked, and no other thread sees it.
MUST_USE Status fold_model(Model *model, Error *err);

#endif
