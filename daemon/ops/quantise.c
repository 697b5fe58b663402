// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include "native/quantise.h"
#include "base/checked.h"
#include "cpu/isa.h"
#include "native/convert.h"
#include "ops/support.h"

#include <string.h>

#define TYPES_REAL (TYPES_F32 | TYPES_HALF)
#define TYPES_CODE \
    (DTYPE_BIT(DTYPE_U8) | DTYPE_BIT(DTYPE_S8) | DTYPE_BIT(DTYPE_U16) | DTYPE_BIT(DTYPE_S16))

enum { X, SCALE, ZERO };

typedef struct {
    int axis;      // -1 for one scale
    int64_t block; // 0 unless blocked
    DType precision;
} Params;

static Status read_type(OpCall *call, const char *attribute, DType otherwise, DTypeSet allowed,
                        DType *dtype) {
    int64_t number = attribute_int(call->node, attribute, 0);
    number = number ? number : otherwise;
    *dtype = dtype_from_onnx(number);
    if (!dtype_in(*dtype, allowed)) {
        return OP_UNSUPPORTED(call, "%s %s is not supported", attribute, dtype_onnx_name(number));
    }
    return STATUS_OK;
}

static Status read_granularity(OpCall *call) {
    Params *params = call->params;
    const Tensor *scale = &call->inputs[SCALE];
    const Tensor *zero = &call->inputs[ZERO];
    Shape expected = call->inputs[X].shape;
    TRY(op_check_type(call, SCALE, TYPES_REAL));
    params->block = attribute_int(call->node, "block_size", 0);
    if (params->block < 0) {
        return OP_INVALID(call, "block_size must not be negative");
    }
    if (scale->shape.rank <= 1 && tensor_count(scale) == 1) {
        params->axis = -1;
        return tensor_count(zero) == 1 ? STATUS_OK : op_check_shape(call, ZERO, &scale->shape);
    }
    TRY(op_axis(call, attribute_int(call->node, "axis", 1), expected.rank, &params->axis));
    if (params->block) {
        expected.dims[params->axis] = ceil_div(expected.dims[params->axis], params->block);
    } else {
        expected = SHAPE(expected.dims[params->axis]);
    }
    TRY(op_check_shape(call, SCALE, &expected));
    return op_check_shape(call, ZERO, &expected);
}

static Status infer_quantise(OpCall *call) {
    DType zero = call->inputs[ZERO].dtype;
    DType dtype = DTYPE_NONE;
    TRY(read_granularity(call));
    TRY(read_type(call, "precision", call->inputs[SCALE].dtype, TYPES_REAL,
                  &((Params *)call->params)->precision));
    TRY(read_type(call, "output_dtype", zero ? zero : DTYPE_U8, TYPES_CODE, &dtype));
    if (zero && zero != dtype) {
        return OP_INVALID(call, "output_dtype differs from the zero point's type");
    }
    op_set_output(call, 0, dtype, &call->inputs[X].shape);
    return STATUS_OK;
}

static Status infer_dequantise(OpCall *call) {
    DType dtype = DTYPE_NONE;
    TRY(read_granularity(call));
    TRY(op_check_type(call, ZERO, DTYPE_BIT(call->inputs[X].dtype)));
    TRY(read_type(call, "output_dtype", call->inputs[SCALE].dtype, TYPES_REAL, &dtype));
    op_set_output(call, 0, dtype, &call->inputs[X].shape);
    return STATUS_OK;
}

// With one scale, the layout does not matter.
static Status prepare(OpCall *call) {
    if (((const Params *)call->params)->axis >= 0) {
        call->inputs[X].layout = LAYOUT_PLAIN;
    }
    call->inputs[SCALE].layout = call->inputs[ZERO].layout = LAYOUT_PLAIN;
    call->outputs[0].layout = call->inputs[X].layout;
    call->kernel.impl = isa_name(cpu_isa());
    return op_set_scratch(call, tensor_count(&call->inputs[SCALE]),
                          sizeof(float) + sizeof(int32_t));
}

