#include "base/log.h"

#include "base/clock.h"
#include "base/log_output.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const LOG_LEVEL_NAMES[] = {"info", "warning", "error"};
const char *const LOG_FORMAT_NAMES[] = {"auto", "text", "json", "journald"};

static const char *const JOURNAL_PRIORITIES[] = {"<6>", "<4>", "<3>"};

static _Atomic LogLevel least_level;
static _Atomic LogFormat chosen_format;

// The variable is inherited, so it counts only if it names this very stream.
static bool writes_to_journal(void) {
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat info;
    if (!journal || fstat(STDERR_FILENO, &info) != 0) {
        return false;
    }
    char stream[48];
    snprintf(stream, sizeof stream, "%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    return strcmp(journal, stream) == 0;
}

static LogFormat resolve(LogFormat format) {
    if (format != LOG_FORMAT_AUTO) {
        return format;
    }
    return writes_to_journal() ? LOG_FORMAT_JOURNALD : LOG_FORMAT_TEXT;
}

void log_configure(LogSettings settings) {
    atomic_store(&least_level, settings.level);
    atomic_store(&chosen_format, resolve(settings.format));
}

// --- Lines, made without allocation so that a signal handler can

typedef struct {
    char bytes[LOG_LINE_CAPACITY];
    size_t length;
} Line;

static void add(Line *line, const char *text) {
    size_t length = strlen(text);
    memcpy(line->bytes + line->length, text, length);
    line->length += length;
}

static void add_opening(Line *line, LogFormat format, LogLevel level, const char *now) {
    if (format == LOG_FORMAT_JOURNALD) {
        add(line, JOURNAL_PRIORITIES[level]);
        return;
    }
    bool is_json = format == LOG_FORMAT_JSON;
    add(line, is_json ? "{\"time\":\"" : "");
    add(line, now);
    add(line, is_json ? "\",\"level\":\"" : " ");
    add(line, LOG_LEVEL_NAMES[level]);
    add(line, is_json ? "\",\"message\":\"" : ": ");
}

// An escape or a UTF-8 character, which a cut must not split.
static size_t unit_length(const char *text, size_t left, bool is_json) {
    size_t length = 1;
    if (is_json && text[0] == '\\') {
        return text[1] == 'u' ? 6 : 2;
    }
    while (length < left && (text[length] & 0xC0) == 0x80) {
        length++;
    }
    return length;
}

enum { ENDING_ROOM = 8 };

static void add_message(Line *line, const char *escaped, size_t length, bool is_json) {
    size_t kept = 0;
    while (kept < length) {
        size_t next = kept + unit_length(escaped + kept, length - kept, is_json);
        if (line->length + next > LOG_LINE_CAPACITY - ENDING_ROOM) {
            break;
        }
        kept = next;
    }
    memcpy(line->bytes + line->length, escaped, kept);
    line->length += kept;
    add(line, kept < length ? "..." : "");
}

static void add_ending(Line *line, LogFormat format) {
    add(line, format == LOG_FORMAT_JSON ? "\"}\n" : "\n");
}

static void make_line(Line *line, LogLevel level, const char *message) {
    LogFormat format = resolve(atomic_load(&chosen_format));
    size_t quotes = format == LOG_FORMAT_JSON;
    Text escaped = {0};
    (quotes ? text_append_json : text_append_printable)(&escaped, message);
    char now[CLOCK_TEXT_CAPACITY];
    clock_format(clock_wall_ns(), now);
    line->length = 0;
    add_opening(line, format, level, now);
    if (escaped.failed) {
        add(line, "out of memory while logging");
    } else {
        add_message(line, text_string(&escaped) + quotes, escaped.length - 2 * quotes, quotes);
    }
    add_ending(line, format);
    text_free(&escaped);
}

static void describe_loss(int64_t lines, Text *notice) {
    char message[128];
    snprintf(message, sizeof message, "%jd log lines were dropped: standard error was not read",
             (intmax_t)lines);
    Line line;
    make_line(&line, LOG_LEVEL_WARNING, message);
    text_append_bytes(notice, line.bytes, line.length);
}

void log_event(LogLevel level, const char *format, ...) {
    if (level < atomic_load(&least_level)) {
        return;
    }
    char message[2 * ERROR_CAPACITY];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    Line line;
    make_line(&line, level, message);
    log_output_write(line.bytes, line.length, describe_loss);
}

static void put_digits(char *end, int64_t value, int count) {
    for (; count > 0; count--, value /= 10) {
        *--end = (char)('0' + value % 10);
    }
}

static int days_in_month(int year, int month) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month] + (month == 1 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

// clock_format's text; gmtime_r takes a lock.
static void format_time_safely(int64_t wall_ns, char text[CLOCK_TEXT_CAPACITY]) {
    static const char pattern[] = "YYYY-MM-DDThh:mm:ss.mmmZ";
    int64_t seconds = wall_ns / 1000000000;
    int64_t day = seconds / 86400;
    int months = 1970 * 12;
    for (; day >= days_in_month(months / 12, months % 12); months++) {
        day -= days_in_month(months / 12, months % 12);
    }
    memcpy(text, pattern, sizeof pattern);
    put_digits(text + 4, months / 12, 4);
    put_digits(text + 7, months % 12 + 1, 2);
    put_digits(text + 10, day + 1, 2);
    put_digits(text + 13, seconds / 3600 % 24, 2);
    put_digits(text + 16, seconds / 60 % 60, 2);
    put_digits(text + 19, seconds % 60, 2);
    put_digits(text + 23, wall_ns / 1000000, 3);
}

void log_from_signal_handler(const char *message) {
    LogFormat format = atomic_load(&chosen_format);
    char now[CLOCK_TEXT_CAPACITY];
    format_time_safely(clock_wall_ns(), now);
    Line line;
    line.length = 0;
    add_opening(&line, format, LOG_LEVEL_ERROR, now);
    for (; *message && line.length < LOG_LINE_CAPACITY - ENDING_ROOM; message++) {
        if (format == LOG_FORMAT_JSON && (*message == '"' || *message == '\\')) {
            add(&line, "\\");
        }
        line.bytes[line.length++] = (char)(*message >= ' ' && *message <= '~' ? *message : '?');
    }
    add_ending(&line, format);
    log_output_write_last(line.bytes, line.length);
}
