// A of an integer product as rows of u8 codes, which is all that a u8 x s8 kernel takes. s8 codes
// move up by 128 with their zero points. Everything here runs on the calling thread alone.
#ifndef OPGATE_NATIVE_BYTE_ROWS_H
#define OPGATE_NATIVE_BYTE_ROWS_H

#include "native/integer_product.h"

// Some adjacent rows of one item.
typedef struct {
    int64_t rows;
    int64_t depth;        // the length of each: k or more
    const uint8_t *codes; // in A itself where that will do, else in `room`
    uint8_t *room;
    RowTerms *terms;
    bool terms_by_row;
} Band;

// Fills in the band's codes and terms. A row of a convolution is one window, as [tap, channel].
// An f32 row is scaled by its own range; unless it is finite, its scale is NaN.
void band_read(const IntegerRun *run, int64_t item, int64_t first_row, Band *band);

// Adds up the first `k` codes of each row.
void band_row_sums(const Band *band, int64_t k, int32_t *sums);

// Writes `lines` lines of one channels-last image, from `first_line` on, each `pixels` long. Both
// count from the start of the padding, which is written too. The window has two axes at most.
void image_read(const IntegerRun *run, int64_t image, int64_t first_line, int64_t lines,
                int64_t pixels, uint8_t *target);

#endif
