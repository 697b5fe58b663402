// A model's inputs and outputs as callers see them, and the check of a request against them. It
// never changes once built.
#ifndef OPGATE_ENGINE_SIGNATURE_H
#define OPGATE_ENGINE_SIGNATURE_H

#include "base/name_map.h"
#include "engine/engine.h"

typedef struct {
    TensorSignature *tensors; // in the main graph's order
    int count;
    NameMap by_name;
} Ports;

typedef struct {
    Ports inputs;
    Ports outputs;
    bool *has_default;         // for each input
    TensorSignature *required; // the inputs without one
    int required_count;
} Signature;

// Fails, naming the value, if the protocol cannot carry one of the model's inputs or outputs.
MUST_USE Status signature_check_model(const Model *model, Error *err);

// Lives in `arena` and borrows from `model`.
MUST_USE Status signature_build(const Model *model, Arena *arena, Signature *signature, Error *err);

// Whether a tensor of that shape may stand for the port.
bool signature_fits(const TensorSignature *port, const Shape *shape);

// Checks `given` and puts each, borrowed, in its place in `inputs`, which starts out all absent.
MUST_USE Status signature_bind_inputs(const Signature *signature, const NamedTensor *given,
                                      int given_count, Tensor *inputs, Error *err);

// Writes the place of each named output; there is room in `places` for all the model's outputs.
MUST_USE Status signature_find_outputs(const Signature *signature, const char *const *names,
                                       int count, int *places, Error *err);

// Appends a JSON array of {name, datatype, shape}.
void signature_write(Text *json, const char *key, const TensorSignature *tensors, int count);

#endif
