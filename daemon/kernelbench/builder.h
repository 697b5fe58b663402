// Builds a small model in memory, with made-up weights and inputs. A function that fails leaves its
// status in the builder and the later ones do nothing, so callers check once, in builder_finish.
#ifndef OPGATE_KERNELBENCH_BUILDER_H
#define OPGATE_KERNELBENCH_BUILDER_H

#include "graph/graph.h"

// What a node is to the case.
typedef enum {
    ROLE_MAIN,     // the convolution, product or layer
    ROLE_PART,     // it must run on the back end that was asked for, too
    ROLE_GLUE,     // it is timed, on whichever back end
    ROLE_SCAFFOLD, // it only puts a tensor in the state that it has inside a larger model
} Role;

typedef struct {
    Model *model;
    Tensor *inputs; // for a request; they last as long as the model
    Role *roles;    // by node id
    uint64_t random;
    Status status;
    Error *err;
} Builder;

// The model lasts as long as `arena`.
MUST_USE Status builder_open(Builder *builder, uint64_t seed, Arena *arena, Error *err);

// Makes `result` an output, beside any others, and prepares the model.
MUST_USE Status builder_finish(Builder *builder, int result);

// These return a value's id. Floats are uniform from `low` to `high`, and bytes over their range.
// A bf16 input stands for an f32 value that "precision" has lowered.
int builder_input(Builder *builder, DType dtype, Shape shape, float low, float high);
int builder_constant(Builder *builder, DType dtype, Shape shape, float low, float high);
int builder_filled(Builder *builder, DType dtype, Shape shape, double value);
int builder_dims(Builder *builder, const Shape *shape);

typedef struct {
    int count;
    int values[8];
} Operands;

#define OPERANDS(...) ((Operands){(int)COUNT_OF(((int[]){__VA_ARGS__})), {__VA_ARGS__}})

// Adds a node with one output, and returns that.
int builder_node(Builder *builder, Role role, const char *op_type, Operands inputs);

// The rest change the newest node. They copy lists, and borrow strings.
void builder_int(Builder *builder, const char *name, int64_t value);
void builder_ints(Builder *builder, const char *name, const int64_t *values, int count);
void builder_float(Builder *builder, const char *name, float value);
void builder_string(Builder *builder, const char *name, const char *value);
void builder_strings(Builder *builder, const char *name, const char *const *values, int count);

// Gives it one more output, which is also the model's.
void builder_extra_output(Builder *builder);

#endif
