// One unary gRPC call: what goes out, and what its stream's headers and data amount to. No I/O.
#ifndef OPGATE_LIB_CALL_H
#define OPGATE_LIB_CALL_H

#include "base/status.h"
#include "opgate.h"

// A message is preceded by a compression flag and its length, in four bytes, big-endian.
enum { CALL_PREFIX_BYTES = 5 };

typedef struct {
    uint8_t *data;
    size_t size;
    size_t done; // sent or received so far
} Transfer;

// The caller sets the first four fields and zeroes the rest, and ends with call_release.
typedef struct {
    const char *path;
    int64_t deadline;
    size_t max_reply_bytes;
    Error *err;

    Transfer request; // with its prefix
    Transfer reply;   // without
    uint8_t prefix[CALL_PREFIX_BYTES];
    size_t prefix_done;
    int http_status;
    bool is_grpc;
    bool has_status;
    OpgateStatus status;
    bool refused;  // this side gave up on the reply; `status` and `err` say why
    bool finished; // nothing more will arrive
    bool closed;   // the stream is gone
    uint32_t http2_error;
} Call;

void call_release(Call *call);

// Makes room for a request message of `size` bytes, at `*message`.
MUST_USE OpgateStatus call_frame_request(Call *call, size_t size, uint8_t **message);

void call_take_header(Call *call, const char *name, const char *value);
void call_take_data(Call *call, const uint8_t *data, size_t size);

// The outcome of a finished call. If it is OK, `reply` is a whole message.
MUST_USE OpgateStatus call_outcome(Call *call);

#endif
