// DequantizePacked: GGUF's block formats, but for the IQ1, IQ2 and IQ3 ones, which need codebooks.
#include "cpu/parallel.h"
#include "native/convert.h"
#include "ops/support.h"
#include "tensor/half.h"

enum { LARGEST_BLOCK = 256 };

static float half_at(const uint8_t *bytes) {
    return f16_to_f32((uint16_t)(bytes[0] | bytes[1] << 8));
}

// Field `i` of `bits` bits. Each run of `run` bytes gives all its lowest fields, then the next.
static int field(const uint8_t *bytes, int bits, int run, int i) {
    int in_run = run * 8 / bits;
    return bytes[i / in_run * run + i % run] >> (i % in_run / run * bits) & ((1 << bits) - 1);
}

static float signed_byte(uint8_t byte) {
    return (float)((byte ^ 0x80) - 0x80);
}

static int five_bits(const uint8_t *bytes, int i) {
    return field(bytes, 1, 1, i) << 4 | field(bytes + 4, 4, 16, i);
}

static float nonlinear(int code) {
    static const float levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
    return levels[code];
}

// Twice the value of an E2M1 float.
static float doubled_fp4(int code) {
    static const int sizes[] = {0, 1, 2, 3, 4, 6, 8, 12};
    return (float)(code & 8 ? -sizes[code & 7] : sizes[code]);
}

// Q4_K and Q5_K have a 6-bit scale and a 6-bit minimum for each 32 elements.
static float k_scaled(const uint8_t *block, int i, int code) {
    float factors[2];
    int part = i / 32;
    for (int which = 0; which < 2; which++) {
        int own = block[4 + 4 * which + part % 4];
        int low = block[12 + part % 4] >> 4 * which & 15;
        factors[which] =
            half_at(which ? block + 2 : block) * (float)(part < 4 ? own & 63 : own >> 6 << 4 | low);
    }
    return factors[0] * (float)code - factors[1];
}

// Five base-3 digits a byte, as a fraction of 256, in runs of 32, 16 and 4 bytes.
static int ternary(const uint8_t *block, int i) {
    static const int powers[] = {1, 3, 9, 27, 81};
    int start = i < 160 ? 0 : i < 240 ? 32 : 48;
    int run = i < 160 ? 32 : i < 240 ? 16 : 4;
    int place = i - 5 * start;
    return (block[start + place % run] * powers[place / run] & 255) * 3 >> 8;
}

// Half the value of an unsigned E4M3 float; its NaN counts as 0.
static float halved_fp8(int code) {
    int exponent = code >> 3 & 15;
    return code == 127
               ? 0
               : ldexpf((float)((code & 7) + (exponent ? 8 : 0)), exponent ? exponent - 11 : -10);
}

