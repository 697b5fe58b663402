// DeformConv. A batch of output pixels at a time, the displaced samples are gathered into rows of
// [group, tap, channel], which are then multiplied by the weights.
#include "cpu/parallel.h"
#include "native/blend.h"
#include "native/gemm.h"
#include "ops/support.h"
#include "ops/window.h"

#include <math.h>

enum { INPUT_WEIGHTS = 1, INPUT_OFFSETS, INPUT_BIAS, INPUT_MASK };
enum { LEAST_ROWS = 64, GATHERED_ELEMENTS = 1 << 19 };

typedef struct {
    Window window;
    int64_t groups;
    int64_t offset_groups;
    int64_t channels;
    int64_t taps;
    int64_t pixels; // of one output image
    int64_t rows;   // gathered at a time
} Deform;

typedef struct {
    const OpCall *call;
    int64_t first_row;
} Gathering;

static Status check_groups(OpCall *call, const Deform *deform) {
    const Shape *weights = &call->inputs[INPUT_WEIGHTS].shape;
    if (deform->channels == 0 || deform->groups < 1 || deform->channels % deform->groups ||
        weights->dims[0] % deform->groups ||
        weights->dims[1] != deform->channels / deform->groups) {
        return OP_INVALID(
            call, "weights of shape %s do not suit %" PRId64 " channels in %" PRId64 " groups",
            shape_text(weights).text, deform->channels, deform->groups);
    }
    if (deform->offset_groups < 1 || deform->channels % deform->offset_groups) {
        return OP_INVALID(call, "offset_group %" PRId64 " does not divide %" PRId64 " channels",
                          deform->offset_groups, deform->channels);
    }
    return tensor_check_size(DTYPE_U8, &SHAPE(deform->channels, deform->taps), call->err);
}

static Status infer_deform(OpCall *call) {
    Deform *deform = call->params;
    const Window *window = &deform->window;
    const Shape *input = &call->inputs[0].shape;
    const Shape *weights = &call->inputs[INPUT_WEIGHTS].shape;
    TRY(op_check_same_type(call, 0, INPUT_MASK));
    TRY(op_window(call, input, weights, &deform->window));
    deform->groups = attribute_int(call->node, "group", 1);
    deform->offset_groups = attribute_int(call->node, "offset_group", 1);
    deform->channels = input->dims[1];
    deform->taps = shape_product(weights, 2, weights->rank);
    TRY(check_groups(call, deform));
    Shape shape = window_output_shape(window, input->dims[0], deform->offset_groups * deform->taps);
    TRY(op_check_shape(call, INPUT_MASK, &shape));
    shape.dims[1] *= window->rank;
    TRY(op_check_shape(call, INPUT_OFFSETS, &shape));
    TRY(op_check_shape(call, INPUT_BIAS, &SHAPE(weights->dims[0])));
    deform->pixels = shape_product(&shape, 2, shape.rank);
    shape.dims[1] = weights->dims[0];
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return STATUS_OK;
}

static Status prepare_deform(OpCall *call) {
    Deform *deform = call->params;
    Layout channels_last = layout_channels_last(call->inputs[0].shape.rank);
    for (int i = 0; i < call->input_count; i++) {
        call->inputs[i].layout = i <= INPUT_WEIGHTS ? channels_last : LAYOUT_PLAIN;
    }
    call->outputs[0].layout = channels_last;
    int64_t row = deform->taps * deform->channels;
    deform->rows = min_i64(max_i64(GATHERED_ELEMENTS / row, LEAST_ROWS),
                           call->inputs[0].shape.dims[0] * deform->pixels);
    return op_set_scratch(call, deform->rows * row, dtype_size(call->inputs[0].dtype));
}

// Points the blend at what one tap of one output pixel reads, for one group of offsets.
static void aim(const OpCall *call, int64_t pixel, int64_t offset_group, int64_t tap,
                Blend *blend) {
    const Deform *deform = call->params;
    const Tensor *mask = &call->inputs[INPUT_MASK];
    int rank = deform->window.rank;
    int64_t plane = (blend->image * deform->offset_groups + offset_group) * deform->taps + tap;
    blend->scale = tensor_present(mask) ? tensor_real(mask, plane * deform->pixels + pixel) : 1;
    int64_t rest = pixel;
    for (int i = rank - 1; i >= 0; i--) {
        const WindowAxis *axis = &deform->window.axes[i];
        int64_t regular =
            window_start(axis, rest % axis->output) + tap % axis->kernel * axis->dilation;
        double x = (double)regular + tensor_real(&call->inputs[INPUT_OFFSETS],
                                                 (plane * rank + i) * deform->pixels + pixel);
        double low = floor(x);
        AxisTaps *taps = &blend->axes[i];
        taps->count = 0;
        axis_taps_add(taps, isnan(x) ? 0 : low, 1 - (x - low), axis->input);
        axis_taps_add(taps, low + 1, x - low, axis->input);
        rest /= axis->output;
        tap /= axis->kernel;
    }
}

