#include "diagnose/bench_line.h"

#include "diagnose/bench_case.h"
#include "exec/program_parts.h"
#include "exec/run.h"
#include "native/recurrent.h"
#include "ops/integer_product.h"
#include "ops/quantised_groups.h"
#include "ops/window.h"

#include <float.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct {
    OpCall call;
    const Tensor *src, *weights, *bias, *result;
    BenchCase bench;
    char tags[2][MAX_RANK + 1];
} Reading;

static void add_post_op(Reading *reading, BenchPostOp op) {
    reading->bench.post_ops[reading->bench.post_op_count++] = op;
}

static void add_sum(Reading *reading) {
    add_post_op(reading, (BenchPostOp){BENCH_SUM, .activation.alpha = 1});
}

static void add_operand(Reading *reading, BenchPostKind kind, int input) {
    const Tensor *operand = &reading->call.inputs[input];
    const Shape *result = &reading->result->shape;
    if (kind == BENCH_ADD && input < 32 && reading->call.kernel.in_place & INPUT_BIT(input)) {
        add_sum(reading);
        return;
    }
    // A vector's product has one axis less than its descriptor.
    bool is_matmul = reading->bench.driver == DRIVER_MATMUL;
    int rank = is_matmul ? reading->bench.matmul.shapes[0].rank : result->rank;
    Shape shape = shape_with_rank(&operand->shape, rank);
    int mask = 0;
    for (int axis = 0; axis < rank; axis++) {
        mask |= shape.dims[axis] > 1 ? 1 << axis : 0;
    }
    mask = tensor_count(operand) == shape_count(result) ? MASK_ALL : mask;
    add_post_op(reading, (BenchPostOp){kind, .dtype = operand->dtype, .mask = mask});
}

static void read_epilogue(Reading *reading) {
    const Epilogue *epilogue = reading->call.epilogue;
    for (int i = 0; epilogue && i < epilogue->post_op_count; i++) {
        const PostOp *op = &epilogue->post_ops[i];
        if (op->kind == POST_ACTIVATION) {
            add_post_op(reading, (BenchPostOp){BENCH_ACTIVATION, .activation = op->activation});
        } else {
            add_operand(reading, op->kind == POST_ADD ? BENCH_ADD : BENCH_MUL, op->input);
        }
    }
}

static bool has_bias(const Reading *reading) {
    const Epilogue *epilogue = reading->call.epilogue;
    return tensor_present(reading->bias) || (epilogue && epilogue->shift);
}

// --- Types

static void add_bounds(Reading *reading, const float *bounds) {
    Activation clip = {ACTIVATION_CLIP, bounds[0], bounds[1]};
    if (bounds[0] == 0 && bounds[1] >= FLT_MAX) {
        clip = bench_activation_defaults(ACTIVATION_RELU);
    }
    if (bounds[0] > -FLT_MAX || bounds[1] < FLT_MAX) {
        add_post_op(reading, (BenchPostOp){BENCH_ACTIVATION, .activation = clip});
    }
}

static void read_integer_operands(Reading *reading) {
    const OpCall *call = &reading->call;
    const IntegerForm *form = call->node->op->variant;
    const Attribute *bounds = node_attribute(call->node, GROUP_BOUNDS);
    const Tensor *scale = integer_input(call, form->b.scale);
    const int zeros[] = {form->a.zero, form->b.zero, form->y.zero};
    reading->weights = integer_input(call, form->b.values);
    reading->bias = integer_input(call, form->bias);
    if (tensor_present(scale)) {
        reading->bench.scaling = tensor_count(scale) > 1 ? SCALING_PER_OC : SCALING_COMMON;
    }
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        const Tensor *zero = integer_input(call, zeros[arg]);
        reading->bench.zero_points[arg] = zero->data ? (int)tensor_int(zero, 0) : 0;
    }
    if (bounds) {
        add_bounds(reading, bounds->floats);
    }
    if (bounds && tensor_present(integer_input(call, form->other.values))) {
        add_sum(reading);
        add_bounds(reading, bounds->floats + 2);
    }
}

static void read_operands(Reading *reading, const Policy *policy) {
    const OpCall *call = &reading->call;
    BenchCase *bench = &reading->bench;
    bool is_integer = call->node->op->prepare_onednn == integer_prepare_onednn;
    reading->src = &call->inputs[0];
    reading->weights = &call->inputs[1];
    reading->bias = integer_input(call, call->node->input_count > 2 ? 2 : NOWHERE);
    reading->result = &call->outputs[0];
    if (is_integer) {
        read_integer_operands(reading);
    }
    bench->types[ARG_SRC] = reading->src->dtype;
    bench->types[ARG_WEI] = is_integer ? reading->weights->dtype : reading->src->dtype;
    bench->types[ARG_DST] = reading->result->dtype;
    if (!is_integer && call->kernel.dtype == DTYPE_U8) {
        bench->types[ARG_WEI] = DTYPE_S8;
        bench->scaling = policy_scaling(policy);
    }
}

// --- Drivers

static bool read_conv(Reading *reading) {
    const Shape *src = &reading->src->shape;
    BenchConv *conv = &reading->bench.conv;
    *conv = (BenchConv){attribute_int(reading->call.node, "group", 1), src->dims[0], src->dims[1],
                        reading->weights->shape.dims[0], .has_bias = has_bias(reading)};
    read_epilogue(reading);
    return op_window(&reading->call, src, &reading->weights->shape, &conv->window) == STATUS_OK;
}

