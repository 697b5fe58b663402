#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void log_event(LogLevel level, const char *format, ...) {
    static const char *const level_names[] = {"info", "warning", "error"};
    char message[2 * ERROR_CAPACITY];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    char now[CLOCK_TEXT_CAPACITY];
    clock_format(clock_wall_ns(), now);
    Text line = {0};
    text_printf(&line, "%s %s: ", now, level_names[level]);
    text_append_printable(&line, message);
    text_append(&line, "\n");
    fputs(line.failed ? "error: out of memory while logging\n" : text_string(&line), stderr);
    text_free(&line);
}
