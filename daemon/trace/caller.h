// What a caller says about the tracing of its request, and what it gets back. Start from zeros.
#ifndef OPGATE_TRACE_CALLER_H
#define OPGATE_TRACE_CALLER_H

#include "base/text.h"

// "00-TRACEID-PARENTID-FLAGS", in W3C Trace Context.
enum { TRACEPARENT_LENGTH = 55, TRACE_ID_OFFSET = 3, TRACE_ID_LENGTH = 32 };

typedef struct {
    char parent[TRACEPARENT_LENGTH + 1]; // "" for none
    bool wanted;                         // it asked for its own record
    Text json;                           // that record, once the request is done; free it
} CallerTrace;

// Takes the value of a `traceparent` header, or NULL. An invalid one is ignored, as the standard
// asks; of a later version it keeps the part that version 00 defines.
void caller_trace_set_parent(CallerTrace *trace, const char *header);

#endif
