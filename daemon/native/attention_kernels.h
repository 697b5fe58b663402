// The vector code under attention.c, compiled for each instruction set. It runs on the calling
// thread alone. Unlike native/softmax.h, its softmax sums in f32, and gives 0 for weights under
// 2^-100 of their query's largest.
#ifndef OPGATE_NATIVE_ATTENTION_KERNELS_H
#define OPGATE_NATIVE_ATTENTION_KERNELS_H

#include "native/attention.h"

// Each row becomes softmax(row * scale + mask), in place.
typedef struct {
    float *scores;
    int64_t rows, columns;
    int64_t stride;
    float scale;
    const float *mask;   // optional; its columns are adjacent
    int64_t mask_stride; // between rows
    // A mask of -inf hides even NaN, and a row that is all -inf gives zeros rather than NaN.
    bool zeroes_blind_rows;
} ScoreRows;

// Some queries of one head, which see all the keys: no window, cap or report. The pointers start at
// the first query or key, and step by the attention's strides.
typedef struct {
    const Attention *attention; // with at least one key, and a depth up to BLOCK_DEPTH
    int64_t queries;            // at most `widest`
    const float *q, *k, *v;
    const float *mask; // optional
    float *y;
    float *scratch; // 64-byte aligned, for `widest` * (depth + keys + value_depth) floats
} QueryBlock;

typedef struct {
    int64_t lanes;
    int64_t widest;
    void (*softmax_rows)(const ScoreRows *rows);
    void (*attend)(const QueryBlock *block);
} AttentionKernels;

extern const AttentionKernels attention_portable, attention_avx2, attention_avx512;

// Those for cpu_isa().
const AttentionKernels *attention_kernels(void);

#endif
