// What the proof in rows.h knows of one dimension, or of one integer in shape arithmetic: a factor
// times some unknown sizes, and perhaps times N, the number of rows. The unknowns are never
// negative, and do not depend on N or on any row.
#ifndef OPGATE_PASSES_ROWS_SIZE_H
#define OPGATE_PASSES_ROWS_SIZE_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_UNKNOWNS = 4 };

typedef struct {
    int64_t factor; // negative only if there is nothing else
    bool has_rows;  // times N
    bool opaque;    // in place of all the rest: any integer that does not depend on N
    int unknown_count;
    int unknowns[MAX_UNKNOWNS]; // ascending
} Size;

// Hands out unknowns.
typedef struct {
    int count;
} Unknowns;

#define SIZE_OF(number) ((Size){.factor = (number)})
#define SIZE_ROWS ((Size){.factor = 1, .has_rows = true})
#define SIZE_OPAQUE ((Size){.opaque = true})

// One that equals no other.
Size size_unknown(Unknowns *unknowns);

// Each is true only if that is certain.
bool size_is_number(Size size);
bool size_is(Size size, int64_t number);
bool size_is_natural(Size size); // not negative
bool size_equal(Size a, Size b);

// False if the product depends on N in any way but as a multiple of it.
bool size_multiply(Unknowns *unknowns, Size a, Size b, Size *product);

// False unless `b` certainly divides `a`.
bool size_divide(Size a, Size b, Size *quotient);

// For two that do not depend on N.
Size size_add(Unknowns *unknowns, Size a, Size b);

#endif
