// A bounded queue of records, and the thread that writes them to the trace file. Every call but
// destroy is safe from any thread, and none waits for the file.
#ifndef OPGATE_TRACE_SPOOL_H
#define OPGATE_TRACE_SPOOL_H

#include "trace/entry.h"
#include "trace/file.h"

typedef struct Spool Spool;

typedef struct {
    int64_t written;
    int64_t dropped;
} TraceCounts;

MUST_USE Status spool_create(Spool **spool, Error *err);

// Writes what is queued first, unless a pipe's reader has stopped. Accepts NULL.
void spool_destroy(Spool *spool);

// Takes the file, and writes to it from now on. With NULL, what is queued still goes to the last.
void spool_switch(Spool *spool, TraceFile *file);

// Retains the entry. It is dropped and counted if the queue is full, or if it is NULL.
void spool_add(Spool *spool, TraceEntry *entry);

TraceCounts spool_counts(Spool *spool);

#endif
