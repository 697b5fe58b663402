// Products with weights that are read again and again by few rows, as a recurrent cell's are.
//
// The weights lie in panels of 16 columns. Each cache line of a panel holds, for every column, one
// step of the depth in f32, two in bf16 or four in s8. So any run of panels is a matrix of its own,
// and the narrower types are read that much faster. Sums are f32, or exact integers for s8, and
// their order never varies.
#ifndef OPGATE_NATIVE_PANELS_H
#define OPGATE_NATIVE_PANELS_H

#include "base/checked.h"
#include "tensor/dtype.h"

enum {
    PANEL_WIDTH = 16,
    // Before its weights, an s8 panel has a line of scales and a line of the columns' sums.
    S8_HEADER_LINES = 2,
    // So many products of 127 * 127 fit an int32_t.
    DEEPEST_S8_PANEL = 1 << 17,
};

typedef struct {
    DType dtype;           // f32, bf16 or s8
    bool scale_per_column; // for s8; else one for all that is packed together
} PanelFormat;

static inline int64_t panel_steps_a_line(DType dtype) {
    return dtype == DTYPE_S8 ? 4 : dtype == DTYPE_BF16 ? 2 : 1;
}

static inline int64_t panel_bytes(DType dtype, int64_t depth) {
    int64_t header = dtype == DTYPE_S8 ? S8_HEADER_LINES : 0;
    int64_t lines = header + ceil_div(depth, panel_steps_a_line(dtype));
    // Adjacent panels are read side by side, a fifth slower if they fall in the same cache sets.
    return (lines > 0 && lines % 64 == 0 ? lines + 9 : lines) * BUFFER_ALIGNMENT;
}

// Packs [matrices, columns, depth] into 64-byte aligned memory, with the calling thread's team.
// Each matrix is padded with zeros to whole panels. For s8 the weights must be finite.
void panels_pack(PanelFormat format, int64_t matrices, int64_t columns, int64_t depth,
                 const float *weights, void *packed);

// A row as s8 panels need it: each value is about low + step * code. Codes have seven bits, because
// x86 adds two products of bytes in 16 bits, and with eight they would saturate.
typedef struct {
    float low;
    float step; // NaN if the row is not finite
    uint8_t codes[];
} CodedRow;

static inline int64_t coded_row_bytes(int64_t depth) {
    return (int64_t)sizeof(CodedRow) + ceil_div(depth, 4) * 4;
}

// Codes each row over its own range. `stride` counts floats.
void panels_code_rows(int64_t rows, int64_t depth, const float *source, int64_t stride,
                      void *coded);

// C = addend + A * panels. C and the addend are 64-byte aligned, and whole panels wide.
typedef struct {
    DType dtype;
    int64_t rows, depth;
    const void *a; // floats, or a CodedRow for s8
    int64_t a_row_bytes;
    const void *panels;
    int64_t panel_count;
    const float *addend;   // may be `c`
    int64_t addend_stride; // 0 for a bias
    float *c;
    int64_t c_stride;
    // Takes the last panels first. Weights a little too large for a cache mostly stay in it if each
    // pass starts where the one before ended.
    bool backwards;
} PanelProduct;

// On the calling thread alone.
void panels_multiply(const PanelProduct *product);

// The forms that it chooses between.
void panels_multiply_portable(const PanelProduct *product);
void panels_multiply_avx2(const PanelProduct *product);
void panels_multiply_avx512(const PanelProduct *product);

#endif
