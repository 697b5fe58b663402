// Turns the nodes that follow a convolution or a product into its Epilogue.
#ifndef OPGATE_PASSES_FOLLOWERS_H
#define OPGATE_PASSES_FOLLOWERS_H

#include "ops/op.h"

typedef struct {
    Epilogue epilogue;
    int operand_count;
    int operands[MAX_POST_OPS]; // the value ids that its post-ops read, in order
} Fusion;

// Whether the node is of a kind that can ever join the kernel before it.
bool can_follow(const Node *node);

// Adds `follower`, whose input `chained` is the result so far, to the fusion of `head`. Both calls
// have been through `infer`. False, with the fusion no longer usable, if it cannot be expressed.
// Scales and shifts go in the head's arena.
MUST_USE bool fusion_extend(Fusion *fusion, const OpCall *head, const OpCall *follower,
                            int chained);

#endif
