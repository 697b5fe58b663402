// The request that a diagnosis runs: what the order gives, and made-up values for the rest. The
// same order always gets the same request. For the diagnosis child.
#ifndef OPGATE_DIAGNOSE_INPUTS_H
#define OPGATE_DIAGNOSE_INPUTS_H

#include "base/text.h"
#include "diagnose/order.h"

// One tensor for each of the subject's inputs, in `arena`. Where dimensions are open, it tries
// sizes until the model runs on native kernels, and fails if none does.
MUST_USE Status inputs_choose(const Order *order, Arena *arena, Tensor **inputs, Error *err);

// The same without running anything: each open dimension is 1, as for a warm-up.
MUST_USE Status inputs_smallest(const Order *order, Arena *arena, Tensor **inputs, Error *err);

// Appends the member "inputs".
void inputs_write(const Model *model, const Tensor *inputs, Text *json);

#endif
