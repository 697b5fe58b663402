// Pack and Unpack: groups of small codes as numbers in a stream of bits, lowest first.
#include "base/checked.h"
#include "native/walk.h"
#include "ops/support.h"

#include <string.h>

typedef struct {
    int axis;
    int64_t radix;
    int64_t group; // codes
    int64_t limit; // radix ^ group
    int width;     // bits of a group
    int word_bits;
    int64_t codes; // of a line
    int64_t words;
} Params;

static Status read_coding(OpCall *call, Params *params) {
    const Node *node = call->node;
    TRY(op_axis(call, attribute_int(node, "axis", -1), call->inputs[0].shape.rank, &params->axis));
    params->radix = attribute_int(node, "radix", 0);
    params->group = attribute_int(node, "group_size", 0);
    bool valid = true;
    if (node_attribute(node, "bits")) {
        int64_t bits = attribute_int(node, "bits", 0);
        valid = bits >= 1 && bits <= 8 && !params->radix && !params->group;
        params->radix = valid ? 1 << bits : 0;
        params->group = 1;
    }
    valid = valid && params->radix >= 2 && params->radix <= 256 && params->group >= 1;
    params->limit = 1;
    for (int64_t i = 0; valid && i < params->group; i++) {
        valid = checked_mul(params->limit, params->radix, &params->limit);
    }
    if (!valid) {
        return OP_INVALID(call, "it needs either bits from 1 to 8, or a radix from 2 to 256 and a "
                                "group_size whose power is below 2^63");
    }
    params->width = 64 - __builtin_clzll((uint64_t)params->limit - 1);
    return STATUS_OK;
}

static void count_words(Params *params, DType storage, int64_t codes) {
    params->word_bits = storage == DTYPE_U8 ? 8 : 32;
    params->codes = codes;
    params->words = ceil_div(ceil_div(codes, params->group) * params->width, params->word_bits);
}

static Status infer_pack(OpCall *call) {
    Params *params = call->params;
    Shape shape = call->inputs[0].shape;
    DType storage = dtype_from_onnx(attribute_int(call->node, "output_type", DTYPE_U8));
    if (storage != DTYPE_U8 && storage != DTYPE_U32) {
        return OP_INVALID(call, "output_type must be UINT8 or UINT32");
    }
    TRY(read_coding(call, params));
    count_words(params, storage, shape.dims[params->axis]);
    shape.dims[params->axis] = params->words;
    op_set_output(call, 0, storage, &shape);
    return STATUS_OK;
}

static Status infer_unpack(OpCall *call) {
    Params *params = call->params;
    Shape shape = call->inputs[0].shape;
    TRY(read_coding(call, params));
    TRY(op_check_type(call, 1, TYPES_INDEX));
    TRY(op_check_rank(call, 1, 0, 0));
    int64_t codes = shape.dims[params->axis] = tensor_int(&call->inputs[1], 0);
    if (!shape_is_valid(&shape)) {
        return OP_INVALID(call, "a count of %" PRId64 " is out of range", codes);
    }
    op_set_output(call, 0, DTYPE_U8, &shape);
    count_words(params, call->inputs[0].dtype, codes);
    shape.dims[params->axis] = params->words;
    return op_check_shape(call, 0, &shape);
}

// The byte that holds a bit of a line. Words are little-endian.
static uint8_t *byte_of(const Params *params, const Tensor *words, int64_t inner, int64_t line,
                        int64_t bit) {
    int64_t word = (line / inner * params->words + bit / params->word_bits) * inner + line % inner;
    return (uint8_t *)words->data + (word * params->word_bits + bit % params->word_bits) / 8;
}

static uint8_t *code_at(const Params *params, const Tensor *codes, int64_t inner, int64_t line,
                        int64_t place) {
    return (uint8_t *)codes->data + (line / inner * params->codes + place) * inner + line % inner;
}

static Status run_pack(OpCall *call) {
    const Params *params = call->params;
    Lines lines = walk_along(&call->inputs[0], params->axis);
    memset(call->outputs[0].data, 0, tensor_bytes(&call->outputs[0]));
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        for (int64_t first = 0, bit = 0; first < params->codes; first += params->group) {
            int64_t number = 0;
            for (int64_t i = min_i64(first + params->group, params->codes) - 1; i >= first; i--) {
                uint8_t code = *code_at(params, &call->inputs[0], lines.inner, line, i);
                if (code >= params->radix) {
                    return OP_INVALID(call, "code %d is not below %" PRId64, code, params->radix);
                }
                number = number * params->radix + code;
            }
            for (int i = 0; i < params->width; i++, bit++) {
                *byte_of(params, &call->outputs[0], lines.inner, line, bit) |=
                    (uint8_t)((number >> i & 1) << bit % 8);
            }
        }
    }
    return STATUS_OK;
}

static Status run_unpack(OpCall *call) {
    const Params *params = call->params;
    Lines lines = walk_along(&call->outputs[0], params->axis);
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        for (int64_t first = 0, bit = 0; first < params->codes; first += params->group) {
            int64_t number = 0;
            for (int i = 0; i < params->width; i++, bit++) {
                int64_t byte = *byte_of(params, &call->inputs[0], lines.inner, line, bit);
                number |= (byte >> bit % 8 & 1) << i;
            }
            if (number >= params->limit) {
                return OP_INVALID(call, "group %" PRId64 " is not below %" PRId64, number,
                                  params->limit);
            }
            for (int64_t i = first; i < min_i64(first + params->group, params->codes); i++) {
                *code_at(params, &call->outputs[0], lines.inner, line, i) =
                    (uint8_t)(number % params->radix);
                number /= params->radix;
            }
        }
    }
    return STATUS_OK;
}

#define CODING "axis:i bits:i group_size:i radix:i"

static const Op packers[] = {
    {.name = "Pack",
     .since = 29,
     .min_inputs = 1,
     .max_inputs = 1,
     .types = DTYPE_BIT(DTYPE_U8),
     .attributes = CODING " output_type:i",
     .params_size = sizeof(Params),
     .infer = infer_pack,
     .run = run_pack},
    {.name = "Unpack",
     .since = 29,
     .min_inputs = 2,
     .max_inputs = 2,
     .types = DTYPE_BIT(DTYPE_U8) | DTYPE_BIT(DTYPE_U32),
     .attributes = CODING,
     .shape_inputs = INPUT_BIT(1),
     .params_size = sizeof(Params),
     .infer = infer_unpack,
     .run = run_unpack},
};
REGISTER_OPS(packers);
