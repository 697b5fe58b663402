#include "passes/known_shapes.h"

#include "base/checked.h"
#include "ops/op.h"

#include <string.h>

enum { UNCOUNTED = -1, LONGEST_LIST = 32 };

// What is known of a list. Where its length is not, only the first two fields tell.
typedef struct {
    bool any;
    bool all;
    int count;
    uint32_t bits;
} Known;

typedef struct {
    Known elements;
    Known dims;
} Knowledge;

typedef struct {
    const Model *model;
    const Knowledge *values;
    const Node *node;
} Site;

static Known from_bits(int count, uint64_t bits) {
    uint64_t every = ((uint64_t)1 << count) - 1;
    bits &= every;
    return (Known){bits || !count, bits == every, count, (uint32_t)bits};
}

static Known uniform(bool known, int64_t count) {
    return count < 0 || count > LONGEST_LIST ? (Known){known, known, UNCOUNTED, 0}
                                             : from_bits((int)count, known ? UINT64_MAX : 0);
}

static bool has_input(const Node *node, int index) {
    return index < node->input_count && node->inputs[index] != NO_VALUE;
}

static const Knowledge *input_of(const Site *site, int index) {
    return &site->values[site->node->inputs[index]];
}

// NULL unless the input is a constant with at least one element.
static const Tensor *constant_input(const Site *site, int index) {
    const Tensor *tensor = has_input(site->node, index)
                               ? &site->model->values[site->node->inputs[index]].constant
                               : NULL;
    return tensor && dtype_size(tensor->dtype) && tensor_count(tensor) > 0 ? tensor : NULL;
}

// --- How each op passes knowledge of elements on

static Known by_all_inputs(const Site *site) {
    bool all = site->node->op->infer && !(site->node->op->flags & OP_RANDOM);
    for (int i = 0; i < site->node->input_count; i++) {
        all = all && (!has_input(site->node, i) || input_of(site, i)->elements.all);
    }
    return uniform(all, UNCOUNTED);
}

static Known by_first_input(const Site *site) {
    return input_of(site, 0)->elements;
}

static Known by_dims(const Site *site) {
    Known dims = input_of(site, 0)->dims;
    return site->node->attribute_count ? uniform(dims.all, UNCOUNTED) : dims;
}

static Known by_all_dims(const Site *site) {
    return uniform(input_of(site, 0)->dims.all, 1);
}

static Known joined(const Site *site) {
    Known whole = {.all = true};
    for (int i = 0; i < site->node->input_count; i++) {
        Known part = input_of(site, i)->elements;
        bool counted =
            whole.count >= 0 && part.count >= 0 && whole.count + part.count < LONGEST_LIST;
        whole.bits |= counted ? part.bits << whole.count : 0;
        whole.count = counted ? whole.count + part.count : UNCOUNTED;
        whole.any |= part.any && part.count != 0;
        whole.all &= part.all;
    }
    whole.any |= whole.all;
    return whole;
}

static Known gathered(const Site *site) {
    Known list = input_of(site, 0)->elements;
    const Tensor *indices = constant_input(site, 1);
    if (!indices || tensor_count(indices) > LONGEST_LIST) {
        return by_all_inputs(site);
    }
    uint64_t bits = 0;
    for (int64_t i = 0; i < tensor_count(indices); i++) {
        int64_t at = tensor_int(indices, i);
        at += at < 0 ? list.count : 0;
        bits |= (uint64_t)(list.all || (at >= 0 && at < list.count && (list.bits >> at & 1))) << i;
    }
    return from_bits((int)tensor_count(indices), bits);
}

static int clamp_position(const Tensor *position, int count) {
    int64_t at = tensor_int(position, 0);
    return (int)(at < 0 ? max_i64(at + count, 0) : min_i64(at, count));
}

static Known sliced(const Site *site) {
    Known list = input_of(site, 0)->elements;
    const Tensor *start = constant_input(site, 1);
    const Tensor *end = constant_input(site, 2);
    const Tensor *step = constant_input(site, 4);
    bool by_ones = !has_input(site->node, 4) || (step && tensor_int(step, 0) == 1);
    if (list.count < 0 || !start || !end || !by_ones) {
        return by_all_inputs(site);
    }
    int first = clamp_position(start, list.count);
    return from_bits((int)max_i64(clamp_position(end, list.count) - first, 0),
                     (uint64_t)list.bits >> first);
}

