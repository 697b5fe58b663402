#include "net/grpc_text.h"

#include "base/checked.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool grpc_parse_timeout(const char *text, int64_t *nanoseconds) {
    static const struct {
        char letter;
        int64_t nanoseconds;
    } units[] = {{'n', 1},          {'u', 1000},        {'m', 1000000},
                 {'S', 1000000000}, {'M', 60000000000}, {'H', 3600000000000}};
    size_t digits = strspn(text, "0123456789");
    if (digits < 1 || digits > 8 || strlen(text) != digits + 1) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (text[digits] == units[i].letter) {
            if (!checked_mul(strtoll(text, NULL, 10), units[i].nanoseconds, nanoseconds) ||
                *nanoseconds > GRPC_LONGEST_TIMEOUT_NS) {
                *nanoseconds = GRPC_LONGEST_TIMEOUT_NS;
            }
            return true;
        }
    }
    return false;
}

bool grpc_is_content_type(const char *text) {
    static const char *const types[] = {"application/grpc", "application/grpc+proto"};
    size_t length = strcspn(text, "; ");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (length == strlen(types[i]) && strncasecmp(text, types[i], length) == 0) {
            return true;
        }
    }
    return false;
}

void grpc_encode_message(const char *message, char encoded[GRPC_MESSAGE_CAPACITY]) {
    enum { LONGEST_CHARACTER = 4 * 3 };
    Text printable = {0};
    text_append_printable(&printable, message);
    size_t length = 0;
    for (const uint8_t *at = (const uint8_t *)text_string(&printable); *at; at++) {
        bool starts_character = (*at & 0xc0) != 0x80;
        if (starts_character && length + LONGEST_CHARACTER >= GRPC_MESSAGE_CAPACITY) {
            break;
        }
        // A header's value may neither start nor end with a space.
        bool is_last = !at[1] || length + 1 + LONGEST_CHARACTER >= GRPC_MESSAGE_CAPACITY;
        if (*at > '~' || *at == '%' || (*at == ' ' && (length == 0 || is_last))) {
            length += (size_t)snprintf(encoded + length, 4, "%%%02X", *at);
        } else {
            encoded[length++] = (char)*at;
        }
    }
    encoded[length] = '\0';
    text_free(&printable);
}
