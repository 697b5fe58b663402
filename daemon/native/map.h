// Applies a formula to whole tensors of any type, shape and layout. Uses the calling thread's team.
#ifndef OPGATE_NATIVE_MAP_H
#define OPGATE_NATIVE_MAP_H

#include "native/formula.h"
#include "tensor/tensor.h"

typedef struct {
    const Formula *formula;
    DType type; // picks the formula's loop; operands and results of other types are converted
    float alpha;
    float beta;
} Map;

// The operands broadcast to `result`, which may be the memory of one that lies exactly as it does.
void map_tensors(const Map *map, const Tensor *operands, int count, const Tensor *result);

// The instruction set that the map's loop is compiled for.
Isa map_isa(const Map *map);

#endif
