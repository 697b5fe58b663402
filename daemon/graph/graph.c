#include "graph/graph.h"

#include <string.h>

Model *model_create(void) {
    Arena *arena = arena_create();
    Model *model = arena ? ARENA_NEW(arena, Model) : NULL;
    WeightCache *weights = model ? weight_cache_create(arena) : NULL;
    if (!weights) {
        arena_destroy(arena);
        return NULL;
    }
    model->arena = arena;
    model->weights = weights;
    atomic_init(&model->references, 1);
    return model;
}

Model *model_retain(Model *model) {
    atomic_fetch_add(&model->references, 1);
    return model;
}

void model_release(Model *model) {
    if (model && atomic_fetch_sub(&model->references, 1) == 1) {
        arena_destroy(model->arena);
    }
}

const Attribute *node_attribute(const Node *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, name) == 0) {
            return &node->attributes[i];
        }
    }
    return NULL;
}

int64_t attribute_int(const Node *node, const char *name, int64_t otherwise) {
    const Attribute *attribute = node_attribute(node, name);
    return attribute ? attribute->ints[0] : otherwise;
}

float attribute_float(const Node *node, const char *name, float otherwise) {
    const Attribute *attribute = node_attribute(node, name);
    return attribute ? attribute->floats[0] : otherwise;
}

const char *attribute_string(const Node *node, const char *name, const char *otherwise) {
    const Attribute *attribute = node_attribute(node, name);
    return attribute ? attribute->strings[0] : otherwise;
}
