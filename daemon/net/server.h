// The listeners and their connections, from the first accept to a graceful stop. Loop thread only.
#ifndef OPGATE_NET_SERVER_H
#define OPGATE_NET_SERVER_H

#include "base/status.h"
#include "net/connection.h"

typedef struct Server Server;

// All that it points to must outlive the listener, which server_stop closes.
typedef struct {
    const char *unix_path; // NULL for TCP
    bool restricted;       // the Unix socket is for its owner and group alone
    const char *host;
    int port;
    const Protocol *protocol;
    const void *context; // for the protocol's `open`
} Endpoint;

// NULL when memory runs out.
Server *server_create(uv_loop_t *loop);

MUST_USE Status server_listen(Server *server, const Endpoint *endpoint, Error *err);

// Stops listening, removes the socket files, and lets connections finish; any that is left after
// `patience_ms` is cut off. Then the loop calls `stopped`. Call it once.
void server_stop(Server *server, uint64_t patience_ms, void (*stopped)(void *), void *context);

// Only after server_stop, once the loop has ended.
void server_destroy(Server *server);

#endif
