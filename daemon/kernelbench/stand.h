// A job's model, planned under the policy that gives it the kernels and types that it asks for.
#ifndef OPGATE_KERNELBENCH_STAND_H
#define OPGATE_KERNELBENCH_STAND_H

#include "exec/observer.h"
#include "kernelbench/builder.h"
#include "kernelbench/job.h"

typedef struct {
    const Job *job;
    Builder builder;
    Program *program;
    Runner *runner;
    RunTrace *trace; // of the last run
    Tensor *outputs;
} Stand;

// It lasts as long as `arena`. UNIMPLEMENTED, with the reason, if the daemon would run the case on
// another back end or in another type.
MUST_USE Status stand_open(const Job *job, uint64_t seed, Arena *arena, Stand **stand, Error *err);

// Fails as well if oneDNN did, and the daemon fell back on a native kernel.
MUST_USE Status stand_run(Stand *stand, StepObserver *observer, Error *err);

// Whether the step is the case's own: no conversion, and no scaffold.
bool stand_counts_step(const Stand *stand, const Step *step);

// Fills in the implementation and the number of operations.
void stand_describe(const Stand *stand, Result *result);

#endif
