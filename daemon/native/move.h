// A strided copy between a node's tensors, planned once and run for each request. Most operators
// that only rearrange data are a short list of these, on either back end.
#ifndef OPGATE_NATIVE_MOVE_H
#define OPGATE_NATIVE_MOVE_H

#include "tensor/tensor.h"

// Part of one of the node's tensors. The offset and strides count elements.
typedef struct {
    enum { REGION_OF_INPUT, REGION_OF_OUTPUT, REGION_OF_FILL } kind;
    int index;
    int64_t offset;
    int64_t strides[MAX_RANK];
} Region;

typedef struct {
    Shape shape;
    Region from;
    Region to; // of an output
} Move;

typedef struct {
    Move *items;
    int count;
    uint64_t fill; // its first bytes are the one element of REGION_OF_FILL
} MoveList;

// Runs the moves in order, on the calling thread's team.
void moves_run(const MoveList *moves, const Tensor *inputs, const Tensor *outputs);

#endif
