#include "kernelbench/values.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

Status read_integer(const char *text, int lowest, int highest, int *value, Error *err) {
    char *end = NULL;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || number < lowest || number > highest) {
        return FAIL_USAGE(err, "\"%s\" is not a whole number from %d to %d", text, lowest, highest);
    }
    *value = (int)number;
    return STATUS_OK;
}

Status read_real(const char *text, float *value, Error *err) {
    char *end = NULL;
    *value = strtof(text, &end);
    return end == text || *end || isnan(*value) ? FAIL_USAGE(err, "\"%s\" is not a number", text)
                                                : STATUS_OK;
}

int find_name(const char *text, const char *const *names) {
    for (int i = 0; names[i]; i++) {
        if (strcasecmp(text, names[i]) == 0) {
            return i;
        }
    }
    return -1;
}

Status read_name(const char *text, const char *const *names, int *index, Error *err) {
    int found = find_name(text, names);
    if (found >= 0) {
        *index = found;
        return STATUS_OK;
    }
    Text list = {0};
    for (int i = 0; names[i]; i++) {
        text_printf(&list, "%s%s", i ? ", " : "", names[i]);
    }
    error_set(err, "\"%s\" is not one of %s", text, text_string(&list));
    text_free(&list);
    return STATUS_INVALID_ARGUMENT;
}

Status read_truth(const char *text, bool *value, Error *err) {
    static const char *const names[] = {"false", "true", "0", "1", NULL};
    int index = 0;
    TRY(read_name(text, names, &index, err));
    *value = index % 2;
    return STATUS_OK;
}