static void gather_rows(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Gathering *job = context;
    const OpCall *call = job->call;
    const Deform *deform = call->params;
    int64_t group_size = deform->channels / deform->groups;
    int64_t offset_size = deform->channels / deform->offset_groups;
    size_t element = dtype_size(call->inputs[0].dtype);
    Blend blend = {.images = &call->inputs[0]};
    for (int64_t row = begin; row < end; row++) {
        blend.image = (job->first_row + row) / deform->pixels;
        // Runs of channels that share both a group and a group of offsets.
        for (int64_t channel = 0; channel < deform->channels; channel += blend.channels) {
            blend.first_channel = channel;
            blend.channels =
                min_i64(group_size - channel % group_size, offset_size - channel % offset_size);
            int64_t first = (row * deform->groups + channel / group_size) * deform->taps;
            for (int64_t tap = 0; tap < deform->taps; tap++) {
                int64_t place = (first + tap) * group_size + channel % group_size;
                aim(call, (job->first_row + row) % deform->pixels, channel / offset_size, tap,
                    &blend);
                blend.target = (char *)call->scratch + (size_t)place * element;
                blend_pixels(&blend);
            }
        }
    }
}

static void multiply_f32(const OpCall *call, int64_t first_row, int64_t rows) {
    const Deform *deform = call->params;
    const Tensor *bias = &call->inputs[INPUT_BIAS];
    int64_t filters = call->outputs[0].shape.dims[1];
    int64_t width = filters / deform->groups;
    int64_t depth = deform->taps * deform->channels / deform->groups;
    for (int64_t group = 0; group < deform->groups; group++) {
        const float *weights =
            (const float *)call->inputs[INPUT_WEIGHTS].data + group * width * depth;
        gemm_f32(&(Gemm){
            .m = rows,
            .n = width,
            .k = depth,
            .a = matrix_strided((float *)call->scratch + group * depth, deform->groups * depth, 1),
            .b = matrix_strided(weights, 1, depth),
            .bias = tensor_present(bias) ? (const float *)bias->data + group * width : NULL,
            .c = (float *)call->outputs[0].data + first_row * filters + group * width,
            .c_stride = filters,
        });
    }
}

static void multiply_f64(const OpCall *call, int64_t first_row, int64_t rows) {
    const Deform *deform = call->params;
    const Tensor *bias = &call->inputs[INPUT_BIAS];
    const double *weights = call->inputs[INPUT_WEIGHTS].data;
    int64_t filters = call->outputs[0].shape.dims[1];
    int64_t depth = deform->taps * deform->channels / deform->groups;
    for (int64_t i = 0; i < rows * filters; i++) {
        int64_t filter = i % filters;
        const double *samples = (double *)call->scratch + i / (filters / deform->groups) * depth;
        double sum = tensor_present(bias) ? tensor_real(bias, filter) : 0;
        for (int64_t k = 0; k < depth; k++) {
            sum += samples[k] * weights[filter * depth + k];
        }
        ((double *)call->outputs[0].data)[first_row * filters + i] = sum;
    }
}

static Status run_deform(OpCall *call) {
    const Deform *deform = call->params;
    int64_t total = call->inputs[0].shape.dims[0] * deform->pixels;
    for (int64_t first = 0; first < total; first += deform->rows) {
        int64_t rows = min_i64(deform->rows, total - first);
        parallel_for(rows, parallel_grain(deform->taps * (64 + deform->channels)), gather_rows,
                     &(Gathering){call, first});
        (call->inputs[0].dtype == DTYPE_F32 ? multiply_f32 : multiply_f64)(call, first, rows);
    }
    return STATUS_OK;
}

static const Op deform_ops[] = {
    {.name = "DeformConv",
     .since = 19,
     .min_inputs = 3,
     .max_inputs = 5,
     .types = TYPES_FLOAT,
     .flags = OP_ANY_LAYOUT | OP_HALF_AS_F32,
     .attributes = "dilations:is group:i kernel_shape:is offset_group:i pads:is strides:is",
     .params_size = sizeof(Deform),
     .infer = infer_deform,
     .run = run_deform,
     .prepare_native = prepare_deform},
};
REGISTER_OPS(deform_ops);
