// Reads the nodes of a quantised model. Pure functions; each accepts a NULL node.
#ifndef OPGATE_PASSES_QUANTISED_NODES_H
#define OPGATE_PASSES_QUANTISED_NODES_H

#include "graph/graph.h"

// Whether it is that op, with one output, and has yet to run.
bool node_is(const Node *node, const char *op_type);

// The value id of that input, or NO_VALUE.
int node_input(const Node *node, int index);

// The node that computes that input, or NULL.
const Node *node_source(const Model *model, const Node *node, int index);

// That input if it is a constant; else an absent tensor.
const Tensor *node_constant(const Model *model, const Node *node, int index);

// Whether it is a QuantizeLinear or DequantizeLinear (as `op_type` says) of the main graph, between
// f32 and 8 bits, with one constant scale, which is positive, and one constant zero point.
bool is_per_tensor(const Model *model, const Node *node, const char *op_type);

// Whether two such nodes have the same scale and zero point.
bool quantise_alike(const Model *model, const Node *a, const Node *b);

// Whether it is a DequantizeLinear of 8-bit constants that may be a product's weights.
bool dequantises_weights(const Model *model, const Node *node);

// The operator of ops/quantised_groups.h that computes this Conv, MatMul or Gemm from the codes
// that DequantizeLinear nodes make its first two inputs of; or NULL.
const Op *quantised_op_for(const Model *model, const Node *node);

// Whether it is a Relu, or a Clip with constant bounds. Writes them, the lower one first.
bool clips_between(const Model *model, const Node *node, float *bounds);

#endif