// An element is known where it is in every operand.
static Known element_by_element(const Site *site) {
    Known result = input_of(site, 0)->elements;
    for (int i = 1; i < site->node->input_count; i++) {
        Known other = input_of(site, i)->elements;
        if (result.all || (!other.any && other.count > 1)) {
            result = other.all && result.count > other.count ? result : other;
        } else if (!other.all) {
            result = result.count > 0 && result.count == other.count
                         ? from_bits(result.count, result.bits & other.bits)
                         : uniform(false, UNCOUNTED);
        }
    }
    return result;
}

static const struct {
    const char *op_type;
    Known (*elements)(const Site *site);
} RULES[] = {
    {"Shape", by_dims},
    {"Size", by_all_dims},
    {"Concat", joined},
    {"Gather", gathered},
    {"Slice", sliced},
    {"Cast", by_first_input},
    {"Identity", by_first_input},
    {"Reshape", by_first_input},
    {"Flatten", by_first_input},
    {"Squeeze", by_first_input},
    {"Unsqueeze", by_first_input},
    {"Add", element_by_element},
    {"Sub", element_by_element},
    {"Mul", element_by_element},
    {"Div", element_by_element},
    {"Min", element_by_element},
    {"Max", element_by_element},
    {"Equal", element_by_element},
    {"Where", element_by_element},
};

static Known elements_of(const Site *site) {
    for (size_t i = 0; !site->node->is_call && i < COUNT_OF(RULES); i++) {
        if (strcmp(RULES[i].op_type, site->node->op_type) == 0) {
            return RULES[i].elements(site);
        }
    }
    return by_all_inputs(site);
}

static Known dims_of(const Site *site) {
    const Node *node = site->node;
    bool all = node->op->infer;
    for (int i = 0; i < node->input_count; i++) {
        const Knowledge *input = has_input(node, i) ? input_of(site, i) : NULL;
        all = all && (!input || (op_input_steers(node->op, i) ? input->elements : input->dims).all);
    }
    bool is_reshape = strcmp(node->op_type, "Reshape") == 0 && has_input(node, 1);
    return is_reshape && !input_of(site, 1)->elements.all ? input_of(site, 1)->elements
                                                          : uniform(all, UNCOUNTED);
}

// --- The walk

static int64_t declared_count(const Shape *shape) {
    return shape->rank != UNKNOWN_RANK && shape_is_valid(shape) ? shape_count(shape) : UNCOUNTED;
}

// The shapes of a subgraph's inputs may change from one iteration to the next.
static void start_values(const Model *model, Knowledge *values) {
    for (int id = 0; id < model->value_count; id++) {
        const Tensor *constant = &model->values[id].constant;
        bool known = tensor_present(constant);
        values[id] = (Knowledge){uniform(known, known ? tensor_count(constant) : UNCOUNTED),
                                 uniform(known, UNCOUNTED)};
    }
    const Graph *main = model->graphs[0];
    for (int i = 0; i < main->input_count; i++) {
        const Shape *shape = &model->values[main->inputs[i]].declared_shape;
        values[main->inputs[i]] =
            (Knowledge){uniform(false, declared_count(shape)), uniform(true, shape->rank)};
    }
}

static bool has_unknown_shape(const Site *site) {
    for (int i = 0; i < site->node->input_count; i++) {
        if (has_input(site->node, i) && op_input_steers(site->node->op, i) &&
            !input_of(site, i)->elements.any) {
            return true;
        }
    }
    return false;
}

static void walk_graph(const Model *model, const Graph *graph, Knowledge *values, bool *unknown) {
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        if (node->folded) {
            continue;
        }
        Site site = {model, values, node};
        unknown[node->id] = has_unknown_shape(&site);
        Knowledge result = {elements_of(&site), dims_of(&site)};
        for (int i = 0; i < node->output_count; i++) {
            if (node->outputs[i] != NO_VALUE) {
                values[node->outputs[i]] = node->is_call ? *input_of(&site, i) : result;
            }
        }
        for (int i = 0; i < node->attribute_count; i++) {
            if (node->attributes[i].kind == ATTRIBUTE_GRAPH) {
                walk_graph(model, node->attributes[i].graph, values, unknown);
            }
        }
    }
}

const bool *find_unknown_shapes(const Model *model, Arena *arena) {
    Knowledge *values = ARENA_ARRAY(arena, Knowledge, model->value_count);
    bool *unknown = ARENA_ARRAY(arena, bool, model->node_count);
    if (!values || !unknown) {
        return NULL;
    }
    start_values(model, values);
    walk_graph(model, model->graphs[0], values, unknown);
    return unknown;
}
