// Writes the trace file on a thread of its own. Every call but destroy is safe from any thread,
// and none waits for the file.
#ifndef OPGATE_TRACE_WRITER_H
#define OPGATE_TRACE_WRITER_H

#include "trace/run_trace.h"

typedef struct TraceWriter TraceWriter;

typedef struct {
    int64_t wall_ns;        // when the request arrived
    const char *request_id; // may be NULL
    const char *model;
    const char *version;
    int64_t generation;
    const char *config_digest;
    Status status;
    int threads; // 0 if it never ran
    int64_t queue_ns;
    int64_t run_ns;
    RunTrace *run; // NULL if it never ran
} TraceRecord;

typedef struct {
    int64_t written;
    int64_t dropped;
} TraceCounts;

MUST_USE Status trace_writer_create(TraceWriter **writer, Error *err);

// Writes what is queued first. Accepts NULL.
void trace_writer_destroy(TraceWriter *writer);

// Whether the file could be opened, without creating it. `path` is absolute, or NULL for none.
MUST_USE Status trace_file_check(const char *path, Error *err);

// Appends to `path` from now on, or to nothing if it is NULL. The same path is opened afresh, which
// is what log rotation needs. If it fails, nothing changes.
MUST_USE Status trace_writer_open(TraceWriter *writer, const char *path, Error *err);

// True for about `share` of all calls.
bool trace_writer_draw(TraceWriter *writer, double share);

// Copies the strings and takes `record->run`. With a full queue the record is dropped, and counted.
void trace_writer_submit(TraceWriter *writer, const TraceRecord *record);

TraceCounts trace_writer_counts(TraceWriter *writer);

#endif
