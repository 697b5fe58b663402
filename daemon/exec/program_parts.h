// The inside of a Program, for this folder.
#ifndef OPGATE_EXEC_PROGRAM_PARTS_H
#define OPGATE_EXEC_PROGRAM_PARTS_H

#include "cpu/running.h"
#include "exec/plan_cache.h"
#include "exec/program.h"
#include "passes/precision.h"

struct Program {
    Arena *arena;
    atomic_int references;
    Model *model;
    const char *name;
    const Policy *policy;
    Schedule schedule;
    PrecisionPlan precision;
    PlanCache *plans;

    // The only parts that change. Plans made before a fallback no longer fit.
    atomic_int fallbacks;
    atomic_bool *fell_back; // by node id; one more stands for the executor's reorders
};

// Why a node (NULL for the executor's reorders) may not even try oneDNN, or REASON_NONE.
Reason program_bars_onednn(const Program *program, const Node *node);

// The record of a node (or a reorder, for NULL) at work on these inputs; the caller adds its
// kernel.
Running program_running(const Program *program, const Node *node, const Tensor *inputs,
                        int input_count);

// Keeps the node (or the reorders) native from now on, and logs why, once.
void program_fall_back(Program *program, const Node *node, const Error *cause);

#endif
