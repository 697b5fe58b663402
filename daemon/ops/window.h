// Reads a sliding window from a node: kernel_shape, strides, dilations, pads, auto_pad, ceil_mode.
// Kernel sizes, strides, dilations and pads come out below 2^31.
#ifndef OPGATE_OPS_WINDOW_H
#define OPGATE_OPS_WINDOW_H

#include "native/window.h"
#include "ops/support.h"

#define WINDOW_ATTRIBUTES "auto_pad:s dilations:is kernel_shape:is pads:is strides:is"

// Reads `count` values from `lowest` up; all are `lowest` if the node lacks the attribute.
MUST_USE Status op_window_list(OpCall *call, const char *name, int count, int64_t lowest,
                               IntList *list);

// `input` is [N, C, spatial...]. `weights` is [M, C / group, kernel...] and gives the kernel's
// size; if it is NULL, kernel_shape must.
MUST_USE Status op_window(OpCall *call, const Shape *input, const Shape *weights, Window *window);

// For ConvTranspose, with output_padding and output_shape. The result describes the convolution
// that it transposes: the window's `output` is the node's input and its `input` the node's output.
// Its pads may be negative.
MUST_USE Status op_transposed_window(OpCall *call, const Shape *input, const Shape *weights,
                                     Window *window);

// [batch, channels, the window's outputs...].
Shape window_output_shape(const Window *window, int64_t batch, int64_t channels);

#endif
