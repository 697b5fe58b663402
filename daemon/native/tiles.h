// The register-tile kernels under the matrix product and the depthwise convolution: one source,
// tiles_template.h, compiled for each instruction set. They run on the calling thread alone.
#ifndef OPGATE_NATIVE_TILES_H
#define OPGATE_NATIVE_TILES_H

#include <stdbool.h>
#include <stdint.h>

enum { TILE_ROWS = 6, MAX_PANEL_COLUMNS = 64 };

// What happens to the sums while they are still in registers: C = clamp(sum + bias + addend).
typedef struct {
    float *c;
    int64_t c_stride;
    const float *bias;   // optional; one for each column
    const float *addend; // optional; may be `c`
    int64_t addend_stride;
    bool clamped;
    float low;
    float high;
} TileOutput;

// Reading A through two tables of offsets serves plain, transposed and convolved operands alike.
typedef struct {
    int64_t rows;
    int64_t columns;
    int64_t depth;
    const float *a; // a[row_offsets[i] + depth_offsets[k]]
    const int64_t *row_offsets;
    const int64_t *depth_offsets;
    const float *b;           // readable in whole vectors, also past the last column
    int64_t b_stride;         // multiply: between steps of k
    int64_t panel_stride;     // multiply: between panels
    const float *next_b;      // multiply, optional: a packed panel to fetch meanwhile
    const int64_t *b_offsets; // depthwise: of each step of k
    TileOutput out;
} TileBlock;

// A block of so few rows fills the registers only if it is this many vectors wide.
enum { ONE_ROW_VECTORS = 8, TWO_ROW_VECTORS = 4 };

// Part of a matrix to copy into a panel, [depth][stride]. Rows are padded with zeros to whole
// vectors.
typedef struct {
    const float *source;
    const int64_t *offsets; // of each row, or of each column; the other index has a stride of 1
    int64_t depth;
    int64_t columns;
    float *panel;
    int64_t stride;
} PanelCopy;

typedef struct {
    int64_t lanes;
    int64_t panel_columns;
    // sum[i][j] = A(i, k) * B(k, j) over k. The block is at most a panel wide, or has one or two
    // rows and exactly the width above.
    void (*multiply)(const TileBlock *block);
    // sum[i][j] = (&A(i, k))[j] * B(k, j) over k, at any width.
    void (*depthwise)(const TileBlock *block);
    float (*dot)(const float *a, const float *b, int64_t count);
    // target[i] += factor * source[i * stride], and target[i] *= source[i * stride].
    void (*add_row)(float *target, const float *source, int64_t stride, float factor,
                    int64_t count);
    void (*mul_row)(float *target, const float *source, int64_t stride, int64_t count);
    void (*copy_rows)(const PanelCopy *copy);
    void (*copy_columns)(const PanelCopy *copy);
} TileKernels;

extern const TileKernels tiles_portable, tiles_avx2, tiles_avx512;

// Those for cpu_isa(), unless a test has put others in their place while nothing runs.
const TileKernels *tile_kernels(void);
void tile_kernels_replace(const TileKernels *kernels);

#endif
