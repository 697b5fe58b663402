// Checks one oneDNN step against its native twin. docs/diagnosis.md states the tolerances.
#ifndef OPGATE_DIAGNOSE_CHECK_H
#define OPGATE_DIAGNOSE_CHECK_H

#include "diagnose/verdict.h"
#include "exec/observer.h"

// Runs both on the same inputs, and leaves the twin's result in the step's outputs, so that a fault
// does not spread to later steps. Fails only if the kernel does or memory runs out.
MUST_USE Status check_step(const StepRun *run, const Program *program, Verdict *verdict);

#endif
