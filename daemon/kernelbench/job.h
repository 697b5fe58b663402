// One case, with how it is to be run and reported, and what came of it.
#ifndef OPGATE_KERNELBENCH_JOB_H
#define OPGATE_KERNELBENCH_JOB_H

#include "diagnose/bench_case.h"

// It borrows its strings.
typedef struct {
    BenchCase bench;
    const char *cfg;
    int batch; // 0 for the descriptor's

    bool checks;
    bool times;
    bool native; // times the native kernel, not oneDNN's
    bool allows_unimplemented;
    const char *skipped_impls; // with commas between them
    int max_ms;
    int fixed_runs; // 0 to go by max_ms
    int verbosity;
    const char *template;
} Job;

typedef enum { RESULT_FAILED, RESULT_UNIMPLEMENTED, RESULT_UNTESTED, RESULT_PASSED } ResultKind;

// Plain data, which passes between processes.
typedef struct {
    ResultKind kind;
    Error why; // unless it passed
    char impl[256];
    double operations;

    double error; // of the kernel that came nearest to its tolerance
    double tolerance;

    int64_t runs;
    int64_t best_ns, worst_ns, total_ns;
} Result;

#endif
