#include "kernelbench/builder.h"

#include "diagnose/jitter.h"
#include "diagnose/tensors.h"
#include "native/convert.h"
#include "passes/prepare.h"

#include <string.h>

enum { OPSET = 24, MAX_NODE_OUTPUTS = 3 };

static void *checked(Builder *builder, void *allocated) {
    if (!allocated && builder->status == STATUS_OK) {
        builder->status = FAIL_NO_MEMORY(builder->err);
    }
    return builder->status == STATUS_OK ? allocated : NULL;
}

// Whether `array`, of `count` items, now has room for one more.
#define GROW(builder, array, count)                                                    \
    ((array) =                                                                         \
         checked((builder), (builder)->status != STATUS_OK                             \
                                ? NULL                                                 \
                                : arena_grow((builder)->model->arena, (void *)(array), \
                                             (size_t)(count), sizeof(__typeof__(*(array))))))

static void release_model(void *model) {
    model_release(model);
}

Status builder_open(Builder *builder, uint64_t seed, Arena *arena, Error *err) {
    Model *model = model_create();
    if (!model || !arena_defer(arena, release_model, model)) {
        return FAIL_NO_MEMORY(err);
    }
    *builder = (Builder){.model = model, .random = seed, .err = err};
    if (GROW(builder, model->graphs, 0)) {
        model->graphs[model->graph_count++] = checked(builder, ARENA_NEW(model->arena, Graph));
    }
    return builder->status;
}

// --- Values

static int add_value(Builder *builder, Value value) {
    Model *model = builder->model;
    value.name = checked(builder, arena_printf(model->arena, "value_%d", model->value_count));
    value.declared_shape.rank = UNKNOWN_RANK;
    if (!GROW(builder, model->values, model->value_count)) {
        return NO_VALUE;
    }
    model->values[model->value_count] = value;
    return model->value_count++;
}

static bool allocate(Builder *builder, DType dtype, const Shape *shape, Tensor *tensor) {
    if (builder->status == STATUS_OK) {
        builder->status =
            allocate_in_arena(dtype, shape, builder->model->arena, tensor, builder->err);
    }
    return builder->status == STATUS_OK;
}

static void fill_at_random(Builder *builder, const Tensor *tensor, float low, float high) {
    size_t size = dtype_size(tensor->dtype);
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        uint64_t bits = next_random(&builder->random);
        float value = low + (high - low) * (float)(bits >> 40) * 0x1p-24F;
        char *element = (char *)tensor->data + (size_t)i * size;
        if (tensor->dtype == DTYPE_BF16) {
            convert_elements(DTYPE_F32, &value, DTYPE_BF16, element, 1);
        } else if (tensor->dtype == DTYPE_F32) {
            memcpy(element, &value, sizeof value);
        } else {
            *element = (char)(bits >> 56);
        }
    }
}

int builder_input(Builder *builder, DType dtype, Shape shape, float low, float high) {
    Graph *graph = builder->model->graphs[0];
    bool lowered = dtype == DTYPE_BF16;
    Tensor tensor;
    int value = add_value(builder, (Value){.declared_type = lowered ? DTYPE_F32 : dtype});
    if (!allocate(builder, dtype, &shape, &tensor) ||
        !GROW(builder, graph->inputs, graph->input_count) ||
        !GROW(builder, builder->inputs, graph->input_count)) {
        return NO_VALUE;
    }
    fill_at_random(builder, &tensor, low, high);
    tensor.lowered = lowered;
    builder->inputs[graph->input_count] = tensor;
    return graph->inputs[graph->input_count++] = value;
}

static int add_constant(Builder *builder, Tensor tensor) {
    tensor.constant = true;
    tensor.owner = NULL; // the arena has that reference
    return add_value(builder, (Value){.constant = tensor});
}

int builder_constant(Builder *builder, DType dtype, Shape shape, float low, float high) {
    Tensor tensor = {0};
    if (allocate(builder, dtype, &shape, &tensor)) {
        fill_at_random(builder, &tensor, low, high);
    }
    return add_constant(builder, tensor);
}

int builder_filled(Builder *builder, DType dtype, Shape shape, double value) {
    Tensor tensor = {0};
    bool has_room = allocate(builder, dtype, &shape, &tensor);
    for (int64_t i = 0; has_room && i < tensor_count(&tensor); i++) {
        convert_elements(DTYPE_F64, &value, dtype,
                         (char *)tensor.data + (size_t)i * dtype_size(dtype), 1);
    }
    return add_constant(builder, tensor);
}

