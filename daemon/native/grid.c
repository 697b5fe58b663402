#include "native/grid.h"

#include "base/checked.h"

void grid_append(Grid *grid, int64_t size, int64_t stride) {
    if (size == 1) {
        return;
    }
    int last = grid->rank - 1;
    if (last >= 0 && grid->strides[last] == size * stride) {
        grid->dims[last] *= size;
        grid->strides[last] = stride;
        return;
    }
    grid->dims[grid->rank] = size;
    grid->strides[grid->rank++] = stride;
}

Grid grid_of_axes(const Shape *shape, const int64_t *strides, int begin, int end) {
    Grid grid = {0};
    for (int axis = begin; axis < end; axis++) {
        grid_append(&grid, shape->dims[axis], strides[axis]);
    }
    return grid;
}

int64_t grid_offset(const Grid *grid, int64_t index) {
    int64_t offset = 0;
    for (int axis = grid->rank - 1; axis > 0; axis--) {
        offset += index % grid->dims[axis] * grid->strides[axis];
        index /= grid->dims[axis];
    }
    return offset + index * grid->strides[0];
}

void grid_offsets(const Grid *grid, int64_t first, int64_t count, int64_t *offsets) {
    int last = grid->rank > 1 ? grid->rank - 1 : 0;
    int64_t stride = grid->strides[last];
    int64_t run = last ? grid->dims[last] - first % grid->dims[last] : count;
    for (int64_t done = 0; done < count; run = grid->dims[last]) {
        int64_t offset = grid_offset(grid, first + done);
        for (int64_t end = min_i64(done + run, count); done < end; done++, offset += stride) {
            offsets[done] = offset;
        }
    }
}
