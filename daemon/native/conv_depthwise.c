// Convolution with one input and one output channel a group, vectorised across the channels. It
// does so little work for each element that a padded copy would show, so borders skip taps instead.
#include "native/conv.h"

#include "cpu/parallel.h"

enum { MAX_TAPS = 1024, RUN_PIXELS = 16 * TILE_ROWS };

bool conv_is_depthwise(const Convolution *conv) {
    return !conv->transposed && conv->groups > 1 && conv->group_inputs == 1 &&
           conv->group_outputs == 1 && conv_taps(conv) <= MAX_TAPS;
}

// Weights are packed as [tap][channel], with the channels padded to whole vectors.
static int64_t padded_channels(const Convolution *conv) {
    return (int64_t)(align_up((size_t)conv->groups * sizeof(float)) / sizeof(float));
}

static size_t packed_bytes(const Convolution *conv) {
    return (size_t)(conv_taps(conv) * padded_channels(conv)) * sizeof(float);
}

static void pack(const Convolution *conv, const float *weights, const float *scale, float *packed) {
    int64_t taps = conv_taps(conv);
    int64_t width = padded_channels(conv);
    for (int64_t tap = 0; tap < taps; tap++) {
        for (int64_t c = 0; c < width; c++) {
            packed[tap * width + c] =
                c < conv->groups ? weights[c * taps + tap] * (scale ? scale[c] : 1) : 0;
        }
    }
}

typedef struct {
    const ConvRun *run;
    Window window;
    int64_t runs_per_line;
    int64_t pixel_offsets[RUN_PIXELS];
} Job;

typedef struct {
    int64_t count;
    int64_t inputs[MAX_TAPS];
    int64_t weights[MAX_TAPS];
} Taps;

// Lists the taps that fall inside the image for the output at `at`.
static void list_taps(const Job *job, const int64_t at[MAX_WINDOW_RANK], Taps *taps) {
    const WindowAxis *axes = job->window.axes;
    int64_t channels = job->run->conv->groups;
    int64_t width = padded_channels(job->run->conv);
    TapRange depths = window_taps(&axes[0], at[0]);
    TapRange rows = window_taps(&axes[1], at[1]);
    TapRange columns = window_taps(&axes[2], at[2]);
    int64_t count = 0;
    for (int64_t d = depths.begin; d < depths.end; d++) {
        int64_t z = window_start(&axes[0], at[0]) + d * axes[0].dilation;
        for (int64_t h = rows.begin; h < rows.end; h++) {
            int64_t y = window_start(&axes[1], at[1]) + h * axes[1].dilation;
            for (int64_t w = columns.begin; w < columns.end; w++, count++) {
                int64_t x = window_start(&axes[2], at[2]) + w * axes[2].dilation;
                taps->inputs[count] = ((z * axes[1].input + y) * axes[2].input + x) * channels;
                taps->weights[count] = ((d * axes[1].kernel + h) * axes[2].kernel + w) * width;
            }
        }
    }
    taps->count = count;
}

// How many outputs from `x` on have all their taps inside the line; 1 if that one has not.
static int64_t pixels_alike(const WindowAxis *axis, int64_t x) {
    int64_t start = window_start(axis, x);
    int64_t room = axis->input - start - window_span(axis);
    return start < 0 || room < 0 ? 1 : room / axis->stride + 1;
}

static void convolve_run(const Job *job, int64_t line, int64_t first, int64_t end) {
    const ConvRun *run = job->run;
    const WindowAxis *axes = job->window.axes;
    int64_t channels = run->conv->groups;
    int64_t plane = line / axes[1].output;
    int64_t image_size = axes[0].input * axes[1].input * axes[2].input * channels;
    int64_t at[] = {plane % axes[0].output, line % axes[1].output, first};
    int64_t line_start = line * axes[2].output;
    Taps taps;
    TileBlock block = {
        .columns = channels,
        .a = (const float *)run->input->data + plane / axes[0].output * image_size,
        .row_offsets = job->pixel_offsets,
        .depth_offsets = taps.inputs,
        .b = run->weights,
        .b_offsets = taps.weights,
    };
    int fused_steps = 0;
    for (; at[2] < end; at[2] += block.rows) {
        int64_t pixel = line_start + at[2];
        list_taps(job, at, &taps);
        block.rows = min_i64(pixels_alike(&axes[2], at[2]), end - at[2]);
        block.depth = taps.count;
        block.out = (TileOutput){run->output + pixel * channels, channels, .bias = run->bias};
        fused_steps = post_ops_fuse(run->post, pixel, 0, &block.out);
        tile_kernels()->depthwise(&block);
    }
    OutputBlock whole = {.data = run->output + (line_start + first) * channels,
                         .stride = channels,
                         .first_row = line_start + first,
                         .rows = end - first,
                         .columns = channels};
    post_ops_apply(run->post, fused_steps, &whole);
}

static void convolve_runs(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Job *job = context;
    for (int64_t index = begin; index < end; index++) {
        int64_t first = index % job->runs_per_line * RUN_PIXELS;
        convolve_run(job, index / job->runs_per_line, first,
                     min_i64(first + RUN_PIXELS, job->window.axes[2].output));
    }
}

static void convolve(const ConvRun *run) {
    Job job = {.run = run, .window = window_as_3d(&run->conv->window)};
    const WindowAxis *axes = job.window.axes;
    int64_t pixels = min_i64(RUN_PIXELS, axes[2].output);
    for (int64_t i = 0; i < pixels && i * axes[2].stride < axes[2].input; i++) {
        job.pixel_offsets[i] = i * axes[2].stride * run->conv->groups;
    }
    job.runs_per_line = ceil_div(axes[2].output, RUN_PIXELS);
    int64_t lines = run->conv->batch * axes[0].output * axes[1].output;
    parallel_for(lines * job.runs_per_line, parallel_grain(pixels * run->conv->groups),
                 convolve_runs, &job);
}

const ConvMethod conv_depthwise = {false, packed_bytes, pack, NULL, convolve};
