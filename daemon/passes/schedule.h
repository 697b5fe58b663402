// A model's nodes under one policy, in the order that they run, with the fusions that the policy
// permits. It knows no shapes. Immutable once built, and lasts as long as its arena.
#ifndef OPGATE_PASSES_SCHEDULE_H
#define OPGATE_PASSES_SCHEDULE_H

#include "passes/patterns.h"
#include "policy/policy.h"

// One node of the file, or the one node that stands for a pattern.
typedef struct {
    const Node *node;
    const Pattern *pattern; // NULL for a node of the file
    bool may_use_onednn;    // by the op lists
    bool follows; // it alone reads the output of the task before it, and may join its kernel
} Task;

typedef struct {
    Task *tasks;
    int task_count;
} TaskList;

typedef enum {
    STEERS_NOTHING,
    STEERS_INDIRECTLY, // an operand that decides a shape is computed from its elements
    STEERS_DIRECTLY,   // it is such an operand
} Steering;

typedef struct {
    int last_reader; // a task of the graph that defines it; the task count if it is an output
    Steering steering;
    unsigned reader_flags; // the op flags that all its readers have
} ValueUse;

typedef struct {
    TaskList *graphs; // by graph id
    ValueUse *values; // by value id
    Reason *reasons;  // by node id: what the op lists say
} Schedule;

// Whether any output of the node decides a shape. `values` is a schedule's.
bool output_steers(const ValueUse *values, const Node *node);

MUST_USE Status schedule_build(Schedule *schedule, const Model *model, const Policy *policy,
                               Arena *arena, Error *err);

#endif
