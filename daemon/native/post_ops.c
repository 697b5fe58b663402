#include "native/post_ops.h"

#include <math.h>

void post_ops_bind(PostOps *post, const Epilogue *epilogue, const Tensor *inputs,
                   const Shape *output, Layout layout) {
    post->count = epilogue->post_op_count;
    for (int i = 0; i < post->count; i++) {
        PostStep *step = &post->steps[i];
        *step = (PostStep){.op = epilogue->post_ops[i], .factor = 1};
        if (step->op.kind == POST_ACTIVATION) {
            continue;
        }
        int64_t strides[MAX_RANK];
        tensor_broadcast_strides(&inputs[step->op.input], output->rank, strides);
        step->operand = inputs[step->op.input].data;
        for (int position = 0; position < output->rank; position++) {
            int axis = layout_axis(&layout, position);
            if (position == output->rank - 1) {
                step->column_stride = strides[axis];
            } else {
                grid_append(&step->rows, output->dims[axis], strides[axis]);
            }
        }
    }
}

static bool fuse_addition(const PostStep *step, int64_t row, int64_t column, TileOutput *out) {
    if (out->addend || step->op.kind != POST_ADD || step->factor != 1 || step->rows.rank > 1 ||
        step->column_stride != 1) {
        return false;
    }
    out->addend_stride = step->rows.strides[0];
    out->addend = step->operand + row * out->addend_stride + column;
    return true;
}

static bool fuse_clamp(const PostStep *step, TileOutput *out) {
    const Activation *activation = &step->op.activation;
    bool relu = activation->kind == ACTIVATION_RELU && activation->alpha == 0;
    out->clamped =
        step->op.kind == POST_ACTIVATION && (relu || activation->kind == ACTIVATION_CLIP);
    out->low = activation->alpha;
    out->high = relu ? INFINITY : activation->beta;
    return out->clamped;
}

int post_ops_fuse(const PostOps *post, int64_t row, int64_t column, TileOutput *out) {
    int count = post ? post->count : 0;
    int fused = count > 0 && fuse_addition(&post->steps[0], row, column, out);
    return fused + (fused < count && fuse_clamp(&post->steps[fused], out));
}

static void apply_step(const PostStep *step, const OutputBlock *block) {
    const TileKernels *kernels = tile_kernels();
    bool operand_is_one_run =
        step->rows.rank < 2 && step->rows.strides[0] == block->columns * step->column_stride;
    bool one_run = block->stride == block->columns && operand_is_one_run;
    int64_t runs = one_run ? 1 : block->rows;
    int64_t length = one_run ? block->rows * block->columns : block->columns;
    for (int64_t i = 0; i < runs; i++) {
        float *target = block->data + i * block->stride;
        if (step->op.kind == POST_ACTIVATION) {
            activation_apply(&step->op.activation, target, target, length);
            continue;
        }
        const float *source = step->operand + grid_offset(&step->rows, block->first_row + i) +
                              block->first_column * step->column_stride;
        if (step->op.kind == POST_ADD) {
            kernels->add_row(target, source, step->column_stride, step->factor, length);
        } else {
            kernels->mul_row(target, source, step->column_stride, length);
        }
    }
}

void post_ops_apply(const PostOps *post, int first_step, const OutputBlock *block) {
    for (int i = first_step; post && i < post->count; i++) {
        apply_step(&post->steps[i], block);
    }
}
