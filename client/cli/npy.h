// NumPy's .npy files.
#ifndef OPGATE_CLI_NPY_H
#define OPGATE_CLI_NPY_H

#include "base/arena.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

#include <stdio.h>

// Row-major and little-endian. It does not own its data.
typedef struct {
    DType dtype;
    Shape shape;
    const void *data;
} Array;

size_t array_bytes(const Array *array);

// Reads formats 1.0 to 3.0, in either axis order and either byte order, to the end of the file,
// which may be a pipe. The data lives in the arena. Two-byte void elements count as BF16, since
// that is how ml_dtypes saves it.
MUST_USE Status npy_read(FILE *file, Arena *arena, Array *array, Error *err);

// BF16, which NumPy lacks, is widened to float32. False if writing fails, with errno set.
MUST_USE bool npy_write(FILE *file, const Array *array);

#endif
