#include "lib/client.h"

#include "base/clock.h"
#include "lib/socket.h"

#include <inference.pb.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_MAX_REPLY_BYTES = 1 << 30 };

OpgateClient *opgate_client_new(const char *address) {
    size_t size = strlen(address) + 1;
    OpgateClient *client = calloc(1, sizeof *client + size);
    if (client) {
        client->channel.address = memcpy(client->address, address, size);
        client->max_reply_bytes = DEFAULT_MAX_REPLY_BYTES;
    }
    return client;
}

void opgate_client_free(OpgateClient *client) {
    if (client) {
        channel_close(&client->channel);
        free(client);
    }
}

void opgate_client_set_timeout_ms(OpgateClient *client, uint64_t milliseconds) {
    client->timeout_ms = milliseconds;
}

void opgate_client_set_max_reply_bytes(OpgateClient *client, size_t bytes) {
    client->max_reply_bytes = bytes;
}

const char *opgate_client_error(const OpgateClient *client) {
    return client->error.message;
}

// Clears the last error, and returns the new call's deadline.
static int64_t begin(OpgateClient *client) {
    client->error.message[0] = '\0';
    int64_t now = clock_monotonic_ns();
    if (!client->timeout_ms || client->timeout_ms >= (uint64_t)((NO_DEADLINE - now) / NS_PER_MS)) {
        return NO_DEADLINE;
    }
    return now + (int64_t)client->timeout_ms * NS_PER_MS;
}

OpgateStatus opgate_client_connect(OpgateClient *client) {
    return channel_open(&client->channel, begin(client), &client->error);
}

static OpgateStatus encode(Call *call, Message request) {
    size_t size;
    if (pb_get_encoded_size(&size, request.type, request.fields)) {
        uint8_t *buffer;
        OpgateStatus status = call_frame_request(call, size, &buffer);
        if (status != OPGATE_OK) {
            return status;
        }
        pb_ostream_t stream = pb_ostream_from_buffer(buffer, size);
        if (pb_encode(&stream, request.type, request.fields)) {
            return OPGATE_OK;
        }
    }
    return FAIL(call->err, OPGATE_INTERNAL, "cannot encode the request");
}

static OpgateStatus decode(const Call *call, Message reply) {
    pb_istream_t stream = pb_istream_from_buffer(call->reply.data, call->reply.size);
    if (!pb_decode(&stream, reply.type, reply.fields)) {
        return FAIL(call->err, OPGATE_INTERNAL, "cannot read the reply: %s", PB_GET_ERROR(&stream));
    }
    return OPGATE_OK;
}

OpgateStatus client_call(OpgateClient *client, const char *path, Message request, Message reply) {
    Call call = {
        .path = path,
        .deadline = begin(client),
        .max_reply_bytes = client->max_reply_bytes,
        .err = &client->error,
    };
    OpgateStatus status = encode(&call, request);
    if (status == OPGATE_OK) {
        status = channel_run(&client->channel, &call);
    }
    if (status == OPGATE_OK) {
        status = decode(&call, reply);
    }
    call_release(&call);
    return status;
}

OpgateStatus opgate_server_ready(OpgateClient *client, bool *ready) {
    inference_ServerReadyRequest request = {0};
    inference_ServerReadyResponse reply = {0};
    OpgateStatus status = client_call(client, INFERENCE_SERVICE "ServerReady",
                                      (Message){inference_ServerReadyRequest_fields, &request},
                                      (Message){inference_ServerReadyResponse_fields, &reply});
    *ready = status == OPGATE_OK && reply.ready;
    return status;
}
