// A depthwise convolution as tiles of whole output lines, each from its own padded input.
#include "dnn/int8_parts.h"

#include "cpu/parallel.h"
#include "native/byte_rows.h"

#include <string.h>

// So many taps keep every sum below WIDE_SUM. The generated code has offsets of 32 bits.
enum { MOST_TAPS = 512, LONGEST_STEP = 512, MOST_TILE_BYTES = 1 << 28 };

typedef struct {
    DnnInt8 base;
    const DnnKernel *primitive;
    const void *weights;
    int32_t *column_sums;
    WindowAxis down, across;
    int64_t channels;
    int64_t lines; // of output in a tile; the last of an image moves back, to be as tall
    int64_t tiles; // for each image
    size_t codes_offset, sums_offset, thread_bytes;
} Depthwise;

static int64_t input_extent(const WindowAxis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + window_span(axis);
}

typedef struct {
    const Depthwise *kernel;
    const IntegerRun *run;
} Job;

static Status compute_tiles(const void *context, int64_t begin, int64_t end, Int8Thread *thread) {
    const Depthwise *kernel = ((const Job *)context)->kernel;
    const IntegerRun *run = ((const Job *)context)->run;
    const int64_t pixels = kernel->across.output;
    uint8_t *codes = (uint8_t *)int8_scratch(thread) + kernel->codes_offset;
    int32_t *sums = (int32_t *)(int8_scratch(thread) + kernel->sums_offset);
    RowTerms terms;
    integer_row_terms(&run->a, 0, 1, &terms);
    for (int64_t index = begin; index < end; index++) {
        const int64_t image = index / kernel->tiles;
        const int64_t wanted = index % kernel->tiles * kernel->lines;
        const int64_t first = min_i64(wanted, kernel->down.output - kernel->lines);
        image_read(run, image, first * kernel->down.stride,
                   input_extent(&kernel->down, kernel->lines),
                   input_extent(&kernel->across, pixels), codes);
        TRY(int8_run_primitive(thread, codes, kernel->weights, sums));
        SumTile tile = {.sums = sums + (wanted - first) * pixels * kernel->channels,
                        .stride = kernel->channels,
                        .rows = (first + kernel->lines - wanted) * pixels,
                        .columns = kernel->channels,
                        .y_row = (image * kernel->down.output + wanted) * pixels,
                        .row_terms = &terms,
                        .column_sums = kernel->column_sums};
        integer_finish(&run->result, &tile);
    }
    return STATUS_OK;
}

static Status run_depthwise(const DnnInt8 *base, const IntegerRun *run, Error *err) {
    // With one product for each code read, each costs as much as several of a matrix product's.
    enum { COST = 4 };
    const Depthwise *kernel = (const Depthwise *)base;
    int64_t products = kernel->lines * kernel->across.output * kernel->channels * run->product->k;
    Int8Tiles tiles = {.primitive = kernel->primitive,
                       .count = run->product->conv->batch * kernel->tiles,
                       .products = products * COST,
                       .compute = compute_tiles,
                       .context = &(Job){kernel, run},
                       .scratch = run->scratch,
                       .thread_bytes = kernel->thread_bytes};
    return int8_compute_tiles(&tiles, err);
}

static int32_t middle_code(const Quantised *b) {
    return b->values->dtype == DTYPE_U8 ? 128 : 0;
}

// Other zero points would take a second convolution.
static bool suits(const IntegerProduct *product, const Quantised *b) {
    const Window *window = &product->conv->window;
    bool fits = int8_is_known(b) && window->rank <= 2 && product->k <= MOST_TAPS;
    for (int i = 0; fits && i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        fits = axis->stride <= LONGEST_STEP && window_span(axis) <= LONGEST_STEP;
    }
    for (int64_t c = 0; fits && c < product->items; c++) {
        fits = integer_zero_at(b, c) == middle_code(b);
    }
    return fits;
}

static void write_signed(void *context, void *values) {
    const Quantised *b = context;
    const uint8_t *bytes = b->values->data;
    const int64_t count = tensor_count(b->values);
    for (int64_t i = 0; i < count; i++) {
        ((uint8_t *)values)[i] = (uint8_t)(bytes[i] ^ middle_code(b));
    }
}

