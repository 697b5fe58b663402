// The shared steps of calling an operator, for constant folding and for the executor.
#ifndef OPGATE_OPS_CALL_H
#define OPGATE_OPS_CALL_H

#include "ops/op.h"

// The lengths of a call's arrays for this node, without an epilogue's operands.
int op_input_room(const Node *node);
int op_output_room(const Node *node);

// Starts a call whose inputs are all absent, with room after them for an epilogue's operands.
// The tensor arrays go in `arrays`; the params, and whatever the op allocates, in `arena`.
MUST_USE Status op_call_open(OpCall *call, const Node *node, Arena *arrays, Arena *arena,
                             WeightCache *weights, Error *err);

// Whether the node must run through run_dynamic, given the inputs now in the call.
bool op_call_is_dynamic(const OpCall *call);

// Whether an input is f16 or bf16 and the op wants it as f32.
bool op_call_needs_widening(const OpCall *call);

// Runs the op's `infer`, with the checks before and after it.
MUST_USE Status op_call_infer(OpCall *call);

// After op_call_infer. Both leave the answer in call->kernel.
MUST_USE Status op_call_prepare_native(OpCall *call);
MUST_USE Status op_call_prepare_onednn(OpCall *call, ImplFilter impls);

bool op_call_outputs_are_empty(const OpCall *call);

// After op_call_infer, with plain inputs whose values are known: computes the outputs natively.
// They are plain. The caller releases them, on failure too.
MUST_USE Status op_call_evaluate(OpCall *call);

// Runs `run_dynamic`, with the checks before and after it. The caller releases the outputs.
MUST_USE Status op_call_run_dynamic(OpCall *call);

// Puts the node's name and op before the message of a failure.
MUST_USE Status node_context(const Node *node, Status status, Error *err);

#endif
