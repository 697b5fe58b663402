// An HTTP/2 connection that carries one call at a time. Used by one thread at a time.
#ifndef OPGATE_LIB_CHANNEL_H
#define OPGATE_LIB_CHANNEL_H

#include "lib/call.h"

// The caller sets `address`, which it keeps alive, and zeroes the rest. It must not move.
typedef struct {
    const char *address;
    struct nghttp2_session *session; // NULL while closed
    int fd;
    bool greeted;          // the server has sent a frame, so it does speak HTTP/2
    const uint8_t *unsent; // nghttp2's memory, valid until it is asked for more
    size_t unsent_size;
} Channel;

// Keeps the connection if it is still good, and else makes a new one.
MUST_USE OpgateStatus channel_open(Channel *channel, int64_t deadline, Error *err);

void channel_close(Channel *channel);

// Opens the channel, sends the call's request and waits for its outcome.
MUST_USE OpgateStatus channel_run(Channel *channel, Call *call);

#endif
