// Planned moves as oneDNN reorders.
#ifndef OPGATE_DNN_MOVE_H
#define OPGATE_DNN_MOVE_H

#include "dnn/kernel.h"
#include "native/move.h"

// Whether oneDNN can describe every region: it has no negative, zero or interleaved strides.
bool dnn_can_move(const MoveList *moves);

// For at least one move that dnn_can_move accepts, each from an input.
MUST_USE Status dnn_move(DnnBuild *build, DType dtype, const MoveList *moves);

#endif
