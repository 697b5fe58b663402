// The fewest nested loops that visit a tensor's elements in memory order, with the matching
// elements of others that broadcast to it. Pure functions.
#ifndef OPGATE_NATIVE_WALK_H
#define OPGATE_NATIVE_WALK_H

#include "native/formula.h"
#include "tensor/tensor.h"

typedef struct {
    Shape shape; // outermost loop first; no dimension is 1, unless it is the only one
    int64_t strides[MAX_OPERANDS][MAX_RANK]; // of each operand, in elements; 0 where it repeats
} Walk;

// `whole` must not be empty.
Walk walk_over(const Tensor *whole, const Tensor *operands, int count);

// Where element `index`, counted in row-major order over the first `rank` of `dims`, lies.
static inline int64_t walk_offset(const int64_t *dims, const int64_t *strides, int rank,
                                  int64_t index) {
    int64_t offset = 0;
    for (int axis = rank - 1; axis > 0; axis--) {
        offset += index % dims[axis] * strides[axis];
        index /= dims[axis];
    }
    return rank > 0 ? offset + index * strides[0] : 0;
}

// A tensor's memory as [outer, length, inner], where `length` is the size of one axis.
typedef struct {
    int64_t outer;
    int64_t length;
    int64_t inner;
} Lines;
Lines walk_along(const Tensor *tensor, int axis);

// Copies `count` elements of `size` bytes. Steps count elements; the source's may be 0.
void walk_copy(size_t size, const void *source, int64_t source_step, void *target,
               int64_t target_step, int64_t count);

#endif
