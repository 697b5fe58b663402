#include "tensor/shape.h"

#include "base/checked.h"

#include <inttypes.h>
#include <stdio.h>

static const int64_t MAX_ELEMENTS = (int64_t)1 << 48;

bool shape_is_valid(const Shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0 || !checked_mul(count, max_i64(shape->dims[axis], 1), &count)) {
            return false;
        }
    }
    return count <= MAX_ELEMENTS;
}

int64_t shape_product(const Shape *shape, int begin, int end) {
    int64_t product = 1;
    for (int axis = begin; axis < end; axis++) {
        product *= shape->dims[axis];
    }
    return product;
}

int64_t shape_count(const Shape *shape) {
    return shape_product(shape, 0, shape->rank);
}

bool shape_equal(const Shape *a, const Shape *b) {
    bool equal = a->rank == b->rank;
    for (int axis = 0; equal && axis < a->rank; axis++) {
        equal = a->dims[axis] == b->dims[axis];
    }
    return equal;
}

Shape shape_with_rank(const Shape *shape, int rank) {
    Shape padded = {.rank = rank};
    int added = rank - shape->rank;
    for (int axis = 0; axis < rank; axis++) {
        padded.dims[axis] = axis < added ? 1 : shape->dims[axis - added];
    }
    return padded;
}

bool shape_broadcast(const Shape *a, const Shape *b, Shape *result) {
    int rank = a->rank > b->rank ? a->rank : b->rank;
    Shape joined = shape_with_rank(a, rank);
    Shape other = shape_with_rank(b, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (joined.dims[axis] == 1) {
            joined.dims[axis] = other.dims[axis];
        } else if (other.dims[axis] != 1 && other.dims[axis] != joined.dims[axis]) {
            return false;
        }
    }
    *result = joined;
    return true;
}

bool shape_broadcasts_to(const Shape *from, const Shape *to) {
    Shape joined;
    return shape_broadcast(from, to, &joined) && shape_equal(&joined, to);
}

ShapeText shape_text(const Shape *shape) {
    ShapeText result = {"["};
    size_t length = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   axis ? "," : "", shape->dims[axis]);
    }
    result.text[length] = ']';
    return result;
}

Layout layout_from_order(const int *order, int rank) {
    Layout layout = {0};
    for (int position = 0; position < rank; position++) {
        layout.order[position] = (uint8_t)order[position];
        layout.permuted |= order[position] != position;
    }
    return layout.permuted ? layout : LAYOUT_PLAIN;
}

Layout layout_channels_last(int rank) {
    if (rank < 3) {
        return LAYOUT_PLAIN;
    }
    int order[MAX_RANK] = {0};
    for (int position = 1; position < rank; position++) {
        order[position] = position + 1 < rank ? position + 1 : 1;
    }
    return layout_from_order(order, rank);
}

void layout_strides(const Layout *layout, const Shape *shape, int64_t strides[MAX_RANK]) {
    int64_t stride = 1;
    for (int position = shape->rank - 1; position >= 0; position--) {
        int axis = layout_axis(layout, position);
        strides[axis] = stride;
        stride *= max_i64(shape->dims[axis], 1);
    }
}

bool layout_same(const Layout *a, const Layout *b, const Shape *shape) {
    if ((!a->permuted && !b->permuted) || shape_count(shape) == 0) {
        return true;
    }
    int64_t a_strides[MAX_RANK] = {0};
    int64_t b_strides[MAX_RANK] = {0};
    layout_strides(a, shape, a_strides);
    layout_strides(b, shape, b_strides);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] > 1 && a_strides[axis] != b_strides[axis]) {
            return false;
        }
    }
    return true;
}
