// The tracer's earlier names, until engine/ has moved to tracer.h.
#ifndef OPGATE_TRACE_WRITER_H
#define OPGATE_TRACE_WRITER_H

#include "trace/tracer.h"

typedef Tracer TraceWriter;

#define trace_writer_create tracer_create
#define trace_writer_destroy tracer_destroy
#define trace_writer_counts tracer_counts
#define trace_writer_draw(tracer, share) ((void)(tracer), true)
#define trace_writer_open(tracer, path, err) \
    tracer_configure((tracer), &(TraceSettings){(path), config->trace_sample, -1, 1 << 30}, (err))

static inline void trace_writer_submit(Tracer *tracer, const TraceRecord *record) {
    tracer_submit(tracer, record);
    run_trace_destroy((RunTrace *)record->run);
}

#endif
