#include "trace/caller.h"

#include <string.h>

enum { PARENT_ID_OFFSET = TRACE_ID_OFFSET + TRACE_ID_LENGTH + 1, PARENT_ID_LENGTH = 16 };

static bool is_traceparent(const char *header) {
    static const char pattern[] = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
    for (int i = 0; i < TRACEPARENT_LENGTH; i++) {
        if (!header[i] || !strchr(pattern[i] == '-' ? "-" : "0123456789abcdef", header[i])) {
            return false;
        }
    }
    char after = header[TRACEPARENT_LENGTH];
    bool may_go_on = strncmp(header, "00", 2) != 0;
    return strncmp(header, "ff", 2) != 0 && (!after || (may_go_on && after == '-')) &&
           strspn(header + TRACE_ID_OFFSET, "0") < TRACE_ID_LENGTH &&
           strspn(header + PARENT_ID_OFFSET, "0") < PARENT_ID_LENGTH;
}

void caller_trace_set_parent(CallerTrace *trace, const char *header) {
    size_t length = 0;
    if (header && is_traceparent(header)) {
        length = TRACEPARENT_LENGTH;
        memcpy(trace->parent, header, length);
    }
    trace->parent[length] = '\0';
}
