// A request's record as the tracer keeps it: one small allocation that points into no model.
// Immutable, and every call is safe from any thread.
#ifndef OPGATE_TRACE_ENTRY_H
#define OPGATE_TRACE_ENTRY_H

#include "policy/op_names.h"
#include "trace/outline.h"
#include "trace/record.h"

typedef struct TraceEntry TraceEntry;

// Which nodes to write. All zeros is every node.
typedef struct {
    bool by_op;
    OpSet ops;
    bool by_backend;
    Backend backend;
} NodeFilter;

// With one reference; NULL when memory runs out. `outlines` must outlive it.
TraceEntry *trace_entry_create(const TraceRecord *record, Outlines *outlines);
TraceEntry *trace_entry_retain(TraceEntry *entry);
void trace_entry_release(TraceEntry *entry); // accepts NULL

size_t trace_entry_bytes(const TraceEntry *entry); // less its outline
const char *trace_entry_model(const TraceEntry *entry);
const Outline *trace_entry_outline(const TraceEntry *entry); // NULL if it never ran

// Whether `id` is its request id, or the trace id in its traceparent.
bool trace_entry_has_id(const TraceEntry *entry, const char *id);

bool node_filter_passes(const NodeFilter *filter, const NodeKind *kind);

// Appends the JSON object. `filter` may be NULL; `timeline` adds when each part began.
void trace_entry_write(const TraceEntry *entry, const NodeFilter *filter, bool timeline,
                       Text *json);

#endif
