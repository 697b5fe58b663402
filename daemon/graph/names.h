// Node names that are unique in a model, the same on every load, and safe in a log, a metric label
// and a config file. One thread at a time.
#ifndef OPGATE_GRAPH_NAMES_H
#define OPGATE_GRAPH_NAMES_H

#include "base/name_map.h"

// The names handed out so far. Start from `NodeNames names = node_names_start(arena)`.
typedef struct {
    NameMap taken;       // "ROOT NUMBER" for each number that a root has used
    NameMap lowest_free; // by root: every number from 0 up to this one is taken
} NodeNames;

NodeNames node_names_start(Arena *arena);

// The name for the next node, which the file calls `wanted`. It lives in the arena; NULL when
// memory runs out.
const char *node_names_take(NodeNames *names, const char *wanted, const char *op_type);

#endif
