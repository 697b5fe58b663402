#include "diagnose/input_uses.h"

#include "ops/op.h"

#include <string.h>

// One use of the input, or of a value that holds its elements.
typedef struct {
    const Model *model;
    const Node *node;
    int input;
    InputUses *uses;
} Use;

// Absent unless it is known.
static const Tensor *operand(const Use *use, int input) {
    static const Tensor absent;
    if (input >= use->node->input_count || use->node->inputs[input] == NO_VALUE) {
        return &absent;
    }
    const Value *value = &use->model->values[use->node->inputs[input]];
    return tensor_present(&value->constant) ? &value->constant : &value->default_value;
}

// Weights may be stored in 8 or 16 bits, behind a node that converts them.
static const Shape *weight_shape(const Use *use, int input) {
    const Node *source = input < use->node->input_count && use->node->inputs[input] != NO_VALUE
                             ? use->model->values[use->node->inputs[input]].producer
                             : NULL;
    bool converts = source && (strcmp(source->op_type, "DequantizeLinear") == 0 ||
                               strcmp(source->op_type, "Cast") == 0);
    return converts && !tensor_present(operand(use, input))
               ? &operand(&(Use){.model = use->model, .node = source}, 0)->shape
               : &operand(use, input)->shape;
}

// --- Values

static void limit_index(InputUses *uses, int64_t length) {
    uses->is_index = true;
    if (length > 0 && (!uses->index_limit || length < uses->index_limit)) {
        uses->index_limit = length;
    }
}

static void gathers(const Use *use) {
    const Shape *data = weight_shape(use, 0);
    int64_t axis = attribute_int(use->node, "axis", 0);
    axis += axis < 0 ? data->rank : 0;
    if (use->input == 1) {
        limit_index(use->uses, axis >= 0 && axis < data->rank ? data->dims[axis] : 0);
    }
}

static void codes_one_hot(const Use *use) {
    if (use->input == 0) {
        limit_index(use->uses, tensor_count(operand(use, 1)) == 1 && operand(use, 1)->data
                                   ? tensor_int(operand(use, 1), 0)
                                   : 0);
    }
}

static void compares(const Use *use) {
    const Tensor *other = operand(use, 1 - use->input);
    if (other->data && tensor_count(other) == 1 && !use->uses->is_compared) {
        use->uses->is_compared = true;
        use->uses->for_equality = strcmp(use->node->op_type, "Equal") == 0;
        use->uses->compared_with = tensor_int(other, 0);
    }
}

// --- Shapes

// A negative axis counts from the end.
static void demand(const Use *use, int rank, int axis, int64_t size) {
    Shape *shape = &use->uses->shape;
    if (shape->rank == UNKNOWN_RANK) {
        for (shape->rank = 0; shape->rank < rank; shape->rank++) {
            shape->dims[shape->rank] = UNKNOWN_DIM;
        }
    }
    axis += axis < 0 ? shape->rank : 0;
    if (axis >= 0 && axis < shape->rank && shape->dims[axis] == UNKNOWN_DIM) {
        shape->dims[axis] = size;
    }
}

static void convolves(const Use *use) {
    const Shape *weights = weight_shape(use, 1);
    int64_t channels = 0;
    if (use->input == 0 && weights->rank > 2 &&
        !__builtin_mul_overflow(weights->dims[1], attribute_int(use->node, "group", 1),
                                &channels)) {
        bool transposed = strcmp(use->node->op_type, "ConvTranspose") == 0;
        demand(use, weights->rank, 1, transposed ? weights->dims[0] : channels);
    }
}

static void multiplies(const Use *use) {
    const Shape *weights = weight_shape(use, 1);
    if (use->input == 0 && weights->rank >= 2) {
        demand(use, 2, attribute_int(use->node, "transA", 0) ? -2 : -1,
               weights->dims[weights->rank - (attribute_int(use->node, "transB", 0) ? 1 : 2)]);
    }
}

static void recurs(const Use *use) {
    const Shape *weights = weight_shape(use, 1);
    if (use->input == 0 && weights->rank == 3) {
        demand(use, 3, 2, weights->dims[2]);
    }
}

static void broadcasts(const Use *use) {
    const Shape *other = weight_shape(use, use->input == 0 ? 1 : 0);
    for (int axis = 0; axis < other->rank; axis++) {
        if (other->dims[axis] > 1) {
            demand(use, other->rank, axis - other->rank, other->dims[axis]);
        }
    }
}

typedef struct {
    const char *op;
    void (*limits_values)(const Use *use);
    void (*limits_shape)(const Use *use);
    bool keeps_values; // of input 0
    bool keeps_shape;
} Reader;

