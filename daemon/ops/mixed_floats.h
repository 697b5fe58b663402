// For ops whose operands may be of several float types at once, which OP_HALF_AS_F32 would hide.
#ifndef OPGATE_OPS_MIXED_FLOATS_H
#define OPGATE_OPS_MIXED_FLOATS_H

#include "ops/support.h"

enum { MAX_MIXED_OPERANDS = 8 };

// Calls `run` with f32 copies in place of the f16 and bf16 inputs and outputs, which are plain.
// The op has at most MAX_MIXED_OPERANDS of each.
MUST_USE Status op_run_as_f32(OpCall *call, OpFunction run);

#endif
