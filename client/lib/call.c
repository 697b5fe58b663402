#include "lib/call.h"

#include <ctype.h>
#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <string.h>

void call_release(Call *call) {
    free(call->request.data);
    free(call->reply.data);
}

OpgateStatus call_frame_request(Call *call, size_t size, uint8_t **message) {
    if (size > UINT32_MAX) {
        return FAIL(call->err, OPGATE_RESOURCE_EXHAUSTED,
                    "the request has %zu bytes, and gRPC carries at most 4 GiB", size);
    }
    uint8_t *data = malloc(CALL_PREFIX_BYTES + size);
    if (!data) {
        return FAIL(call->err, OPGATE_RESOURCE_EXHAUSTED, "out of memory");
    }
    data[0] = 0;
    for (int i = 1; i < CALL_PREFIX_BYTES; i++) {
        data[i] = (uint8_t)(size >> 8 * (CALL_PREFIX_BYTES - 1 - i));
    }
    call->request = (Transfer){.data = data, .size = CALL_PREFIX_BYTES + size};
    *message = data + CALL_PREFIX_BYTES;
    return OPGATE_OK;
}

static void percent_decode(const char *text, Error *err) {
    size_t length = 0;
    for (; *text && length < sizeof err->message - 1; text++) {
        char byte = *text;
        if (byte == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            byte = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
        err->message[length++] = byte ? byte : '?';
    }
    err->message[length] = '\0';
}

static OpgateStatus parse_status(const char *text) {
    char *end;
    long number = strtol(text, &end, 10);
    bool known = end != text && !*end && number >= 0 && number <= OPGATE_UNAUTHENTICATED;
    return known ? (OpgateStatus)number : OPGATE_UNKNOWN;
}

void call_take_header(Call *call, const char *name, const char *value) {
    static const char grpc_type[] = "application/grpc";
    if (call->refused) {
        return;
    }
    if (strcmp(name, ":status") == 0) {
        call->http_status = (int)strtol(value, NULL, 10);
    } else if (strcmp(name, "content-type") == 0) {
        call->is_grpc = strncmp(value, grpc_type, strlen(grpc_type)) == 0;
    } else if (strcmp(name, "grpc-status") == 0) {
        call->has_status = true;
        call->status = parse_status(value);
    } else if (strcmp(name, "grpc-message") == 0) {
        percent_decode(value, call->err);
    }
}

static void refuse(Call *call, OpgateStatus status) {
    call->status = status;
    call->refused = call->finished = true;
}

static void begin_reply(Call *call) {
    size_t size = 0;
    for (int i = 1; i < CALL_PREFIX_BYTES; i++) {
        size = size << 8 | call->prefix[i];
    }
    if (call->prefix[0]) {
        refuse(call, FAIL(call->err, OPGATE_INTERNAL, "the reply is compressed, unasked"));
    } else if (size > call->max_reply_bytes) {
        refuse(call, FAIL(call->err, OPGATE_RESOURCE_EXHAUSTED,
                          "the reply has %zu bytes, and the client's limit is %zu", size,
                          call->max_reply_bytes));
    } else {
        call->reply = (Transfer){.data = malloc(size ? size : 1), .size = size};
        if (!call->reply.data) {
            refuse(call, FAIL(call->err, OPGATE_RESOURCE_EXHAUSTED, "out of memory"));
        }
    }
}

void call_take_data(Call *call, const uint8_t *data, size_t size) {
    // What is not gRPC is some proxy's error page, and the HTTP status says enough.
    if (!call->is_grpc) {
        return;
    }
    for (; size && call->prefix_done < CALL_PREFIX_BYTES; size--) {
        call->prefix[call->prefix_done++] = *data++;
        if (call->prefix_done == CALL_PREFIX_BYTES) {
            begin_reply(call);
        }
    }
    if (call->refused || !size) {
        return;
    }
    if (size > call->reply.size - call->reply.done) {
        refuse(call, FAIL(call->err, OPGATE_INTERNAL, "the server sent more than one reply"));
        return;
    }
    memcpy(call->reply.data + call->reply.done, data, size);
    call->reply.done += size;
}

// gRPC's own mapping, for replies that come from a proxy.
static OpgateStatus status_of_http(int http_status) {
    static const struct {
        int http;
        OpgateStatus status;
    } rows[] = {
        {400, OPGATE_INTERNAL},      {401, OPGATE_UNAUTHENTICATED}, {403, OPGATE_PERMISSION_DENIED},
        {404, OPGATE_UNIMPLEMENTED}, {429, OPGATE_UNAVAILABLE},     {502, OPGATE_UNAVAILABLE},
        {503, OPGATE_UNAVAILABLE},   {504, OPGATE_UNAVAILABLE},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].http == http_status) {
            return rows[i].status;
        }
    }
    return OPGATE_UNKNOWN;
}

static OpgateStatus status_of_reset(uint32_t http2_error) {
    if (http2_error == NGHTTP2_REFUSED_STREAM) {
        return OPGATE_UNAVAILABLE;
    }
    return http2_error == NGHTTP2_CANCEL ? OPGATE_CANCELLED : OPGATE_INTERNAL;
}

OpgateStatus call_outcome(Call *call) {
    if (call->status != OPGATE_OK) {
        if (!call->err->message[0]) {
            error_set(call->err, "the server answered %s", opgate_status_name(call->status));
        }
        return call->status;
    }
    if (!call->has_status && (call->http2_error || !call->http_status)) {
        return FAIL(call->err, status_of_reset(call->http2_error), "the server ended the call: %s",
                    nghttp2_http2_strerror(call->http2_error));
    }
    if (!call->has_status) {
        return FAIL(call->err, status_of_http(call->http_status),
                    "the server answered HTTP %d, with no gRPC status", call->http_status);
    }
    if (!call->reply.data || call->reply.done < call->reply.size) {
        return FAIL(call->err, OPGATE_INTERNAL, "the reply is missing or cut short");
    }
    call->err->message[0] = '\0';
    return OPGATE_OK;
}

const char *opgate_status_name(OpgateStatus status) {
    static const char *const names[] = {
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    };
    return names[(size_t)status < COUNT_OF(names) ? status : OPGATE_UNKNOWN];
}
