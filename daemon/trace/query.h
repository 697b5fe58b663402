// Reads the ring for `opgate trace`, a page at a time. The reader keeps its own place, so a slow
// one holds nothing in the daemon: it only misses records, and is told how many.
#ifndef OPGATE_TRACE_QUERY_H
#define OPGATE_TRACE_QUERY_H

#include "trace/ring.h"

// A filter that is NULL or "" passes everything.
typedef struct {
    const char *model;
    const char *id;
    const char *op;
    const char *backend;
    uint64_t cursor; // from the last page; 0 to start
    uint32_t recent; // when starting: how many past records to give first
    bool timeline;
} TraceQuery;

// Appends the report. Its work is bounded, so the event loop may call it. Fails with
// INVALID_ARGUMENT for an unknown op or back end. The caller checks `json->failed`.
MUST_USE Status trace_query(TraceRing *ring, const TraceQuery *query, Text *json, Error *err);

#endif
