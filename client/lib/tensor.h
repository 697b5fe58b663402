// A tensor of a request or a reply. It owns nothing.
#ifndef OPGATE_LIB_TENSOR_H
#define OPGATE_LIB_TENSOR_H

#include "lib/fields.h"
#include "opgate.h"

struct OpgateTensor {
    const char *name;
    const char *datatype;
    Shape shape;
    Bytes contents;
};

// Whether the shape is valid and, for a datatype of known size, fits the contents.
MUST_USE bool tensor_is_sound(const OpgateTensor *tensor, Error *err);

#endif
