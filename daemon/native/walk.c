#include "native/walk.h"

#include <string.h>

Walk walk_over(const Tensor *whole, const Tensor *operands, int count) {
    int64_t strides[MAX_OPERANDS][MAX_RANK];
    for (int i = 0; i < count; i++) {
        tensor_broadcast_strides(&operands[i], whole->shape.rank, strides[i]);
    }
    Walk walk = {.shape = {.dims = {1}}};
    int last = -1;
    for (int position = 0; position < whole->shape.rank; position++) {
        int axis = layout_axis(&whole->layout, position);
        int64_t size = whole->shape.dims[axis];
        if (size == 1) {
            continue;
        }
        bool joins = last >= 0;
        for (int i = 0; joins && i < count; i++) {
            joins = walk.strides[i][last] == strides[i][axis] * size;
        }
        last += !joins;
        walk.shape.dims[last] = joins ? walk.shape.dims[last] * size : size;
        for (int i = 0; i < count; i++) {
            walk.strides[i][last] = strides[i][axis];
        }
    }
    walk.shape.rank = last < 0 ? 1 : last + 1;
    return walk;
}

Lines walk_along(const Tensor *tensor, int axis) {
    Lines lines = {1, tensor->shape.dims[axis], 1};
    int64_t *side = &lines.outer;
    for (int position = 0; position < tensor->shape.rank; position++) {
        int other = layout_axis(&tensor->layout, position);
        if (other == axis) {
            side = &lines.inner;
        } else {
            *side *= tensor->shape.dims[other];
        }
    }
    return lines;
}

// Inlined with a constant size, each memcpy is one move.
INLINED void copy_sized(size_t size, const char *restrict source, int64_t source_step,
                        char *restrict target, int64_t target_step, int64_t count) {
    if (source_step == 0 && target_step == 1) {
        for (int64_t i = 0; i < count; i++) {
            memcpy(target + i * size, source, size);
        }
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        memcpy(target + i * target_step * size, source + i * source_step * size, size);
    }
}

void walk_copy(size_t size, const void *source, int64_t source_step, void *target,
               int64_t target_step, int64_t count) {
    if (source_step == 1 && target_step == 1) {
        memcpy(target, source, (size_t)count * size);
    } else if (size == 1) {
        copy_sized(1, source, source_step, target, target_step, count);
    } else if (size == 2) {
        copy_sized(2, source, source_step, target, target_step, count);
    } else if (size == 4) {
        copy_sized(4, source, source_step, target, target_step, count);
    } else {
        copy_sized(8, source, source_step, target, target_step, count);
    }
}
