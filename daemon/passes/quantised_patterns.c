#include "passes/quantised_patterns.h"

#include "ops/quantised_groups.h"
#include "passes/quantised_nodes.h"

#include <float.h>
#include <string.h>

enum { VALUES, SCALE, ZERO };

// A group is matched from its last node back.
typedef struct {
    const Model *model;
    const int *uses;
    const Op *op;
    const Node *host; // gives the group its name, and its attributes
    const Node *prelude;
    int inputs[GROUP_INPUT_COUNT];
    float bounds[4];
    int member_count;
    const Node *members[MAX_PATTERN_NODES]; // the last first
} Group;

static void add_member(Group *group, const Node *node) {
    group->members[group->member_count++] = node;
}

// The node that computes that input, if nothing else reads it.
static const Node *sole_source(const Group *group, const Node *node, int index) {
    int value = node_input(node, index);
    return value != NO_VALUE && group->uses[value] == 1 ? group->model->values[value].producer
                                                        : NULL;
}

static void take_terms(Group *group, const Node *node, int place) {
    group->inputs[place] = node_input(node, SCALE);
    group->inputs[place + 1] = node_input(node, ZERO);
}

static bool match_product(Group *group, const Node *node) {
    group->op = node ? quantised_op_for(group->model, node) : NULL;
    if (!group->op) {
        return false;
    }
    const Node *input = node_source(group->model, node, 0);
    const Node *weights = node_source(group->model, node, 1);
    group->inputs[GROUP_X] = input->inputs[VALUES];
    group->inputs[GROUP_W] = weights->inputs[VALUES];
    group->inputs[GROUP_BIAS] = node_input(node, 2);
    take_terms(group, input, GROUP_X_SCALE);
    take_terms(group, weights, GROUP_W_SCALE);
    group->host = node;
    add_member(group, node);
    return true;
}

// Takes a QuantizeLinear and the clip before it, if any. Returns what they read, or NULL.
static const Node *match_rounding(Group *group, const Node *node, int place, float *bounds) {
    if (!is_per_tensor(group->model, node, "QuantizeLinear")) {
        return NULL;
    }
    take_terms(group, node, place);
    add_member(group, node);
    const Node *source = sole_source(group, node, VALUES);
    if (!clips_between(group->model, source, bounds)) {
        return source;
    }
    add_member(group, source);
    return sole_source(group, source, VALUES);
}

static bool match_rounded_product(Group *group, const Node *node) {
    return match_product(group, match_rounding(group, node, GROUP_Y_SCALE, group->bounds));
}

static bool match_sum_with(Group *group, const Node *node, int side) {
    const Model *model = group->model;
    const Node *add = match_rounding(group, node, GROUP_SUM_SCALE, group->bounds + 2);
    const Node *own = sole_source(group, add, side);
    const Node *other = node_source(model, add, 1 - side);
    if (!node_is(add, "Add") || add->attribute_count ||
        !is_per_tensor(model, own, "DequantizeLinear") ||
        !is_per_tensor(model, other, "DequantizeLinear")) {
        return false;
    }
    add_member(group, add);
    add_member(group, own);
    group->prelude = other;
    group->inputs[GROUP_OTHER] = other->inputs[VALUES];
    take_terms(group, other, GROUP_OTHER_SCALE);
    const Node *rounding = sole_source(group, own, VALUES);
    return match_rounded_product(group, rounding) && quantise_alike(model, rounding, own);
}

static bool match_left_sum(Group *group, const Node *node) {
    return match_sum_with(group, node, 0);
}

static bool match_right_sum(Group *group, const Node *node) {
    return match_sum_with(group, node, 1);
}

// `scales` multiplies a DynamicQuantizeLinear's scale by constants, one or one for each column.
static bool match_scales(Group *group, const Node *scales, int64_t columns) {
    for (int side = 0; node_is(scales, "Mul") && !scales->attribute_count && side < 2; side++) {
        const Node *source = node_source(group->model, scales, side);
        const Tensor *factors = node_constant(group->model, scales, 1 - side);
        if (source && !source->is_call && strcmp(source->op_type, "DynamicQuantizeLinear") == 0 &&
            source->output_count > SCALE && source->outputs[SCALE] == scales->inputs[side] &&
            factors->dtype == DTYPE_F32 && factors->shape.rank <= 1 &&
            (tensor_count(factors) == 1 || tensor_count(factors) == columns)) {
            group->inputs[GROUP_X_SCALE] = scales->inputs[side];
            group->inputs[GROUP_W_SCALE] = scales->inputs[1 - side];
            return true;
        }
    }
    return false;
}

