// Transposed convolution, an image at a time. A matrix product gives what each input pixel adds
// through each tap; then every line of the output collects its shares, so threads never collide.
#include "native/conv.h"

#include "cpu/parallel.h"
#include "native/gemm.h"

#include <string.h>

// Below this, a loop across the channels is too short to pay.
enum { FEW_CHANNELS = 8 };

// A group's shares of one pixel lie as [tap][output channel].
static int64_t group_shares(const Convolution *conv) {
    return conv_taps(conv) * conv->group_outputs;
}

static int64_t input_pixels(const Convolution *conv) {
    Window window = window_as_3d(&conv->window);
    return window.axes[0].output * window.axes[1].output * window.axes[2].output;
}

static size_t group_bytes(const Convolution *conv) {
    return gemm_packed_bytes(conv->group_inputs, group_shares(conv));
}

static size_t packed_bytes(const Convolution *conv) {
    size_t bytes = 0;
    return checked_size_mul(group_bytes(conv), (size_t)conv->groups, &bytes) ? bytes : SIZE_MAX;
}

static void scale_panels(const Convolution *conv, const float *scale, float *packed) {
    int64_t width = tile_kernels()->panel_columns;
    for (int64_t j = 0; j < group_shares(conv); j++) {
        float *column = packed + j / width * width * conv->group_inputs + j % width;
        for (int64_t k = 0; k < conv->group_inputs; k++) {
            column[k * width] *= scale[j % conv->group_outputs];
        }
    }
}

static void pack(const Convolution *conv, const float *weights, const float *scale, float *packed) {
    int64_t shares = group_shares(conv);
    Grid taps_then_channels = {0};
    grid_append(&taps_then_channels, conv_taps(conv), 1);
    grid_append(&taps_then_channels, conv->group_outputs, conv_taps(conv));
    for (int64_t group = 0; conv->group_inputs > 0 && group < conv->groups; group++) {
        Matrix b = {weights + group * conv->group_inputs * shares, .row_stride = shares,
                    .columns = &taps_then_channels};
        float *panels = packed + (size_t)group * group_bytes(conv) / sizeof(float);
        gemm_pack(conv->group_inputs, shares, &b, NULL, panels);
        if (scale) {
            scale_panels(conv, scale + group * conv->group_outputs, panels);
        }
    }
}

static size_t scratch_bytes(const Convolution *conv) {
    Shape shape = SHAPE(input_pixels(conv), conv->groups, group_shares(conv));
    return shape_is_valid(&shape) ? (size_t)shape_count(&shape) * sizeof(float) : SIZE_MAX;
}

typedef struct {
    const ConvRun *run;
    Window window;
    int64_t image;
} Job;

static Gemm describe_group(const void *context, int64_t group) {
    const Job *job = context;
    const Convolution *conv = job->run->conv;
    int64_t channels = conv->groups * conv->group_inputs;
    const float *input = job->run->input->data;
    input += job->image * input_pixels(conv) * channels + group * conv->group_inputs;
    return (Gemm){
        .m = input_pixels(conv),
        .n = group_shares(conv),
        .k = conv->group_inputs,
        .a = matrix_strided(input, channels, 1),
        .packed_b = job->run->weights + (size_t)group * group_bytes(conv) / sizeof(float),
        .c = (float *)job->run->scratch + group * group_shares(conv),
        .c_stride = conv->groups * group_shares(conv),
    };
}

// The input position whose `tap` lands on that output position, or -1.
static int64_t source_of(const WindowAxis *axis, int64_t position, int64_t tap) {
    int64_t start = position + axis->pad_begin - tap * axis->dilation;
    bool lands = start >= 0 && start % axis->stride == 0 && start / axis->stride < axis->output;
    return lands ? start / axis->stride : -1;
}

