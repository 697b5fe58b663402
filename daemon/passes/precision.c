#include "passes/precision.h"

#include "ops/op.h"
#include "passes/known_shapes.h"

enum { BF16_ROLES = OP_BF16_GAINS | OP_BF16_FOLLOWS | OP_MOVES_DATA };

static const char *why_kept_f32(const PrecisionPlan *plan, const Node *node, bool unknown_shape) {
    if (plan->asked == PRECISION_BF16) {
        Reason listed = policy_judge_bf16_node(plan->policy, node);
        if (!dnn_has_bf16()) {
            return DTYPE_REASON_CPU;
        }
        if (listed != REASON_NONE || unknown_shape) {
            return listed != REASON_NONE ? reason_name(listed) : DTYPE_REASON_UNKNOWN_SHAPE;
        }
    }
    if (plan->schedule->reasons[node->id] != REASON_NONE && !(node->op->flags & OP_MOVES_DATA)) {
        return DTYPE_REASON_NATIVE;
    }
    // Rounding a value that steers could change a shape.
    return output_steers(plan->schedule->values, node) ? DTYPE_REASON_NO_GAIN : NULL;
}

// A pattern answers to its members' ops and to the one that it computes.
Precision precision_of_task(const PrecisionPlan *plan, const Task *task) {
    const Pattern *pattern = task->pattern;
    if (plan->asked == PRECISION_F32) {
        return PRECISION_F32;
    }
    bool kept = plan->kept_f32[task->node->id] ||
                (pattern && !pattern->is_native &&
                 policy_judge_bf16_op(plan->policy, task->node->op_type) != REASON_NONE);
    for (int i = 0; pattern && i < pattern->member_count; i++) {
        kept = kept || plan->kept_f32[pattern->members[i]->id];
    }
    return kept ? PRECISION_F32 : plan->asked;
}

unsigned precision_bf16_role(const PrecisionPlan *plan, const Task *task) {
    return precision_of_task(plan, task) == PRECISION_BF16 ? task->node->op->flags & BF16_ROLES : 0;
}

const char *precision_reason(const PrecisionPlan *plan, const Node *node, DType dtype,
                             const char *found) {
    if (plan->asked == PRECISION_F32 || dtype != DTYPE_F32) {
        return NULL;
    }
    if (plan->kept_f32[node->id] || found) {
        return plan->kept_f32[node->id] ? plan->kept_f32[node->id] : found;
    }
    const Op *op = node->op;
    bool could = node->folded || (op->flags & OP_READS_SHAPES_ONLY) ||
                 (plan->asked == PRECISION_BF16 && (op->prepare_onednn || op->flags & BF16_ROLES));
    return could ? DTYPE_REASON_NO_GAIN : DTYPE_REASON_NO_KERNEL;
}

static void note_readers(PrecisionPlan *plan, const int *values, int count, bool take_bf16) {
    for (int i = 0; i < count; i++) {
        if (values[i] != NO_VALUE) {
            plan->values[values[i]].is_wanted |= take_bf16;
            plan->values[values[i]].must_be_f32 |= !take_bf16;
        }
    }
}

static void note_graph(PrecisionPlan *plan, const Graph *graph) {
    const TaskList *list = &plan->schedule->graphs[graph->id];
    for (const Task *task = list->tasks; task < list->tasks + list->task_count; task++) {
        const Node *node = task->node;
        if (!(node->op->flags & OP_READS_SHAPES_ONLY)) {
            note_readers(plan, node->inputs, node->input_count, precision_bf16_role(plan, task));
        }
        note_readers(plan, node->captures, node->capture_count, false);
    }
    note_readers(plan, graph->outputs, graph->output_count, false);
}

Status precision_place(PrecisionPlan *plan, const Model *model, const Schedule *schedule,
                       const Policy *policy, Arena *arena, Error *err) {
    *plan = (PrecisionPlan){policy_precision(policy), policy, .schedule = schedule};
    if (plan->asked == PRECISION_F32) {
        return STATUS_OK;
    }
    const bool *unknown_shapes = find_unknown_shapes(model, arena);
    plan->kept_f32 = ARENA_ARRAY(arena, const char *, model->node_count);
    plan->values = ARENA_ARRAY(arena, ValuePrecision, model->value_count);
    if (!unknown_shapes || !plan->kept_f32 || !plan->values) {
        return FAIL_NO_MEMORY(err);
    }
    for (int id = 0; id < model->node_count; id++) {
        plan->kept_f32[id] = why_kept_f32(plan, model->nodes[id], unknown_shapes[id]);
    }
    for (int id = 0; id < model->graph_count; id++) {
        note_graph(plan, model->graphs[id]);
    }
    return STATUS_OK;
}
