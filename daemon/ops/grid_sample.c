// GridSample, and AffineGrid, which makes its grids.
#include "cpu/parallel.h"
#include "native/blend.h"
#include "native/convert.h"
#include "native/resample.h"
#include "ops/support.h"

#include <math.h>

enum { INPUT_GRID = 1, INPUT_SIZE = 1 };
enum { MODE_LINEAR, MODE_NEAREST, MODE_CUBIC, MODE_COUNT };
enum { PADDING_ZEROS, PADDING_BORDER, PADDING_REFLECTION };

static const double CUBIC_A = -0.75;

typedef struct {
    int mode;
    int padding;
    bool align_corners;
} Sampler;

static Status infer_sample(OpCall *call) {
    // Opset 20 renamed the modes; files mix the two sets up.
    static const char *const modes[] = {"linear",  "nearest", "cubic", "bilinear",
                                        "nearest", "bicubic", NULL};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    Sampler *sampler = call->params;
    const Shape *input = &call->inputs[0].shape;
    const Shape *grid = &call->inputs[INPUT_GRID].shape;
    TRY(op_choice(call, "mode", modes, &sampler->mode));
    TRY(op_choice(call, "padding_mode", paddings, &sampler->padding));
    sampler->mode %= MODE_COUNT;
    sampler->align_corners = attribute_int(call->node, "align_corners", 0) != 0;
    TRY(op_check_rank(call, 0, 3, MAX_RANK));
    if (input->rank - 2 > MAX_BLEND_RANK) {
        return OP_UNSUPPORTED(call, "%d spatial axes are not supported; the most is %d",
                              input->rank - 2, MAX_BLEND_RANK);
    }
    TRY(op_check_type(call, INPUT_GRID, TYPES_FLOAT));
    TRY(op_check_rank(call, INPUT_GRID, input->rank, input->rank));
    Shape expected = *grid;
    expected.dims[0] = input->dims[0];
    expected.dims[grid->rank - 1] = input->rank - 2;
    TRY(op_check_shape(call, INPUT_GRID, &expected));
    if (shape_product(input, 2, input->rank) == 0) {
        return OP_INVALID(call, "the input has shape %s, with nothing to sample",
                          shape_text(input).text);
    }
    Shape shape = *input;
    for (int axis = 2; axis < shape.rank; axis++) {
        shape.dims[axis] = grid->dims[axis - 1];
    }
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return STATUS_OK;
}

static Status prepare_sample(OpCall *call) {
    call->inputs[0].layout = layout_channels_last(call->inputs[0].shape.rank);
    call->inputs[INPUT_GRID].layout = LAYOUT_PLAIN;
    call->outputs[0].layout = call->inputs[0].layout;
    return STATUS_OK;
}

static double pixel_coordinate(const Sampler *sampler, DType dtype, double place, int64_t size) {
    double shifted = in_precision_of(dtype, place + 1);
    if (sampler->align_corners) {
        return in_precision_of(dtype, shifted / 2 * (double)(size - 1));
    }
    return in_precision_of(dtype, in_precision_of(dtype, shifted * (double)size) - 1) / 2;
}

// Brings a coordinate that lies beyond the image's edge back inside, unless the padding is zeros.
static double pad(const Sampler *sampler, double x, int64_t size) {
    double last = (double)size - 1;
    double margin = sampler->align_corners ? 0 : 0.5;
    double extent = last + 2 * margin;
    if (sampler->padding == PADDING_ZEROS || !(x < -margin || x > last + margin)) {
        return x;
    }
    if (sampler->padding == PADDING_BORDER || extent == 0) {
        return x < 0 ? 0 : last;
    }
    double travelled = fmod(fabs(x + margin), 2 * extent);
    return (travelled > extent ? 2 * extent - travelled : travelled) - margin;
}

static AxisTaps taps_around(const Sampler *sampler, double coordinate, int64_t size) {
    double x = sampler->mode == MODE_NEAREST ? nearbyint(coordinate) : coordinate;
    // Just past a border only the taps are moved inside, as in PyTorch; a cubic filter can tell.
    if (sampler->padding != PADDING_BORDER || x < -1 || x > (double)size) {
        x = pad(sampler, x, size);
    }
    if (isnan(x)) {
        return (AxisTaps){1, {0}, {NAN}};
    }
    AxisTaps taps = {0};
    if (sampler->mode == MODE_NEAREST) {
        axis_taps_add(&taps, pad(sampler, floor(x), size), 1, size);
        return taps;
    }
    int radius = sampler->mode == MODE_CUBIC ? 2 : 1;
    for (int i = 1 - radius; i <= radius; i++) {
        double position = floor(x) + i;
        double distance = fabs(x - position);
        double weight = radius == 2 ? cubic_weight(distance, CUBIC_A) : 1 - distance;
        axis_taps_add(&taps, pad(sampler, position, size), weight, size);
    }
    return taps;
}

