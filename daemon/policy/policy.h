// Op lists to a decision with its reason. Pure functions over immutable data.
#ifndef OPGATE_POLICY_POLICY_H
#define OPGATE_POLICY_POLICY_H

#include "graph/graph.h"
#include "tensor/precision.h"

// Why a node runs native. Of several that apply, the lowest is given.
typedef enum {
    REASON_NONE, // it may run on oneDNN
    REASON_DISABLED,
    REASON_NOT_IN_OPS_ON,
    REASON_OPS_OFF,
    REASON_NODES_OFF,
    REASON_QUARANTINED,
    REASON_NO_KERNEL,
    REASON_UNSUPPORTED,
    REASON_LAYOUT,
    REASON_IMPLS_OFF,
    REASON_FALLBACK,
    REASON_NATIVE_FASTER,
} Reason;

// As the trace spells it: "ops_off".
const char *reason_name(Reason reason);

// The lists that hold for one model: the environment's, the top level's and the model's own.
typedef struct Policy Policy;

// A deep copy that lasts as long as `arena`; NULL when memory runs out.
const Policy *policy_copy(const Policy *policy, Arena *arena);

// Whether the two decide everything alike.
bool policy_equal(const Policy *a, const Policy *b);

// What the lists say of a node: REASON_NONE, or one up to REASON_QUARANTINED.
Reason policy_judge_node(const Policy *policy, const Node *node);

// The same for an op that a pattern of nodes computes.
Reason policy_judge_op(const Policy *policy, const char *op_type);

// The same for the executor's own conversions, which `ops_on` need not list. They are quarantined
// all together, under the name RUNNING_REORDER_NODE.
Reason policy_judge_reorder(const Policy *policy);

Precision policy_precision(const Policy *policy);
Scaling8 policy_scaling(const Policy *policy); // SCALING_NONE unless the precision is int8

// What the bf16 lists say of a node or an op: REASON_NONE, or the list that keeps it in f32.
Reason policy_judge_bf16_node(const Policy *policy, const Node *node);
Reason policy_judge_bf16_op(const Policy *policy, const char *op_type);

bool policy_impl_is_off(const Policy *policy, const char *impl);

// Whether `onednn.prefer` names the node or its op.
bool policy_prefers_onednn(const Policy *policy, const Node *node);

#endif