static const Reader READERS[] = {
    {"Gather", gathers, .keeps_values = true},
    {"GatherElements", .limits_values = gathers, .keeps_values = true},
    {"OneHot", .limits_values = codes_one_hot},
    {"Equal", .limits_values = compares},
    {"Less", .limits_values = compares},
    {"LessOrEqual", .limits_values = compares},
    {"Greater", .limits_values = compares},
    {"GreaterOrEqual", .limits_values = compares},
    {"Conv", .limits_shape = convolves},
    {"ConvInteger", .limits_shape = convolves},
    {"ConvTranspose", .limits_shape = convolves},
    {"Gemm", .limits_shape = multiplies},
    {"MatMul", .limits_shape = multiplies},
    {"MatMulInteger", .limits_shape = multiplies},
    {"GRU", .limits_shape = recurs},
    {"LSTM", .limits_shape = recurs},
    {"RNN", .limits_shape = recurs},
    {"Add", .limits_shape = broadcasts, .keeps_shape = true},
    {"Div", .limits_shape = broadcasts, .keeps_shape = true},
    {"Mul", .limits_shape = broadcasts, .keeps_shape = true},
    {"Sub", .limits_shape = broadcasts, .keeps_shape = true},
    {"LayerNormalization", .limits_shape = broadcasts, .keeps_shape = true},
    {"DequantizeLinear", .keeps_shape = true},
    {"DynamicQuantizeLinear", .keeps_shape = true},
    {"QuantizeLinear", .keeps_shape = true},
    {"Cast", .keeps_values = true, .keeps_shape = true},
    {"Identity", .keeps_values = true, .keeps_shape = true},
    {"Concat", .keeps_values = true},
    {"Expand", .keeps_values = true},
    {"Flatten", .keeps_values = true},
    {"Reshape", .keeps_values = true},
    {"Slice", .keeps_values = true},
    {"Split", .keeps_values = true},
    {"Squeeze", .keeps_values = true},
    {"Tile", .keeps_values = true},
    {"Transpose", .keeps_values = true},
    {"Unsqueeze", .keeps_values = true},
};

static Reader reader_of(const Node *node) {
    for (size_t i = 0; i < COUNT_OF(READERS); i++) {
        if (strcmp(READERS[i].op, node->op_type) == 0) {
            return READERS[i];
        }
    }
    return (Reader){0};
}

enum { HAS_VALUES = 1, HAS_SHAPE = 2 };

// `likeness` says, by value id, what each has of the input.
static void follow(const Use *use, uint8_t *likeness) {
    const Node *node = use->node;
    uint8_t has = likeness[node->inputs[use->input]];
    Reader reader = reader_of(node);
    use->uses->steers |= has & HAS_VALUES && op_input_steers(node->op, use->input);
    if (has & HAS_VALUES && reader.limits_values) {
        reader.limits_values(use);
    }
    if (has & HAS_SHAPE && reader.limits_shape) {
        reader.limits_shape(use);
    }
    if (node->is_call && use->input < node->output_count && node->outputs[use->input] != NO_VALUE) {
        likeness[node->outputs[use->input]] |= has;
    }
    int passed = (reader.keeps_values ? HAS_VALUES : 0) | (reader.keeps_shape ? HAS_SHAPE : 0);
    bool is_data = use->input == 0 || node->op->max_inputs == VARIADIC;
    for (int i = 0; is_data && i < node->output_count; i++) {
        if (node->outputs[i] != NO_VALUE) {
            likeness[node->outputs[i]] |= has & passed;
        }
    }
}

static void follow_graph(Use use, const Graph *graph, uint8_t *likeness) {
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = use.node = graph->nodes[n];
        for (use.input = 0; !node->folded && use.input < node->input_count; use.input++) {
            if (node->inputs[use.input] != NO_VALUE && likeness[node->inputs[use.input]]) {
                follow(&use, likeness);
            }
        }
        for (int a = 0; a < node->attribute_count; a++) {
            if (node->attributes[a].kind == ATTRIBUTE_GRAPH) {
                follow_graph(use, node->attributes[a].graph, likeness);
            }
        }
    }
}

Status input_uses(const Model *model, int value, Arena *arena, InputUses *uses, Error *err) {
    uint8_t *likeness = ARENA_ARRAY(arena, uint8_t, model->value_count);
    if (!likeness) {
        return FAIL_NO_MEMORY(err);
    }
    *uses = (InputUses){.shape = model->values[value].declared_shape};
    likeness[value] = HAS_VALUES | HAS_SHAPE;
    follow_graph((Use){.model = model, .uses = uses}, model->graphs[0], likeness);
    return STATUS_OK;
}
