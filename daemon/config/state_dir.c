#include "config/state_dir.h"

#include "config/values.h"

#include <cjson/cJSON.h>
#include <stdlib.h>
#include <string.h>

static const char KEY[] = "state_dir";

Status config_choose_state_dir(Config *config, const ConfigSource *source, const char *folder,
                               Error *err) {
    const char *in_file = config->state_dir;
    if (source->state_dir) {
        Status status = resolve_path(config, folder, source->state_dir, &config->state_dir, err);
        TRY(error_context(err, status, "--state-dir"));
        return in_file && strcmp(in_file, config->state_dir) != 0
                   ? add_warning(config, "state_dir is ignored: --state-dir is given", err)
                   : STATUS_OK;
    }
    const char *from_systemd = getenv("STATE_DIRECTORY");
    if (in_file || !from_systemd || from_systemd[0] != '/') {
        return STATUS_OK;
    }
    config->state_dir = arena_strndup(config->arena, from_systemd, strcspn(from_systemd, ":"));
    return config->state_dir ? STATUS_OK : FAIL_NO_MEMORY(err);
}

// `text` follows the key's name. A lost quote or colon after that does no harm.
static const char *read_value(const char *text, Arena *arena) {
    text += *text == '"' || *text == '\'';
    text += strspn(text, " \t\r\n:=");
    cJSON *json = *text == '"' ? cJSON_ParseWithOpts(text, NULL, false) : NULL;
    const char *parsed = cJSON_GetStringValue(json);
    const char *value = parsed ? arena_strdup(arena, parsed) : NULL;
    cJSON_Delete(json);
    return value;
}

// Strings end with their line, so that one lost quote does not hide the rest of the file.
const char *config_scan_state_dir(const char *text, Arena *arena) {
    bool in_string = false;
    for (const char *at = text; *at; at++) {
        const char *value =
            strncmp(at, KEY, strlen(KEY)) == 0 ? read_value(at + strlen(KEY), arena) : NULL;
        if (value) {
            return value;
        }
        if (*at == '"' || *at == '\n' || *at == '\r') {
            in_string = *at == '"' && !in_string;
        } else if (in_string) {
            at += at[0] == '\\' && at[1];
        } else if (strncmp(at, "//", 2) == 0) {
            at += strcspn(at, "\r\n") - 1;
        } else if (strncmp(at, "/*", 2) == 0) {
            const char *end = strstr(at + 2, "*/");
            if (!end) {
                at += strcspn(at, "\r\n") - 1;
            } else {
                at = end + 1;
            }
        }
    }
    return NULL;
}
