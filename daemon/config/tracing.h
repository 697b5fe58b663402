// The keys of the `trace` block, whose target is a TraceSettings, and of the `log` block, whose
// target is a LogSettings. Private to config/.
#ifndef OPGATE_CONFIG_TRACING_H
#define OPGATE_CONFIG_TRACING_H

#include "config/reader.h"

extern const Key TRACING_KEYS[];
extern const Key LOG_KEYS[];

#endif
