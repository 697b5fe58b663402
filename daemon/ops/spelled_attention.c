#include "ops/spelled_attention.h"

#include "cpu/isa.h"
#include "native/attention.h"
#include "ops/support.h"

// Failing here is no error: the pattern's nodes then run one by one.
static Status infer(OpCall *call) {
    const Tensor *inputs = call->inputs;
    TRY(op_check_same_type(call, SPELLED_QUERIES, SPELLED_DIVISOR));
    for (int i = 0; i < SPELLED_INPUT_COUNT; i++) {
        TRY(op_check_rank(call, i, i < SPELLED_MASK ? HEADS_RANK : 0, HEADS_RANK));
        int64_t count = tensor_count(&inputs[i]);
        if (count == 0 || (i >= SPELLED_FACTOR && count != 1)) {
            return OP_UNSUPPORTED(call, "input %d has %" PRId64 " elements", i, count);
        }
    }
    const int64_t *q = inputs[SPELLED_QUERIES].shape.dims;
    int64_t keys = inputs[SPELLED_KEYS].shape.dims[HEADS_COLUMN];
    int64_t value_depth = inputs[SPELLED_VALUES].shape.dims[HEADS_COLUMN];
    TRY(op_check_shape(call, SPELLED_KEYS, &SHAPE(q[0], q[1], q[3], keys)));
    TRY(op_check_shape(call, SPELLED_VALUES, &SHAPE(q[0], q[1], keys, value_depth)));
    if (!shape_broadcasts_to(&inputs[SPELLED_MASK].shape, &SHAPE(q[0], q[1], q[2], keys))) {
        return OP_UNSUPPORTED(call, "the mask does not broadcast to the scores");
    }
    *(Attention *)call->params = (Attention){.batch = q[0],
                                             .heads = q[1],
                                             .kv_heads = q[1],
                                             .queries = q[2],
                                             .keys = keys,
                                             .depth = q[3],
                                             .value_depth = value_depth};
    call->flops = op_product_flops(&SHAPE(q[0], q[1], q[2], keys), q[3] + value_depth);
    op_set_output(call, 0, DTYPE_F32, &SHAPE(q[0], q[1], q[2], value_depth));
    return STATUS_OK;
}

static Heads heads_of(const Tensor *tensor, bool transposed) {
    int64_t strides[MAX_RANK] = {0};
    if (tensor_present(tensor)) {
        tensor_broadcast_strides(tensor, HEADS_RANK, strides);
    }
    return (Heads){
        tensor->data,
        {strides[0], strides[1], strides[transposed ? 3 : 2], strides[transposed ? 2 : 3]}};
}

static float number_or_one(const Tensor *tensor) {
    return tensor_present(tensor) ? *(const float *)tensor->data : 1;
}

static Status run(OpCall *call) {
    const Tensor *inputs = call->inputs;
    Attention attention = *(const Attention *)call->params;
    attention.q = heads_of(&inputs[SPELLED_QUERIES], false);
    attention.k = heads_of(&inputs[SPELLED_KEYS], true);
    attention.v = heads_of(&inputs[SPELLED_VALUES], false);
    attention.mask = heads_of(&inputs[SPELLED_MASK], false);
    attention.y = heads_of(&call->outputs[0], false);
    attention.scale = number_or_one(&inputs[SPELLED_FACTOR]) *
                      number_or_one(&inputs[SPELLED_KEY_FACTOR]) /
                      number_or_one(&inputs[SPELLED_DIVISOR]);
    attention_f32(&attention, call->scratch);
    return STATUS_OK;
}

static Status prepare_native(OpCall *call) {
    // Models join the heads next, with a Transpose that this layout turns into a view.
    static const int heads_inside_rows[] = {HEADS_BATCH, HEADS_ROW, HEADS_HEAD, HEADS_COLUMN};
    call->outputs[0].layout = layout_from_order(heads_inside_rows, HEADS_RANK);
    call->kernel.impl = isa_name(cpu_isa());
    return op_set_scratch(call, attention_scratch_floats(call->params), sizeof(float));
}

static Status decline_onednn(OpCall *call) {
    return op_decline(call, DECLINE_NATIVE_FASTER);
}

const Op spelled_attention_op = {
    .name = "Attention",
    .min_inputs = SPELLED_MASK,
    .max_inputs = SPELLED_INPUT_COUNT,
    .types = TYPES_F32,
    .flags = OP_ANY_LAYOUT | OP_READS_STRIDES,
    .params_size = sizeof(Attention),
    .infer = infer,
    .run = run,
    .prepare_native = prepare_native,
    .prepare_onednn = decline_onednn,
};
