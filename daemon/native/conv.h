// Native convolutions. They use the calling thread's team.
#ifndef OPGATE_NATIVE_CONV_H
#define OPGATE_NATIVE_CONV_H

#include "native/post_ops.h"
#include "native/window.h"

// The sizes of a convolution, for both back ends. A transposed one has the window of the
// convolution that it transposes, but its own input and output channels.
typedef struct {
    bool transposed;
    int64_t batch;
    int64_t groups;
    int64_t group_inputs; // channels
    int64_t group_outputs;
    Window window;
} Convolution;

static inline int64_t conv_output_channels(const Convolution *conv) {
    return conv->groups * conv->group_outputs;
}

static inline int64_t conv_taps(const Convolution *conv) {
    int64_t taps = 1;
    for (int i = 0; i < conv->window.rank; i++) {
        taps *= conv->window.axes[i].kernel;
    }
    return taps;
}

// Whether each output pixel reads just the input pixel in its own place, whole.
static inline bool conv_is_pointwise(const Convolution *conv) {
    bool pointwise = conv->groups == 1;
    for (int i = 0; i < conv->window.rank; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        pointwise &= axis->kernel == 1 && axis->stride == 1 && !axis->pad_begin && !axis->pad_end;
    }
    return pointwise;
}

typedef struct {
    const Convolution *conv;
    const Tensor *input;
    const float *weights; // packed
    const float *bias;    // optional
    const PostOps *post;
    float *output; // channels-last
    void *scratch;
} ConvRun;

// One way to compute f32 convolutions with no empty output. A size of SIZE_MAX means too large.
typedef struct {
    bool any_layout; // of the input; else it must be channels-last
    size_t (*packed_bytes)(const Convolution *conv);
    // `weights` lie as in ONNX. `scale` is optional, one for each output channel.
    void (*pack)(const Convolution *conv, const float *weights, const float *scale, float *packed);
    size_t (*scratch_bytes)(const Convolution *conv); // NULL for none
    void (*run)(const ConvRun *run);
} ConvMethod;

extern const ConvMethod conv_by_gemm, conv_depthwise, conv_transposed;

// Whether conv_depthwise can compute it.
bool conv_is_depthwise(const Convolution *conv);

// Either kind of convolution on plain f64 tensors, by the definition. `bias` is optional.
void conv_f64(const Convolution *conv, const double *input, const double *weights,
              const double *bias, double *output);

#endif
