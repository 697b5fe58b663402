#include "config/precision.h"

#include <string.h>

// The place of the field's value among `words`, or -1.
static int word_index(const Field *field, const char *const *words, int count) {
    for (int i = 0; cJSON_IsString(field->json) && i < count; i++) {
        if (words[i] && strcmp(words[i], field->json->valuestring) == 0) {
            return i;
        }
    }
    return -1;
}

Status read_precision(Reader *reader, const Field *field) {
    static const char *const words[] = {
        [PRECISION_F32] = "f32", [PRECISION_BF16] = "bf16", [PRECISION_INT8] = "int8"};
    int index = word_index(field, words, COUNT_OF(words));
    if (index < 0) {
        return wrong_value(reader, field->json, "\"f32\", \"bf16\" or \"int8\"");
    }
    PolicyLevel *level = field->target;
    level->precision = (Precision)index;
    level->precision_place = field->place;
    return STATUS_OK;
}

static Status read_scaling(Reader *reader, const Field *field) {
    static const char *const words[] = {[SCALING_COMMON] = "common", [SCALING_PER_OC] = "per_oc"};
    int index = word_index(field, words, COUNT_OF(words));
    if (index < 0) {
        return wrong_value(reader, field->json, "\"common\" or \"per_oc\"");
    }
    ((PolicyLevel *)field->target)->scaling = (Scaling8)index;
    return STATUS_OK;
}

const Key INT8_KEYS[] = {
    {"scaling", read_scaling, 0, {0}},
    {0},
};

static Status check_scaling(const PolicyLevel *level, const PolicyLevel *top, Error *err) {
    if (level->precision == PRECISION_INT8 && !level->scaling && !top->scaling) {
        return FAIL(err, STATUS_INVALID_ARGUMENT,
                    "%s: int8 needs \"int8\": {\"scaling\": \"common\" or \"per_oc\"} beside it: "
                    "one scale for each weight tensor, or one for each output channel",
                    level->precision_place);
    }
    return STATUS_OK;
}

Status config_check_precision(const Config *config, Error *err) {
    TRY(check_scaling(&config->onednn, &config->onednn, err));
    for (int i = 0; i < config->model_count; i++) {
        TRY(check_scaling(&config->models[i].onednn, &config->onednn, err));
    }
    return STATUS_OK;
}
