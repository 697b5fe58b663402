// RoiAlign and MaxRoiPool: each region of an image is cut into bins, and each bin pooled.
#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/blend.h"
#include "native/convert.h"
#include "ops/support.h"

#include <math.h>

enum { INPUT_REGIONS = 1, INPUT_IMAGE_INDICES = 2 };
enum { CORNERS = 4, MAX_SAMPLING_RATIO = 256 };

typedef struct RoiPool RoiPool;

// One bin along one axis: the region's two ends, scaled to the image, and which part of it this is.
typedef struct {
    DType dtype;
    double low;
    double high;
    int64_t index;
    int64_t bins;
    int64_t size; // the image's
} BinAxis;

struct RoiPool {
    void (*pool_bin)(const RoiPool *pool, const BinAxis axes[2], Blend *blend);
    int columns; // of a region; its corners are the last four
    double scale;
    bool half_pixel;
    bool largest;
    int64_t sampling_ratio;
};

static void fill(const Blend *blend, double value) {
    enum { PIECE = 64 };
    DType dtype = blend->images->dtype;
    double values[PIECE];
    for (int i = 0; i < PIECE; i++) {
        values[i] = value;
    }
    for (int64_t done = 0; done < blend->channels; done += PIECE) {
        convert_span(DTYPE_F64, values, dtype, (char *)blend->target + done * dtype_size(dtype),
                     min_i64(PIECE, blend->channels - done));
    }
}

// A bin's samples along one axis. Only `count` of the `total` may touch the image.
typedef struct {
    double first;
    double spacing;
    int64_t count;
    double total;
} Samples;

static Samples samples_of(const RoiPool *pool, const BinAxis *axis) {
    double shift = pool->half_pixel ? 0.5 : 0;
    double low = in_precision_of(axis->dtype, axis->low - shift);
    double extent =
        in_precision_of(axis->dtype, in_precision_of(axis->dtype, axis->high - shift) - low);
    extent = pool->half_pixel ? extent : fmax(extent, 1);
    double bin = in_precision_of(axis->dtype, extent / (double)axis->bins);
    double total = pool->sampling_ratio ? (double)pool->sampling_ratio : fmax(ceil(bin), 0);
    double spacing = bin / fmax(total, 1);
    Samples samples = {low + (double)axis->index * bin + spacing / 2, spacing, 0, total};
    double count = total;
    if (total > MAX_SAMPLING_RATIO) { // so about a pixel apart: skip those far outside the image
        double skipped = fmax(floor((-2 - samples.first) / spacing), 0);
        samples.first += skipped * spacing;
        count = fmin(fmax(total - skipped, 0), 2 * (double)axis->size + 8);
    }
    samples.count = (int64_t)count;
    return samples;
}

static AxisTaps bilinear_taps(const Samples *samples, int64_t sample, const BinAxis *axis) {
    double x = in_precision_of(axis->dtype, samples->first + (double)sample * samples->spacing);
    if (!(x >= -1 && x <= (double)axis->size)) {
        return (AxisTaps){0};
    }
    x = fmin(fmax(x, 0), (double)axis->size - 1);
    int64_t low = (int64_t)x;
    double rest = x - (double)low;
    return (AxisTaps){2, {low, min_i64(low + 1, axis->size - 1)}, {1 - rest, rest}};
}

// As ONNX's reference has it, "max" takes the largest weighted corner, not the largest sample.
// A sample outside the image is 0.
static void align_bin(const RoiPool *pool, const BinAxis axes[2], Blend *blend) {
    Samples rows = samples_of(pool, &axes[0]);
    Samples columns = samples_of(pool, &axes[1]);
    double inside[2] = {0};
    for (int64_t y = 0; y < rows.count; y++) {
        inside[0] += bilinear_taps(&rows, y, &axes[0]).count > 0;
    }
    for (int64_t x = 0; x < columns.count; x++) {
        inside[1] += bilinear_taps(&columns, x, &axes[1]).count > 0;
    }
    double total = fmax(rows.total * columns.total, 1);
    fill(blend, pool->largest && inside[0] * inside[1] == total ? -INFINITY : 0);
    blend->mode = pool->largest ? BLEND_MAX : BLEND_ADD;
    blend->scale = pool->largest ? 1 : 1 / total;
    for (int64_t y = 0; y < rows.count; y++) {
        blend->axes[0] = bilinear_taps(&rows, y, &axes[0]);
        for (int64_t x = 0; x < columns.count; x++) {
            blend->axes[1] = bilinear_taps(&columns, x, &axes[1]);
            blend_pixels(blend);
        }
    }
}

