// MatMulInteger, QLinearMatMul, ConvInteger and QLinearConv.
#include "native/integer_product.h"
#include "cpu/isa.h"
#include "ops/support.h"
#include "ops/window.h"

#define TYPES_BYTE (DTYPE_BIT(DTYPE_U8) | DTYPE_BIT(DTYPE_S8))

// Where an operand's parts are among the inputs; -1 for nowhere.
typedef struct {
    int values, scale, zero;
} Places;

typedef struct {
    Places a, b, y;
    int bias;
} Form;

static const Form INTEGER = {{0, -1, 2}, {1, -1, 3}, {-1, -1, -1}, -1};
static const Form QLINEAR = {{0, 1, 2}, {3, 4, 5}, {-1, 6, 7}, -1};
static const Form QLINEAR_BIASED = {{0, 1, 2}, {3, 4, 5}, {-1, 6, 7}, 8};

typedef struct {
    IntegerProduct product;
    Convolution conv;
    const int16_t *packed_b; // NULL if B is packed on each run, at the end of scratch
    int64_t packed_offset;
} Params;

static const Tensor *input_at(const OpCall *call, int place) {
    static const Tensor absent = {0};
    return place < 0 ? &absent : &call->inputs[place];
}

static Quantised operand_at(const OpCall *call, Places places) {
    return (Quantised){places.values < 0 ? &call->outputs[0] : &call->inputs[places.values],
                       input_at(call, places.scale), input_at(call, places.zero)};
}

// A scale or zero point is one value, a vector of `length`, or has the last axes of `full`.
static Status check_spread(OpCall *call, int place, int64_t length, const Shape *full) {
    const Tensor *tensor = input_at(call, place);
    int64_t count = tensor_count(tensor);
    bool fits =
        !tensor_present(tensor) || count == 1 || shape_equal(&tensor->shape, &SHAPE(length));
    if (!fits && shape_broadcasts_to(&tensor->shape, full)) {
        Shape padded = shape_with_rank(&tensor->shape, full->rank);
        int first = 0;
        while (first < full->rank && padded.dims[first] == 1) {
            first++;
        }
        fits = count == shape_product(full, first, full->rank);
    }
    return fits ? STATUS_OK : op_check_shape(call, place, full);
}

static Status check_operand(OpCall *call, Places places, int64_t length, const Shape *full) {
    if (places.scale >= 0) {
        TRY(op_check_type(call, places.scale, TYPES_F32 | TYPES_HALF));
    }
    if (places.values >= 0) {
        TRY(op_check_type(call, places.values, TYPES_BYTE));
        TRY(op_check_type(call, places.zero, DTYPE_BIT(call->inputs[places.values].dtype)));
    }
    TRY(check_spread(call, places.scale, length, full));
    return check_spread(call, places.zero, length, full);
}

static Status set_result(OpCall *call, const Shape *shape) {
    const Form *form = call->node->op->variant;
    DType dtype = DTYPE_S32;
    if (form->y.zero >= 0) {
        TRY(op_check_type(call, form->y.zero, TYPES_BYTE));
        TRY(check_operand(call, form->y, 1, &(Shape){0}));
        dtype = call->inputs[form->y.zero].dtype;
    }
    op_set_output(call, 0, dtype, shape);
    return tensor_check_size(dtype, shape, call->err);
}

static Status infer_matmul(OpCall *call) {
    const Form *form = call->node->op->variant;
    IntegerProduct *product = &((Params *)call->params)->product;
    const Shape *left = &call->inputs[form->a.values].shape;
    const Shape *right = &call->inputs[form->b.values].shape;
    TRY(op_check_rank(call, form->a.values, 1, MAX_RANK));
    TRY(op_check_rank(call, form->b.values, 1, MAX_RANK));
    Tensor a = {.shape = left->rank == 1 ? SHAPE(1, left->dims[0]) : *left};
    Tensor b = {.shape = right->rank == 1 ? SHAPE(right->dims[0], 1) : *right};
    Shape rows = a.shape;
    Shape columns = b.shape;
    rows.dims[rows.rank - 1] = columns.dims[columns.rank - 2] = 1;
    product->k = a.shape.dims[--a.shape.rank];
    product->m = a.shape.dims[--a.shape.rank];
    product->n = b.shape.dims[--b.shape.rank];
    if (b.shape.dims[--b.shape.rank] != product->k ||
        !shape_broadcast(&a.shape, &b.shape, &product->batch)) {
        return OP_INVALID(call, "cannot multiply %s by %s", shape_text(left).text,
                          shape_text(right).text);
    }
    TRY(check_operand(call, form->a, product->m, &rows));
    TRY(check_operand(call, form->b, product->n, &columns));
    Shape shape = product->batch;
    if (left->rank > 1) {
        shape.dims[shape.rank++] = product->m;
    }
    if (right->rank > 1) {
        shape.dims[shape.rank++] = product->n;
    }
    TRY(set_result(call, &shape));
    product->items = shape_count(&product->batch);
    product->b_items = tensor_count(&b);
    tensor_broadcast_strides(&a, product->batch.rank, product->a_strides);
    tensor_broadcast_strides(&b, product->batch.rank, product->b_strides);
    return STATUS_OK;
}

