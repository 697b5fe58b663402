// Keeps the sums of a u8 x s8 kernel exact. Everything here runs on the calling thread alone.
//
// Without VNNI, x86 adds the products of each adjacent pair, x0 * w0 + x1 * w1, in 16 bits that
// saturate. That takes large codes and large weights together, which is rare. So the few codes that
// could do it are set aside as 0, and their products are added afterwards. Where they are many, the
// codes are split into two parts that no weights can saturate, and both are multiplied.
#ifndef OPGATE_NATIVE_SATURATION_H
#define OPGATE_NATIVE_SATURATION_H

#include "native/byte_panels.h"
#include "native/byte_rows.h"

typedef struct {
    uint16_t row;
    uint16_t place;
    uint8_t code;
} AsideCode;

// A band has fewer rows than this, and its rows are no longer. In all it is far below 4 GiB.
enum { DEEPEST_BAND = 1 << 16 };

typedef struct {
    AsideCode *aside; // room for guard_capacity()
    int64_t aside_count;
    uint8_t *upper; // room for the band's codes
    bool is_split;  // `upper` holds a second part
} BandGuard;

// How many codes are worth setting aside from a band of so many rows.
int64_t guard_capacity(const Panels *panels, int64_t rows);

// Changes the band so that its product with the surveyed matrix cannot saturate.
void guard_band(const Panels *panels, const Survey *survey, Band *band, BandGuard *guard);

// Adds what was set aside to the band's sums with that panel.
void guard_add_aside(const BandGuard *guard, const Panels *panels, const int8_t *panel,
                     int32_t *sums);

void sums_add(const int32_t *addends, int32_t *sums, int64_t count);

// Some kernels store their sums by way of f32. This computes anew each row that has a sum of
// WIDE_SUM or more, which that may have rounded.
void redo_wide_rows(const uint8_t *codes, int64_t rows, const Panels *panels, const int8_t *panel,
                    int32_t *sums);

#endif
