// The names that op lists accept: ONNX's, "Reorder", and PaddlePaddle's. Pure functions.
#ifndef OPGATE_POLICY_OP_NAMES_H
#define OPGATE_POLICY_OP_NAMES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OP_SET_WORDS = 5, MAX_OPS_PER_NAME = 6 };

// A set of standard ONNX ops and "Reorder". All zeros is the empty set.
typedef struct {
    uint64_t words[OP_SET_WORDS];
} OpSet;

// Adds the ops that `name` stands for, in any case. False if it is not an op name. A name that
// both ONNX and PaddlePaddle use, such as "mul", has ONNX's meaning.
bool op_set_add(OpSet *set, const char *name);

bool op_set_has(const OpSet *set, const char *op_type);

bool op_name_is_known(const char *name);

// Whether it names one of PaddlePaddle's training kernels, which mean nothing here.
bool op_name_is_gradient(const char *name);

const char *op_name_nearest(const char *name);

typedef struct {
    const char *name;
    const char *ops[MAX_OPS_PER_NAME]; // the rest are NULL
} PaddleName;

extern const PaddleName PADDLE_NAMES[];
extern const size_t PADDLE_NAME_COUNT;

#endif
