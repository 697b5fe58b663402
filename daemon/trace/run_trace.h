// What ran for one request. A worker fills it in; afterwards it may pass to any one thread. It
// keeps its model alive, and all its strings are the model's or static.
#ifndef OPGATE_TRACE_RUN_TRACE_H
#define OPGATE_TRACE_RUN_TRACE_H

#include "base/text.h"
#include "graph/graph.h"
#include "policy/policy.h"

typedef enum { BACKEND_NONE, BACKEND_ONEDNN, BACKEND_NATIVE } Backend;

typedef struct {
    Backend backend;
    Reason reason;          // if native
    DType dtype;            // DTYPE_NONE if the node was never reached
    const char *impl;       // NULL if it has no kernel of its own
    const Node *fused_into; // NULL unless another node's kernel computes it
} KernelChoice;

typedef struct {
    KernelChoice choice;
    int64_t calls;
    int64_t ns;
} NodeTrace;

// A layout or type conversion that the executor added.
typedef struct {
    int before_node; // the id of the node that it precedes in the trace; may be the node count
    int value;       // the id of the value that it converts
    bool is_cast;    // else a reorder
    NodeTrace ran;
} ConversionTrace;

typedef struct {
    Model *model;
    NodeTrace *nodes; // by node id
    ConversionTrace *conversions;
    int conversion_count;
    Arena *arena;
} RunTrace;

const char *backend_name(Backend backend);

// NULL when memory runs out.
RunTrace *run_trace_create(Model *model);
void run_trace_destroy(RunTrace *trace); // accepts NULL

// The entry for that conversion, added if it is new; NULL when memory runs out.
NodeTrace *run_trace_conversion(RunTrace *trace, int before_node, int value, bool is_cast);

// Appends the JSON array that the trace calls "nodes", with or without the times.
void run_trace_write_nodes(const RunTrace *trace, bool with_times, Text *json);

#endif
