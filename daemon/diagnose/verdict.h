// What checking one kernel found. Plain data, whose strings are static.
#ifndef OPGATE_DIAGNOSE_VERDICT_H
#define OPGATE_DIAGNOSE_VERDICT_H

#include "tensor/tensor.h"

// Of several runs of one kernel, the highest counts.
typedef enum {
    OUTCOME_NONE,
    OUTCOME_UNTESTED,
    OUTCOME_PASSED,
    OUTCOME_WRONG,
    OUTCOME_CRASHED,
    OUTCOME_HUNG,
} Outcome;

typedef struct {
    Outcome outcome;
    const char *why_untested;
    DType dtype;      // what the kernel computes in
    bool lowered;     // that is less precise than the file asks for
    double error;     // relative
    double tolerance; // for that figure
    double overall;   // the relative root mean square error
} Verdict;

static inline bool outcome_is_fault(Outcome outcome) {
    return outcome >= OUTCOME_WRONG;
}

// The types and shapes of a kernel's first inputs.
typedef struct {
    int count;
    Tensor tensors[8]; // their pointers mean nothing
} InputShapes;

// Async-signal-safe.
InputShapes input_shapes(const Tensor *inputs, int count);

// "f32[1,3,8,8], f32[4,3,3,3]"
typedef struct {
    char text[512];
} InputShapesText;
InputShapesText input_shapes_text(const InputShapes *shapes);

#endif
