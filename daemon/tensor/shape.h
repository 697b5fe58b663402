// Shapes, broadcasting, and the order in which a tensor's axes lie in memory. Pure functions.
#ifndef OPGATE_TENSOR_SHAPE_H
#define OPGATE_TENSOR_SHAPE_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANK = 12 };

typedef struct {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

// SHAPE(n, c) has rank 2. A scalar is `(Shape){0}`.
#define SHAPE(...) \
    ((Shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

// Tensors are always dense; a layout only permutes their axes. All zeros is plain (row-major).
typedef struct {
    bool permuted;
    uint8_t order[MAX_RANK]; // if permuted: the axes, outermost in memory first
} Layout;

#define LAYOUT_PLAIN ((Layout){0})

// No dimension is negative, and the non-zero ones multiply to at most 2^48. The products below
// are safe on such a shape, and the shape of every tensor that a kernel sees is one.
bool shape_is_valid(const Shape *shape);

int64_t shape_count(const Shape *shape);

// The product of dims [begin, end).
int64_t shape_product(const Shape *shape, int begin, int end);

bool shape_equal(const Shape *a, const Shape *b);

// NumPy's rule. False if the two do not broadcast. `result` may be either operand.
MUST_USE bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);

// Whether `from` broadcasts to exactly `to`.
bool shape_broadcasts_to(const Shape *from, const Shape *to);

// `shape` with ones in front, up to `rank`.
Shape shape_with_rank(const Shape *shape, int rank);

// "[1,3,224,224]", for messages: `printf("%s", shape_text(&shape).text)`.
typedef struct {
    char text[MAX_RANK * 21 + 3];
} ShapeText;
ShapeText shape_text(const Shape *shape);

// N, then the spatial axes, then C. Plain below rank 3.
Layout layout_channels_last(int rank);

// `order` lists `rank` axes, outermost first.
Layout layout_from_order(const int *order, int rank);

// The axis that lies `position`-th from the outside.
static inline int layout_axis(const Layout *layout, int position) {
    return layout->permuted ? layout->order[position] : position;
}

// Element strides of each logical axis.
void layout_strides(const Layout *layout, const Shape *shape, int64_t strides[MAX_RANK]);

// Whether both put every element of `shape` in the same place; axes of size 1 lie anywhere.
bool layout_same(const Layout *a, const Layout *b, const Shape *shape);

#endif
