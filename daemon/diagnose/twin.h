// The native twin of a step: the file's own nodes that the step stands for, run one by one on
// native kernels from the step's inputs. It shares no fusion, folding or packing with the step.
#ifndef OPGATE_DIAGNOSE_TWIN_H
#define OPGATE_DIAGNOSE_TWIN_H

#include "diagnose/jitter.h"
#include "exec/observer.h"

typedef struct {
    // One for each of the step's outputs: plain, with f32 for f16 and bf16, absent where omitted.
    Tensor *outputs;
    int64_t sum_length; // about the most terms that one element adds up
    bool saw_8_bits;    // the file itself quantises here
} Twin;

// `jitter` is NULL for the exact result. The twin lasts as long as `arena`.
MUST_USE Status twin_compute(const StepRun *run, const Model *model, const Jitter *jitter,
                             Arena *arena, Twin *twin, Error *err);

// Overwrites the step's outputs with the twin's.
MUST_USE Status twin_replace_outputs(const Twin *twin, const StepRun *run, Arena *arena,
                                     Error *err);

#endif
