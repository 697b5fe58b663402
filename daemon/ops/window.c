#include "ops/window.h"

#include "ops/support.h"

typedef enum { PAD_EXPLICIT, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER } AutoPad;

Status op_window_list(OpCall *call, const char *name, int count, int64_t lowest, IntList *list) {
    TRY(op_int_list(call, name, -1, list));
    if (list->given && list->count != count) {
        return OP_INVALID(call, "%s has %d entries; expected %d", name, list->count, count);
    }
    for (int i = 0; i < count; i++) {
        if (!list->given) {
            list->items[i] = lowest;
        } else if (list->items[i] < lowest || list->items[i] > INT32_MAX) {
            return OP_INVALID(call, "%s holds %" PRId64 "; expected %" PRId64 " to %d", name,
                              list->items[i], lowest, INT32_MAX);
        }
    }
    return STATUS_OK;
}

static Status read_kernel(OpCall *call, int rank, const Shape *weights, IntList *kernel) {
    TRY(op_window_list(call, "kernel_shape", rank, 1, kernel));
    if (!weights) {
        return kernel->given ? STATUS_OK : OP_INVALID(call, "kernel_shape is missing");
    }
    if (weights->rank != rank + 2) {
        return OP_INVALID(call, "the weights have shape %s; expected a rank of %d",
                          shape_text(weights).text, rank + 2);
    }
    for (int i = 0; i < rank; i++) {
        int64_t size = weights->dims[2 + i];
        if (size < 1 || size > INT32_MAX) {
            return OP_INVALID(call, "the weights have shape %s; expected kernel sizes of 1 to %d",
                              shape_text(weights).text, INT32_MAX);
        }
        if (kernel->given && kernel->items[i] != size) {
            return OP_INVALID(call, "kernel_shape differs from the weights' shape %s",
                              shape_text(weights).text);
        }
        kernel->items[i] = size;
    }
    return STATUS_OK;
}