// The pixel at which part `index` of the region starts, once `rounding` has been applied.
static int64_t bin_edge(const BinAxis *axis, int64_t index, double (*rounding)(double)) {
    double low = round(axis->low);
    double bin =
        in_precision_of(axis->dtype, fmax(round(axis->high) - low + 1, 1) / (double)axis->bins);
    double edge = low + rounding(in_precision_of(axis->dtype, (double)index * bin));
    return (int64_t)fmin(fmax(edge, 0), (double)axis->size);
}

static void max_bin(const RoiPool *pool, const BinAxis axes[2], Blend *blend) {
    (void)pool;
    int64_t top = bin_edge(&axes[0], axes[0].index, floor);
    int64_t bottom = bin_edge(&axes[0], axes[0].index + 1, ceil);
    int64_t left = bin_edge(&axes[1], axes[1].index, floor);
    int64_t right = bin_edge(&axes[1], axes[1].index + 1, ceil);
    fill(blend, top < bottom && left < right ? -INFINITY : 0);
    blend->mode = BLEND_MAX;
    blend->scale = 1;
    for (int64_t y = top; y < bottom; y++) {
        blend->axes[0] = (AxisTaps){1, {y}, {1}};
        for (int64_t x = left; x < right; x++) {
            blend->axes[1] = (AxisTaps){1, {x}, {1}};
            blend_pixels(blend);
        }
    }
}

static int64_t image_of(const OpCall *call, int64_t region) {
    const RoiPool *pool = call->params;
    return pool->columns > CORNERS
               ? tensor_int(&call->inputs[INPUT_REGIONS], region * pool->columns)
               : tensor_int(&call->inputs[INPUT_IMAGE_INDICES], region);
}

// `which` counts x1, y1, x2, y2.
static double corner_of(const OpCall *call, int64_t region, int which) {
    const RoiPool *pool = call->params;
    const Tensor *regions = &call->inputs[INPUT_REGIONS];
    double given = tensor_real(regions, (region + 1) * pool->columns - CORNERS + which);
    return in_precision_of(regions->dtype, given * pool->scale);
}

static void pool_bins(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const OpCall *call = context;
    const RoiPool *pool = call->params;
    const Tensor *input = &call->inputs[0];
    const int64_t *bins = &call->outputs[0].shape.dims[2];
    Blend blend = {.images = input, .channels = input->shape.dims[1]};
    for (int64_t bin = begin; bin < end; bin++) {
        int64_t region = bin / bins[1] / bins[0];
        int64_t index[2] = {bin / bins[1] % bins[0], bin % bins[1]};
        BinAxis axes[2];
        for (int i = 0; i < 2; i++) {
            axes[i] = (BinAxis){input->dtype,
                                corner_of(call, region, 1 - i),
                                corner_of(call, region, 3 - i),
                                index[i],
                                bins[i],
                                input->shape.dims[2 + i]};
        }
        blend.image = image_of(call, region);
        blend.target =
            (char *)call->outputs[0].data + bin * blend.channels * dtype_size(input->dtype);
        pool->pool_bin(pool, axes, &blend);
    }
}

static Status run_regions(OpCall *call) {
    const Shape *shape = &call->outputs[0].shape;
    int64_t images = call->inputs[0].shape.dims[0];
    for (int64_t region = 0; region < shape->dims[0]; region++) {
        int64_t image = image_of(call, region);
        if (image < 0 || image >= images) {
            return OP_INVALID(call, "region %" PRId64 " names image %" PRId64 " of %" PRId64,
                              region, image, images);
        }
        for (int which = 0; which < CORNERS; which++) {
            if (!isfinite(corner_of(call, region, which))) {
                return OP_INVALID(call, "region %" PRId64 " is not finite", region);
            }
        }
    }
    parallel_for(shape_count(shape) / shape->dims[1], parallel_grain(16 * shape->dims[1]),
                 pool_bins, call);
    return STATUS_OK;
}

