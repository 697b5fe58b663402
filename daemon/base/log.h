// The daemon's log: one line an event on standard error. Safe from any thread, and never waits for
// a reader. Whatever the arguments hold, an event stays one printable line.
#ifndef OPGATE_BASE_LOG_H
#define OPGATE_BASE_LOG_H

#include "base/status.h"

typedef enum { LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR, LOG_LEVEL_COUNT } LogLevel;

typedef enum {
    LOG_FORMAT_AUTO, // journald's if standard error is the journal, else text
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
    LOG_FORMAT_JOURNALD,
    LOG_FORMAT_COUNT,
} LogFormat;

extern const char *const LOG_LEVEL_NAMES[LOG_LEVEL_COUNT];
extern const char *const LOG_FORMAT_NAMES[LOG_FORMAT_COUNT];

// All zeros is the default, which holds until log_configure.
typedef struct {
    LogLevel level; // the least that is written
    LogFormat format;
} LogSettings;

void log_configure(LogSettings settings);

void log_event(LogLevel level, const char *format, ...) PRINTF_LIKE(2, 3);

#define LOG_INFO(...) log_event(LOG_LEVEL_INFO, __VA_ARGS__)
#define LOG_WARNING(...) log_event(LOG_LEVEL_WARNING, __VA_ARGS__)
#define LOG_ERROR(...) log_event(LOG_LEVEL_ERROR, __VA_ARGS__)

// An error, from a signal handler: it takes no lock and allocates nothing. It needs 5 KiB of stack.
// Bytes that are not printable ASCII become "?".
void log_from_signal_handler(const char *message);

#endif