int builder_dims(Builder *builder, const Shape *shape) {
    Tensor tensor = {0};
    if (allocate(builder, DTYPE_S64, &SHAPE(shape->rank), &tensor)) {
        memcpy(tensor.data, shape->dims, tensor_bytes(&tensor));
    }
    return add_constant(builder, tensor);
}

static void add_output(Builder *builder, int value) {
    Graph *graph = builder->model->graphs[0];
    if (GROW(builder, graph->outputs, graph->output_count) &&
        GROW(builder, graph->declared_outputs, graph->output_count)) {
        graph->declared_outputs[graph->output_count].shape.rank = UNKNOWN_RANK;
        graph->outputs[graph->output_count++] = value;
    }
}

// --- Nodes

int builder_node(Builder *builder, Role role, const char *op_type, Operands inputs) {
    Model *model = builder->model;
    Graph *graph = model->graphs[0];
    Arena *arena = model->arena;
    int id = model->node_count;
    Node *node = checked(builder, ARENA_NEW(arena, Node));
    const char *name = checked(builder, arena_printf(arena, "%s_%d", op_type, id));
    int *outputs = checked(builder, ARENA_ARRAY(arena, int, MAX_NODE_OUTPUTS));
    int *values = checked(builder, arena_copy(arena, inputs.values, sizeof inputs.values));
    int result = add_value(builder, (Value){.producer = node});
    if (!node || !outputs || !GROW(builder, model->nodes, id) || !GROW(builder, graph->nodes, id) ||
        !GROW(builder, builder->roles, id)) {
        return NO_VALUE;
    }
    while (inputs.values[inputs.count - 1] == NO_VALUE) {
        inputs.count--;
    }
    *node = (Node){id,    name,         name, op_type,          "",
                   OPSET, inputs.count, 1,    .inputs = values, .outputs = outputs};
    builder->roles[id] = role;
    model->nodes[model->node_count++] = graph->nodes[graph->node_count++] = node;
    return outputs[0] = result;
}

static Node *newest_node(const Builder *builder) {
    const Model *model = builder->model;
    return builder->status == STATUS_OK ? model->nodes[model->node_count - 1] : NULL;
}

void builder_extra_output(Builder *builder) {
    Node *node = newest_node(builder);
    if (node) {
        int value = add_value(builder, (Value){.producer = node});
        node->outputs[node->output_count++] = value;
        add_output(builder, value);
    }
}

// The pointers in an attribute's union are alike, so `ints` stands for each.
static void add_attribute(Builder *builder, Attribute attribute, const void *values, size_t size) {
    Arena *arena = builder->model->arena;
    attribute.ints = checked(builder, arena_copy(arena, values, (size_t)attribute.count * size));
    Node *node = newest_node(builder);
    if (node && GROW(builder, node->attributes, node->attribute_count)) {
        node->attributes[node->attribute_count++] = attribute;
    }
}

void builder_int(Builder *builder, const char *name, int64_t value) {
    add_attribute(builder, (Attribute){name, ATTRIBUTE_INT, .count = 1}, &value, sizeof value);
}

void builder_ints(Builder *builder, const char *name, const int64_t *values, int count) {
    add_attribute(builder, (Attribute){name, ATTRIBUTE_INTS, .count = count}, values,
                  sizeof *values);
}

void builder_float(Builder *builder, const char *name, float value) {
    add_attribute(builder, (Attribute){name, ATTRIBUTE_FLOAT, .count = 1}, &value, sizeof value);
}

void builder_string(Builder *builder, const char *name, const char *value) {
    add_attribute(builder, (Attribute){name, ATTRIBUTE_STRING, .count = 1}, (const void *)&value,
                  sizeof value);
}

void builder_strings(Builder *builder, const char *name, const char *const *values, int count) {
    add_attribute(builder, (Attribute){name, ATTRIBUTE_STRINGS, .count = count},
                  (const void *)values, sizeof *values);
}

Status builder_finish(Builder *builder, int result) {
    add_output(builder, result);
    TRY(builder->status);
    return model_prepare(builder->model, builder->err);
}