static Status infer_conv(OpCall *call) {
    const Form *form = call->node->op->variant;
    Params *params = call->params;
    const Shape *input = &call->inputs[form->a.values].shape;
    const Shape *weights = &call->inputs[form->b.values].shape;
    Window window;
    TRY(op_window(call, input, weights, &window));
    int64_t groups = attribute_int(call->node, "group", 1);
    int64_t channels = weights->dims[0];
    if (groups < 1 || input->dims[1] % groups != 0 || channels % groups != 0 ||
        input->dims[1] / groups != weights->dims[1]) {
        return OP_INVALID(call, "weights %s do not fit the channels of %s at group = %" PRId64,
                          shape_text(weights).text, shape_text(input).text, groups);
    }
    TRY(check_operand(call, form->a, 1, &(Shape){0}));
    TRY(check_operand(call, form->b, channels, &SHAPE(channels)));
    if (form->bias >= 0) {
        TRY(op_check_type(call, form->bias, DTYPE_BIT(DTYPE_S32)));
        TRY(op_check_shape(call, form->bias, &SHAPE(channels)));
    }
    Shape shape = window_output_shape(&window, input->dims[0], channels);
    TRY(set_result(call, &shape));
    params->conv =
        (Convolution){false, shape.dims[0], groups, weights->dims[1], channels / groups, window};
    params->product = (IntegerProduct){.items = groups,
                                       .b_items = groups,
                                       .m = shape.dims[0] * shape_product(&shape, 2, shape.rank),
                                       .n = channels / groups,
                                       .k = shape_product(weights, 1, weights->rank)};
    return STATUS_OK;
}

static Status pack(void *context, void *packed, Error *err) {
    (void)err;
    const OpCall *call = context;
    Quantised b = operand_at(call, ((const Form *)call->node->op->variant)->b);
    integer_pack(&((const Params *)call->params)->product, &b, packed);
    return STATUS_OK;
}

static Status prepare(OpCall *call) {
    Params *params = call->params;
    const IntegerProduct *product = &params->product;
    Quantised b = operand_at(call, ((const Form *)call->node->op->variant)->b);
    if (tensor_count(&call->outputs[0]) == 0) {
        return STATUS_OK;
    }
    call->kernel.impl = isa_name(cpu_isa());
    int64_t packed_count = integer_packed_count(product);
    params->packed_offset = integer_scratch_count(product);
    TRY(op_set_scratch(call, params->packed_offset + packed_count, sizeof(int16_t)));
    if (!b.values->data || (tensor_present(b.zero) && !b.zero->data)) {
        return STATUS_OK;
    }
    int64_t form[] = {b.values->dtype, product->b_items, product->n, product->k,
                      product->conv ? conv_taps(product->conv) : 0};
    uint64_t recipe = weight_recipe(0, form, sizeof form);
    if (b.zero->data) {
        recipe = weight_recipe(recipe, b.zero->data, tensor_bytes(b.zero));
    }
    const void *packed = NULL;
    WeightRequest request = {b.values->data, recipe, (size_t)packed_count * sizeof(int16_t), pack,
                             call};
    TRY(weight_cache_get(call->weights, call->arena, &request, &packed, call->err));
    params->packed_b = packed;
    return op_set_scratch(call, params->packed_offset, sizeof(int16_t));
}

static Status prepare_conv(OpCall *call) {
    Params *params = call->params;
    params->product.conv = &params->conv;
    for (int i = 1; i < call->input_count; i++) {
        call->inputs[i].layout = LAYOUT_PLAIN;
    }
    call->inputs[0].layout = call->outputs[0].layout =
        layout_channels_last(call->inputs[0].shape.rank);
    return prepare(call);
}

static Status run(OpCall *call) {
    const Form *form = call->node->op->variant;
    const Params *params = call->params;
    IntegerRun job = {.product = &params->product,
                      .a = operand_at(call, form->a),
                      .b = operand_at(call, form->b),
                      .y = operand_at(call, form->y),
                      .bias = input_at(call, form->bias)->data,
                      .packed_b = params->packed_b,
                      .scratch = call->scratch};
    if (!job.packed_b) {
        job.packed_b = job.scratch + params->packed_offset;
        integer_pack(job.product, &job.b, job.scratch + params->packed_offset);
    }
    integer_multiply(&job);
    return STATUS_OK;
}

#define PRODUCT(op_name, form, fewest, most, ...)                                           \
    {                                                                                       \
        .name = (op_name), .since = 10, .min_inputs = (fewest), .max_inputs = (most),       \
        .types = TYPES_BYTE, .variant = &(form), .params_size = sizeof(Params), .run = run, \
        __VA_ARGS__                                                                         \
    }
#define MATMUL .infer = infer_matmul, .prepare_native = prepare
#define CONV                                                                                 \
    .flags = OP_ANY_LAYOUT, .attributes = WINDOW_ATTRIBUTES " group:i", .infer = infer_conv, \
    .prepare_native = prepare_conv

static const Op integer_products[] = {
    PRODUCT("MatMulInteger", INTEGER, 2, 4, MATMUL),
    PRODUCT("QLinearMatMul", QLINEAR, 8, 8, MATMUL),
    PRODUCT("ConvInteger", INTEGER, 2, 4, CONV),
    PRODUCT("QLinearConv", QLINEAR_BIASED, 8, 9, CONV),
};
REGISTER_OPS(integer_products);