static float float_at(const uint8_t *bytes) {
    float value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

// The name, the elements and bytes of a block, and the value of element `i` of the block at `b`.
// clang-format off
#define FORMATS(ROW) \
    ROW(q1_0, 128, 18, field(b + 2, 1, 1, i) ? half_at(b) : -half_at(b)) \
    ROW(q2_0, 64, 18, half_at(b) * (float)(field(b + 2, 2, 1, i) - 1)) \
    ROW(q4_0, 32, 18, half_at(b) * (float)(field(b + 2, 4, 16, i) - 8)) \
    ROW(q4_1, 32, 20, half_at(b) * (float)field(b + 4, 4, 16, i) + half_at(b + 2)) \
    ROW(q5_0, 32, 22, half_at(b) * (float)(five_bits(b + 2, i) - 16)) \
    ROW(q5_1, 32, 24, half_at(b) * (float)five_bits(b + 4, i) + half_at(b + 2)) \
    ROW(q8_0, 32, 34, half_at(b) * signed_byte(b[2 + i])) \
    ROW(q8_1, 32, 36, half_at(b) * signed_byte(b[4 + i])) \
    ROW(q2_k, 256, 84, half_at(b + 80) * (float)(b[i / 16] & 15) * (float)field(b + 16, 2, 32, i) - \
        half_at(b + 82) * (float)(b[i / 16] >> 4)) \
    ROW(q3_k, 256, 110, half_at(b + 108) * \
        (float)(field(b + 96, 4, 8, i / 16) + 16 * field(b + 104, 2, 4, i / 16) - 32) * \
        (float)(field(b + 32, 2, 32, i) + 4 * field(b, 1, 32, i) - 4)) \
    ROW(q4_k, 256, 144, k_scaled(b, i, field(b + 16, 4, 32, i))) \
    ROW(q5_k, 256, 176, k_scaled(b, i, field(b + 48, 4, 32, i) + 16 * field(b + 16, 1, 32, i))) \
    ROW(q6_k, 256, 210, half_at(b + 208) * signed_byte(b[192 + i / 16]) * \
        (float)(field(b, 4, 64, i) + 16 * field(b + 128, 2, 32, i) - 32)) \
    ROW(q8_k, 256, 292, float_at(b) * signed_byte(b[4 + i])) \
    ROW(iq4_nl, 32, 18, half_at(b) * nonlinear(field(b + 2, 4, 16, i))) \
    ROW(iq4_xs, 256, 136, half_at(b) * \
        (float)(field(b + 4, 4, 1, i / 32) + 16 * field(b + 2, 2, 1, i / 32) - 32) * \
        nonlinear(field(b + 8, 4, 16, i))) \
    ROW(tq1_0, 256, 54, half_at(b + 52) * (float)(ternary(b, i) - 1)) \
    ROW(tq2_0, 256, 66, half_at(b + 64) * (float)(field(b, 2, 32, i) - 1)) \
    ROW(mxfp4, 32, 17, ldexpf(1, b[0] - 128) * doubled_fp4(field(b + 1, 4, 16, i))) \
    ROW(nvfp4, 64, 36, halved_fp8(b[i / 16]) * doubled_fp4(field(b + 4, 4, 8, i)))
// clang-format on

#define DEFINE_DECODER(name, elements, bytes, value)             \
    static void decode_##name(const uint8_t *b, float *values) { \
        for (int i = 0; i < (elements); i++) {                   \
            values[i] = (value);                                 \
        }                                                        \
    }
FORMATS(DEFINE_DECODER)

typedef struct {
    int elements;
    int bytes;
    void (*decode)(const uint8_t *block, float *values);
} Format;

#define FORMAT_ROW(name, elements, bytes, value) {elements, bytes, decode_##name},
#define FORMAT_NAME(name, elements, bytes, value) "gguf:" #name,

static Status infer(OpCall *call) {
    static const Format formats[] = {FORMATS(FORMAT_ROW)};
    static const char *const names[] = {FORMATS(FORMAT_NAME) NULL};
    int choice = 0;
    IntList dims;
    TRY(op_choice(call, "format", names, &choice));
    TRY(op_int_list(call, "shape", -1, &dims));
    Format format = *(Format *)call->params = formats[choice];
    DType dtype = dtype_from_onnx(attribute_int(call->node, "output_dtype", DTYPE_F32));
    if (!dtype_in(dtype, TYPES_FLOAT)) {
        return OP_INVALID(call, "output_dtype must be a float type");
    }
    Shape shape = {.rank = dims.count <= MAX_RANK ? dims.count : 0};
    memcpy(shape.dims, dims.items, sizeof shape.dims);
    if (shape.rank == 0 || !shape_is_valid(&shape) ||
        shape.dims[shape.rank - 1] % format.elements != 0) {
        return OP_INVALID(call, "shape must be valid, and end in a multiple of %d",
                          format.elements);
    }
    op_set_output(call, 0, dtype, &shape);
    return op_check_shape(call, 0, &SHAPE(shape_count(&shape) / format.elements * format.bytes));
}

static void decode_blocks(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const OpCall *call = context;
    const Format *format = call->params;
    const Tensor *y = &call->outputs[0];
    float values[LARGEST_BLOCK];
    for (int64_t block = begin; block < end; block++) {
        format->decode((const uint8_t *)call->inputs[0].data + block * format->bytes, values);
        convert_span(DTYPE_F32, values, y->dtype,
                     (char *)y->data + (size_t)(block * format->elements) * dtype_size(y->dtype),
                     format->elements);
    }
}

static Status run(OpCall *call) {
    const Format *format = call->params;
    parallel_for(tensor_count(&call->outputs[0]) / format->elements,
                 parallel_grain(format->elements), decode_blocks, call);
    return STATUS_OK;
}

static const Op block_decoders[] = {
    {.name = "DequantizePacked",
     .since = 29,
     .min_inputs = 1,
     .max_inputs = 1,
     .types = DTYPE_BIT(DTYPE_U8),
     .attributes = "format:s! shape:is! output_dtype:i",
     .params_size = sizeof(Format),
     .infer = infer,
     .run = run},
};
REGISTER_OPS(block_decoders);
