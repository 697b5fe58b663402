// Turns the 32-bit sums of an integer product into its result, a tile at a time while they are in
// cache. Both back ends end here, so they agree bit for bit. It runs on the calling thread alone.
#ifndef OPGATE_NATIVE_INTEGER_RESULT_H
#define OPGATE_NATIVE_INTEGER_RESULT_H

#include "native/post_ops.h"

// code = rint(value clamped to [low, high]) + zero. The bounds are whole.
typedef struct {
    float low, high;
    int32_t zero;
} Rounding;

// To `dtype` (u8 or s8), of real values that are first clipped to `bounds`, the lower one first.
Rounding rounding_to(DType dtype, float scale, int32_t zero, const float *bounds);

// Codes of the result's shape and layout. They are added to the rounded result, which is then
// rounded again. Both factors are in steps of the sum.
typedef struct {
    const Tensor *codes; // NULL for none
    int32_t zero;
    float factor;
    float own_factor;
    Rounding rounding;
} Residual;

// With s = the sum plus `bias`, and v = s * A's scale * B's scale * `scale` + `shift`, the result
// is s if it is s32, post(v) if it is f32, and v / y_scale rounded if it has 8 bits.
typedef struct {
    const Tensor *y;
    int64_t width;         // of its rows
    const Tensor *b_scale; // column i of all B's takes element i modulo the count
    const int32_t *bias;   // these three are optional, and have one value for each column of y
    const float *scale;
    const float *shift;
    const PostOps *post;
    float y_scale;
    Rounding rounding;
    Residual residual;
} IntegerResult;

typedef struct {
    float scale;
    int32_t zero; // what is still to be taken from the codes
} RowTerms;

typedef struct {
    int32_t *sums; // they may be overwritten
    int64_t stride;
    int64_t rows, columns;
    int64_t y_row, y_column; // where it starts in the result
    int64_t b_column;        // and among all B's columns
    const RowTerms *row_terms;
    bool terms_by_row; // else the first holds for all
    // For sums of codes that still include their zero points; else NULL.
    const int32_t *column_sums; // of B less its zero points
    const int32_t *b_zeros;     // NULL also if they are all 0
    const int32_t *row_sums;    // of A's codes; needed only with `b_zeros`
} SumTile;

// Sums wrap at 32 bits.
void integer_finish(const IntegerResult *result, const SumTile *tile);

#endif
