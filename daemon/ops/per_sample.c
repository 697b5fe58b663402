// ReverseSequence and TensorScatter: a copy of the input, in which each sample of the batch then
// has a stretch of its own rewritten.
#include "base/checked.h"
#include "native/copy.h"
#include "ops/movement.h"

typedef struct {
    int batch_axis;
    int time_axis;
    int circular;
} Samples;

static Status infer_reverse_sequence(OpCall *call) {
    Samples *params = call->params;
    int64_t batch_axis = attribute_int(call->node, "batch_axis", 1);
    int64_t time_axis = attribute_int(call->node, "time_axis", 0);
    if ((batch_axis != 0 && batch_axis != 1) || time_axis != 1 - batch_axis) {
        return OP_INVALID(call, "of batch_axis and time_axis, one must be 0 and the other 1");
    }
    *params = (Samples){.batch_axis = (int)batch_axis, .time_axis = (int)time_axis};
    TRY(op_check_rank(call, 0, 2, MAX_RANK));
    TRY(op_check_type(call, 1, TYPES_INDEX));
    TRY(op_check_shape(call, 1, &SHAPE(call->inputs[0].shape.dims[batch_axis])));
    return op_infer_like_input(call);
}

// Copies `length` steps of one sample, from regions that start at its first step.
static void copy_steps(OpCall *call, int64_t sample, int64_t length, Region from, Region to) {
    const Samples *params = call->params;
    Move move = {call->outputs[0].shape, region_from(from, params->batch_axis, sample),
                 region_from(to, params->batch_axis, sample)};
    move.shape.dims[params->batch_axis] = 1;
    move.shape.dims[params->time_axis] = length;
    if (length > 0) {
        moves_run(&(MoveList){.items = &move, .count = 1}, call->inputs, call->outputs);
    }
}

static Status run_reverse_sequence(OpCall *call) {
    const Samples *params = call->params;
    const int64_t *dims = call->inputs[0].shape.dims;
    int time = params->time_axis;
    copy_tensor(&call->inputs[0], &call->outputs[0]);
    for (int64_t sample = 0; sample < dims[params->batch_axis]; sample++) {
        int64_t length = tensor_int(&call->inputs[1], sample);
        if (length < 0 || length > dims[time]) {
            return OP_INVALID(call,
                              "sequence_lens[%" PRId64 "] is %" PRId64 "; expected 0 to %" PRId64,
                              sample, length, dims[time]);
        }
        Region from = region_from(op_input_region(call, 0), time, length - 1);
        from.strides[time] = -from.strides[time];
        copy_steps(call, sample, length, from, op_output_region(call, 0));
    }
    return STATUS_OK;
}

enum { CACHE, UPDATE, WRITE_INDICES };

static Status infer_tensor_scatter(OpCall *call) {
    Samples *params = call->params;
    Shape shape = call->inputs[CACHE].shape;
    TRY(op_choice(call, "mode", (const char *const[]){"linear", "circular", NULL},
                  &params->circular));
    TRY(op_axis(call, attribute_int(call->node, "axis", -2), shape.rank, &params->time_axis));
    if (params->time_axis == 0) {
        return OP_INVALID(call, "axis may not be the batch axis");
    }
    int time = params->time_axis;
    shape.dims[time] = min_i64(shape.dims[time], call->inputs[UPDATE].shape.dims[time]);
    TRY(op_check_same_type(call, CACHE, UPDATE));
    TRY(op_check_shape(call, UPDATE, &shape));
    TRY(op_check_type(call, WRITE_INDICES, TYPES_INDEX));
    TRY(op_check_shape(call, WRITE_INDICES, &SHAPE(shape.dims[0])));
    return op_infer_like_input(call);
}

static Status run_tensor_scatter(OpCall *call) {
    const Samples *params = call->params;
    const Tensor *starts = &call->inputs[WRITE_INDICES];
    int time = params->time_axis;
    int64_t capacity = call->inputs[CACHE].shape.dims[time];
    int64_t length = call->inputs[UPDATE].shape.dims[time];
    Region from = op_input_region(call, UPDATE);
    Region to = op_output_region(call, 0);
    copy_tensor(&call->inputs[CACHE], &call->outputs[0]);
    for (int64_t sample = 0; sample < call->inputs[CACHE].shape.dims[0]; sample++) {
        int64_t start = tensor_present(starts) ? tensor_int(starts, sample) : 0;
        if (params->circular) {
            start = (start % capacity + capacity) % capacity;
        } else if (start < 0 || start > capacity - length) {
            return OP_INVALID(call,
                              "write_indices[%" PRId64 "] is %" PRId64 "; expected 0 to %" PRId64,
                              sample, start, capacity - length);
        }
        int64_t fitting = min_i64(length, capacity - start);
        copy_steps(call, sample, fitting, from, region_from(to, time, start));
        copy_steps(call, sample, length - fitting, region_from(from, time, fitting), to);
    }
    return STATUS_OK;
}

static const Op PER_SAMPLE_OPS[] = {
    {.name = "ReverseSequence",
     .since = 10,
     .min_inputs = 2,
     .max_inputs = 2,
     .types = TYPES_TENSOR,
     .attributes = "batch_axis:i time_axis:i",
     .params_size = sizeof(Samples),
     .infer = infer_reverse_sequence,
     .run = run_reverse_sequence},
    {.name = "TensorScatter",
     .since = 24,
     .min_inputs = 2,
     .max_inputs = 3,
     .types = TYPES_TENSOR,
     .attributes = "axis:i mode:s",
     .params_size = sizeof(Samples),
     .infer = infer_tensor_scatter,
     .run = run_tensor_scatter},
};
REGISTER_OPS(PER_SAMPLE_OPS);