static Status infer_regions(OpCall *call, int64_t height, int64_t width) {
    RoiPool *pool = call->params;
    const Tensor *input = &call->inputs[0];
    int64_t regions = call->inputs[INPUT_REGIONS].shape.dims[0];
    pool->scale = attribute_float(call->node, "spatial_scale", 1);
    TRY(op_check_rank(call, 0, 4, 4));
    TRY(op_check_same_type(call, 0, INPUT_REGIONS));
    TRY(op_check_rank(call, INPUT_REGIONS, 2, 2));
    TRY(op_check_shape(call, INPUT_REGIONS, &SHAPE(regions, pool->columns)));
    if (height < 1 || width < 1 || shape_product(&input->shape, 2, 4) == 0) {
        return OP_INVALID(call,
                          "cannot pool an input of shape %s into %" PRId64 " by %" PRId64 " bins",
                          shape_text(&input->shape).text, height, width);
    }
    op_set_output(call, 0, input->dtype, &SHAPE(regions, input->shape.dims[1], height, width));
    return STATUS_OK;
}

static Status infer_align(OpCall *call) {
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const transforms[] = {"half_pixel", "output_half_pixel", NULL};
    const Node *node = call->node;
    int mode = 0;
    int transform = 0;
    TRY(op_choice(call, "mode", modes, &mode));
    TRY(op_choice(call, "coordinate_transformation_mode", transforms, &transform));
    int64_t ratio = max_i64(attribute_int(node, "sampling_ratio", 0), 0);
    if (ratio > MAX_SAMPLING_RATIO) {
        return OP_UNSUPPORTED(call, "attribute sampling_ratio above %d is not supported",
                              MAX_SAMPLING_RATIO);
    }
    *(RoiPool *)call->params =
        (RoiPool){align_bin, CORNERS, .largest = mode == 1,
                  .half_pixel = node->opset >= 16 && transform == 0, .sampling_ratio = ratio};
    TRY(infer_regions(call, attribute_int(node, "output_height", 1),
                      attribute_int(node, "output_width", 1)));
    TRY(op_check_type(call, INPUT_IMAGE_INDICES, TYPES_INDEX));
    return op_check_shape(call, INPUT_IMAGE_INDICES, &SHAPE(call->outputs[0].shape.dims[0]));
}

static Status infer_max(OpCall *call) {
    IntList bins;
    TRY(op_int_list(call, "pooled_shape", -1, &bins));
    if (bins.count != 2) {
        return OP_INVALID(call, "pooled_shape has %d entries; expected 2", bins.count);
    }
    *(RoiPool *)call->params = (RoiPool){max_bin, .columns = 1 + CORNERS};
    return infer_regions(call, bins.items[0], bins.items[1]);
}

static Status prepare_regions(OpCall *call) {
    call->inputs[0].layout = call->outputs[0].layout = layout_channels_last(4);
    call->inputs[INPUT_REGIONS].layout = LAYOUT_PLAIN;
    return STATUS_OK;
}

#define REGION_ROW(op_name, inputs)                                                              \
    .name = (op_name), .min_inputs = (inputs), .max_inputs = (inputs), .types = TYPES_FLOAT,     \
    .flags = OP_ANY_LAYOUT | OP_HALF_AS_F32, .params_size = sizeof(RoiPool), .run = run_regions, \
    .prepare_native = prepare_regions

static const Op region_ops[] = {
    {REGION_ROW("RoiAlign", 3), .since = 10, .infer = infer_align,
     .attributes = "coordinate_transformation_mode:s mode:s output_height:i output_width:i "
                   "sampling_ratio:i spatial_scale:f"},
    {REGION_ROW("MaxRoiPool", 2), .since = 1, .infer = infer_max,
     .attributes = "pooled_shape:is! spatial_scale:f"},
};
REGISTER_OPS(region_ops);
