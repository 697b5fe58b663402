// Walks the main graph once. The rules say what becomes of the rows in each op; the checks here
// see to it that whatever no rule accounts for is refused.
#include "passes/rows.h"

#include "ops/call.h"
#include "passes/rows_step.h"

typedef struct {
    const Model *model;
    const Fact **facts; // by value id; constants get theirs when first read
    Unknowns unknowns;
    Arena *arena;
    Error *err;
} Proof;

static const Fact ANY_SHARED = {.rank = UNKNOWN_RANK};

static const RowRule *find_rule(const Node *node) {
    static const RowRule *const tables[] = {ROW_ARITHMETIC_RULES, ROW_LAYER_RULES, ROW_MOVE_RULES,
                                            ROW_SHAPE_RULES};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const RowRule *rule = tables[i]; rule->ops; rule++) {
            if (rows_op_in(node, rule->ops)) {
                return rule;
            }
        }
    }
    return NULL;
}

static bool holds_rows(const Fact *fact) {
    return fact && fact_row_axis(fact) != NO_AXIS;
}

static bool holds_batch_size(const Fact *fact) {
    for (int i = 0; fact && fact->items && i < fact_list_length(fact); i++) {
        if (fact->items[i].has_rows) {
            return true;
        }
    }
    return false;
}

static bool is_among(uint32_t inputs, int input) {
    return inputs == ALL_INPUTS || (input < 32 && (inputs & INPUT_BIT(input)));
}

static Status find_fact(Proof *proof, int id, const Fact **found) {
    const Value *value = &proof->model->values[id];
    if (!proof->facts[id]) {
        const Tensor *constant =
            tensor_present(&value->constant) ? &value->constant : &value->default_value;
        if (!dtype_in(constant->dtype, TYPES_TENSOR)) {
            return FAIL(proof->err, STATUS_INVALID_ARGUMENT, "\"%s\" is no tensor", value->name);
        }
        Fact *fact = ARENA_NEW(proof->arena, Fact);
        if (!fact) {
            return FAIL_NO_MEMORY(proof->err);
        }
        *fact = (Fact){.rank = constant->shape.rank, .constant = constant};
        for (int axis = 0; axis < fact->rank; axis++) {
            fact->dims[axis] = SIZE_OF(constant->shape.dims[axis]);
        }
        proof->facts[id] = fact;
    }
    *found = proof->facts[id];
    return STATUS_OK;
}

static Status check_inputs(RowStep *step, const RowRule *rule) {
    if (!rule) {
        return REFUSE(step, "this operator is not known to treat each row on its own");
    }
    for (int i = 0; i < step->node->input_count; i++) {
        if (step->inputs[i] && step->inputs[i]->rank == UNKNOWN_RANK) {
            return REFUSE(step, "the rank of its input %d is not known at load", i);
        }
        if (holds_rows(step->inputs[i]) && !is_among(rule->row_inputs, i)) {
            return REFUSE(step, "its input %d differs from row to row, but applies to all", i);
        }
    }
    return STATUS_OK;
}

static Status check_outputs(RowStep *step, const RowRule *rule) {
    const Node *node = step->node;
    bool is_exact = step->outputs[0].items && node->output_count == 1;
    bool reads_rows = false;
    for (int i = 0; i < node->input_count; i++) {
        reads_rows |= holds_rows(step->inputs[i]);
        if (holds_batch_size(step->inputs[i]) && !is_among(rule->size_inputs, i) && !is_exact) {
            return REFUSE(step, "its result depends on the batch size");
        }
    }
    for (int i = 0; i < node->output_count; i++) {
        int row_axes = 0;
        for (int axis = 0; axis < step->outputs[i].rank; axis++) {
            row_axes += step->outputs[i].dims[axis].has_rows;
        }
        if (row_axes > 1) {
            return REFUSE(step, "it pairs each row with every other");
        }
        if (reads_rows && !row_axes && !is_exact && node->outputs[i] != NO_VALUE) {
            return REFUSE(step, "its output %d is not known to keep the rows apart", i);
        }
    }
    return STATUS_OK;
}

static Status apply_rule(RowStep *step) {
    const RowRule *rule = find_rule(step->node);
    TRY(check_inputs(step, rule));
    TRY(rule->apply(step));
    TRY(rows_compute_items(step));
    return check_outputs(step, rule);
}

static Status check_pure(RowStep *step) {
    if (step->node->op->flags & OP_RANDOM) {
        return REFUSE(step, "it draws random numbers, and a row's would depend on its place");
    }
    for (int i = 0; i < step->node->attribute_count; i++) {
        if (step->node->attributes[i].kind == ATTRIBUTE_GRAPH) {
            return REFUSE(step, "the proof does not enter subgraphs");
        }
    }
    return STATUS_OK;
}