static Quantisation per_tensor(const OpCall *call, const float *scales, const int32_t *zeros) {
    return (Quantisation){.source = &call->inputs[X],
                          .target = &call->outputs[0],
                          .scales = scales,
                          .zeros = zeros,
                          .lines = {1, 1, tensor_count(&call->inputs[X])},
                          .block = 1,
                          .precision = DTYPE_F32};
}

static Status run(OpCall *call) {
    const Params *params = call->params;
    const Tensor *scale = &call->inputs[SCALE];
    const Tensor *zero = &call->inputs[ZERO];
    int64_t count = tensor_count(scale);
    int32_t *zeros = (int32_t *)call->scratch + count;
    convert_elements(scale->dtype, scale->data, DTYPE_F32, call->scratch, count);
    if (tensor_present(zero)) {
        convert_elements(zero->dtype, zero->data, DTYPE_S32, zeros, count);
    } else {
        memset(zeros, 0, (size_t)count * sizeof *zeros);
    }
    Quantisation job = per_tensor(call, call->scratch, zeros);
    job.precision = params->precision;
    if (params->axis >= 0) {
        job.lines = walk_along(&call->inputs[X], params->axis);
        job.strides = (Lines){0, 1, 0};
        if (params->block) {
            job.block = params->block;
            job.strides = (Lines){count / job.lines.outer, job.lines.inner, 1};
        } else if (job.lines.inner == 1) { // the scales then run beside the elements
            job.lines = (Lines){job.lines.outer, 1, job.lines.length};
            job.strides = (Lines){0, 0, 1};
        }
    }
    (dtype_in(call->outputs[0].dtype, TYPES_CODE) ? quantise : dequantise)(&job);
    return STATUS_OK;
}

static Status infer_dynamic(OpCall *call) {
    op_set_output(call, 0, DTYPE_U8, &call->inputs[X].shape);
    op_set_output(call, SCALE, DTYPE_F32, &(Shape){0});
    op_set_output(call, ZERO, DTYPE_U8, &(Shape){0});
    return STATUS_OK;
}

static Status prepare_dynamic(OpCall *call) {
    call->outputs[0].layout = call->inputs[X].layout;
    call->kernel.impl = isa_name(cpu_isa());
    return STATUS_OK;
}

static Status run_dynamic(OpCall *call) {
    float scale = 1;
    int32_t zero = 0;
    quantisation_for(call->inputs[X].data, tensor_count(&call->inputs[X]), &scale, &zero);
    if (tensor_present(&call->outputs[0])) {
        Quantisation job = per_tensor(call, &scale, &zero);
        quantise(&job);
    }
    for (int i = SCALE; i <= ZERO; i++) {
        if (tensor_present(&call->outputs[i])) {
            store_real(call->outputs[i].dtype, call->outputs[i].data, 0,
                       i == SCALE ? scale : (float)zero);
        }
    }
    return STATUS_OK;
}

#define LINEAR(op_name, input_types, more_attributes, infer_function)                        \
    {                                                                                        \
        .name = (op_name), .since = 10, .min_inputs = 2, .max_inputs = 3,                    \
        .types = (input_types) | DTYPE_BIT(DTYPE_S32), .flags = OP_ANY_LAYOUT,               \
        .attributes = "axis:i block_size:i output_dtype:i" more_attributes,                  \
        .params_size = sizeof(Params), .infer = (infer_function), .prepare_native = prepare, \
        .run = run,                                                                          \
    }

static const Op quantisers[] = {
    LINEAR("QuantizeLinear", TYPES_REAL, " precision:i saturate:i", infer_quantise),
    LINEAR("DequantizeLinear", TYPES_CODE, "", infer_dequantise),
    {.name = "DynamicQuantizeLinear",
     .since = 11,
     .min_inputs = 1,
     .max_inputs = 1,
     .max_outputs = 3,
     .types = TYPES_F32,
     .flags = OP_ANY_LAYOUT,
     .infer = infer_dynamic,
     .prepare_native = prepare_dynamic,
     .run = run_dynamic},
};
REGISTER_OPS(quantisers);
