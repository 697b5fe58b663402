// Convolution as one matrix product a group. Its rows are the output's pixels and its depth the
// taps and channels, both read in place through grids; only padding needs a copy of the input.
#include "native/conv.h"

#include "native/copy.h"
#include "native/gemm.h"

#include <string.h>

static int64_t depth_of(const Convolution *conv) {
    return conv_taps(conv) * conv->group_inputs;
}

static size_t group_bytes(const Convolution *conv) {
    return gemm_packed_bytes(depth_of(conv), conv->group_outputs);
}

static size_t packed_bytes(const Convolution *conv) {
    size_t bytes = 0;
    return checked_size_mul(group_bytes(conv), (size_t)conv->groups, &bytes) ? bytes : SIZE_MAX;
}

static void pack(const Convolution *conv, const float *weights, const float *scale, float *packed) {
    int64_t depth = depth_of(conv);
    Grid taps_then_channels = {0};
    grid_append(&taps_then_channels, conv_taps(conv), 1);
    grid_append(&taps_then_channels, conv->group_inputs, conv_taps(conv));
    for (int64_t group = 0; depth > 0 && group < conv->groups; group++) {
        int64_t channel = group * conv->group_outputs;
        Matrix b = {weights + channel * depth, .rows = &taps_then_channels, .column_stride = depth};
        gemm_pack(depth, conv->group_outputs, &b, scale ? scale + channel : NULL,
                  packed + (size_t)group * group_bytes(conv) / sizeof(float));
    }
}

// Gives the shape of the input with its padding, and whether there is any.
static bool pad_shape(const Convolution *conv, Shape *shape) {
    bool padded = false;
    *shape = SHAPE(conv->batch, conv->groups * conv->group_inputs);
    for (int i = 0; i < conv->window.rank; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        int64_t padding = axis->pad_begin + window_overhang(axis);
        shape->dims[shape->rank++] = axis->input + padding;
        padded |= padding > 0;
    }
    return padded && conv->group_inputs > 0;
}

static size_t scratch_bytes(const Convolution *conv) {
    Shape shape;
    if (!pad_shape(conv, &shape)) {
        return 0;
    }
    return shape_is_valid(&shape) ? (size_t)shape_count(&shape) * sizeof(float) : SIZE_MAX;
}

// The input with its padding, in the layout that it came in, and its strides.
static const float *padded_input(const ConvRun *run, int64_t strides[MAX_RANK]) {
    const Tensor *input = run->input;
    Shape shape;
    if (!pad_shape(run->conv, &shape)) {
        layout_strides(&input->layout, &input->shape, strides);
        return input->data;
    }
    int64_t input_strides[MAX_RANK];
    layout_strides(&input->layout, &input->shape, input_strides);
    layout_strides(&input->layout, &shape, strides);
    float *inside = run->scratch;
    for (int i = 0; i < run->conv->window.rank; i++) {
        inside += run->conv->window.axes[i].pad_begin * strides[2 + i];
    }
    memset(run->scratch, 0, (size_t)shape_count(&shape) * sizeof(float));
    copy_strided(&input->shape, sizeof(float), input->data, input_strides, inside, strides);
    return run->scratch;
}

typedef struct {
    Gemm first;
    int64_t input_step; // from one group to the next
    int64_t weight_step;
} Groups;

static Gemm describe_group(const void *context, int64_t group) {
    const Groups *groups = context;
    Gemm gemm = groups->first;
    gemm.first_column = group * gemm.n;
    gemm.a.data += group * groups->input_step;
    gemm.packed_b += group * groups->weight_step;
    gemm.bias = gemm.bias ? gemm.bias + gemm.first_column : NULL;
    gemm.c += gemm.first_column;
    return gemm;
}

static void convolve(const ConvRun *run) {
    const Convolution *conv = run->conv;
    int64_t strides[MAX_RANK];
    const float *input = padded_input(run, strides);
    int64_t pixel_count = conv->batch;
    Grid pixels = {0};
    Grid depth = {0};
    grid_append(&pixels, conv->batch, strides[0]);
    for (int i = 0; i < conv->window.rank; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        int64_t stride = conv->group_inputs > 0 ? strides[2 + i] : 0;
        grid_append(&pixels, axis->output, axis->stride * stride);
        grid_append(&depth, axis->kernel, axis->dilation * stride);
        pixel_count *= axis->output;
    }
    grid_append(&depth, max_i64(conv->group_inputs, 1), strides[1]);
    Groups groups = {
        .first = {.m = pixel_count,
                  .n = conv->group_outputs,
                  .k = depth_of(conv),
                  .a = {input, .rows = &pixels, .columns = &depth},
                  .packed_b = run->weights,
                  .bias = run->bias,
                  .c = run->output,
                  .c_stride = conv_output_channels(conv),
                  .post = run->post},
        .input_step = conv->group_inputs * strides[1],
        .weight_step = (int64_t)(group_bytes(conv) / sizeof(float)),
    };
    gemm_f32_batch(conv->groups, describe_group, &groups);
}

const ConvMethod conv_by_gemm = {true, packed_bytes, pack, scratch_bytes, convolve};
