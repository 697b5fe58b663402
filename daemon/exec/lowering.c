// Under "precision": "bf16", which of a task's f32 tensors its kernel gets in bf16.
//
// `infer` and the fusion rules always see the model's own types, but for ops that only move data.
#include "exec/planner.h"

#include "ops/call.h"

static bool is_lowered(const Slot *slot) {
    return slot && slot->operand.tensor.lowered;
}

static unsigned role_of(const Planner *planner, const Task *task) {
    return precision_bf16_role(&planner->program->precision, task);
}

// Lowering what a request or an f32 kernel gave, only to copy it, would lose digits for nothing.
static bool can_move_lowered(const Placement *placement) {
    const OpCall *call = &placement->call;
    bool any = false;
    for (int i = 0; i < call->input_count; i++) {
        const Slot *slot = placement->inputs[i];
        any |= is_lowered(slot);
        if (call->inputs[i].dtype == DTYPE_F32 && !is_lowered(slot) && !call->inputs[i].data) {
            return false;
        }
    }
    return any;
}

Status lowering_settle_inputs(Planner *planner, Placement *placement) {
    OpCall *call = &placement->call;
    const Op *op = call->node->op;
    unsigned role = role_of(planner, placement->task);
    if (role & (OP_BF16_GAINS | OP_BF16_FOLLOWS) || op->flags & OP_READS_SHAPES_ONLY) {
        return STATUS_OK;
    }
    placement->moves_lowered = role && can_move_lowered(placement);
    for (int i = 0; i < call->input_count; i++) {
        Slot **slot = &placement->inputs[i];
        if (placement->moves_lowered && call->inputs[i].dtype == DTYPE_F32 &&
            !op_input_steers(op, i)) {
            TRY(slot_lower(planner, slot, call->node->id));
        } else if (is_lowered(*slot)) {
            TRY(slot_as_type(planner, slot, DTYPE_F32, call->node->id));
        } else {
            continue;
        }
        call->inputs[i] = (*slot)->operand.tensor;
    }
    return STATUS_OK;
}

bool lowering_suits(const Planner *planner, const Placement *head) {
    unsigned role = role_of(planner, head->task);
    const OpCall *call = &head->call;
    if (!(role & (OP_BF16_GAINS | OP_BF16_FOLLOWS)) || head->declared ||
        call->inputs[0].dtype != DTYPE_F32) {
        return false;
    }
    bool either = call->node->op->flags & OP_BF16_EITHER;
    return role & OP_BF16_GAINS || is_lowered(head->inputs[0]) ||
           (either && is_lowered(head->inputs[1]));
}

static void lower(Tensor *tensor) {
    tensor->dtype = DTYPE_BF16;
    tensor->lowered = true;
}

void lowering_apply(const Planner *planner, const Placement *head, int fused, OpCall *call) {
    const Node *node = call->node;
    bool gains = node->op->flags & OP_BF16_GAINS;
    int room = op_input_room(node);
    for (int i = 0; i < room + MAX_POST_OPS; i++) {
        // Known weights stay f32 until they are packed.
        bool is_factor = gains && (i == 0 || (i == 1 && !call->inputs[i].data));
        bool as_it_lies = i == 0 || i >= room || (i == 1 && node->op->flags & OP_BF16_EITHER);
        if (tensor_present(&call->inputs[i]) &&
            (is_factor || (as_it_lies && is_lowered(head->inputs[i])))) {
            lower(&call->inputs[i]);
        }
    }
    // Products and convolutions write f32 at no cost, which saves a conversion and its rounding.
    int result = head->task[fused].node->outputs[0];
    if (!gains || (result != NO_VALUE && planner->program->precision.values[result].is_wanted)) {
        lower(&call->outputs[0]);
    }
}
