#include "config/environment.h"

#include "base/spelling.h"
#include "config/values.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { NEAR_MISS_EDITS = 2 };

typedef struct {
    const char *name;
    const char *old_name;
    ListKind list; // LIST_KIND_COUNT for the switch
} Variable;

static const Variable VARIABLES[] = {
    {"FLAGS_use_onednn", "FLAGS_use_mkldnn", LIST_KIND_COUNT},
    {"FLAGS_tracer_onednn_ops_on", "FLAGS_tracer_mkldnn_ops_on", LIST_OPS_ON},
    {"FLAGS_tracer_onednn_ops_off", "FLAGS_tracer_mkldnn_ops_off", LIST_OPS_OFF},
};

static const char *value_if_set(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static Status read_switch(PolicyLevel *level, const char *name, const char *value, Error *err) {
    static const char *const words[][2] = {
        {"1", "0"}, {"true", "false"}, {"yes", "no"}, {"on", "off"}};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        level->disabled = strcasecmp(value, words[i][1]) == 0;
        if (level->disabled || strcasecmp(value, words[i][0]) == 0) {
            level->enabled_source = name;
            return STATUS_OK;
        }
    }
    return FAIL(err, STATUS_INVALID_ARGUMENT, "expected 1, 0, true or false, not \"%s\"", value);
}

static Status read_variable(Config *config, const Variable *variable, Error *err) {
    const char *name = variable->name;
    const char *value = value_if_set(name);
    const char *old_value = value_if_set(variable->old_name);
    if (value && old_value && strcasecmp(value, old_value) != 0) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "%s and its old name %s are both set, and differ",
                    name, variable->old_name);
    }
    if (old_value) {
        TRY(add_warning(config,
                        arena_printf(config->arena, "%s: the new name of this variable is %s",
                                     variable->old_name, name),
                        err));
        name = variable->old_name;
        value = old_value;
    }
    if (!value) {
        return STATUS_OK;
    }
    if (variable->list == LIST_KIND_COUNT) {
        return error_context(err, read_switch(&config->environment, name, value, err), "%s", name);
    }
    NameList *list = &config->environment.lists[variable->list];
    list->source = list->place = name;
    return error_context(err, add_entries(config, list, variable->list, value, true, err), "%s",
                         name);
}

// The environment is shared with other programs, so a near miss is a warning and not an error.
static Status warn_of_near_miss(Config *config, const char *assignment, Error *err) {
    if (strncasecmp(assignment, "FLAG", strlen("FLAG")) != 0) {
        return STATUS_OK;
    }
    Spelling spelling = {.typed =
                             arena_strndup(config->arena, assignment, strcspn(assignment, "="))};
    if (!spelling.typed) {
        return FAIL_NO_MEMORY(err);
    }
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) {
        spelling_offer(&spelling, VARIABLES[i].name);
        spelling_offer(&spelling, VARIABLES[i].old_name);
    }
    if (spelling.distance > NEAR_MISS_EDITS || strcmp(spelling.typed, spelling.nearest) == 0) {
        return STATUS_OK;
    }
    return add_warning(config,
                       arena_printf(config->arena,
                                    "%s: this variable has no effect; did you mean %s?",
                                    spelling.typed, spelling.nearest),
                       err);
}

Status config_read_environment(Config *config, Error *err) {
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) {
        TRY(read_variable(config, &VARIABLES[i], err));
    }
    for (char **assignment = environ; assignment && *assignment; assignment++) {
        TRY(warn_of_near_miss(config, *assignment, err));
    }
    return STATUS_OK;
}
