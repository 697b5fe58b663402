// An Epilogue's post-ops, bound to their operands for one run. The output is seen as a matrix whose
// columns are its innermost axis in memory. Everything here runs on the calling thread alone.
#ifndef OPGATE_NATIVE_POST_OPS_H
#define OPGATE_NATIVE_POST_OPS_H

#include "native/epilogue.h"
#include "native/grid.h"
#include "native/tiles.h"
#include "tensor/tensor.h"

typedef struct {
    PostOp op;
    const float *operand;
    Grid rows;
    int64_t column_stride;
    float factor; // of an added operand; bound as 1
} PostStep;

typedef struct PostOps {
    int count;
    PostStep steps[MAX_POST_OPS];
} PostOps;

// A part of the output, and where it lies in the whole.
typedef struct {
    float *data;
    int64_t stride;
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
} OutputBlock;

// `inputs` are the kernel's; `output` lies as its layout says, even along axes of size 1.
void post_ops_bind(PostOps *post, const Epilogue *epilogue, const Tensor *inputs,
                   const Shape *output, Layout layout);

// The leading steps that a tile can do in registers are an addition, unless `out` already has an
// addend, and then a clamp. Puts them in `out`, whose C lies at that row and column, and returns
// how many they are. This and the next function accept a NULL `post`.
int post_ops_fuse(const PostOps *post, int64_t row, int64_t column, TileOutput *out);

// Applies the steps from `first_step` on, in place.
void post_ops_apply(const PostOps *post, int first_step, const OutputBlock *block);

#endif
