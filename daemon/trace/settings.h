// The config's `trace` block: which requests go to which file.
#ifndef OPGATE_TRACE_SETTINGS_H
#define OPGATE_TRACE_SETTINGS_H

#include <stdint.h>

typedef struct {
    const char *file; // absolute; NULL for none
    double sample;
    double slow_ms; // negative if no request counts as slow
    int64_t max_bytes;
} TraceSettings;

#define TRACE_DEFAULTS \
    { .sample = 0.01, .slow_ms = -1, .max_bytes = 1 << 30 }

#endif
