// What the element-wise operators share: broadcasting, and the choice of layout.
#ifndef OPGATE_OPS_ELEMENTWISE_H
#define OPGATE_OPS_ELEMENTWISE_H

#include "native/map.h"
#include "ops/support.h"

// Output 0 gets `dtype` and the shape that all the inputs broadcast to.
MUST_USE Status elementwise_infer(OpCall *call, DType dtype);

// Lays output 0, and every input of its shape, out as one of those inputs already lies. Any of
// them may then be overwritten in place. Also serves as a whole prepare_native.
MUST_USE Status elementwise_share_layout(OpCall *call);

// These two are for ops whose params begin with a Map: a prepare_native, and a run that applies
// the map to all the inputs.
MUST_USE Status elementwise_prepare(OpCall *call);
MUST_USE Status elementwise_run(OpCall *call);

// A prepare_onednn for any op that has `as_activation`.
MUST_USE Status elementwise_prepare_activation(OpCall *call);

#endif
