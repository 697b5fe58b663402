// Which tasks of a schedule may compute in a lower precision, and which values may lie in bf16. It
// knows no shapes or kernels: the planner lowers a task only where oneDNN then takes it. Immutable
// once built, and lasts as long as its arena.
#ifndef OPGATE_PASSES_PRECISION_H
#define OPGATE_PASSES_PRECISION_H

#include "passes/schedule.h"

typedef struct {
    bool is_wanted;   // some reader can take it in bf16
    bool must_be_f32; // some reader cannot, or it is an output
} ValuePrecision;

typedef struct {
    Precision asked;
    const Policy *policy;
    const Schedule *schedule;
    const char **kept_f32;  // by node id: a dtype_reason that holds at any shapes, or NULL
    ValuePrecision *values; // by value id
} PrecisionPlan;

MUST_USE Status precision_place(PrecisionPlan *plan, const Model *model, const Schedule *schedule,
                                const Policy *policy, Arena *arena, Error *err);

// The lowest precision that the task may compute in.
Precision precision_of_task(const PrecisionPlan *plan, const Task *task);

// The flag by which the task's op takes bf16 tensors (OP_BF16_GAINS, OP_BF16_FOLLOWS or
// OP_MOVES_DATA), or 0 if it may be given none.
unsigned precision_bf16_role(const PrecisionPlan *plan, const Task *task);

// The trace's `dtype_reason` for a node of the file that computes in `dtype`; NULL if it needs
// none. `found` is what planning came upon, and may be NULL.
const char *precision_reason(const PrecisionPlan *plan, const Node *node, DType dtype,
                             const char *found);

#endif