static bool match_scaled_sums(Group *group, const Node *node) {
    if (!node_is(node, "Mul") || node->attribute_count) {
        return false;
    }
    int side = node_is(sole_source(group, node, 0), "Cast") ? 0 : 1;
    const Node *cast = sole_source(group, node, side);
    const Node *scales = sole_source(group, node, 1 - side);
    const Node *product = sole_source(group, cast, 0);
    const Shape *weights = &node_constant(group->model, product, 1)->shape;
    bool is_conv = node_is(product, "ConvInteger");
    if (!node_is(cast, "Cast") || attribute_int(cast, "to", 0) != DTYPE_F32 ||
        !(is_conv || node_is(product, "MatMulInteger")) || weights->rank < 2 ||
        !match_scales(group, scales, is_conv ? 1 : weights->dims[weights->rank - 1])) {
        return false;
    }
    group->op = is_conv ? &quantised_conv_op : &quantised_matmul_op;
    group->host = product;
    group->inputs[GROUP_X] = node_input(product, 0);
    group->inputs[GROUP_W] = node_input(product, 1);
    group->inputs[GROUP_X_ZERO] = node_input(product, 2);
    group->inputs[GROUP_W_ZERO] = node_input(product, 3);
    add_member(group, node);
    add_member(group, scales);
    add_member(group, cast);
    add_member(group, product);
    return true;
}

// These pick elements by their place or their order, which quantising keeps.
static bool match_selection(Group *group, const Node *node) {
    static const char *const selecting[] = {"MaxPool", "Flatten",   "Reshape",
                                            "Squeeze", "Unsqueeze", "Transpose"};
    const Node *host = sole_source(group, node, VALUES);
    const Node *source = node_source(group->model, host, 0);
    bool selects = false;
    for (size_t i = 0; i < COUNT_OF(selecting); i++) {
        selects |= node_is(host, selecting[i]);
    }
    if (!selects || !is_per_tensor(group->model, node, "QuantizeLinear") ||
        !is_per_tensor(group->model, source, "DequantizeLinear") ||
        !quantise_alike(group->model, source, node)) {
        return false;
    }
    group->op = host->op;
    group->host = host;
    group->prelude = source;
    group->inputs[0] = source->inputs[VALUES];
    group->inputs[1] = node_input(host, 1);
    add_member(group, node);
    add_member(group, host);
    return true;
}

static bool add_bounds(Node *node, const Group *group, Arena *arena) {
    Attribute *attributes = ARENA_ARRAY(arena, Attribute, node->attribute_count + 1);
    const float *bounds = arena_copy(arena, group->bounds, sizeof group->bounds);
    if (!attributes || !bounds) {
        return false;
    }
    for (int i = 0; i < node->attribute_count; i++) {
        attributes[i] = node->attributes[i];
    }
    attributes[node->attribute_count++] =
        (Attribute){GROUP_BOUNDS, ATTRIBUTE_FLOATS, COUNT_OF(group->bounds), .floats = bounds};
    node->attributes = attributes;
    return true;
}

static Pattern *build_pattern(const Group *group, Arena *arena) {
    Pattern *pattern = ARENA_NEW(arena, Pattern);
    int *inputs = arena_copy(arena, group->inputs, sizeof group->inputs);
    Node *product = ARENA_NEW(arena, Node);
    if (!pattern || !inputs || !product) {
        return NULL;
    }
    *pattern = (Pattern){.node = *group->host, .takes_codes = true, .prelude = group->prelude};
    for (int i = group->member_count - 1; i >= 0; i--) {
        pattern->members[pattern->member_count++] = group->members[i];
    }
    Node *node = &pattern->node;
    node->op = group->op;
    node->inputs = inputs;
    if (group->op != group->host->op) {
        node->input_count = GROUP_INPUT_COUNT;
    }
    // Should the members run one by one, the product still has only its operands' codes.
    if (quantised_op_for(group->model, group->host)) {
        *product = *node;
        product->input_count = GROUP_Y_SCALE;
        pattern->members[0] = product;
    }
    node->outputs = group->members[0]->outputs;
    return inputs[GROUP_Y_SCALE] == NO_VALUE || add_bounds(node, group, arena) ? pattern : NULL;
}

Status quantised_pattern_ending_in(const Model *model, const int *uses, const Node *last,
                                   Arena *arena, const Pattern **pattern, Error *err) {
    static bool (*const matchers[])(Group *, const Node *) = {
        match_left_sum, match_right_sum,   match_rounded_product,
        match_product,  match_scaled_sums, match_selection,
    };
    Group start = {model, uses, .bounds = {-FLT_MAX, FLT_MAX, -FLT_MAX, FLT_MAX}};
    for (int i = 0; i < GROUP_INPUT_COUNT; i++) {
        start.inputs[i] = NO_VALUE;
    }
    *pattern = NULL;
    for (size_t i = 0; i < COUNT_OF(matchers); i++) {
        Group group = start;
        if (matchers[i](&group, last)) {
            *pattern = build_pattern(&group, arena);
            return *pattern ? STATUS_OK : FAIL_NO_MEMORY(err);
        }
    }
    return STATUS_OK;
}

const Node *quantised_stand_in(const int *uses, const Node *node, Arena *arena) {
    if (!node_is(node, "DequantizeLinear") || uses[node->outputs[0]] > 0) {
        return node;
    }
    Node *view = arena_copy(arena, node, sizeof *node);
    if (view) {
        view->op = &unread_dequantise_op;
    }
    return view;
}