// Fills in all but each axis's input and output. Under auto_pad the pads are left at 0.
static Status read_window(OpCall *call, const Shape *input, const Shape *weights, Window *window,
                          int *auto_pad) {
    static const char *const modes[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    int rank = input->rank - 2;
    if (rank < 1) {
        return OP_INVALID(call, "the input has shape %s; expected a rank of at least 3",
                          shape_text(input).text);
    }
    if (rank > MAX_WINDOW_RANK) {
        return OP_UNSUPPORTED(call, "%d spatial axes are not supported; the most is %d", rank,
                              MAX_WINDOW_RANK);
    }
    IntList kernel;
    IntList strides;
    IntList dilations;
    IntList pads;
    TRY(read_kernel(call, rank, weights, &kernel));
    TRY(op_window_list(call, "strides", rank, 1, &strides));
    TRY(op_window_list(call, "dilations", rank, 1, &dilations));
    TRY(op_window_list(call, "pads", 2 * rank, 0, &pads));
    *auto_pad = PAD_EXPLICIT;
    if (*attribute_string(call->node, "auto_pad", "")) { // some exporters write ""
        TRY(op_choice(call, "auto_pad", modes, auto_pad));
    }
    *window = (Window){.rank = rank};
    for (int i = 0; i < rank; i++) {
        window->axes[i] = (WindowAxis){
            .kernel = kernel.items[i],
            .stride = strides.items[i],
            .dilation = dilations.items[i],
            .pad_begin = *auto_pad == PAD_EXPLICIT ? pads.items[i] : 0,
            .pad_end = *auto_pad == PAD_EXPLICIT ? pads.items[rank + i] : 0,
        };
    }
    return STATUS_OK;
}

// The odd element goes at the end for SAME_UPPER, else at the beginning.
static Status split_padding(OpCall *call, WindowAxis *axis, int64_t total, int auto_pad) {
    if (total > INT32_MAX || total < -INT32_MAX) {
        return OP_INVALID(call, "the window needs a padding of %" PRId64 ", which is out of range",
                          total);
    }
    int64_t half = (total - (total < 0)) / 2; // rounded down
    axis->pad_begin = auto_pad == PAD_SAME_UPPER ? half : total - half;
    axis->pad_end = total - axis->pad_begin;
    return STATUS_OK;
}

static int64_t count_windows(const WindowAxis *axis, bool ceil_mode) {
    int64_t room = axis->pad_begin + axis->input + axis->pad_end - window_span(axis);
    room += ceil_mode ? axis->stride - 1 : 0;
    int64_t count = room < 0 ? 0 : room / axis->stride + 1;
    // Rounding up never adds a window that starts past the input.
    return ceil_mode && count > 0 && window_start(axis, count - 1) >= axis->input ? count - 1
                                                                                  : count;
}

Status op_window(OpCall *call, const Shape *input, const Shape *weights, Window *window) {
    int auto_pad = PAD_EXPLICIT;
    TRY(read_window(call, input, weights, window, &auto_pad));
    for (int i = 0; i < window->rank; i++) {
        WindowAxis *axis = &window->axes[i];
        axis->input = input->dims[2 + i];
        if (auto_pad >= PAD_SAME_UPPER) {
            axis->output = ceil_div(axis->input, axis->stride);
            TRY(split_padding(call, axis, window_overhang(axis), auto_pad));
            continue;
        }
        axis->output = count_windows(axis, attribute_int(call->node, "ceil_mode", 0) != 0);
        if (axis->output == 0 && axis->input > 0) {
            return OP_INVALID(call, "a window of %" PRId64 " does not fit axis %d of the input %s",
                              window_span(axis), 2 + i, shape_text(input).text);
        }
    }
    return STATUS_OK;
}

// output_shape lists the spatial sizes, or in some files the whole shape.
static Status read_output_shape(OpCall *call, int rank, IntList *sizes) {
    const Attribute *found = node_attribute(call->node, "output_shape");
    int skipped = found && found->count == rank + 2 ? 2 : 0;
    TRY(op_window_list(call, "output_shape", rank + skipped, 0, sizes));
    for (int i = 0; i < rank; i++) {
        sizes->items[i] = sizes->items[skipped + i];
    }
    return STATUS_OK;
}

Status op_transposed_window(OpCall *call, const Shape *input, const Shape *weights,
                            Window *window) {
    int auto_pad = PAD_EXPLICIT;
    IntList extra;
    IntList sizes;
    TRY(read_window(call, input, weights, window, &auto_pad));
    TRY(op_window_list(call, "output_padding", window->rank, 0, &extra));
    TRY(read_output_shape(call, window->rank, &sizes));
    for (int i = 0; i < window->rank; i++) {
        WindowAxis *axis = &window->axes[i];
        axis->output = input->dims[2 + i];
        if (axis->output < 1 || axis->output > INT32_MAX) {
            return OP_INVALID(call, "the input has shape %s; expected spatial sizes of 1 to %d",
                              shape_text(input).text, INT32_MAX);
        }
        int64_t unpadded = (axis->output - 1) * axis->stride + window_span(axis) + extra.items[i];
        if (sizes.given || auto_pad >= PAD_SAME_UPPER) {
            int64_t wanted = sizes.given ? sizes.items[i] : axis->output * axis->stride;
            TRY(split_padding(call, axis, unpadded - wanted, auto_pad));
            if (auto_pad < PAD_SAME_UPPER && wanted > unpadded) { // it grows as by output_padding
                axis->pad_begin = 0;
                axis->pad_end = unpadded - wanted;
            }
        }
        axis->input = unpadded - axis->pad_begin - axis->pad_end;
        axis->pad_end -= extra.items[i];
        if (axis->input < 1) {
            return OP_INVALID(call, "the pads leave nothing of axis %d of the output", 2 + i);
        }
    }
    return STATUS_OK;
}

Shape window_output_shape(const Window *window, int64_t batch, int64_t channels) {
    Shape shape = SHAPE(batch, channels);
    for (int i = 0; i < window->rank; i++) {
        shape.dims[shape.rank++] = window->axes[i].output;
    }
    return shape;
}
