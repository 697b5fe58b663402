#include "base/text.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 256, REPLACEMENT_CHARACTER = 0xFFFD };

void text_free(Text *text) {
    free(text->data);
    *text = (Text){0};
}

void text_clear(Text *text) {
    text->length = 0;
    text->failed = false;
}

const char *text_string(const Text *text) {
    return text->length ? text->data : "";
}

// Room for `extra` more bytes and the terminator.
static bool reserve(Text *text, size_t extra) {
    if (!text->failed && text->capacity - text->length <= extra) {
        size_t capacity = (text->length + extra) * 2 + FIRST_CAPACITY;
        char *data = realloc(text->data, capacity);
        text->failed = !data;
        if (data) {
            text->data = data;
            text->capacity = capacity;
        }
    }
    return !text->failed;
}

void text_append_bytes(Text *text, const char *bytes, size_t length) {
    if (length && reserve(text, length)) {
        memcpy(text->data + text->length, bytes, length);
        text->length += length;
        text->data[text->length] = '\0';
    }
}

void text_append(Text *text, const char *string) {
    text_append_bytes(text, string, strlen(string));
}

void text_printf(Text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length > 0 && reserve(text, (size_t)length)) {
        va_start(args, format);
        vsnprintf(text->data + text->length, (size_t)length + 1, format, args);
        va_end(args);
        text->length += (size_t)length;
    }
}

// The length of the UTF-8 sequence at `bytes`, or 0 if it is not a valid one.
static int decode_utf8(const unsigned char *bytes, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80) {
        *code = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8) {
        return 0;
    }
    int length = 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    *code = bytes[0] & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
        *code = *code << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < smallest[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

bool text_is_utf8(const char *string) {
    int length = 1;
    for (uint32_t code = 0; *string && length; string += length) {
        length = decode_utf8((const unsigned char *)string, &code);
    }
    return length != 0;
}

// C0 and C1 controls, and the Unicode line and paragraph separators.
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || code == 0x2028 || code == 0x2029;
}

static void append_escaped(Text *text, const char *string, bool json) {
    const char *run = string;
    while (*string) {
        if (*string >= ' ' && *string <= '~' && *string != '"' && *string != '\\') {
            string++;
            continue;
        }
        uint32_t code = 0;
        int length = decode_utf8((const unsigned char *)string, &code);
        bool quoted = json && length == 1 && (code == '"' || code == '\\');
        if (length && !quoted && !is_control(code)) {
            string += length;
            continue;
        }
        text_append_bytes(text, run, (size_t)(string - run));
        if (quoted) {
            text_printf(text, "\\%c", *string);
        } else {
            text_printf(text, "\\u%04x", length ? code : REPLACEMENT_CHARACTER);
        }
        string += length ? length : 1;
        run = string;
    }
    text_append_bytes(text, run, (size_t)(string - run));
}

void text_append_printable(Text *text, const char *string) {
    append_escaped(text, string, false);
}

void text_append_json(Text *text, const char *string) {
    text_append(text, "\"");
    append_escaped(text, string, true);
    text_append(text, "\"");
}
