// The general path for functions along one axis: each line is gathered, widened, handed to a plain
// function and scattered again. Uses the calling thread's team.
#ifndef OPGATE_NATIVE_EACH_LINE_H
#define OPGATE_NATIVE_EACH_LINE_H

#include "native/walk.h"

typedef struct {
    const void *settings;
    DType type; // of `values`: the input's fold_type
    int64_t length;
    const void *values;
    void *results;
} Line;

typedef struct {
    Lines lines; // none is empty
    void (*function)(const Line *line);
    const void *settings;
    bool gives_index; // one s64 for each line, in place of `length` values of the line's type
} LineJob;

// The 8-byte items of scratch that the job needs, for the whole team.
int64_t each_line_scratch(const LineJob *job);

// The output lies as the input does, and may be its memory.
void each_line(const LineJob *job, const Tensor *input, const Tensor *output, void *scratch);

// Where the largest or smallest value is; of equal ones the first or the last. NaN beats all.
int64_t line_extreme(const Line *line, bool largest, bool last);

#endif
