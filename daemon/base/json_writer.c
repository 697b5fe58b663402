#include "base/json_writer.h"

#include "base/clock.h"

#include <inttypes.h>
#include <string.h>

void json_key(Text *json, const char *key) {
    if (json->length && !strchr("{[\n", json->data[json->length - 1])) {
        text_append(json, ",");
    }
    if (key) {
        text_append_json(json, key);
        text_append(json, ":");
    }
}

static void append_token(Text *json, const char *key, const char *token) {
    json_key(json, key);
    text_append(json, token);
}

void json_begin_object(Text *json, const char *key) {
    append_token(json, key, "{");
}

void json_end_object(Text *json) {
    text_append(json, "}");
}

void json_begin_array(Text *json, const char *key) {
    append_token(json, key, "[");
}

void json_end_array(Text *json) {
    text_append(json, "]");
}

void json_string(Text *json, const char *key, const char *value) {
    if (value) {
        json_key(json, key);
        text_append_json(json, value);
    } else {
        json_null(json, key);
    }
}

void json_optional_string(Text *json, const char *key, const char *value) {
    if (value) {
        json_string(json, key, value);
    }
}

void json_int(Text *json, const char *key, int64_t value) {
    json_key(json, key);
    text_printf(json, "%" PRId64, value);
}

void json_bool(Text *json, const char *key, bool value) {
    append_token(json, key, value ? "true" : "false");
}

void json_null(Text *json, const char *key) {
    append_token(json, key, "null");
}

void json_time(Text *json, const char *key, int64_t wall_ns) {
    char text[CLOCK_TEXT_CAPACITY];
    clock_format(wall_ns, text);
    json_string(json, key, text);
}
