// The steps that turn an imported model into one that can be served.
#ifndef OPGATE_PASSES_PREPARE_H
#define OPGATE_PASSES_PREPARE_H

#include "graph/graph.h"

// Binds each node to its operator and checks it, refusing with every unsupported op in one
// message; then folds constants. Call it once, before any other thread sees the model.
MUST_USE Status model_prepare(Model *model, Error *err);

#endif
