#include "native/conv.h"

#include "cpu/parallel.h"

typedef struct {
    const Convolution *conv;
    const double *input;
    const double *weights;
    const double *bias;
    double *output;
} Job;

// Adds what one input channel gives to one output channel. Every tap of every window joins a place
// among the window's inputs to one among its outputs; transposing only turns the direction round.
static void add_channel(const Convolution *conv, const double *input, const double *kernel,
                        double *output) {
    Window window = window_as_3d(&conv->window);
    const WindowAxis *axes = window.axes;
    for (int64_t place = 0; place < axes[0].output * axes[1].output * axes[2].output; place++) {
        int64_t at[] = {place / axes[2].output / axes[1].output,
                        place / axes[2].output % axes[1].output, place % axes[2].output};
        TapRange depths = window_taps(&axes[0], at[0]);
        TapRange rows = window_taps(&axes[1], at[1]);
        TapRange columns = window_taps(&axes[2], at[2]);
        for (int64_t d = depths.begin; d < depths.end; d++) {
            for (int64_t h = rows.begin; h < rows.end; h++) {
                int64_t line =
                    (window_start(&axes[0], at[0]) + d * axes[0].dilation) * axes[1].input +
                    window_start(&axes[1], at[1]) + h * axes[1].dilation;
                for (int64_t w = columns.begin; w < columns.end; w++) {
                    int64_t tapped =
                        line * axes[2].input + window_start(&axes[2], at[2]) + w * axes[2].dilation;
                    output[conv->transposed ? tapped : place] +=
                        input[conv->transposed ? place : tapped] *
                        kernel[(d * axes[1].kernel + h) * axes[2].kernel + w];
                }
            }
        }
    }
}

static int64_t plane_size(const Convolution *conv, bool of_output) {
    int64_t size = 1;
    for (int i = 0; i < conv->window.rank; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        size *= of_output == conv->transposed ? axis->input : axis->output;
    }
    return size;
}

static void convolve_planes(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Job *job = context;
    const Convolution *conv = job->conv;
    int64_t size = plane_size(conv, true);
    for (int64_t plane = begin; plane < end; plane++) {
        int64_t channel = plane % conv_output_channels(conv);
        double *output = job->output + plane * size;
        for (int64_t i = 0; i < size; i++) {
            output[i] = job->bias ? job->bias[channel] : 0;
        }
        for (int64_t c = 0; c < conv->group_inputs; c++) {
            int64_t source = plane / conv->group_outputs * conv->group_inputs + c;
            int64_t source_channel = source % (conv->groups * conv->group_inputs);
            int64_t kernel = conv->transposed ? source_channel * conv->group_outputs +
                                                    channel % conv->group_outputs
                                              : channel * conv->group_inputs + c;
            add_channel(conv, job->input + source * plane_size(conv, false),
                        job->weights + kernel * conv_taps(conv), output);
        }
    }
}

void conv_f64(const Convolution *conv, const double *input, const double *weights,
              const double *bias, double *output) {
    Job job = {conv, input, weights, bias, NULL};
    job.output = output;
    parallel_for(conv->batch * conv_output_channels(conv), parallel_grain(plane_size(conv, true)),
                 convolve_planes, &job);
}
