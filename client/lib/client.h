// What the library's calls share: sending one message and decoding the answer.
#ifndef OPGATE_LIB_CLIENT_H
#define OPGATE_LIB_CLIENT_H

#include "lib/channel.h"

#include <pb.h>

#define INFERENCE_SERVICE "/inference.GRPCInferenceService/"

struct OpgateClient {
    Channel channel;
    uint64_t timeout_ms;
    size_t max_reply_bytes;
    Error error;
    char address[];
};

typedef struct {
    const pb_msgdesc_t *type;
    void *fields;
} Message;

MUST_USE OpgateStatus client_call(OpgateClient *client, const char *path, Message request,
                                  Message reply);

#endif
