// All of a run's trace but its times, as text that no longer depends on the model. Runs that chose
// the same kernels share one, so keeping a request costs little more than its times. Immutable,
// and every call is safe from any thread.
#ifndef OPGATE_TRACE_OUTLINE_H
#define OPGATE_TRACE_OUTLINE_H

#include "trace/run_trace.h"

#include <pthread.h>

// An op on a back end.
typedef struct {
    const char *op;
    Backend backend;
} NodeKind;

typedef struct {
    const char *json; // as run_trace_write_choice leaves it
    size_t json_length;
    int kind; // in Outline.kinds
    bool shows_calls;
    bool shows_time;
} OutlineNode;

typedef struct Outlines Outlines;

typedef struct Outline Outline;
struct Outline {
    OutlineNode *nodes; // in the trace's order
    int node_count;
    NodeKind *kinds;
    int kind_count;
    int *measured; // for run_trace_at: the nodes that show calls or a time, in order
    int measured_count;

    // The table's own.
    Outlines *table;
    Outline *next;
    Arena *arena;
    uint64_t key;
    int references;
};

enum { OUTLINE_BUCKETS = 256 };

// The outlines in use. Start from zeros and an initialised lock.
struct Outlines {
    pthread_mutex_t lock;
    Outline *buckets[OUTLINE_BUCKETS];
    atomic_size_t bytes;
};

// The outline of a run in that generation, retained. NULL when memory runs out.
Outline *outline_acquire(Outlines *table, const RunTrace *run, int64_t generation);
void outline_release(Outline *outline); // accepts NULL

#endif
