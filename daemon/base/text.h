// A growing string. Start from `Text text = {0}` and end with text_free. After a failed
// allocation appends do nothing and `failed` stays set, so callers check once at the end.
#ifndef OPGATE_BASE_TEXT_H
#define OPGATE_BASE_TEXT_H

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *data; // NUL-terminated once anything was appended
    size_t length;
    size_t capacity;
    bool failed;
} Text;

void text_free(Text *text);
void text_clear(Text *text);

// The contents; "" while empty. Valid until the next change.
const char *text_string(const Text *text);

void text_append(Text *text, const char *string);
void text_append_bytes(Text *text, const char *bytes, size_t length);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);

// Appends `string` with control characters as \u00XX and bytes that are not UTF-8 as U+FFFD, so
// that it can neither end a line nor drive a terminal.
void text_append_printable(Text *text, const char *string);

// Appends `string` as a JSON string, quotes included, with the same care.
void text_append_json(Text *text, const char *string);

bool text_is_utf8(const char *string);

#endif
