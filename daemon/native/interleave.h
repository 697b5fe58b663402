// A few planes into pixels, as an image needs before its first convolution. For copy.c alone.
#ifndef OPGATE_NATIVE_INTERLEAVE_H
#define OPGATE_NATIVE_INTERLEAVE_H

#include <stdbool.h>
#include <stdint.h>

// target[pixel][plane] = source[plane][pixel]. The two do not overlap.
typedef struct {
    const char *source;
    int64_t plane_bytes; // from one plane to the next
    int64_t planes;
    int64_t pixels;
    int64_t element_size;
    char *target;
} Interleaving;

static inline bool interleave_takes(int64_t planes, int64_t element_size) {
    return planes >= 2 && planes <= 4 && element_size <= 4;
}

// On the calling thread alone.
void interleave(const Interleaving *job);

#endif
