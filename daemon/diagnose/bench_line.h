// The opgate-bench command that repeats a step. Safe from any thread.
#ifndef OPGATE_DIAGNOSE_BENCH_LINE_H
#define OPGATE_DIAGNOSE_BENCH_LINE_H

#include "exec/observer.h"

// Writes "opgate-bench --conv ...", quoted for a shell. Leaves `line` empty and returns false if no
// driver repeats the step, or the line does not fit. The step need not have run.
bool bench_line(const StepRun *run, char *line, size_t capacity);

#endif