// Adds one tap's shares of `pixels` input pixels to every `step`-th element of a line.
static void add_shares(const Convolution *conv, const float *shares, int64_t pixels, float *target,
                       int64_t step) {
    const TileKernels *kernels = tile_kernels();
    int64_t width = conv->group_outputs;
    int64_t group_step = group_shares(conv);
    int64_t pixel_step = conv->groups * group_step;
    if (conv_output_channels(conv) < FEW_CHANNELS) {
        for (int64_t c = 0; c < conv_output_channels(conv); c++) {
            const float *source = shares + c / width * group_step + c % width;
            for (int64_t x = 0; x < pixels; x++) {
                target[x * step + c] += source[x * pixel_step];
            }
        }
        return;
    }
    for (int64_t x = 0; x < pixels; x++) {
        const float *source = shares + x * pixel_step;
        if (width == 1) {
            kernels->add_row(target + x * step, source, group_step, 1, conv->groups);
            continue;
        }
        for (int64_t group = 0; group < conv->groups; group++) {
            kernels->add_row(target + x * step + group * width, source + group * group_step, 1, 1,
                             width);
        }
    }
}

// `shares` are those of an input line's first pixel, from the first tap of one row of the kernel.
static void add_line(const Job *job, const float *shares, float *line) {
    const Convolution *conv = job->run->conv;
    const WindowAxis *axis = &job->window.axes[2];
    int64_t channels = conv_output_channels(conv);
    for (int64_t tap = 0; tap < axis->kernel; tap++) {
        int64_t start = tap * axis->dilation - axis->pad_begin; // where input pixel 0 lands
        int64_t first = ceil_div(max_i64(-start, 0), axis->stride);
        int64_t end =
            min_i64(ceil_div(max_i64(axis->input - start, 0), axis->stride), axis->output);
        if (first < end) {
            add_shares(
                conv, shares + (first * conv->groups * conv_taps(conv) + tap) * conv->group_outputs,
                end - first, line + (start + first * axis->stride) * channels,
                axis->stride * channels);
        }
    }
}

// Fills the line with the bias, by doubling what is already there.
static void start_line(const float *bias, const OutputBlock *line) {
    int64_t total = line->rows * line->columns;
    if (!bias) {
        memset(line->data, 0, (size_t)total * sizeof(float));
        return;
    }
    memcpy(line->data, bias, (size_t)line->columns * sizeof(float));
    for (int64_t done = line->columns; done < total; done *= 2) {
        memcpy(line->data + done, line->data, (size_t)min_i64(done, total - done) * sizeof(float));
    }
}

static void collect_line(const Job *job, int64_t z, int64_t y) {
    const ConvRun *run = job->run;
    const WindowAxis *axes = job->window.axes;
    int64_t channels = conv_output_channels(run->conv);
    int64_t first = ((job->image * axes[0].input + z) * axes[1].input + y) * axes[2].input;
    OutputBlock line = {
        run->output + first * channels, channels, first, axes[2].input, 0, channels};
    start_line(run->bias, &line);
    for (int64_t d = 0; d < axes[0].kernel; d++) {
        int64_t from_z = source_of(&axes[0], z, d);
        for (int64_t h = 0; from_z >= 0 && h < axes[1].kernel; h++) {
            int64_t from_y = source_of(&axes[1], y, h);
            if (from_y >= 0) {
                int64_t pixel = (from_z * axes[1].output + from_y) * axes[2].output;
                int64_t tap = (d * axes[1].kernel + h) * axes[2].kernel;
                int64_t offset = pixel * run->conv->groups * group_shares(run->conv) +
                                 tap * run->conv->group_outputs;
                add_line(job, (const float *)run->scratch + offset, line.data);
            }
        }
    }
    post_ops_apply(run->post, 0, &line);
}

static void collect_lines(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Job *job = context;
    for (int64_t line = begin; line < end; line++) {
        collect_line(job, line / job->window.axes[1].input, line % job->window.axes[1].input);
    }
}

static void convolve(const ConvRun *run) {
    Job job = {.run = run, .window = window_as_3d(&run->conv->window)};
    const WindowAxis *axes = job.window.axes;
    int64_t grain = parallel_grain(axes[2].input * conv_output_channels(run->conv));
    for (; job.image < run->conv->batch; job.image++) {
        gemm_f32_batch(run->conv->groups, describe_group, &job);
        parallel_for(axes[0].input * axes[1].input, grain, collect_lines, &job);
    }
}

const ConvMethod conv_transposed = {false, packed_bytes, pack, scratch_bytes, convolve};