static Status prove_node(Proof *proof, const Node *node) {
    RowStep step = {.node = node,
                    .inputs = ARENA_ARRAY(proof->arena, const Fact *, op_input_room(node)),
                    .outputs = ARENA_ARRAY(proof->arena, Fact, node->output_count + 1),
                    .unknowns = &proof->unknowns,
                    .arena = proof->arena,
                    .err = proof->err};
    if (!step.inputs || !step.outputs) {
        return FAIL_NO_MEMORY(proof->err);
    }
    TRY(check_pure(&step));
    bool all_shared = true;
    for (int i = 0; i < node->input_count; i++) {
        bool only_type_counts = i == 1 && !node->is_call && rows_op_in(node, "CastLike");
        if (node->inputs[i] != NO_VALUE && !only_type_counts) {
            TRY(find_fact(proof, node->inputs[i], &step.inputs[i]));
            all_shared &= !holds_rows(step.inputs[i]) && !holds_batch_size(step.inputs[i]);
        }
    }
    for (int i = 0; i < node->output_count; i++) {
        step.outputs[i].rank = UNKNOWN_RANK;
    }
    // Any pure function of shared values is shared; a rule only adds what is known of its shape.
    Status status = node->is_call ? STATUS_OK : apply_rule(&step);
    if (status != STATUS_OK && !(all_shared && status == STATUS_INVALID_ARGUMENT)) {
        return status;
    }
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] != NO_VALUE) {
            const Fact *fact = node->is_call ? rows_input(&step, i) : &step.outputs[i];
            proof->facts[node->outputs[i]] = status == STATUS_OK ? fact : &ANY_SHARED;
        }
    }
    return STATUS_OK;
}

static Status assume_input(Proof *proof, int id) {
    const Value *value = &proof->model->values[id];
    const Shape *declared = &value->declared_shape;
    if (declared->rank < 1 || declared->dims[0] != UNKNOWN_DIM) {
        return FAIL(proof->err, STATUS_INVALID_ARGUMENT,
                    "input \"%s\" declares %s, and needs an axis 0 of any size", value->name,
                    declared->rank == UNKNOWN_RANK ? "no shape" : shape_text(declared).text);
    }
    Fact *fact = ARENA_NEW(proof->arena, Fact);
    if (!fact) {
        return FAIL_NO_MEMORY(proof->err);
    }
    *fact = (Fact){.rank = declared->rank, .dims = {SIZE_ROWS}};
    for (int axis = 1; axis < fact->rank; axis++) {
        fact->dims[axis] = declared->dims[axis] < 0 ? size_unknown(&proof->unknowns)
                                                    : SIZE_OF(declared->dims[axis]);
    }
    proof->facts[id] = fact;
    return STATUS_OK;
}

static Status check_model_output(Proof *proof, int id) {
    const char *name = proof->model->values[id].name;
    const Fact *fact = NULL;
    TRY(find_fact(proof, id, &fact));
    int axis = fact_row_axis(fact);
    if (axis == NO_AXIS) {
        return FAIL(proof->err, STATUS_INVALID_ARGUMENT, "output \"%s\" %s", name,
                    holds_batch_size(fact) ? "depends on the batch size"
                                           : "has no axis that holds the rows");
    }
    return axis == 0 ? STATUS_OK
                     : FAIL(proof->err, STATUS_INVALID_ARGUMENT,
                            "output \"%s\" has the rows on axis %d, not on axis 0", name, axis);
}

static Status prove(Proof *proof) {
    const Graph *graph = proof->model->graphs[0];
    for (int i = 0; i < graph->input_count; i++) {
        if (!tensor_present(&proof->model->values[graph->inputs[i]].default_value)) {
            TRY(assume_input(proof, graph->inputs[i]));
        }
    }
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (!node->folded) {
            TRY(node_context(node, prove_node(proof, node), proof->err));
        }
    }
    for (int i = 0; i < graph->output_count; i++) {
        TRY(check_model_output(proof, graph->outputs[i]));
    }
    return STATUS_OK;
}

Status rows_prove_independent(const Model *model, Error *err) {
    Proof proof = {.model = model, .arena = arena_create(), .err = err};
    proof.facts = proof.arena ? ARENA_ARRAY(proof.arena, const Fact *, model->value_count) : NULL;
    Status status = proof.facts ? prove(&proof) : FAIL_NO_MEMORY(err);
    arena_destroy(proof.arena);
    return status;
}
