// A subject, ready to run inside an experiment.
#ifndef OPGATE_DIAGNOSE_RIG_H
#define OPGATE_DIAGNOSE_RIG_H

#include "diagnose/order.h"
#include "exec/runner.h"

typedef struct {
    const Order *order;
    Model *model;
    Program *program;
    Runner *runner;
    const Tensor *inputs;

    // Of the last run.
    RunTrace *trace;
    Tensor *outputs;
    int output_count;
    int64_t ns;
} Rig;

// It lasts as long as `arena`, and borrows the rest.
MUST_USE Status rig_open(const Order *order, const Subject *subject, const Tensor *inputs,
                         Arena *arena, Rig **rig, Error *err);

// `observer` may be NULL; if not, it has to call experiment_beat.
MUST_USE Status rig_run(Rig *rig, int threads, StepObserver *observer, Error *err);

// Fills in the trace, and runs no more kernels than that takes.
MUST_USE Status rig_plan(Rig *rig, int threads, Error *err);

// The node whose kernel computed that one in the last run; NULL if none did.
const Node *rig_host_of(const Rig *rig, int node_id);

#endif
