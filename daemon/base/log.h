// The daemon's log: one line an event on standard error. Safe from any thread. Whatever the
// arguments hold, an event stays one printable line.
#ifndef OPGATE_BASE_LOG_H
#define OPGATE_BASE_LOG_H

#include "base/status.h"

typedef enum { LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR } LogLevel;

void log_event(LogLevel level, const char *format, ...) PRINTF_LIKE(2, 3);

#define LOG_INFO(...) log_event(LOG_LEVEL_INFO, __VA_ARGS__)
#define LOG_WARNING(...) log_event(LOG_LEVEL_WARNING, __VA_ARGS__)
#define LOG_ERROR(...) log_event(LOG_LEVEL_ERROR, __VA_ARGS__)

#endif
