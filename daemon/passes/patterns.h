// Recognises operators that a model spells out in simpler ones: GELU, layer norm, SiLU, hard-swish
// and attention.
#ifndef OPGATE_PASSES_PATTERNS_H
#define OPGATE_PASSES_PATTERNS_H

#include "graph/graph.h"

enum { MAX_PATTERN_NODES = 12 };

typedef struct {
    Node node; // the one node that computes the same, for an f32 input 0 of at least `min_rank`
    int min_rank;
    bool is_native;   // oneDNN lacks it, and one native kernel is faster than oneDNN's several
    bool takes_codes; // input 0 is of 8-bit integers instead
    // Optional, and no member: a node whose output the members need if they run one by one.
    const Node *prelude;
    int member_count;
    const Node *members[MAX_PATTERN_NODES]; // in an order that can run
} Pattern;

// Finds the pattern that ends in `last`, and whose inner values nothing else uses. `uses` counts
// the readers of each value. The result is in `arena`, or NULL if there is none.
MUST_USE Status pattern_ending_in(const Model *model, const int *uses, const Node *last,
                                  Arena *arena, const Pattern **pattern, Error *err);

#endif
