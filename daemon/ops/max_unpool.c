// MaxUnpool: puts each value back where its index says, among zeros.
#include "base/checked.h"
#include "ops/support.h"
#include "ops/window.h"

#include <string.h>

enum { INPUT_INDICES = 1, INPUT_SHAPE = 2 };

// Turns a pool's output shape into its input's. Unlike the pools, this takes any number of axes.
static Status undo_window(OpCall *call, Shape *shape) {
    int rank = shape->rank - 2;
    IntList kernel;
    IntList strides;
    IntList pads;
    TRY(op_check_rank(call, 0, 3, MAX_RANK));
    TRY(op_window_list(call, "kernel_shape", rank, 1, &kernel));
    TRY(op_window_list(call, "strides", rank, 1, &strides));
    TRY(op_window_list(call, "pads", 2 * rank, 0, &pads));
    for (int i = 0; i < rank; i++) {
        int64_t *size = &shape->dims[2 + i];
        if (!checked_mul(*size - 1, strides.items[i], size) ||
            !checked_add(*size, kernel.items[i] - pads.items[i] - pads.items[rank + i], size)) {
            return OP_INVALID(call, "axis %d of the output is too long", 2 + i);
        }
    }
    return STATUS_OK;
}

static Status infer_unpool(OpCall *call) {
    Shape shape = call->inputs[0].shape;
    IntList sizes;
    TRY(op_check_type(call, INPUT_INDICES, DTYPE_BIT(DTYPE_S64)));
    TRY(op_check_shape(call, INPUT_INDICES, &shape));
    TRY(op_int_list(call, NULL, INPUT_SHAPE, &sizes));
    if (sizes.given) {
        if (sizes.count != shape.rank) {
            return OP_INVALID(call, "output_shape has %d entries; expected %d", sizes.count,
                              shape.rank);
        }
        memcpy(shape.dims, sizes.items, (size_t)shape.rank * sizeof shape.dims[0]);
    } else {
        TRY(undo_window(call, &shape));
    }
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return STATUS_OK;
}

static Status run_unpool(OpCall *call) {
    const Tensor *values = &call->inputs[0];
    const Tensor *output = &call->outputs[0];
    const int64_t *indices = call->inputs[INPUT_INDICES].data;
    size_t size = dtype_size(values->dtype);
    int64_t places = tensor_count(output);
    memset(output->data, 0, tensor_bytes(output));
    for (int64_t i = 0, count = tensor_count(values); i < count; i++) {
        if (indices[i] < 0 || indices[i] >= places) {
            return OP_INVALID(call, "index %" PRId64 " is out of range for an output of shape %s",
                              indices[i], shape_text(&output->shape).text);
        }
        memcpy((char *)output->data + (size_t)indices[i] * size,
               (const char *)values->data + (size_t)i * size, size);
    }
    return STATUS_OK;
}

static const Op unpool_ops[] = {
    {.name = "MaxUnpool",
     .since = 9,
     .min_inputs = 2,
     .max_inputs = 3,
     .types = TYPES_FLOAT,
     .attributes = "kernel_shape:is! pads:is strides:is",
     .shape_inputs = INPUT_BIT(INPUT_SHAPE),
     .infer = infer_unpool,
     .run = run_unpool},
};
REGISTER_OPS(unpool_ops);
