// Checks the oneDNN kernels of a live program on one request, in this process. It uses the plans
// that served the request, so it runs no kernel that the program would not.
#ifndef OPGATE_DIAGNOSE_SPOT_CHECK_H
#define OPGATE_DIAGNOSE_SPOT_CHECK_H

#include "diagnose/verdict.h"
#include "exec/program.h"

typedef struct {
    const char *node; // RUNNING_REORDER_NODE for the executor's conversions
    const char *op;
    const char *impl;
    Verdict verdict;
    InputShapes shapes;
} Divergence;

typedef struct {
    Program *program;
    const Tensor *inputs;
    int threads;
    const atomic_bool *stops[2]; // if either is set, no further kernel starts

    // The result, as far as it got: each node once. It lives in the arena, and borrows the
    // program's strings.
    Divergence *divergences;
    int divergence_count;
} SpotCheck;

// Fails with CANCELLED if it was stopped.
MUST_USE Status spot_check(SpotCheck *check, Arena *arena, Error *err);

#endif
