// What a graph does with one of its inputs, as far as that limits the shapes and values that can be
// made up for it.
#ifndef OPGATE_DIAGNOSE_INPUT_USES_H
#define OPGATE_DIAGNOSE_INPUT_USES_H

#include "graph/graph.h"

typedef struct {
    Shape shape;         // the declared one, with what its readers' weights demand filled in
    int64_t index_limit; // it indexes an axis of this length; 0 if it indexes none that is known
    bool is_index;
    bool steers; // it decides a shape
    bool is_compared;
    bool for_equality;
    int64_t compared_with;
} InputUses;

MUST_USE Status input_uses(const Model *model, int value, Arena *arena, InputUses *uses,
                           Error *err);

#endif