static Status pack(DnnBuild *build, Depthwise *kernel, const Quantised *b, const Shape *shape) {
    const int64_t taps = tensor_count(b->values) / kernel->channels;
    const uint8_t *bytes = b->values->data;
    kernel->column_sums = ARENA_ARRAY(build->arena, int32_t, kernel->channels);
    if (!kernel->column_sums) {
        return FAIL_NO_MEMORY(build->err);
    }
    for (int64_t c = 0; c < kernel->channels; c++) {
        for (int64_t i = c * taps; i < (c + 1) * taps; i++) {
            kernel->column_sums[c] += (int8_t)(bytes[i] ^ middle_code(b));
        }
    }
    dnnl_memory_desc_t plain = NULL;
    TRY(dnn_describe(build, &(Tensor){.dtype = DTYPE_S8, .shape = *shape}, &plain));
    DnnWeights weights = {bytes, plain, write_signed, (void *)b, b->values->dtype};
    return dnn_pack_weights(build, dnn_argument_desc(build, DNNL_ARG_WEIGHTS), &weights,
                            &kernel->weights);
}

static void choose_tiles(Depthwise *kernel, int64_t batch) {
    const int64_t lines = kernel->down.output;
    const int64_t line_bytes = kernel->across.output * kernel->channels * (int64_t)sizeof(int32_t);
    int64_t tiles = ceil_div(lines, max_i64(TILE_SUM_BYTES / line_bytes, 1));
    while (batch * tiles % parallel_width() != 0 && tiles < lines) {
        tiles++;
    }
    kernel->lines = ceil_div(lines, tiles);
    kernel->tiles = ceil_div(lines, kernel->lines);
}

// The implementations that are written for depthwise convolutions never add products in 16 bits.
static bool is_exact(const DnnKernel *primitive) {
    const char *impl = dnn_kernel_impl(primitive);
    return int8_has_vnni(primitive) || strncmp(impl, "jit_", 4) == 0 || strstr(impl, "brdgmm");
}

static Status add_primitive(DnnBuild *build, Depthwise *kernel, const Shape *weights) {
    const WindowAxis *down = &kernel->down;
    const WindowAxis *across = &kernel->across;
    Tensor codes = {DTYPE_U8, layout_channels_last(4),
                    .shape = SHAPE(1, kernel->channels, input_extent(down, kernel->lines),
                                   input_extent(across, across->output))};
    Tensor sums = {DTYPE_S32, codes.layout,
                   .shape = SHAPE(1, kernel->channels, kernel->lines, across->output)};
    if (!shape_is_valid(&codes.shape) || tensor_bytes(&codes) > MOST_TILE_BYTES ||
        tensor_bytes(&sums) > MOST_TILE_BYTES) {
        build->declined = DECLINE_UNSUPPORTED;
        return STATUS_OK;
    }
    Int8Primitive primitive = {.is_convolution = true,
                               .strides = {down->stride, across->stride},
                               .gaps = {down->dilation - 1, across->dilation - 1}};
    TRY(dnn_describe(build, &codes, &primitive.codes));
    TRY(dnn_describe(build, &sums, &primitive.sums));
    TRY(dnn_describe_strided(build, DTYPE_S8, weights, NULL, &primitive.weights));
    TRY(int8_add_primitive(build, &primitive));
    if (build->declined || !is_exact(build->kernel)) {
        build->declined = build->declined ? build->declined : DECLINE_UNSUPPORTED;
        return STATUS_OK;
    }
    int8_reserve(&kernel->thread_bytes, dnn_kernel_scratch_bytes(build->kernel));
    kernel->codes_offset = int8_reserve(&kernel->thread_bytes, tensor_bytes(&codes));
    kernel->sums_offset = int8_reserve(&kernel->thread_bytes, tensor_bytes(&sums));
    return STATUS_OK;
}

Status int8_depthwise(DnnBuild *build, const IntegerProduct *product, const Quantised *b,
                      const DnnInt8 **kernel) {
    if (!suits(product, b)) {
        build->declined = DECLINE_UNSUPPORTED;
        return STATUS_OK;
    }
    Depthwise *made = ARENA_NEW(build->arena, Depthwise);
    if (!made) {
        return FAIL_NO_MEMORY(build->err);
    }
    const Window window = window_as_3d(&product->conv->window);
    *made = (Depthwise){.base.run = run_depthwise,
                        .down = window.axes[1],
                        .across = window.axes[2],
                        .channels = product->items};
    *kernel = &made->base;
    choose_tiles(made, product->conv->batch);
    const Shape weights = SHAPE(made->channels, 1, 1, made->down.kernel, made->across.kernel);
    TRY(add_primitive(build, made, &weights));
    if (build->declined) {
        return STATUS_OK;
    }
    made->primitive = build->kernel;
    made->base.scratch_bytes = made->thread_bytes * (size_t)parallel_width();
    return pack(build, made, b, &weights);
}
