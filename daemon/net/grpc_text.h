// The text forms in gRPC's headers. Pure functions.
#ifndef OPGATE_NET_GRPC_TEXT_H
#define OPGATE_NET_GRPC_TEXT_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

// About 146 years: longer timeouts are cut to it, so that adding a clock reading cannot overflow.
#define GRPC_LONGEST_TIMEOUT_NS (INT64_MAX / 2)

// Reads a grpc-timeout: one to eight digits and a unit, as in "250m".
MUST_USE bool grpc_parse_timeout(const char *text, int64_t *nanoseconds);

// Whether a content-type is gRPC with protobuf messages.
bool grpc_is_content_type(const char *text);

// Clients drop a reply whose headers pass 8 KiB.
enum { GRPC_MESSAGE_CAPACITY = 4096 };

// Percent-encodes `message` for grpc-message. It decodes to printable UTF-8, whatever `message`
// holds, and one that is too long is cut between characters.
void grpc_encode_message(const char *message, char encoded[GRPC_MESSAGE_CAPACITY]);

#endif
