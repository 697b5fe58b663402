// Applies a model's `batching` and `warm_shapes`. For one thread at a time. Each call fails with
// INVALID_ARGUMENT, and a message that gives the place in the config.
#ifndef OPGATE_ENGINE_SERVING_H
#define OPGATE_ENGINE_SERVING_H

#include "engine/probe.h"

// Whether a file that has just been loaded fits the block of that name, if there is one.
MUST_USE Status serving_check_model(const Config *config, const char *name, const Model *model,
                                    Error *err);

// The same for each model of a generation that is not yet published, whose `batching` it sets. It
// creates no kernel.
MUST_USE Status serving_prepare(Generation *generation, Error *err);

// After that: plans each configured shape, for one core and for all.
MUST_USE Status serving_warm(const Generation *generation, const Prober *prober, Error *err);

#endif