static void read_factor(Reading *reading, BenchArg arg, const Tensor *tensor, int rank) {
    Shape shape = tensor->shape;
    if (shape.rank == 1) {
        shape = arg == ARG_SRC ? SHAPE(1, shape.dims[0]) : SHAPE(shape.dims[0], 1);
    }
    int added = rank - shape.rank;
    bool swaps = attribute_int(reading->call.node, arg == ARG_SRC ? "transA" : "transB", 0);
    Shape given = shape_with_rank(&shape, rank);
    BenchMatmul *matmul = &reading->bench.matmul;
    matmul->shapes[arg].rank = rank;
    for (int place = 0; place < rank; place++) {
        int axis = place < added ? place : added + layout_axis(&tensor->layout, place - added);
        int as_used = swaps && axis >= rank - 2 ? 2 * rank - 3 - axis : axis;
        matmul->shapes[arg].dims[as_used] = given.dims[axis];
        reading->tags[arg][place] = (char)('a' + as_used);
        if (as_used != place && (arg == ARG_SRC || reading->bench.weights_vary)) {
            matmul->tags[arg] = reading->tags[arg];
        }
    }
}

static bool read_matmul(Reading *reading) {
    const Tensor *bias = reading->bias;
    int rank = (int)max_i64(2, max_i64(reading->src->shape.rank, reading->weights->shape.rank));
    read_factor(reading, ARG_SRC, reading->src, rank);
    read_factor(reading, ARG_WEI, reading->weights, rank);
    if (tensor_present(bias) &&
        (!bias->constant || shape_product(&bias->shape, 0, bias->shape.rank - 1) > 1)) {
        add_operand(reading, BENCH_ADD, (int)(bias - reading->call.inputs));
        reading->bias = integer_input(&reading->call, NOWHERE);
    }
    reading->bench.matmul.has_bias = has_bias(reading);
    read_epilogue(reading);
    return true;
}

static bool read_cell_function(const Node *node, BenchCellFunction *function) {
    static const char *const names[] = {"Relu", "Tanh", "Sigmoid"};
    const Attribute *given = node_attribute(node, "activations");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(given ? given->strings[0] : "Tanh", names[i]) == 0) {
            *function = (BenchCellFunction)i;
            return true;
        }
    }
    return false;
}

static bool read_rnn(Reading *reading) {
    const OpCall *call = &reading->call;
    const Node *node = call->node;
    const Shape *x = &reading->src->shape;
    int64_t batch_first = attribute_int(node, "layout", 0);
    BenchRnn *rnn = &reading->bench.rnn;
    *rnn = (BenchRnn){.layers = 1,
                      .steps = x->dims[batch_first],
                      .batch = x->dims[1 - batch_first],
                      .state = call->inputs[RECURRENT_R].shape.dims[2],
                      .input = x->dims[2]};
    if (reading->weights->shape.dims[0] == 2) {
        rnn->direction = BOTH_CONCAT;
    } else if (strcmp(attribute_string(node, "direction", ""), "reverse") == 0) {
        rnn->direction = RIGHT_TO_LEFT;
    }
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        reading->bench.types[arg] = call->kernel.dtype == DTYPE_BF16 ? DTYPE_BF16 : DTYPE_F32;
    }
    reading->bench.weights_vary = false;
    if (strcmp(node->op_type, "LSTM") == 0) {
        rnn->alg = ALG_LSTM;
        rnn->has_peepholes = tensor_present(&call->inputs[RECURRENT_PEEPHOLES]);
    } else if (strcmp(node->op_type, "GRU") == 0) {
        rnn->alg = attribute_int(node, "linear_before_reset", 0) ? ALG_LBR_GRU : ALG_GRU;
    }
    return rnn->alg != ALG_RNN || read_cell_function(node, &rnn->function);
}

static bool read_step(const StepRun *run, Reading *reading) {
    static const struct {
        const char *op;
        BenchDriver driver;
    } drivers[] = {
        {"Conv", DRIVER_CONV},
        {"ConvInteger", DRIVER_CONV},
        {"QLinearConv", DRIVER_CONV},
        {"MatMul", DRIVER_MATMUL},
        {"Gemm", DRIVER_MATMUL},
        {"MatMulInteger", DRIVER_MATMUL},
        {"QLinearMatMul", DRIVER_MATMUL},
        {"RNN", DRIVER_RNN},
        {"GRU", DRIVER_RNN},
        {"LSTM", DRIVER_RNN},
    };
    static bool (*const readers[])(Reading *) = {read_conv, read_matmul, read_rnn};
    const Node *node = run->step->node;
    // A pattern may carry the type of one of its nodes, and compute something else.
    bool is_group = node->op->prepare_onednn == integer_prepare_onednn;
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        if (strcmp(is_group ? node->op_type : node->op->name, drivers[i].op) == 0) {
            reading->bench.driver = drivers[i].driver;
            reading->bench.name = node->name;
            reading->bench.threads = run->plan->threads;
            read_operands(reading, run->runner->program->policy);
            ptrdiff_t place = reading->weights - reading->call.inputs;
            reading->bench.weights_vary = run->step->operands[place].storage != NO_STORAGE;
            return readers[drivers[i].driver](reading);
        }
    }
    return false;
}

bool bench_line(const StepRun *run, char *line, size_t capacity) {
    Error unused;
    Reading reading = {.call = *run->call, .bench = bench_case_defaults()};
    reading.call.err = &unused;
    *line = '\0';
    if (!run->step->node || !run->step->kernel.dnn || !read_step(run, &reading)) {
        return false;
    }
    Text text = {0};
    text_append(&text, "opgate-bench ");
    bench_case_write(&reading.bench, &text);
    bool fits = !text.failed && text.length < capacity;
    snprintf(line, capacity, "%s", fits ? text_string(&text) : "");
    text_free(&text);
    return fits;
}
