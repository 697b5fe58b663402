// Several strided axes seen as one index, outermost first. It lets a matrix product read an
// image's windows, or a permuted batch, where they lie. Pure functions.
#ifndef OPGATE_NATIVE_GRID_H
#define OPGATE_NATIVE_GRID_H

#include "tensor/shape.h"

// All zeros is the grid of one element.
typedef struct Grid {
    int rank;
    int64_t dims[MAX_RANK];
    int64_t strides[MAX_RANK];
} Grid;

// Adds an innermost axis, and merges it into the one before where it can. So a rank below 2 means
// that the offset of index i is i * strides[0].
void grid_append(Grid *grid, int64_t size, int64_t stride);

// The grid of axes [begin, end) of a shape.
Grid grid_of_axes(const Shape *shape, const int64_t *strides, int begin, int end);

int64_t grid_offset(const Grid *grid, int64_t index);

// The offsets of `count` indices from `first`, all inside the grid.
void grid_offsets(const Grid *grid, int64_t first, int64_t count, int64_t *offsets);

#endif