static void sample_pixels(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const OpCall *call = context;
    const Tensor *input = &call->inputs[0];
    const Tensor *grid = &call->inputs[INPUT_GRID];
    const Tensor *output = &call->outputs[0];
    int rank = input->shape.rank - 2;
    int64_t pixels = shape_product(&output->shape, 2, output->shape.rank);
    Blend blend = {.images = input, .channels = input->shape.dims[1], .scale = 1};
    size_t pixel_bytes = (size_t)blend.channels * dtype_size(output->dtype);
    for (int64_t pixel = begin; pixel < end; pixel++) {
        for (int axis = 0; axis < rank; axis++) {
            int64_t size = input->shape.dims[2 + axis];
            double place = tensor_real(grid, pixel * rank + rank - 1 - axis); // innermost first
            double x = pixel_coordinate(call->params, grid->dtype, place, size);
            blend.axes[axis] = taps_around(call->params, x, size);
        }
        blend.image = pixel / pixels;
        blend.target = (char *)output->data + (size_t)pixel * pixel_bytes;
        blend_pixels(&blend);
    }
}

static Status run_sample(OpCall *call) {
    int64_t channels = call->outputs[0].shape.dims[1];
    parallel_for(tensor_count(&call->outputs[0]) / channels, parallel_grain(64 + 4 * channels),
                 sample_pixels, call);
    return STATUS_OK;
}

static Status infer_affine(OpCall *call) {
    IntList size;
    TRY(op_int_list(call, NULL, INPUT_SIZE, &size));
    if (size.count != 4 && size.count != 5) {
        return OP_INVALID(call, "size has %d entries; expected 4 or 5", size.count);
    }
    int rank = size.count - 2;
    TRY(op_check_shape(call, 0, &SHAPE(size.items[0], rank, rank + 1)));
    Shape shape = SHAPE(size.items[0]);
    for (int axis = 2; axis < size.count; axis++) {
        shape.dims[shape.rank++] = size.items[axis];
    }
    shape.dims[shape.rank++] = rank;
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return STATUS_OK;
}

static void transform_points(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const OpCall *call = context;
    const Tensor *grid = &call->outputs[0];
    int rank = grid->shape.rank - 2;
    bool align_corners = attribute_int(call->node, "align_corners", 0) != 0;
    for (int64_t point = begin; point < end; point++) {
        double place[MAX_BLEND_RANK + 1] = {1, 1, 1, 1}; // innermost axis first, then a 1
        int64_t image = point;
        for (int i = 0; i < rank; i++) {
            int64_t size = grid->shape.dims[rank - i];
            double from_centre = (double)(2 * (image % size) + 1 - size);
            place[i] = from_centre / fmax((double)(size - align_corners), 1);
            image /= size;
        }
        for (int row = 0; row < rank; row++) {
            double sum = 0;
            for (int i = 0; i <= rank; i++) {
                sum +=
                    tensor_real(&call->inputs[0], (image * rank + row) * (rank + 1) + i) * place[i];
            }
            store_real(grid->dtype, grid->data, point * rank + row, sum);
        }
    }
}

static Status run_affine(OpCall *call) {
    const Shape *shape = &call->outputs[0].shape;
    parallel_for(shape_product(shape, 0, shape->rank - 1), parallel_grain(64), transform_points,
                 call);
    return STATUS_OK;
}

static const Op grid_ops[] = {
    {.name = "GridSample",
     .since = 16,
     .min_inputs = 2,
     .max_inputs = 2,
     .types = TYPES_TENSOR,
     .flags = OP_ANY_LAYOUT | OP_HALF_AS_F32,
     .attributes = "align_corners:i mode:s padding_mode:s",
     .params_size = sizeof(Sampler),
     .infer = infer_sample,
     .run = run_sample,
     .prepare_native = prepare_sample},
    {.name = "AffineGrid",
     .since = 20,
     .min_inputs = 2,
     .max_inputs = 2,
     .types = TYPES_FLOAT,
     .attributes = "align_corners:i",
     .shape_inputs = INPUT_BIT(INPUT_SIZE),
     .infer = infer_affine,
     .run = run_affine},
};
REGISTER_OPS(grid_ops);
