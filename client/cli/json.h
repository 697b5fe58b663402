// Reads the daemon's reports. A field that is missing or has another type reads as nothing, so a
// daemon of another version does no harm.
#ifndef OPGATE_CLI_JSON_H
#define OPGATE_CLI_JSON_H

#include <cjson/cJSON.h>
#include <stdbool.h>

static inline const cJSON *field(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

// The first element of an array, or NULL. The rest follow through `next`.
static inline const cJSON *first(const cJSON *object, const char *key) {
    return cJSON_IsArray(field(object, key)) ? field(object, key)->child : NULL;
}

#define EACH(item, object, key) \
    for (const cJSON *(item) = first((object), (key)); (item); (item) = (item)->next)

static inline const char *as_string(const cJSON *item) {
    return cJSON_IsString(item) ? item->valuestring : "";
}

static inline const char *string(const cJSON *object, const char *key) {
    return as_string(field(object, key));
}

static inline double as_number(const cJSON *item) {
    return cJSON_IsNumber(item) ? item->valuedouble : 0;
}

static inline double number(const cJSON *object, const char *key) {
    return as_number(field(object, key));
}

static inline bool is_true(const cJSON *object, const char *key) {
    return cJSON_IsTrue(field(object, key));
}

#endif
