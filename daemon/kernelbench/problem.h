// What follows from a case's sizes and options together. Pure functions.
#ifndef OPGATE_KERNELBENCH_PROBLEM_H
#define OPGATE_KERNELBENCH_PROBLEM_H

#include "diagnose/bench_case.h"

typedef struct {
    Shape shapes[ARG_COUNT]; // for recurrent layers: the first's X and W, and the last's result
    int channel_axis;        // of the result
    int weights_channel_axis;
} Problem;

Problem problem_of(const BenchCase *bench);

// The shape of an operand that varies along the result's axes in `mask`.
Shape problem_operand_shape(const Problem *problem, int mask);

// Refuses options that do not fit the sizes, and sizes that do not fit a tensor or in memory.
MUST_USE Status problem_check(const BenchCase *bench, Error *err);

static inline int64_t rnn_gates(const BenchRnn *rnn) {
    return rnn->alg == ALG_RNN ? 1 : rnn->alg == ALG_LSTM ? 4 : 3;
}

static inline int64_t rnn_directions(const BenchRnn *rnn) {
    return rnn->direction >= BOTH_CONCAT ? 2 : 1;
}

#endif
