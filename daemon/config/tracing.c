#include "config/tracing.h"

#include "base/log.h"
#include "trace/settings.h"

#include <math.h>
#include <strings.h>

static const double LEAST_TRACE_BYTES = 65536;
static const double MOST_TRACE_BYTES = 0x1p53;

static Status read_slow_ms(Reader *reader, const Field *field) {
    double value = cJSON_IsNumber(field->json) ? field->json->valuedouble : -1;
    if (!(value >= 0 && isfinite(value))) {
        return wrong_value(reader, field->json, "a number of milliseconds, from 0 up");
    }
    *(double *)field->target = value;
    return STATUS_OK;
}

static Status read_max_bytes(Reader *reader, const Field *field) {
    double value = cJSON_IsNumber(field->json) ? field->json->valuedouble : 0;
    if (!(value >= LEAST_TRACE_BYTES && value <= MOST_TRACE_BYTES) || value != floor(value)) {
        return wrong_value(reader, field->json, "a whole number of bytes, from 65536 up");
    }
    *(int64_t *)field->target = (int64_t)value;
    return STATUS_OK;
}

// The value's place among the names, or -1.
static int find_name(const cJSON *json, const char *const *names, int count) {
    while (--count >= 0 &&
           !(cJSON_IsString(json) && !strcasecmp(json->valuestring, names[count]))) {
    }
    return count;
}

static Status read_level(Reader *reader, const Field *field) {
    int level = find_name(field->json, LOG_LEVEL_NAMES, LOG_LEVEL_COUNT);
    if (level < 0) {
        return wrong_value(reader, field->json, "\"info\", \"warning\" or \"error\"");
    }
    *(LogLevel *)field->target = (LogLevel)level;
    return STATUS_OK;
}

static Status read_format(Reader *reader, const Field *field) {
    int format = find_name(field->json, LOG_FORMAT_NAMES, LOG_FORMAT_COUNT);
    if (format < 0) {
        return wrong_value(reader, field->json, "\"auto\", \"text\", \"json\" or \"journald\"");
    }
    *(LogFormat *)field->target = (LogFormat)format;
    return STATUS_OK;
}

const Key TRACING_KEYS[] = {
    {"file", read_path, offsetof(TraceSettings, file), {0}},
    {"sample", read_share, offsetof(TraceSettings, sample), {0}},
    {"slow_ms", read_slow_ms, offsetof(TraceSettings, slow_ms), {0}},
    {"max_bytes", read_max_bytes, offsetof(TraceSettings, max_bytes), {0}},
    {0},
};

const Key LOG_KEYS[] = {
    {"level", read_level, offsetof(LogSettings, level), {0}},
    {"format", read_format, offsetof(LogSettings, format), {0}},
    {0},
};
