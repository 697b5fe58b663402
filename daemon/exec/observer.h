// Lets the caller of a run step in around each kernel, to check it or to follow its progress.
#ifndef OPGATE_EXEC_OBSERVER_H
#define OPGATE_EXEC_OBSERVER_H

#include "exec/plan.h"
#include "exec/runner.h"

// A step that is about to run. All of it lasts until the observer returns.
typedef struct {
    Runner *runner;
    const Plan *plan;
    const Step *step;
    OpCall *call;        // its tensors are the step's operands, with their data
    const Tensor *frame; // by value id: what came from before the segment
} StepRun;

struct StepObserver {
    // Leaves the step's outputs written, mostly by calling step_run_kernel. The kernel may
    // overwrite its inputs.
    Status (*run)(StepObserver *self, const StepRun *run);
};

MUST_USE Status step_run_kernel(const StepRun *run);

#endif
