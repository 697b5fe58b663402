// What each kernel of one rig costs, and what the same nodes cost in another. A kernel's cost takes
// in the nodes that are fused into it, and the conversions of its inputs and outputs.
#ifndef OPGATE_DIAGNOSE_KERNEL_TIMES_H
#define OPGATE_DIAGNOSE_KERNEL_TIMES_H

#include "diagnose/rig.h"

typedef struct {
    double present_us; // medians
    double other_us;
} KernelTime;

// `times` is by the id of the node that stands for a kernel of `present`. One more has all the
// executor's conversions.
MUST_USE Status kernel_times(Rig *present, Rig *other, int threads, Arena *arena,
                             KernelTime **times, Error *err);

#endif
