// The general form of attention, on the calling thread. For attention.c alone.
#ifndef OPGATE_NATIVE_ATTENTION_ROWS_H
#define OPGATE_NATIVE_ATTENTION_ROWS_H

#include "native/attention.h"

static inline float *heads_row(const Heads *heads, int64_t item, int64_t head, int64_t row) {
    return heads->data + item * heads->strides[HEADS_BATCH] + head * heads->strides[HEADS_HEAD] +
           row * heads->strides[HEADS_ROW];
}

// How many queries to take at once, and the floats between their rows of scores.
int64_t attention_rows_most(const Attention *attention);
int64_t attention_rows_stride(const Attention *attention);

// Computes `rows` queries of one head, from query `first` on.
void attention_by_rows(const Attention *in, int64_t item, int64_t head, int64_t first, int64_t rows,
                       float *scores);

#endif
