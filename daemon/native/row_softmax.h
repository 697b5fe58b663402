// Attention's softmax: many short rows, in place, on the calling thread alone. Unlike
// native/softmax.h it sums in f32, and gives 0 for weights under 2^-100 of their row's largest.
#ifndef OPGATE_NATIVE_ROW_SOFTMAX_H
#define OPGATE_NATIVE_ROW_SOFTMAX_H

#include <stdbool.h>
#include <stdint.h>

// Each row becomes softmax(row * scale + mask).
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

void row_softmax(const ScoreRows *rows);

// The forms that it chooses between.
void row_softmax_portable(const ScoreRows *rows);
void row_softmax_avx2(const ScoreRows *rows);
void row_softmax_avx512(const ScoreRows *rows);

#endif
